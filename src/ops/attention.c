/* Scaled dot-product attention.
 *
 * The gradient rule reads only the inputs, and computes the weights again. In a compiled step those
 * are the same nodes as the forward pass's, and are shared with it. */
#include "ops/neural.h"

#include <math.h>

enum { QUERIES, KEYS, VALUES, MASK, DROPOUT_KEY, INPUTS };

static const attr_schema attention_schema = {
    sizeof(attention_attrs),
    {ATTR_FIELD(attention_attrs, masked, ATTR_BOOL), ATTR_FIELD(attention_attrs, causal, ATTR_BOOL),
     ATTR_FIELD(attention_attrs, query_offset, ATTR_INT),
     ATTR_FIELD(attention_attrs, scale, ATTR_REAL), ATTR_FIELD(attention_attrs, dropout, ATTR_REAL),
     ATTR_FIELD(attention_attrs, form, ATTR_INT), ATTR_FIELD(attention_attrs, fill, ATTR_REAL)}};

/* Counting back from the last axis, which is 1. An axis that is not there has size 1. */
static int64_t from_end(const shape *s, int back) {
    return back <= s->rank ? s->dims[s->rank - back] : 1;
}

/* Why the operands do not fit together, or NULL. */
static const char *misfit(const ir_type *const *in) {
    const shape *q = &in[QUERIES]->shape, *k = &in[KEYS]->shape, *v = &in[VALUES]->shape;
    if (!type_is_float(in[QUERIES]) || in[KEYS]->dtype != in[QUERIES]->dtype ||
        in[VALUES]->dtype != in[QUERIES]->dtype)
        return "they must be floats of one type";
    if (q->rank < 2 || k->rank != q->rank || v->rank != q->rank)
        return "they must have equally many axes, and two or more";
    if (from_end(q, 1) != from_end(k, 1)) return "the queries and keys differ in depth";
    for (int i = 0; i < q->rank - 1; i++) {
        if (v->dims[i] != k->dims[i]) return "the keys and values may differ only in depth";
        if (i < q->rank - 3 && q->dims[i] != k->dims[i]) return "the leading axes differ";
    }
    int64_t heads = from_end(q, 3), key_heads = from_end(k, 3);
    if (key_heads ? heads % key_heads : heads) return "the key heads do not divide the heads";
    return NULL;
}

static bool infer_mask(const infer_args *a, const ir_type *scores) {
    const ir_type *mask = a->in[MASK];
    return ((mask->dtype == CT_BOOL || mask->dtype == scores->dtype) &&
            shape_broadcasts_to(&mask->shape, &scores->shape)) ||
           infer_fail(a, "the mask %s must be bool or %s, and broadcast to the scores %s",
                      type_name(mask).text, ct_dtype_name(scores->dtype),
                      shape_name(&scores->shape).text);
}

static bool infer_settings(const infer_args *a) {
    const attention_attrs *attrs = a->attrs;
    const ir_type *key = a->in[DROPOUT_KEY];
    if (!isfinite(attrs->scale)) return infer_fail(a, "the scale is %g", attrs->scale);
    if (attrs->form < 0 || attrs->form >= ATTENTION_FORMS) return infer_fail(a, "no such form");
    if (!check_fraction(a->error, "attention", "dropout", attrs->dropout)) return false;
    return attrs->dropout == 0 || (key->dtype == CT_I64 && !key->shape.rank) ||
           infer_fail(a, "dropout needs a dropout_key; make one with ct_key");
}

static bool infer_attention(const infer_args *a, ir_type *out) {
    const ir_type *q = a->in[QUERIES], *k = a->in[KEYS], *v = a->in[VALUES];
    const char *reason = misfit(a->in);
    if (reason)
        return infer_fail(a, "the queries %s, keys %s and values %s do not fit: %s",
                          type_name(q).text, type_name(k).text, type_name(v).text, reason);
    ir_type scores = tensor_type(q->dtype, with_last(q->shape, from_end(&k->shape, 2)));
    *out = tensor_type(q->dtype, with_last(q->shape, from_end(&v->shape, 1)));
    return type_check(&scores, "attention", a->error) && infer_settings(a) &&
           (!((const attention_attrs *)a->attrs)->masked || infer_mask(a, &scores));
}

static shape shape_of(ct_tensor x) {
    shape s;
    return read_list(x.context, "attention", ct_shape(x), &s) ? s : (shape){.rank = 2};
}

/* x [..., heads, queries, n] with the queries of all heads that share a key head in one matrix. So
 * keys and values are never repeated, and their gradients need no sum. */
static ct_tensor by_key_head(ct_tensor x, ct_tensor keys) {
    shape s = shape_of(x), grouped = with_last(shape_of(keys), from_end(&s, 1));
    int64_t key_heads = from_end(&grouped, 3);
    grouped.dims[grouped.rank - 2] = key_heads ? from_end(&s, 3) / key_heads * from_end(&s, 2) : 0;
    return ct_reshape(x, dims_of(&grouped));
}

/* Each head's matrix in x times its key head's in `shared`, or that one's transpose. */
static ct_tensor times_shared(ct_tensor x, ct_tensor shared, bool transposed) {
    shape result = with_last(shape_of(x), ct_dim(shared, transposed ? -2 : -1));
    ct_tensor y = apply2(&op_matmul, by_key_head(x, shared), shared,
                         &(matmul_attrs){.transpose_b = transposed});
    return ct_reshape(y, dims_of(&result));
}

/* a' b, summed over the heads that share a key head, in the shape of `shared`. */
static ct_tensor onto_shared(ct_tensor a, ct_tensor b, ct_tensor shared) {
    a = by_key_head(a, shared);
    b = by_key_head(b, shared);
    return apply2(&op_matmul, a, b, &(matmul_attrs){.transpose_a = true});
}

static ct_tensor causal_mask(ct_tensor scores, int64_t offset) {
    ct_context *ct = scores.context;
    int64_t queries = ct_dim(scores, -2), keys = ct_dim(scores, -1);
    ct_tensor query = ct_cast(ct_iota(ct, CT_DIMS(queries, 1)), CT_F64);
    ct_tensor last_seen = ct_add(query, ct_scalar_like(query, (double)offset));
    return ct_less_equal(ct_cast(ct_iota(ct, CT_DIMS(keys)), CT_F64), last_seen);
}

static ct_tensor hide(ct_tensor scores, ct_tensor visible, double fill) {
    return ct_where(visible, scores, ct_scalar_like(scores, fill));
}

/* The scores, or their cotangents, with `fill` wherever a query does not see a key. */
static ct_tensor hide_all(ct_tensor scores, ct_tensor mask, const attention_attrs *attrs,
                          double fill) {
    if (attrs->masked && ct_dtype_of(mask) == CT_BOOL) scores = hide(scores, mask, fill);
    return attrs->causal ? hide(scores, causal_mask(scores, attrs->query_offset), fill) : scores;
}

static ct_tensor add_mask(ct_tensor scores, ct_tensor mask, const attention_attrs *attrs) {
    return attrs->masked && ct_dtype_of(mask) != CT_BOOL ? ct_add(scores, mask) : scores;
}

static ct_tensor softmax_of_scores(const ct_tensor *in, const attention_attrs *attrs) {
    ct_tensor q = in[QUERIES], mask = in[MASK];
    ct_tensor scores = ct_scale(times_shared(q, in[KEYS], true), attrs->scale);
    bool own = attrs->form == ATTENTION_OWN;
    scores = own ? hide_all(add_mask(scores, mask, attrs), mask, attrs, -INFINITY)
                 : add_mask(hide_all(scores, mask, attrs, attrs->fill), mask, attrs);
    softmax_attrs how = {ct_shape(q).count - 1, own, attrs->form == ATTENTION_SPARES_FINITE};
    return apply1(&op_softmax, scores, &how);
}

/* x is the softmax itself, or the cotangent of the weights. */
static ct_tensor cleared(ct_tensor x, ct_tensor softmax, const attention_attrs *attrs) {
    if (attrs->form != ATTENTION_CLEARS_NANS) return x;
    return ct_where(ct_is_nan(softmax), ct_scalar_like(x, 0), x);
}

static ct_tensor dropped(ct_tensor x, const ct_tensor *in, const attention_attrs *attrs) {
    return attrs->dropout > 0 ? ct_dropout(x, in[DROPOUT_KEY], attrs->dropout) : x;
}

static void attention_decompose(const decompose_args *d, ct_tensor *out) {
    ct_tensor softmax = softmax_of_scores(d->in, d->attrs);
    ct_tensor weights = dropped(cleared(softmax, softmax, d->attrs), d->in, d->attrs);
    out[0] = times_shared(weights, d->in[VALUES], false);
}

static void attention_grad(const grad_args *g, ct_tensor *dx) {
    const attention_attrs *attrs = g->attrs;
    const ct_tensor *in = g->in;
    bool needs_mask = g->needs[MASK] && attrs->masked;
    ct_tensor dy = g->dout[0], softmax = softmax_of_scores(in, attrs);
    ct_tensor weights = cleared(softmax, softmax, attrs);
    if (g->needs[VALUES]) dx[VALUES] = onto_shared(dropped(weights, in, attrs), dy, in[VALUES]);
    if (!g->needs[QUERIES] && !g->needs[KEYS] && !needs_mask) return;

    ct_tensor dweights = dropped(times_shared(dy, in[VALUES], true), in, attrs);
    ct_tensor dscores = softmax_pull_back(softmax, cleared(dweights, softmax, attrs), -1);
    if (needs_mask) dx[MASK] = sum_to_shape(dscores, &g->types[MASK]->shape);
    /* Only in a spelled-out form can a hidden key have a weight. */
    if (attrs->form != ATTENTION_OWN) dscores = hide_all(dscores, in[MASK], attrs, 0);
    ct_tensor dproducts = ct_scale(dscores, attrs->scale);
    if (g->needs[QUERIES]) dx[QUERIES] = times_shared(dproducts, in[KEYS], false);
    if (g->needs[KEYS]) dx[KEYS] = onto_shared(dproducts, in[QUERIES], in[KEYS]);
}

const op_def op_attention = {
    .name = "attention",
    .inputs = INPUTS,
    .attrs = &attention_schema,
    .infer = infer_attention,
    .decompose = attention_decompose,
    .grad = attention_grad,
    .grad_reads = READS_INPUTS,
};

op_family attention_ops = {&op_attention, NULL};

ct_tensor ct_attention(ct_tensor q, ct_tensor k, ct_tensor v, const ct_attention_options *options) {
    ct_context *ct = context_among((ct_tensor[]){q, k, v}, 3);
    const ir_type *type = operand_type(ct, q, "attention");
    ct_attention_options o = CT_ATTENTION_DEFAULTS;
    if (!type || !ct_read_options(ct, "attention", options, &o)) return poison(ct);
    int64_t depth = from_end(&type->shape, 1);
    if (o.scale == 0) o.scale = depth ? 1 / sqrt((double)depth) : 1;
    attention_attrs attrs = {o.mask.context != NULL, o.causal, o.query_offset, o.scale, o.dropout,
                             .form = ATTENTION_OWN};

    composite c = composite_begin(ct, "attention");
    ct_tensor unused = ct_scalar(ct, CT_BOOL, true);
    ct_tensor in[INPUTS] = {q, k, v, attrs.masked ? o.mask : unused,
                            o.dropout_key.context ? o.dropout_key : unused};
    return composite_end(c, apply(ct, &op_attention, in, &attrs));
}
