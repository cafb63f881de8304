/* Steps that take positions from data. Each checks all of them before it writes anything. */
#include "ops/indexing.h"
#include "export/steps/step.h"

static int64_t count_of(const step_writer *s, int in) { return type_count(in_type(s, in)); }

static void widen(step_writer *s, const char *to, int in) {
    statement(s, "widen_%s(%s, %s, %" PRId64 ");", ct_dtype_name(in_type(s, in)->dtype), to,
              input(s, in), count_of(s, in));
}

/* The input as i64. */
static const char *indices_of(step_writer *s, int in) {
    if (in_type(s, in)->dtype == CT_I64) return input(s, in);
    const char *wide = scratch(s, (size_t)count_of(s, in) * sizeof(int64_t));
    widen(s, wide, in);
    return wide;
}

static const char *checked_indices(step_writer *s, int in, int64_t size) {
    const char *indices = indices_of(s, in);
    require(s, "INDEX", "all_below(%s, %" PRId64 ", %" PRId64 ")", indices, count_of(s, in), size);
    return indices;
}

static const char *pairing_of(step_writer *s, lines l, int64_t count, const char *indices) {
    return SPELT(s->exporter, "(pairing){%" PRId64 ", %" PRId64 ", %" PRId64 ", %" PRId64 ", %s}",
                 l.outer, l.length, l.inner, count, indices);
}

/* For an operator with index_attrs, whose input 1 is the indices. */
static const char *checked_pairing(step_writer *s, const ir_type *whole) {
    const index_attrs *at = s->node->attrs;
    const char *indices =
        s->node->op->flags & OP_FALLIBLE ? checked_indices(s, 1, at->size) : indices_of(s, 1);
    return pairing_of(s, lines_along(&whole->shape, at->axis), count_of(s, 1), indices);
}

static const char *room_to_sort(step_writer *s, int64_t count) {
    return scratch(s, 2 * (size_t)count * sizeof(int64_t));
}

static void write_take(step_writer *s) {
    const char *pairing = checked_pairing(s, in_type(s, 0));
    statement(s, "take_%s(%s, %s, %s);", out_suffix(s), output(s, 0), input(s, 0), pairing);
}

static void write_put(step_writer *s) {
    const char *pairing = checked_pairing(s, out_type(s, 0));
    const op_def *combine = s->node->op->combine;
    copy_input(s, 0, 0);
    if (combine)
        statement(s, "put_extremes_%s(%s, %s, %s, %s);", out_suffix(s), output(s, 0), input(s, 2),
                  pairing, truth(combine == &op_maximum));
    else
        statement(s, "put_%s(%s, %s, %s);", out_suffix(s), output(s, 0), input(s, 2), pairing);
}

static void scatter(step_writer *s, int part, const char *pairing, int64_t count) {
    if (type_is_float(out_type(s, 0)))
        statement(s, "scatter_%s(%s, %s, %s, %s);", out_suffix(s), output(s, 0), input(s, part),
                  pairing, room_to_sort(s, count));
    else
        statement(s, "wrapping_scatter_%s(%s, %s, %s);", out_suffix(s), output(s, 0),
                  input(s, part), pairing);
}

static void write_untake(step_writer *s) {
    const char *pairing = checked_pairing(s, out_type(s, 0));
    bool adds = s->node->op == &op_add_untaken;
    if (adds)
        copy_input(s, 0, 0);
    else
        clear_output(s, 0);
    scatter(s, adds ? 2 : 0, pairing, count_of(s, 1));
}

static void find_last_positions(step_writer *s, const char *to) {
    statement(s, "find_last_positions(%s, %s, %" PRId64 ", %s);", to, input(s, 0), count_of(s, 0),
              room_to_sort(s, count_of(s, 0)));
}

static void write_last_positions(step_writer *s) { find_last_positions(s, output(s, 0)); }

static void write_merge_rows(step_writer *s) {
    int64_t count = count_of(s, 0);
    const char *last = scratch(s, (size_t)count * sizeof(int64_t));
    find_last_positions(s, last);
    clear_output(s, 0);
    scatter(s, 1, pairing_of(s, lines_along(&out_type(s, 0)->shape, 0), count, last), count);
}

static void write_pick(step_writer *s) {
    const shape *x = &in_type(s, 0)->shape;
    const char *labels = indices_of(s, 1);
    statement(s, "pick_%s(%s, %s, %s, %" PRId64 ", %" PRId64 ");", out_suffix(s), output(s, 0),
              input(s, 0), labels, count_of(s, 1), x->dims[x->rank - 1]);
}

static void write_check(step_writer *s) {
    widen(s, output(s, 0), 0);
    require(s, "INDEX", "all_below(%s, %" PRId64 ", %" PRId64 ")", output(s, 0), count_of(s, 0),
            result_bound(s->node));
}

static void write_locate_elements(step_writer *s) {
    const locate_attrs *l = s->node->attrs;
    const shape *own = &in_type(s, 0)->shape;
    layout others = layout_dense(&l->shape);
    int64_t stride = others.strides[l->axis];
    others.strides[l->axis] = 0;
    const char *indices = checked_indices(s, 0, l->shape.dims[l->axis]);
    statement(s,
              "locate_elements(%s, %s, %" PRId64 ", %" PRId64
              ", %d, (const long[])%s, (const long[])%s);",
              output(s, 0), indices, count_of(s, 0), stride, own->rank,
              braced(s->exporter, own->dims, own->rank),
              braced(s->exporter, others.strides, own->rank));
}

static void write_locate_points(step_writer *s) {
    const locate_attrs *l = s->node->attrs;
    const shape *out = &out_type(s, 0)->shape;
    int axis = (int)l->axis, width = (int)in_type(s, 0)->shape.dims[out->rank];
    const char *points = indices_of(s, 0);
    require(s, "INDEX", "locate_points(%s, %s, %" PRId64 ", %" PRId64 ", %d, (const long[])%s)",
            output(s, 0), points, shape_product(out, 0, axis), shape_product(out, axis, out->rank),
            width, braced(s->exporter, l->shape.dims + axis, width));
}

static void write_locate_range(step_writer *s) {
    const range_attrs *r = s->node->attrs;
    const char *start = checked_indices(s, 0, r->size - r->length + 1);
    statement(s, "count_from(%s, %s, %" PRId64 ");", output(s, 0), start, r->length);
}

static void write_bag_numbers(step_writer *s) {
    const char *offsets = indices_of(s, 0);
    require(s, "INDEX", "number_bags(%s, %" PRId64 ", %s, %" PRId64 ")", output(s, 0),
            type_count(out_type(s, 0)), offsets, count_of(s, 0) - 1);
}

const step_kind index_steps[] = {
    {"take", write_take},
    {"put put_max put_min", write_put},
    {"untake add_untaken", write_untake},
    {"last_positions", write_last_positions},
    {"merge_rows", write_merge_rows},
    {"pick", write_pick},
    {"check_labels check_indices", write_check},
    {"locate_elements", write_locate_elements},
    {"locate_points", write_locate_points},
    {"locate_range", write_locate_range},
    {"bag_numbers", write_bag_numbers},
    {0},
};
