/* Matrix products. */
#include "base/half.h"
#include "ops/ops.h"

#include <inttypes.h>

static const attr_schema matmul_schema = {sizeof(matmul_attrs),
                                          {ATTR_FIELD(matmul_attrs, transpose_a, ATTR_BOOL),
                                           ATTR_FIELD(matmul_attrs, transpose_b, ATTR_BOOL),
                                           ATTR_FIELD(matmul_attrs, bf16, ATTR_FLAG)}};

static int64_t rows(const ir_type *t, bool transposed) {
    return t->shape.dims[t->shape.rank - (transposed ? 1 : 2)];
}

static int64_t columns(const ir_type *t, bool transposed) { return rows(t, !transposed); }

matmul_problem matmul_problem_of(const ir_type *a, const ir_type *b, const matmul_attrs *attrs) {
    return (matmul_problem){
        .batch = shape_product(&a->shape, 0, a->shape.rank - 2),
        .m = rows(a, attrs->transpose_a),
        .n = columns(b, attrs->transpose_b),
        .k = columns(a, attrs->transpose_a),
        .transpose_a = attrs->transpose_a,
        .transpose_b = attrs->transpose_b,
    };
}

static bool refuse(error *e, const ir_type *a, const ir_type *b, const char *reason) {
    return fail(e, CT_ERROR_ARGUMENT, "matmul: cannot multiply %s by %s: %s", type_name(a).text,
                type_name(b).text, reason);
}

static bool check_inner(error *e, const ir_type *a, const ir_type *b, int64_t left, int64_t right) {
    return left == right || fail(e, CT_ERROR_ARGUMENT,
                                 "matmul: cannot multiply %s by %s: the inner sizes %" PRId64
                                 " and %" PRId64 " differ",
                                 type_name(a).text, type_name(b).text, left, right);
}

static bool infer_matmul(const infer_args *args, ir_type *out) {
    const ir_type *a = args->in[0], *b = args->in[1];
    const matmul_attrs *attrs = args->attrs;
    if (!infer_floats(args)) return false;
    if (a->shape.rank < 2 || b->shape.rank < 2)
        return refuse(args->error, a, b, "both need two axes");
    shape batch = batch_of(a->shape), other = batch_of(b->shape);
    if (!shape_equal(&batch, &other)) return refuse(args->error, a, b, "the leading axes differ");

    matmul_problem p = matmul_problem_of(a, b, attrs);
    *out = *a;
    out->shape.dims[batch.rank] = p.m;
    out->shape.dims[batch.rank + 1] = p.n;
    return check_inner(args->error, a, b, p.k, rows(b, attrs->transpose_b));
}

static double operand_at(const kernel_args *args, int input, int64_t at) {
    const array *operand = &args->in[input];
    double x = load_real(operand->type->dtype, operand->data, at);
    return ((const matmul_attrs *)args->attrs)->bf16 ? bf16_operand((float)x) : x;
}

static void matmul_reference(const kernel_args *args) {
    const array *a = &args->in[0], *b = &args->in[1];
    matmul_problem p = matmul_problem_of(a->type, b->type, args->attrs);
    ct_dtype dtype = a->type->dtype;
    for (int64_t at = 0; at < p.batch * p.m * p.n; at++) {
        int64_t matrix = at / (p.m * p.n), i = at / p.n % p.m, j = at % p.n;
        long double sum = 0;
        for (int64_t l = 0; l < p.k; l++) {
            int64_t in_a = matrix * p.m * p.k + (p.transpose_a ? l * p.m + i : i * p.k + l);
            int64_t in_b = matrix * p.k * p.n + (p.transpose_b ? j * p.k + l : l * p.n + j);
            sum += operand_at(args, 0, in_a) * operand_at(args, 1, in_b);
        }
        store_real(dtype, args->out->data, at, (double)sum);
    }
}

static ct_tensor product(ct_tensor a, bool transpose_a, ct_tensor b, bool transpose_b) {
    return apply2(&op_matmul, a, b,
                  &(matmul_attrs){.transpose_a = transpose_a, .transpose_b = transpose_b});
}

static void matmul_grad(const grad_args *g, ct_tensor *dx) {
    const matmul_attrs *attrs = g->attrs;
    bool ta = attrs->transpose_a, tb = attrs->transpose_b;
    ct_tensor a = g->in[0], b = g->in[1], dout = g->dout[0];
    if (g->needs[0]) dx[0] = ta ? product(b, tb, dout, true) : product(dout, false, b, !tb);
    if (g->needs[1]) dx[1] = tb ? product(dout, true, a, ta) : product(a, !ta, dout, false);
}

/* The result's axes, and then the depth. */
static void split_matmul(const ir_node *node, split_rule *r) {
    const matmul_attrs *attrs = node->attrs;
    int row = operand_shape(node, 0)->rank - 2, column = row + 1, depth = row + 2;
    for (int i = 0; i <= column; i++) split_axis(r, 2, i, i);
    for (int i = 0; i < row; i++) {
        split_axis(r, 0, i, i);
        split_axis(r, 1, i, i);
    }
    split_axis(r, 0, row + attrs->transpose_a, row);
    split_axis(r, 0, column - attrs->transpose_a, depth);
    split_axis(r, 1, row + attrs->transpose_b, depth);
    split_axis(r, 1, column - attrs->transpose_b, column);
}

const op_def op_matmul = {
    .name = "matmul",
    .inputs = 2,
    .attrs = &matmul_schema,
    .infer = infer_matmul,
    .reference = matmul_reference,
    .grad = matmul_grad,
    .grad_reads = READS_INPUTS,
    .split = split_matmul,
};

op_family matmul_ops = {&op_matmul, NULL};

/* The product of a and b as matrices of these shapes, in a shape that is yet to be restored. Axes
 * that one operand broadcasts along become rows or columns of the other, so nothing is repeated. */
static ct_tensor broadcast_product(ct_tensor a, shape sa, ct_tensor b, const shape *sb) {
    if (sb->rank == 2) sa = (shape){2, {shape_product(&sa, 0, sa.rank - 1), sa.dims[sa.rank - 1]}};
    shape batch = batch_of(sa), other = batch_of(*sb);
    a = ct_reshape(a, dims_of(&sa));
    b = ct_reshape(b, dims_of(sb));
    if (shape_equal(&batch, &other) && ct_dtype_is_float(ct_dtype_of(a)))
        return product(a, false, b, false);
    return ct_einsum("...ij,...jk->...ik", (ct_tensor[]){a, b}, 2);
}

ct_tensor ct_matmul(ct_tensor a, ct_tensor b) {
    ct_context *ct = context_of(a, b);
    const ir_type *ta = operand_type(ct, a, "matmul"), *tb = operand_type(ct, b, "matmul");
    if (!ta || !tb) return poison(ct);
    error *e = context_error(ct);
    if (ta->shape.rank == 2 && tb->shape.rank == 2 && type_is_float(ta))
        return product(a, false, b, false);
    if (!ta->shape.rank || !tb->shape.rank) {
        refuse(e, ta, tb, "for a scalar, use ct_mul");
        return poison(ct);
    }

    shape sa = ta->shape.rank > 1 ? ta->shape : (shape){2, {1, ta->shape.dims[0]}};
    shape sb = tb->shape.rank > 1 ? tb->shape : (shape){2, {tb->shape.dims[0], 1}};
    shape batch = batch_of(sa), other = batch_of(sb);
    if (!shape_broadcast(&batch, &other)) refuse(e, ta, tb, "the leading axes do not broadcast");
    if (!check_inner(e, ta, tb, sa.dims[sa.rank - 1], sb.dims[sb.rank - 2]) || failed(e))
        return poison(ct);
    shape result = batch;
    if (ta->shape.rank > 1) result.dims[result.rank++] = sa.dims[sa.rank - 2];
    if (tb->shape.rank > 1) result.dims[result.rank++] = sb.dims[sb.rank - 1];

    if (!check_factors(ct, "matmul", (ct_tensor[]){a, b}, 2)) return poison(ct);
    composite c = composite_begin(ct, "matmul");
    return composite_end(c, ct_reshape(broadcast_product(a, sa, b, &sb), dims_of(&result)));
}
