/* Factorisations, and solving with them. Every derivative of a solution or a log-determinant is a
 * further solution with the same factors, so a matrix is factored once, whatever the order. */
#include "ops/solve.h"

static bool infer_square(const infer_args *a) {
    const ir_type *t = a->in[0];
    const shape *s = &t->shape;
    return ((t->dtype == CT_F32 || t->dtype == CT_F64) && s->rank >= 2 &&
            s->dims[s->rank - 1] == s->dims[s->rank - 2]) ||
           infer_fail(a, "%s is not square matrices of f32 or f64", type_name(t).text);
}

static ir_type pivots_type(shape matrices) {
    matrices.rank--;
    return tensor_type(CT_I64, matrices);
}

ct_tensor diagonal_mask(ct_tensor x) {
    int64_t n = ct_dim(x, -1);
    return ct_equal(ct_iota(x.context, CT_DIMS(n, 1)), ct_iota(x.context, CT_DIMS(n)));
}

ct_tensor identity_like(ct_tensor x) {
    return ct_broadcast(ct_cast(diagonal_mask(x), ct_dtype_of(x)), ct_shape(x));
}

ct_tensor per_matrix(ct_tensor x) { return ct_unsqueeze(ct_unsqueeze(x, -1), -1); }

static ct_tensor transposed(ct_tensor x) { return ct_swap_axes(x, -1, -2); }

/* The axes of the batch. Those of lu_solve's matrices broadcast to its right side's. */
static void split_matrices(const ir_node *node, split_rule *r) {
    int own = operand_shape(node, 0)->rank - 2, all = node->outputs[0]->type.shape.rank - 2;
    for (int i = 0; i < node->input_count + node->output_count; i++) {
        int axes = i < node->input_count - 1 ? own : all;
        for (int axis = 0; axis < axes; axis++) split_axis(r, i, axis, axis + all - axes);
    }
}

static bool infer_lu_solve(const infer_args *a, ir_type *out) {
    if (!infer_square(a)) return false;
    const ir_type *matrices = a->in[0];
    ir_type pivots = pivots_type(matrices->shape);
    *out = *a->in[3];
    shape own = batch_of(matrices->shape), batch = batch_of(out->shape);
    return (type_equal(a->in[1], matrices) && type_equal(a->in[2], &pivots) &&
            out->dtype == matrices->dtype && batch.rank >= 0 && shape_broadcasts_to(&own, &batch) &&
            out->shape.dims[batch.rank] == matrices->shape.dims[own.rank]) ||
           infer_fail(a, "the factors, the pivots or %s do not fit %s", type_name(out).text,
                      type_name(matrices).text);
}

static void lu_solve_grad(const grad_args *g, ct_tensor *dx) {
    bool transpose = ((const lu_solve_attrs *)g->attrs)->transposed;
    ct_tensor x = g->out[0], db = solve_factored(g->in[0], g->in + 1, g->dout[0], !transpose);
    dx[3] = db;
    if (!g->needs[0]) return;
    ct_tensor outer = apply2(&op_matmul, transpose ? x : db, transpose ? db : x,
                             &(matmul_attrs){.transpose_b = true});
    dx[0] = ct_neg(sum_to_shape(outer, &g->types[0]->shape));
}

static const attr_schema lu_solve_schema = {sizeof(lu_solve_attrs),
                                            {ATTR_FIELD(lu_solve_attrs, transposed, ATTR_BOOL)}};

/* (a, factors, pivots, b) */
static const op_def op_lu_solve = {
    .name = "lu_solve",
    .inputs = 4,
    .attrs = &lu_solve_schema,
    .infer = infer_lu_solve,
    .reference = lu_solve_reference,
    .grad = lu_solve_grad,
    .grad_reads = READS_FIRST | READS_SECOND | READS_THIRD | READS_OUTPUT,
    .split = split_matrices,
};

ct_tensor solve_factored(ct_tensor a, const ct_tensor *lu, ct_tensor b, bool transposed) {
    ct_tensor in[] = {a, lu[LU_FACTORS], lu[LU_PIVOTS], b};
    return apply(NULL, &op_lu_solve, in, &(lu_solve_attrs){transposed});
}

ct_tensor solve_upper(ct_tensor a, ct_tensor u, ct_tensor b, bool transposed) {
    ct_dims rows = ct_shape(u);
    rows.count--;
    ct_tensor no_swaps = ct_broadcast(ct_iota(u.context, CT_DIMS(ct_dim(u, -1))), rows);
    return solve_factored(a, (ct_tensor[]){u, no_swaps}, b, transposed);
}

static bool infer_lu(const infer_args *a, ir_type *out) {
    if (!infer_square(a)) return false;
    out[LU_FACTORS] = *a->in[0];
    out[LU_PIVOTS] = pivots_type(a->in[0]->shape);
    out[LU_SIGN] = out[LU_LOG_DET] = tensor_type(a->in[0]->dtype, batch_of(a->in[0]->shape));
    return true;
}

/* The transposed inverse. Where there is none, the factors are not a's, and 0 / 0 says so. */
static void lu_grad(const grad_args *g, ct_tensor *dx) {
    if (!g->dout[LU_LOG_DET].context) return;
    ct_tensor sign = g->out[LU_SIGN], scale = mul_zero(g->dout[LU_LOG_DET], ct_div(sign, sign));
    dx[0] =
        ct_mul(per_matrix(scale), solve_factored(g->in[0], g->out, identity_like(g->in[0]), true));
}

const op_def op_lu = {
    .name = "lu",
    .inputs = 1,
    .outputs = LU_RESULTS,
    .infer = infer_lu,
    .reference = lu_reference,
    .grad = lu_grad,
    .grad_reads = READS_INPUTS | READS_OUTPUT,
    .split = split_matrices,
};

static bool infer_cofactors(const infer_args *a, ir_type *out) {
    if (!infer_square(a)) return false;
    out[0] = out[1] = *a->in[0];
    out[2] = pivots_type(a->in[0]->shape);
    return true;
}

/* With b the transposed inverse, the cofactors c are the determinant times b. As in lu_grad, the
 * gradient is NaN where there is no inverse. */
static void cofactors_grad(const grad_args *g, ct_tensor *dx) {
    if (!g->dout[0].context) return;
    ct_tensor a = g->in[0], c = g->out[0], lu[LU_RESULTS];
    apply_all(NULL, &op_lu, &a, NULL, lu);
    ct_tensor dc = mul_zero(g->dout[0], per_matrix(ct_div(lu[LU_SIGN], lu[LU_SIGN])));
    ct_tensor scale = ct_sum(ct_mul(dc, c), CT_DIMS(-2, -1), true);
    ct_tensor right = ct_sub(ct_mul(scale, identity_like(a)), ct_matmul(transposed(dc), c));
    dx[0] = solve_factored(a, lu, right, true);
}

/* a -> (its cofactors, and as scratch its factors and pivots) */
static const op_def op_cofactors = {
    .name = "cofactors",
    .inputs = 1,
    .outputs = 3,
    .infer = infer_cofactors,
    .reference = cofactors_reference,
    .grad = cofactors_grad,
    .grad_reads = READS_INPUTS | READS_OUTPUT,
    .split = split_matrices,
};

static bool infer_det(const infer_args *a, ir_type *out) {
    if (!infer_square(a)) return false;
    *out = tensor_type(a->in[0]->dtype, batch_of(a->in[0]->shape));
    return true;
}

static void det_decompose(const decompose_args *d, ct_tensor *out) {
    ct_tensor lu[LU_RESULTS];
    apply_all(NULL, &op_lu, d->in, NULL, lu);
    *out = ct_mul(lu[LU_SIGN], ct_exp(lu[LU_LOG_DET]));
}

/* In f64, since a product of some of the pivots may be out of f32's range when the whole is not. */
static void det_grad(const grad_args *g, ct_tensor *dx) {
    ct_tensor cofactors = apply1(&op_cofactors, ct_cast(g->in[0], CT_F64), NULL);
    dx[0] = mul_zero(per_matrix(g->dout[0]), ct_cast(cofactors, g->types[0]->dtype));
}

const op_def op_det = {
    .name = "det",
    .inputs = 1,
    .infer = infer_det,
    .decompose = det_decompose,
    .grad = det_grad,
    .grad_reads = READS_INPUTS,
};

static bool infer_cholesky(const infer_args *a, ir_type *out) {
    if (!infer_square(a)) return false;
    out[0] = *a->in[0];
    out[1] = tensor_type(CT_BOOL, batch_of(a->in[0]->shape));
    return true;
}

/* The lower triangle, with its diagonal halved. */
static ct_tensor lower_half(ct_tensor x) {
    return ct_where(diagonal_mask(x), ct_scale(x, 0.5), ct_tril(x, 0));
}

/* A symmetric change da moves l by l lower_half(l⁻¹ da l⁻ᵀ). This is the transpose of that map,
 * with the share of each entry above the diagonal going to the one below that stands for it. */
static void cholesky_grad(const grad_args *g, ct_tensor *dx) {
    ct_tensor u = transposed(g->out[0]);
    ct_tensor inner = lower_half(ct_matmul(u, ct_tril(g->dout[0], 0)));
    ct_tensor s = solve_upper(u, u, transposed(solve_upper(u, u, inner, false)), false);
    dx[0] = lower_half(ct_add(s, transposed(s)));
}

const op_def op_cholesky = {
    .name = "cholesky",
    .inputs = 1,
    .outputs = 2,
    .infer = infer_cholesky,
    .reference = cholesky_reference,
    .grad = cholesky_grad,
    .grad_reads = READS_OUTPUT,
    .split = split_matrices,
};

op_family solve_ops = {&op_lu, &op_lu_solve, &op_cofactors, &op_det, &op_cholesky, NULL};
