/* Running sums along an axis. */
#include "ops/cumsum.h"

#include "base/util.h"
#include "ops/ops.h"

static const attr_schema cumsum_schema = {sizeof(cumsum_attrs),
                                          {ATTR_FIELD(cumsum_attrs, axis, ATTR_INT),
                                           ATTR_FIELD(cumsum_attrs, reverse, ATTR_BOOL),
                                           ATTR_FIELD(cumsum_attrs, exclusive, ATTR_BOOL)}};

/* Neighbouring lines are summed together, to use whole cache lines. */
enum { WIDTH = 64 };
/* Float totals are doubles, and are set aside after this many terms. */
enum { BLOCK = 1024 };

static bool infer_cumsum(const infer_args *a, ir_type *out) {
    *out = *a->in[0];
    return infer_numbers(a) &&
           infer_axis(a, ((const cumsum_attrs *)a->attrs)->axis, out->shape.rank);
}

/* Element i of line j is at first + i * step + j. */
typedef struct strip {
    int64_t first, step, length, width;
    bool exclusive;
} strip;

static void sum_floats(const array *in, void *out, strip s) {
    ct_dtype dtype = in->type->dtype;
    double earlier[WIDTH], recent[WIDTH];
    for (int64_t j = 0; j < s.width; j++) earlier[j] = recent[j] = 0;
    for (int64_t i = 0, at = s.first; i < s.length; i++, at += s.step) {
        for (int64_t j = 0; j < s.width; j++) {
            double before = recent[j], after = before + load_real(dtype, in->data, at + j);
            store_real(dtype, out, at + j, earlier[j] + (s.exclusive ? before : after));
            recent[j] = after;
        }
        for (int64_t j = 0; i % BLOCK == BLOCK - 1 && j < s.width; j++) {
            earlier[j] += recent[j];
            recent[j] = 0;
        }
    }
}

static void sum_integers(const array *in, void *out, strip s) {
    ct_dtype dtype = in->type->dtype;
    uint64_t totals[WIDTH];
    for (int64_t j = 0; j < s.width; j++) totals[j] = 0;
    for (int64_t i = 0, at = s.first; i < s.length; i++, at += s.step) {
        for (int64_t j = 0; j < s.width; j++) {
            uint64_t before = totals[j];
            totals[j] += (uint64_t)load_integer(dtype, in->data, at + j);
            store_integer(dtype, out, at + j, (int64_t)(s.exclusive ? before : totals[j]));
        }
    }
}

static void cumsum_reference(const kernel_args *k) {
    const cumsum_attrs *c = k->attrs;
    lines l = lines_along(&k->in->type->shape, c->axis);
    int64_t start = c->reverse ? l.length - 1 : 0, step = c->reverse ? -l.inner : l.inner;
    for (int64_t o = 0; o < l.outer; o++) {
        for (int64_t j = 0; j < l.inner; j += WIDTH) {
            strip s = {(o * l.length + start) * l.inner + j, step, l.length,
                       min_i64(WIDTH, l.inner - j), c->exclusive};
            (type_is_float(k->in->type) ? sum_floats : sum_integers)(k->in, k->out->data, s);
        }
    }
}

static void cumsum_grad(const grad_args *g, ct_tensor *dx) {
    const cumsum_attrs *c = g->attrs;
    dx[0] = apply1(&op_cumsum, g->dout[0], &(cumsum_attrs){c->axis, !c->reverse, c->exclusive});
}

const op_def op_cumsum = {
    .name = "cumsum",
    .inputs = 1,
    .flags = OP_ALONG_AXES,
    .attrs = &cumsum_schema,
    .infer = infer_cumsum,
    .reference = cumsum_reference,
    .grad = cumsum_grad,
};

op_family cumsum_ops = {&op_cumsum, NULL};

ct_tensor ct_cumsum(ct_tensor x, int64_t axis, bool reverse, bool exclusive) {
    const ir_type *type = operand_type(x.context, x, "cumsum");
    if (!type || !read_axis(x.context, "cumsum", type, &axis)) return poison(x.context);
    return apply1(&op_cumsum, x, &(cumsum_attrs){axis, reverse, exclusive});
}
