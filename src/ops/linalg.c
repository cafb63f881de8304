/* Dense linear algebra as users see it: shapes, narrow floats, and what a bad matrix gives. */
#include "ops/solve.h"

#include <math.h>

/* One public call. Its result goes back to the caller's element type. */
typedef struct request {
    composite scope;
    ct_dtype dtype;
    ct_tensor a, b; /* In f32 at least. b has become matrices, with the whole batch. */
    shape solution;
    ct_tensor *status; /* The caller's, or NULL. */
} request;

/* After a failure here or in read_right_side, the rest of the call only passes poison along. */
static request begin(ct_context *ct, const char *who, ct_tensor a, ct_tensor *status) {
    request r = {.scope = composite_begin(ct, who), .a = poison(ct), .b = poison(ct)};
    r.status = status;
    if (!check_floats(ct, who, &a, 1)) return r;
    const ir_type *type = operand_type(ct, a, who);
    if (type->shape.rank < 2 || ct_dim(a, -1) != ct_dim(a, -2))
        ct_fail(ct, CT_ERROR_ARGUMENT, "%s is not [..., n, n]", type_name(type).text);
    r.dtype = type->dtype;
    r.a = widened(a);
    return r;
}

static void read_right_side(request *r, ct_tensor a, ct_tensor b) {
    ct_context *ct = r->a.context;
    const char *who = r->scope.name;
    if (!context_ok(ct) || !check_floats(ct, who, (ct_tensor[]){a, b}, 2)) return;
    const ir_type *left = operand_type(ct, a, who), *right = operand_type(ct, b, who);
    bool vector = right->shape.rank == 1;
    shape own = vector ? (shape){2, {right->shape.dims[0], 1}} : right->shape;
    shape whole = batch_of(left->shape), batch = batch_of(own);
    if (!own.rank || own.dims[batch.rank] != ct_dim(a, -1) || !shape_broadcast(&whole, &batch)) {
        ct_fail(ct, CT_ERROR_ARGUMENT,
                "%s and %s are not [..., n, n] and either [n] or [..., n, k], with leading axes "
                "that broadcast",
                type_name(left).text, type_name(right).text);
        return;
    }
    for (int i = batch.rank; i < own.rank; i++) whole.dims[whole.rank++] = own.dims[i];
    r->b = ct_reshape(widened(b), dims_of(&own));
    if (!shape_equal(&own, &whole)) r->b = ct_broadcast(r->b, dims_of(&whole));
    r->solution = whole;
    r->solution.rank -= vector;
}

static ct_value end(const request *r, ct_value result, ct_tensor ok) {
    if (!r->status) return composite_end(r->scope, result);
    ct_value both = composite_end(r->scope, ct_pair(result, ok));
    result = ct_at(both, 0);
    *r->status = ct_at(both, 1);
    ct_drop(both);
    return result;
}

/* x already holds `fallback` where a matrix is bad. Selecting it again stops the gradient there,
 * and a NaN factor spoils the gradient along with the value. */
static ct_tensor settled(const request *r, ct_tensor x, ct_tensor ok, ct_tensor fallback) {
    ok = per_matrix(ok);
    if (r->status) return narrowed(ct_where(ok, x, fallback), r->dtype);
    ct_tensor spoiler = ct_where(ok, ct_scalar_like(x, 1), ct_scalar_like(x, NAN));
    return narrowed(ct_mul(x, spoiler), r->dtype);
}

static ct_tensor end_solution(const request *r, ct_tensor x, ct_tensor ok) {
    return end(r, ct_reshape(settled(r, x, ok, r->b), dims_of(&r->solution)), ok);
}

/* Returns the status. */
static ct_tensor factor(const request *r, ct_tensor lu[LU_RESULTS]) {
    apply_all(r->a.context, &op_lu, &r->a, NULL, lu);
    return ct_equal(ct_abs(lu[LU_SIGN]), ct_scalar_like(r->a, 1));
}

ct_tensor ct_solve(ct_tensor a, ct_tensor b, ct_tensor *status) {
    request r = begin(context_of(a, b), "solve", a, status);
    read_right_side(&r, a, b);
    ct_tensor lu[LU_RESULTS], ok = factor(&r, lu);
    return end_solution(&r, solve_factored(r.a, lu, r.b, false), ok);
}

ct_tensor ct_inverse(ct_tensor a, ct_tensor *status) {
    request r = begin(a.context, "inverse", a, status);
    ct_tensor lu[LU_RESULTS], ok = factor(&r, lu), identity = identity_like(r.a);
    return end(&r, settled(&r, solve_factored(r.a, lu, identity, false), ok, identity), ok);
}

/* Whether each triangle is finite, with no zero on its diagonal. */
static ct_tensor is_regular(ct_tensor triangle) {
    ct_tensor gaps =
        ct_and(diagonal_mask(triangle), ct_equal(triangle, ct_scalar_like(triangle, 0)));
    return ct_all(ct_and(ct_is_finite(triangle), ct_not(gaps)), CT_DIMS(-2, -1), false);
}

ct_tensor ct_solve_triangular(ct_tensor a, ct_tensor b, ct_tensor *status,
                              const ct_triangle_options *options) {
    request r = begin(context_of(a, b), "solve_triangular", a, status);
    ct_triangle_options o = CT_TRIANGLE_DEFAULTS;
    cti_read_options(r.a.context, "solve_triangular", options, &o);
    read_right_side(&r, a, b);
    ct_tensor u = ct_triu(o.upper ? r.a : ct_swap_axes(r.a, -1, -2), 0);
    if (o.unit_diagonal) u = ct_where(diagonal_mask(u), ct_scalar_like(u, 1), u);
    ct_tensor ok = is_regular(u), factors = ct_where(per_matrix(ok), u, identity_like(u));
    return end_solution(&r, solve_upper(u, factors, r.b, o.upper == o.transposed), ok);
}

ct_tensor ct_cholesky(ct_tensor a, ct_tensor *status) {
    request r = begin(a.context, "cholesky", a, status);
    ct_tensor out[2];
    apply_all(a.context, &op_cholesky, &r.a, NULL, out);
    return end(&r, settled(&r, out[0], out[1], ct_stop_gradient(out[0])), out[1]);
}

ct_value ct_log_det(ct_tensor a, ct_tensor *status) {
    request r = begin(a.context, "log_det", a, status);
    ct_tensor lu[LU_RESULTS], ok = factor(&r, lu), sign = lu[LU_SIGN], log_det = lu[LU_LOG_DET];
    if (status) {
        sign = ct_where(ok, sign, ct_scalar_like(sign, 1));
        log_det = ct_where(ok, log_det, ct_scalar_like(sign, 0));
    }
    return end(&r, ct_pair(narrowed(sign, r.dtype), narrowed(log_det, r.dtype)), ok);
}

ct_tensor ct_det(ct_tensor a) {
    request r = begin(a.context, "det", a, NULL);
    return composite_end(r.scope, narrowed(apply1(&op_det, r.a, NULL), r.dtype));
}
