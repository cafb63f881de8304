/* Boxes, as exec/box.c has them, but from the store and never counted. */
#include "export/steps/step.h"

static const char *item_of(step_writer *s, int in) {
    exporter *e = s->exporter;
    const ir_type *type = in_type(s, in);
    if (type->kind == TYPE_BOX) return SPELT(e, "{box_at(%s), 0, NULL}", input(s, in));
    if (!type_bytes(type)) return "{NULL, 0, NULL}";
    bool is_added = e->adds_boxes && type_is_float(type);
    return SPELT(e, "{%s, %zu, %s}", input(s, in), type_bytes(type),
                 is_added ? SPELT(e, "add_%s", ct_dtype_name(type->dtype)) : "NULL");
}

static void write_pack(step_writer *s) {
    int count = s->node->input_count;
    text items = new_text(s->exporter);
    for (int i = 0; i < count; i++) text_add(&items, "%s%s", i ? ", " : "", item_of(s, i));
    if (count)
        require(s, "LIMIT", "pack(s, %s, %d, (const item[]){%s})", output(s, 0), count,
                text_chars(&items));
    else
        statement(s, "put_box(%s, NULL);", output(s, 0));
}

static void write_unpack(step_writer *s) {
    for (int i = 0; i < s->node->output_count; i++) {
        const ir_type *type = out_type(s, i);
        if (type->kind == TYPE_BOX)
            statement(s, "unpack_box(%s, box_at(%s), %d);", output(s, i), input(s, 0), i);
        else if (type_bytes(type))
            statement(s, "unpack_tensor(%s, %zu, box_at(%s), %d);", output(s, i), type_bytes(type),
                      input(s, 0), i);
    }
}

static void write_add_boxes(step_writer *s) {
    require(s, "LIMIT", "add_boxes(s, %s, box_at(%s), box_at(%s))", output(s, 0), input(s, 0),
            input(s, 1));
}

static void write_has_items(step_writer *s) {
    statement(s, "*(u8 *)%s = box_at(%s) != NULL;", output(s, 0), input(s, 0));
}

const step_kind box_steps[] = {
    {"pack", write_pack},
    {"unpack", write_unpack},
    {"add_boxes", write_add_boxes},
    {"has_items", write_has_items},
    {0},
};
