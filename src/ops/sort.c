/* Sorting, and finding the largest or smallest elements. The operators give positions. The values
 * are gathered from those, which gives them their gradient. */
#include "base/util.h"
#include "ops/ops.h"
#include "ops/order.h"

#include <inttypes.h>

static const attr_schema argsort_schema = {sizeof(argsort_attrs),
                                           {ATTR_FIELD(argsort_attrs, axis, ATTR_INT),
                                            ATTR_FIELD(argsort_attrs, count, ATTR_INT),
                                            ATTR_FIELD(argsort_attrs, descending, ATTR_BOOL)}};

static bool infer_argsort(const infer_args *a, ir_type *out) {
    const argsort_attrs *s = a->attrs;
    *out = tensor_type(CT_I64, a->in[0]->shape);
    if (!infer_axis(a, s->axis, out->shape.rank)) return false;
    if (s->count < 0 || s->count > out->shape.dims[s->axis])
        return infer_fail(a, "cannot pick %" PRId64 " elements along axis %" PRId64 " of %s",
                          s->count, s->axis, type_name(a->in[0]).text);
    out->shape.dims[s->axis] = s->count;
    return true;
}

/* Room for enough candidates that sorting them costs a constant for each that it drops. */
static int64_t capacity(const ir_type *type, const argsort_attrs *s) {
    enum { SPARE = 16 };
    return min_i64(type->shape.dims[s->axis], 2 * s->count + SPARE);
}

static size_t argsort_scratch(const ir_type *const *in, const void *attrs) {
    return type_count(in[0]) ? 2 * (size_t)capacity(in[0], attrs) * sizeof(keyed) : 0;
}

/* Collects candidates in the scratch. Whenever that is full, the best stay, and the worst of those
 * becomes the bar that later ones must beat. */
static void sort_line(const kernel_args *k, int64_t first, int64_t stride) {
    const argsort_attrs *s = k->attrs;
    int64_t length = k->in->type->shape.dims[s->axis], room = capacity(k->in->type, s), held = 0;
    keyed *items = k->scratch;
    const keyed *bar = NULL;
    for (int64_t i = 0; i < length; i++) {
        uint64_t key = order_key(k->in, first + i * stride);
        if (s->descending) key = ~key;
        if (bar && key >= bar->key) continue;
        if (held == room) {
            sort_by_key(items, held);
            held = s->count;
            bar = &items[held - 1];
        }
        items[held++] = (keyed){key, i};
    }
    sort_by_key(items, held);
}

static void argsort_reference(const kernel_args *k) {
    const argsort_attrs *s = k->attrs;
    lines l = lines_along(&k->in->type->shape, s->axis);
    const keyed *items = k->scratch;
    for (int64_t o = 0; o < l.outer; o++) {
        int64_t *out = (int64_t *)k->out->data + o * s->count * l.inner;
        for (int64_t j = 0; j < l.inner; j++) {
            sort_line(k, o * l.length * l.inner + j, l.inner);
            for (int64_t i = 0; i < s->count; i++) out[i * l.inner + j] = items[i].position;
        }
    }
}

static void split_argsort(const ir_node *node, split_rule *r) {
    split_aligned(r, 1U << ((const argsort_attrs *)node->attrs)->axis);
}

const op_def op_argsort = {
    .name = "argsort",
    .inputs = 1,
    .flags = OP_NO_GRADIENT,
    .attrs = &argsort_schema,
    .infer = infer_argsort,
    .reference = argsort_reference,
    .scratch_bytes = argsort_scratch,
    .split = split_argsort,
};

op_family sort_ops = {&op_argsort, NULL};

/* A NULL count means all. */
static ct_tensor sorted_positions(const char *who, ct_tensor x, int64_t axis, const int64_t *count,
                                  bool descending) {
    const ir_type *type = operand_type(x.context, x, who);
    if (!type || !read_axis(x.context, who, type, &axis)) return poison(x.context);
    return apply1(&op_argsort, x,
                  &(argsort_attrs){axis, count ? *count : type->shape.dims[axis], descending});
}

ct_tensor ct_argsort(ct_tensor x, int64_t axis, bool descending) {
    return sorted_positions("argsort", x, axis, NULL, descending);
}

ct_tensor ct_sort(ct_tensor x, int64_t axis, bool descending) {
    composite c = composite_begin(x.context, "sort");
    return composite_end(c,
                         ct_gather(x, sorted_positions("sort", x, axis, NULL, descending), axis));
}

ct_value ct_top_k(ct_tensor x, int64_t axis, int64_t k, bool largest) {
    composite c = composite_begin(x.context, "top_k");
    ct_tensor positions = sorted_positions("top_k", x, axis, &k, largest);
    return composite_end(c, ct_pair(ct_gather(x, positions, axis), positions));
}
