#include "core/reference.h"

#include "base/util.h"

#include <string.h>

/* An elementwise operator on what load_integer gives for `dtype`. */
static int64_t compute_integer(const op_def *op, ct_dtype dtype, const int64_t *x) {
    return dtype == CT_U64 && op->u64 ? (int64_t)op->u64((const uint64_t *)x) : op->integer(x);
}

void compute_element(const op_def *op, const element *in, element out) {
    ct_dtype dtype = in[op->inputs - 1].dtype;
    if (ct_dtype_is_float(dtype)) {
        double x[OP_MAX_INPUTS];
        for (int i = 0; i < op->inputs; i++) x[i] = load_real(in[i].dtype, in[i].data, in[i].index);
        store_real(out.dtype, out.data, out.index, op->real(x));
    } else {
        int64_t x[OP_MAX_INPUTS];
        for (int i = 0; i < op->inputs; i++)
            x[i] = load_integer(in[i].dtype, in[i].data, in[i].index);
        int64_t result = compute_integer(op, dtype, x);
        if (dtype == CT_U64)
            store_unsigned(out.dtype, out.data, out.index, (uint64_t)result);
        else
            store_integer(out.dtype, out.data, out.index, result);
    }
}

static void run_elementwise(const kernel_args *k) {
    const ir_type *type = k->out->type;
    layout layouts[OP_MAX_INPUTS];
    element in[OP_MAX_INPUTS] = {0};
    for (int i = 0; i < k->op->inputs; i++) {
        const shape *own = &k->in[i].type->shape;
        layout dense = layout_dense(own);
        layouts[i] = layout_broadcast(&dense, own, &type->shape);
        in[i] = (element){k->in[i].type->dtype, k->in[i].data, 0};
    }
    for (int64_t at = 0, count = type_count(type); at < count; at++) {
        for (int i = 0; i < k->op->inputs; i++)
            in[i].index = layout_offset(&layouts[i], &type->shape, at);
        compute_element(k->op, in, (element){type->dtype, k->out->data, at});
    }
}

/* The elements that fold into one result. */
typedef struct fiber {
    const op_def *combine;
    const array *of;
    shape shape;
    layout layout;
} fiber;

/* Pairwise, so that the error of a sum grows with the logarithm of its length. */
static double fold_reals(const fiber *f, int64_t start, int64_t count) {
    if (count == 1)
        return load_real(f->of->type->dtype, f->of->data,
                         layout_offset(&f->layout, &f->shape, start));
    int64_t half = count / 2;
    double halves[] = {fold_reals(f, start, half), fold_reals(f, start + half, count - half)};
    return f->combine->real(halves);
}

static int64_t fold_integers(const fiber *f, int64_t count) {
    int64_t total = 0;
    for (int64_t i = 0; i < count; i++) {
        int64_t x =
            load_integer(f->of->type->dtype, f->of->data, layout_offset(&f->layout, &f->shape, i));
        total = i ? compute_integer(f->combine, f->of->type->dtype, (int64_t[]){total, x}) : x;
    }
    return total;
}

static void run_reduction(const kernel_args *k) {
    const ir_type *type = k->out->type;
    axis_set axes = ((const reduce_attrs *)k->attrs)->axes;
    layout dense = layout_dense(&k->in->type->shape);
    fiber f = {k->op->combine, k->in, k->in->type->shape, dense};
    for (int i = 0; i < f.shape.rank; i++)
        if (!has_axis(axes, i)) f.shape.dims[i] = 1;

    int64_t length = shape_count(&f.shape);
    for (int64_t at = 0; at < type_count(type); at++) {
        f.layout.offset = layout_offset(&dense, &type->shape, at);
        if (!length)
            store_real(type->dtype, k->out->data, at, k->op->identity);
        else if (type_is_float(type))
            store_real(type->dtype, k->out->data, at, fold_reals(&f, 0, length));
        else
            store_integer(type->dtype, k->out->data, at, fold_integers(&f, length));
    }
}

static void run_view(const kernel_args *k) {
    const ir_type *type = k->out->type;
    layout l = layout_dense(&k->in->type->shape);
    k->op->view(k->attrs, &k->in->type->shape, &l);
    size_t size = ct_dtype_size(type->dtype);
    for (int64_t at = 0, count = type_count(type); at < count; at++)
        memcpy((char *)k->out->data + (size_t)at * size,
               (const char *)k->in->data + (size_t)layout_offset(&l, &type->shape, at) * size,
               size);
}

bool has_reference(const op_def *op) {
    return op->reference || op->view || op->flags & (OP_ELEMENTWISE | OP_REDUCTION | OP_ALIAS);
}

static bool writes_anything(const kernel_args *k) {
    for (int i = 0; i < op_output_count(k->op); i++)
        if (type_count(k->out[i].type)) return true;
    return false;
}

void run_reference(const kernel_args *k) {
    const op_def *op = k->op;
    if (!writes_anything(k) && !(op->flags & OP_FALLIBLE)) return;
    if (op->reference)
        op->reference(k);
    else if (op->flags & OP_ELEMENTWISE)
        run_elementwise(k);
    else if (op->flags & OP_REDUCTION)
        run_reduction(k);
    else if (op->view)
        run_view(k);
    else
        memcpy(k->out->data, k->in->data, type_bytes(k->out->type));
}

bool worth_folding(const op_def *op, const ir_type *const *in, const ir_type *out) {
    enum { LARGEST_FOLDED = 1024 };
    int64_t largest = 1;
    for (int i = 0; i < op->inputs; i++) largest = max_i64(largest, type_count(in[i]));
    /* A float that is broadcast costs less as it is, and rewrites can still see its value. Integers
     * are folded all the same, since they may go on to be sizes. */
    if (type_is_float(out) && type_count(out) > largest) return false;
    return has_reference(op) && !op->scratch_bytes && op_output_count(op) == 1 &&
           max_i64(largest, type_count(out)) <= LARGEST_FOLDED;
}
