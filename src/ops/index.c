/* Operators that take positions from data, and so can fail when they run. */
#include "ops/ops.h"

#include <inttypes.h>
#include <string.h>

typedef struct index_attrs {
    int64_t axis;
    int64_t size; /* Of that axis, in the tensor that is indexed. */
} index_attrs;

static const attr_schema index_schema = {
    sizeof(index_attrs),
    {ATTR_FIELD(index_attrs, axis, ATTR_INT), ATTR_FIELD(index_attrs, size, ATTR_INT)}};

static int64_t index_at(const array *indices, int64_t position) {
    return load_integer(indices->type->dtype, indices->data, position);
}

/* The position of the first index outside 0 to size - 1, or -1. */
static int64_t first_outside(const array *indices, int64_t size) {
    for (int64_t i = 0, count = type_count(indices->type); i < count; i++)
        if (index_at(indices, i) < 0 || index_at(indices, i) >= size) return i;
    return -1;
}

static bool infer_integers(const infer_args *a, const ir_type *type, const char *what) {
    return dtype_is_integer(type->dtype) ||
           infer_fail(a, "the %s are %s, not integers", what, type_name(type).text);
}

/* `whole` with the axis `axis` replaced by the indices' shape. */
static bool infer_taken(const infer_args *a, const ir_type *whole, ir_type *out) {
    const index_attrs *at = a->attrs;
    const shape *s = &whole->shape, *indices = &a->in[1]->shape;
    if (!infer_integers(a, a->in[1], "indices") || !infer_axis(a, at->axis, s->rank)) return false;
    if (s->dims[at->axis] != at->size)
        return infer_fail(a, "axis %" PRId64 " of %s does not have size %" PRId64, at->axis,
                          type_name(whole).text, at->size);
    if (s->rank - 1 + indices->rank > MAX_RANK)
        return infer_fail(a, "the result would have over %d axes", MAX_RANK);

    *out = tensor_type(whole->dtype, (shape){0});
    shape *o = &out->shape;
    for (int i = 0; i < at->axis; i++) o->dims[o->rank++] = s->dims[i];
    for (int i = 0; i < indices->rank; i++) o->dims[o->rank++] = indices->dims[i];
    for (int i = (int)at->axis + 1; i < s->rank; i++) o->dims[o->rank++] = s->dims[i];
    return true;
}

/* Calls `move` on each run of elements that the indices pair between `whole` and its taken part. */
static void pair_runs(const kernel_args *k, const ir_type *whole,
                      void (*move)(const kernel_args *k, int64_t in_whole, int64_t in_part,
                                   int64_t length)) {
    const index_attrs *at = k->attrs;
    const array *indices = &k->in[1];
    int64_t bad = first_outside(indices, at->size);
    if (bad >= 0) {
        fail(k->error, CT_ERROR_INDEX,
             "take: index %" PRId64 " at position %" PRId64 " is out of range for axis %" PRId64
             " of %s",
             index_at(indices, bad), bad, at->axis, type_name(whole).text);
        return;
    }
    const shape *s = &whole->shape;
    int64_t outer = shape_product(s, 0, (int)at->axis), count = type_count(indices->type);
    int64_t length = shape_product(s, (int)at->axis + 1, s->rank);
    for (int64_t o = 0; length && count && o < outer; o++)
        for (int64_t i = 0; i < count; i++)
            move(k, (o * at->size + index_at(indices, i)) * length, (o * count + i) * length,
                 length);
}

static const op_def op_take, op_scatter_add;

static bool infer_take(const infer_args *a, ir_type *out) { return infer_taken(a, a->in[0], out); }

static void copy_run(const kernel_args *k, int64_t in_whole, int64_t in_part, int64_t length) {
    size_t size = ct_dtype_size(k->in->type->dtype);
    memcpy((char *)k->out->data + (size_t)in_part * size,
           (const char *)k->in->data + (size_t)in_whole * size, (size_t)length * size);
}

static void take_reference(const kernel_args *k) { pair_runs(k, k->in->type, copy_run); }

static void take_grad(const grad_args *g, ct_tensor *dx) {
    dx[0] = apply2(&op_scatter_add, g->dout[0], g->in[1], g->attrs);
}

static const op_def op_take = {
    .name = "take",
    .inputs = 2,
    .flags = OP_FALLIBLE,
    .attrs = &index_schema,
    .infer = infer_take,
    .reference = take_reference,
    .grad = take_grad,
    .grad_reads = READS_SECOND,
};

static bool infer_scatter_add(const infer_args *a, ir_type *out) {
    const index_attrs *at = a->attrs;
    const shape *part = &a->in[0]->shape;
    int skipped = a->in[1]->shape.rank, rank = part->rank - skipped + 1;
    if (!type_is_float(a->in[0]) || rank > MAX_RANK)
        return infer_fail(a, "cannot scatter %s", type_name(a->in[0]).text);
    if (!infer_axis(a, at->axis, rank)) return false;

    *out = tensor_type(a->in[0]->dtype, (shape){.rank = rank});
    for (int i = 0; i < rank; i++)
        out->shape.dims[i] =
            i == at->axis ? at->size : part->dims[i < at->axis ? i : i + skipped - 1];
    ir_type expected;
    return infer_taken(a, out, &expected) &&
           (type_equal(&expected, a->in[0]) ||
            infer_fail(a, "%s does not fit the indices %s", type_name(a->in[0]).text,
                       type_name(a->in[1]).text));
}

static void add_run(const kernel_args *k, int64_t in_whole, int64_t in_part, int64_t length) {
    add_reals(k->in->type->dtype, k->out->data, in_whole, k->in->data, in_part, length);
}

static void scatter_add_reference(const kernel_args *k) {
    if (type_count(k->out->type)) memset(k->out->data, 0, type_bytes(k->out->type));
    pair_runs(k, k->out->type, add_run);
}

static void scatter_add_grad(const grad_args *g, ct_tensor *dx) {
    dx[0] = apply2(&op_take, g->dout[0], g->in[1], g->attrs);
}

/* The transpose of take: zeros, with each part added where it would be taken from. */
static const op_def op_scatter_add = {
    .name = "scatter_add",
    .inputs = 2,
    .flags = OP_FALLIBLE,
    .attrs = &index_schema,
    .infer = infer_scatter_add,
    .reference = scatter_add_reference,
    .grad = scatter_add_grad,
    .grad_reads = READS_SECOND,
};

typedef struct label_attrs {
    int64_t classes;
} label_attrs;

static const attr_schema label_schema = {sizeof(label_attrs),
                                         {ATTR_FIELD(label_attrs, classes, ATTR_INT)}};

static bool infer_check_labels(const infer_args *a, ir_type *out) {
    *out = tensor_type(CT_I64, a->in[0]->shape);
    return infer_integers(a, a->in[0], "labels");
}

static void check_labels_reference(const kernel_args *k) {
    int64_t classes = ((const label_attrs *)k->attrs)->classes, bad = first_outside(k->in, classes);
    if (bad >= 0)
        fail(k->error, CT_ERROR_INDEX,
             "label %" PRId64 " at position %" PRId64 " is out of range for %" PRId64
             " classes, which count from 0",
             index_at(k->in, bad), bad, classes);
    for (int64_t i = 0, count = type_count(k->in->type); i < count; i++)
        ((int64_t *)k->out->data)[i] = index_at(k->in, i);
}

/* The labels as i64. With the check on its own, what follows it cannot fail, and can be fused. */
static const op_def op_check_labels = {
    .name = "check_labels",
    .inputs = 1,
    .flags = OP_FALLIBLE | OP_NO_GRADIENT,
    .attrs = &label_schema,
    .infer = infer_check_labels,
    .reference = check_labels_reference,
};

op_family index_ops = {&op_take, &op_scatter_add, &op_check_labels, NULL};

ct_tensor ct_take(ct_tensor x, ct_tensor indices, int64_t axis) {
    ct_context *ct = context_of(x, indices);
    const ir_type *type = operand_type(ct, x, "take");
    if (!type || !read_axis(ct, "take", type, &axis)) return poison(ct);
    return apply2(&op_take, x, indices, &(index_attrs){axis, type->shape.dims[axis]});
}

ct_tensor ct_one_hot(ct_tensor labels, int64_t classes) {
    ct_context *ct = labels.context;
    const ir_type *type = operand_type(ct, labels, "one_hot");
    if (!type) return poison(ct);
    int64_t column[MAX_RANK + 1];
    memcpy(column, type->shape.dims, sizeof type->shape.dims);
    column[type->shape.rank] = 1;

    composite c = composite_begin(ct, "one_hot");
    ct_tensor positions = ct_iota(ct, CT_DIMS(classes));
    ct_tensor checked = apply1(&op_check_labels, labels, &(label_attrs){classes});
    checked = ct_reshape(checked, (ct_dims){column, type->shape.rank + 1});
    return composite_end(c, ct_equal(checked, positions));
}
