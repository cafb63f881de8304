/* Steps that copy. */
#include "export/steps/step.h"

bool is_in_place(const step_writer *s, int in, int out) {
    if (!s->step || !type_bytes(in_type(s, in))) return false;
    const plan_operand *a = &s->step->operands[in],
                       *b = &s->step->operands[s->node->input_count + out];
    return a->kind == b->kind &&
           (a->kind == BUFFER_EXTERNAL ? a->external == b->external : a->offset == b->offset);
}

void copy_input(step_writer *s, int in, int out) {
    size_t bytes = type_bytes(out_type(s, out));
    if (bytes && !is_in_place(s, in, out))
        statement(s, "memcpy(%s, %s, %zu);", output(s, out), input(s, in), bytes);
}

void clear_output(step_writer *s, int out) {
    size_t bytes = type_bytes(out_type(s, out));
    if (bytes) statement(s, "memset(%s, 0, %zu);", output(s, out), bytes);
}

/* The arguments of place_rows, for an input that starts at this position along an axis. */
static const char *rows_of(step_writer *s, int in, int64_t axis, int64_t start) {
    lines whole = lines_along(&out_type(s, 0)->shape, axis);
    int64_t unit = whole.inner * (int64_t)ct_dtype_size(out_type(s, 0)->dtype);
    return SPELT(s->exporter, "%s, %" PRId64 ", %" PRId64 ", %s, %" PRId64 ", %" PRId64,
                 output(s, 0), whole.length * unit, start * unit, input(s, in),
                 in_type(s, in)->shape.dims[axis] * unit, whole.outer);
}

static void place_input(step_writer *s, int in, int64_t axis, int64_t start) {
    if (type_count(in_type(s, in))) statement(s, "place_rows(%s);", rows_of(s, in, axis, start));
}

static void write_pad(step_writer *s) {
    const pad_attrs *p = s->node->attrs;
    clear_output(s, 0);
    place_input(s, 0, p->axis, p->before);
}

static void write_add_padded(step_writer *s) {
    const pad_attrs *p = s->node->attrs;
    copy_input(s, 0, 0);
    if (type_count(in_type(s, 1)))
        statement(s, "add_to_rows(%s, add_%s);", rows_of(s, 1, p->axis, p->before), out_suffix(s));
}

static void write_join(step_writer *s) {
    int64_t axis = ((const concat_attrs *)s->node->attrs)->axis, start = 0;
    for (int i = 0; i < s->node->input_count; start += in_type(s, i++)->shape.dims[axis])
        place_input(s, i, axis, start);
}

static void write_copy(step_writer *s) { copy_input(s, 0, 0); }

static void write_check_nans(step_writer *s) {
    require(s, "NAN", "has_no_nan_%s(%s, %" PRId64 ")", out_suffix(s), input(s, 0),
            type_count(in_type(s, 0)));
    copy_input(s, 0, 0);
}

const step_kind move_steps[] = {
    {"pad", write_pad},
    {"add_padded", write_add_padded},
    {"concat join", write_join},
    {"bit_cast depend", write_copy},
    {"check_nans", write_check_nans},
    {0},
};
