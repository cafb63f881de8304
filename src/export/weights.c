/* NAME_weights.c, and the header of the state's file. */
#include "explain/json.h"
#include "export/export.h"

#include <string.h>

/* A C compiler takes about a minute and a gigabyte for this much in decimals. */
enum { MOST_EMBEDDED_BYTES = 16 << 20 };

static bool is_all_zeros(const port *p) {
    const char *bytes = tensor_elements(p->value);
    return !*bytes && !memcmp(bytes, bytes + 1, type_bytes(p->type) - 1);
}

bool embeds_state(const exporter *e) {
    size_t bytes = 0;
    for (int i = 0; i < e->members.count && bytes <= MOST_EMBEDDED_BYTES; i++)
        if (!is_all_zeros(port_at(&e->members, i)))
            bytes += type_bytes(port_at(&e->members, i)->type);
    return bytes <= MOST_EMBEDDED_BYTES;
}

static void describe_member(text *out, const port *p, size_t start) {
    text_add(out, ",");
    add_quoted(out, p->name);
    text_add(out, ":{\"dtype\":\"");
    for (const char *c = ct_dtype_name(p->type->dtype); *c; c++) text_add(out, "%c", capital(*c));
    text_add(out, "\",\"shape\":%s,\"data_offsets\":[%zu,%zu]}", shape_name(&p->type->shape).text,
             start, start + type_bytes(p->type));
}

text state_file_header(exporter *e) {
    enum { WORD = 8 };
    text entries = new_text(e), out = new_text(e);
    size_t start = 0;
    /* It is a checkpoint, of the version in data/version.h. */
    text_add(&entries, "{\"__metadata__\":{\"cotan.checkpoint\":\"1\"}");
    for (int i = 0; i < e->members.count; start += type_bytes(port_at(&e->members, i++)->type))
        describe_member(&entries, port_at(&e->members, i), start);
    for (int i = 0; i < e->variables.count; i++)
        if (!type_count(port_at(&e->variables, i)->type))
            describe_member(&entries, port_at(&e->variables, i), start);
    text_add(&entries, "}");
    uint64_t length = align_up(entries.length, WORD);
    text_add_bytes(&out, &length, sizeof length);
    text_add(&out, "%-*s", (int)length, text_chars(&entries));
    return out;
}

static void add_values(exporter *e, text *out, const char *start, const port *p) {
    add_elements(out, start, p->type->dtype, tensor_elements(p->value), type_count(p->type));
    text_add(out, "%s\n", e->assigns ? ";" : ",");
}

static void add_read_only_state(exporter *e, text *out) {
    text_add(out, "const %s_state %s_weights = {\n", e->name, e->name);
    for (int i = 0; i < e->members.count; i++) {
        const port *p = port_at(&e->members, i);
        if (is_all_zeros(p))
            text_add(out, "    .%s = {0},\n", p->identifier);
        else
            add_values(e, out, SPELT(e, "    .%s = ", p->identifier), p);
    }
    text_add(out, "%s};\n\nvoid %s_init(%s_state *state) { *state = %s_weights; }\n\n",
             e->members.count ? "" : "    0\n", e->name, e->name, e->name);
}

/* An optimizer's state starts at zero, and so takes no read-only memory. */
static void add_first_state(exporter *e, text *out) {
    text copies = new_text(e);
    for (int i = 0; i < e->members.count; i++) {
        const port *p = port_at(&e->members, i);
        if (is_all_zeros(p)) continue;
        add_values(
            e, out,
            SPELT(e, "static const %s %s[] = ", standard_type(p->type->dtype), p->identifier), p);
        add_line(&copies, 1,
                 SPELT(e, "memcpy(state->%s, %s, sizeof %s);", p->identifier, p->identifier,
                       p->identifier));
    }
    text_add(out,
             "\nvoid %s_init(%s_state *state) {\n    memset(state, 0, sizeof *state);\n%s}\n\n",
             e->name, e->name, text_chars(&copies));
}

void write_weights(exporter *e, text *out) {
    add_banner(out, "The numbers that the program starts with.");
    text_add(out, "#include \"%s.h\"\n\n#include <math.h>\n#include <string.h>\n\n", e->name);
    if (embeds_state(e)) (e->assigns ? add_first_state : add_read_only_state)(e, out);
    for (int i = 0; i < e->constants.count; i++) {
        const constant_array *c = e->constants.items[i];
        const ir_type *type = &c->value.type;
        if (type_count(type) > LARGEST_LOCAL_CONSTANT)
            add_array(out, SPELT(e, "const %s %s", standard_type(type->dtype), c->identifier),
                      type->dtype, c->value.data, type_count(type));
    }
    text header = state_file_header(e);
    add_array(out, SPELT(e, "const uint8_t %s_file_header", e->name), CT_U8, header.chars,
              (int64_t)header.length);
}
