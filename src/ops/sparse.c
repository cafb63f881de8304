/* Lookups that ask for a row-sparse gradient, and arithmetic on such gradients. */
#include "ops/indexing.h"

static bool infer_lookup(const infer_args *a, ir_type *out) {
    const shape *table = &a->in[0]->shape;
    if (!infer_axis(a, 0, table->rank) || !infer_integers(a, a->in[1], "ids")) return false;
    *out = tensor_type(a->in[0]->dtype, a->in[1]->shape);
    if (!infer_rank(a, out->shape.rank + table->rank - 1)) return false;
    for (int i = 1; i < table->rank; i++) out->shape.dims[out->shape.rank++] = table->dims[i];
    return true;
}

static void lookup_decompose(const decompose_args *d, ct_tensor *out) {
    *out = ct_take(d->in[0], d->in[1], 0);
}

static void lookup_grad(const grad_args *g, ct_tensor *dx) {
    dx[0] = untake(g->dout[0], g->in[1], 0, g->types[0]->shape.dims[0]);
}

const op_def op_lookup = {
    .name = "lookup",
    .inputs = 2,
    .flags = OP_FALLIBLE | OP_TAKES_HALVES,
    .infer = infer_lookup,
    .decompose = lookup_decompose,
    .grad = lookup_grad,
    .grad_reads = READS_SECOND,
};

op_family sparse_ops = {&op_lookup, NULL};

ct_tensor ct_lookup(ct_tensor table, ct_tensor ids) { return apply2(&op_lookup, table, ids, NULL); }

static bool is_sparse(ct_value gradient) { return ct_kind_of(gradient) == CT_KIND_DICT; }

static ct_value sparse_of(ct_tensor ids, ct_tensor rows) {
    return ct_dict(ids.context, (const char *[]){"ids", "rows"}, (ct_value[]){ids, rows}, 2);
}

ct_value lookup_gradient(ct_tensor ids, ct_tensor cotangent) {
    ct_dims all = ct_shape(cotangent);
    shape rows = {1, {ct_count(ids)}};
    for (int64_t i = ct_shape(ids).count; i < all.count; i++)
        rows.dims[rows.rank++] = all.values[i];
    return sparse_of(ct_cast(ct_reshape(ids, CT_DIMS(rows.dims[0])), CT_I64),
                     ct_reshape(cotangent, dims_of(&rows)));
}

ct_tensor ct_dense_gradient(ct_tensor table, ct_value gradient) {
    composite c = composite_begin(context_of(table, gradient), "dense_gradient");
    if (is_sparse(gradient))
        gradient = untake(ct_get(gradient, "rows"), ct_get(gradient, "ids"), 0, ct_dim(table, 0));
    ct_context *ct = c.scope.mark.context;
    const ir_type *wanted = operand_type(ct, table, "dense_gradient"),
                  *got = operand_type(ct, gradient, "dense_gradient");
    if (wanted && got && !type_equal(wanted, got))
        ct_fail(ct, CT_ERROR_ARGUMENT, "the table holds %s, but its gradient is %s",
                type_name(wanted).text, type_name(got).text);
    return composite_end(c, gradient);
}

static ct_tensor joined(ct_value a, ct_value b, const char *key) {
    return ct_concat((ct_tensor[]){ct_get(a, key), ct_get(b, key)}, 2, 0);
}

ct_value add_gradients(ct_value a, ct_value b) {
    if (!is_sparse(a)) return ct_add(a, is_sparse(b) ? ct_dense_gradient(a, b) : b);
    if (!is_sparse(b)) return add_gradients(b, a);
    ct_tensor ids = joined(a, b, "ids");
    return sparse_of(ids, joined(a, b, "rows"));
}
