/* Dense linear systems. */
#include "ops/ops.h"

#include <math.h>
#include <string.h>

static bool infer_eliminate(const infer_args *a, ir_type *out) {
    *out = *a->in[0];
    return infer_floats(a) &&
           ((out->shape.rank == 2 && out->shape.dims[0] <= out->shape.dims[1]) ||
            infer_fail(a, "%s is not a square matrix with columns added", type_name(out).text));
}

typedef struct matrix {
    ct_dtype dtype;
    void *data;
    int64_t rows, columns;
} matrix;

static double get(const matrix *m, int64_t i, int64_t j) {
    return load_real(m->dtype, m->data, i * m->columns + j);
}
static void set(const matrix *m, int64_t i, int64_t j, double x) {
    store_real(m->dtype, m->data, i * m->columns + j, x);
}

/* Swaps the row with the largest entry in this column up to the diagonal, and scales it to 1. */
static void pivot(const matrix *m, int64_t column) {
    int64_t best = column;
    for (int64_t i = column + 1; i < m->rows; i++)
        if (fabs(get(m, i, column)) > fabs(get(m, best, column))) best = i;
    double scale = get(m, best, column);
    for (int64_t j = column; j < m->columns; j++) {
        double moved = get(m, best, j);
        set(m, best, j, get(m, column, j));
        set(m, column, j, moved / scale);
    }
}

static void clear_entry(const matrix *m, int64_t row, int64_t column) {
    double factor = get(m, row, column);
    for (int64_t j = column; j < m->columns; j++)
        set(m, row, j, get(m, row, j) - factor * get(m, column, j));
}

/* Gaussian elimination with partial pivoting, then back substitution. */
static void eliminate_reference(const kernel_args *k) {
    const ir_type *type = k->out->type;
    matrix m = {type->dtype, k->out->data, type->shape.dims[0], type->shape.dims[1]};
    memcpy(m.data, k->in->data, type_bytes(type));
    for (int64_t column = 0; column < m.rows; column++) {
        pivot(&m, column);
        for (int64_t row = column + 1; row < m.rows; row++) clear_entry(&m, row, column);
    }
    for (int64_t column = m.rows - 1; column > 0; column--)
        for (int64_t row = 0; row < column; row++) clear_entry(&m, row, column);
}

static ct_tensor transposed(ct_tensor x) { return ct_transpose(x, CT_DIMS(1, 0)); }

static void eliminate_grad(const grad_args *g, ct_tensor *dx) {
    int64_t n = g->types[0]->shape.dims[0], width = g->types[0]->shape.dims[1];
    ct_tensor db =
        ct_solve(transposed(ct_slice(g->in[0], 1, 0, n)), ct_slice(g->dout[0], 1, n, width));
    ct_tensor da = ct_neg(ct_matmul(db, transposed(ct_slice(g->out[0], 1, n, width))));
    dx[0] = ct_concat((ct_tensor[]){da, db}, 2, 1);
}

/* [a b] -> [I x], where a x = b. It works in its result, so it needs no other memory. */
static const op_def op_eliminate = {
    .name = "eliminate",
    .inputs = 1,
    .infer = infer_eliminate,
    .reference = eliminate_reference,
    .grad = eliminate_grad,
    .grad_reads = READS_INPUTS | READS_OUTPUT,
};

op_family solve_ops = {&op_eliminate, NULL};

ct_tensor ct_solve(ct_tensor a, ct_tensor b) {
    ct_context *ct = context_of(a, b);
    const ir_type *left = operand_type(ct, a, "solve"), *right = operand_type(ct, b, "solve");
    if (!left || !right) return poison(ct);
    const shape *s = &right->shape;
    if (s->rank < 1 || s->rank > 2 ||
        !shape_equal(&left->shape, &(shape){2, {s->dims[0], s->dims[0]}}))
        return ct_fail(ct, CT_ERROR_ARGUMENT,
                       "solve: %s and %s are not [n,n] and either [n] or [n,k]",
                       type_name(left).text, type_name(right).text);

    int64_t n = s->dims[0], k = s->rank == 2 ? s->dims[1] : 1;
    composite c = composite_begin(ct, "solve");
    ct_tensor both = ct_concat((ct_tensor[]){a, ct_reshape(b, CT_DIMS(n, k))}, 2, 1);
    return composite_end(
        c, ct_reshape(ct_slice(apply1(&op_eliminate, both, NULL), 1, n, n + k), dims_of(s)));
}
