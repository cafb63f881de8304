/* Attention and its first two derivatives in simpler operators.
 *
 * Each computes the weights from the inputs. In a compiled step those are the same nodes, and are
 * shared. */
#include "ops/attention.h"

#include <math.h>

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
    ct_tensor q = in[ATTENTION_Q], mask = in[ATTENTION_MASK];
    ct_tensor scores = ct_scale(times_shared(q, in[ATTENTION_K], true), attrs->scale);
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
    return attrs->dropout > 0
               ? dropout_from(x, in[ATTENTION_DROPOUT_KEY], attrs->dropout, attrs->first_draw)
               : x;
}

void attention_decompose(const decompose_args *d, ct_tensor *out) {
    ct_tensor softmax = softmax_of_scores(d->in, d->attrs);
    ct_tensor weights = dropped(cleared(softmax, softmax, d->attrs), d->in, d->attrs);
    out[0] = times_shared(weights, d->in[ATTENTION_V], false);
    shape notes = with_last(shape_of(out[0]), NOTES_PER_QUERY);
    out[1] = ct_full(d->ct, ct_dtype_of(out[0]), dims_of(&notes), 0);
}

static void give_to_mask(const grad_args *g, ct_tensor dscores, ct_tensor *dx) {
    if (g->needs[ATTENTION_MASK] && ((const attention_attrs *)g->attrs)->masked)
        dx[ATTENTION_MASK] = sum_to_shape(dscores, &g->types[ATTENTION_MASK]->shape);
}

void attention_grad(const grad_args *g, ct_tensor *dx) {
    ct_tensor in[ATTENTION_DQ], out[ATTENTION_OPERANDS - ATTENTION_DQ];
    for (int i = 0; i < ATTENTION_DY; i++)
        in[i] = i < ATTENTION_Y ? g->in[i] : g->out[i - ATTENTION_Y];
    in[ATTENTION_DY] = g->dout[0];
    apply_all(NULL, &op_attention_grad, in, g->attrs, out);
    for (int i = 0; i < ATTENTION_MASK; i++) dx[i] = out[i];
    give_to_mask(g, out[ATTENTION_MASK], dx);
}

/* The values of the backward pass that have the shape of the scores. */
typedef struct backward {
    ct_tensor softmax, weights, dsoftmax, dscores, dproducts;
} backward;

/* From the cotangent of the weights to that of the softmax. It is its own transpose. */
static ct_tensor through_weights(ct_tensor x, ct_tensor softmax, const ct_tensor *in,
                                 const attention_attrs *attrs) {
    return cleared(dropped(x, in, attrs), softmax, attrs);
}

/* The same from the scores to the products of queries and keys. */
static ct_tensor through_scores(ct_tensor x, const ct_tensor *in, const attention_attrs *attrs) {
    /* Only in a spelled-out form can a hidden key have a weight. */
    if (attrs->form != ATTENTION_OWN) x = hide_all(x, in[ATTENTION_MASK], attrs, 0);
    return ct_scale(x, attrs->scale);
}

static backward pull_back(const ct_tensor *in, const attention_attrs *attrs) {
    backward b = {.softmax = softmax_of_scores(in, attrs)};
    b.weights = dropped(cleared(b.softmax, b.softmax, attrs), in, attrs);
    ct_tensor dweights = times_shared(in[ATTENTION_DY], in[ATTENTION_V], true);
    b.dsoftmax = through_weights(dweights, b.softmax, in, attrs);
    b.dscores = softmax_pull_back(b.softmax, b.dsoftmax, -1);
    b.dproducts = through_scores(b.dscores, in, attrs);
    return b;
}

void attention_grad_decompose(const decompose_args *d, ct_tensor *out) {
    const ct_tensor *in = d->in;
    backward b = pull_back(in, d->attrs);
    out[ATTENTION_V] = onto_shared(b.weights, in[ATTENTION_DY], in[ATTENTION_V]);
    out[ATTENTION_Q] = times_shared(b.dproducts, in[ATTENTION_K], false);
    out[ATTENTION_K] = onto_shared(b.dproducts, in[ATTENTION_Q], in[ATTENTION_K]);
    out[ATTENTION_MASK] = b.dscores;
}

static void add_to(ct_tensor *sum, ct_tensor x) { *sum = sum->context ? ct_add(*sum, x) : x; }

/* Takes the cotangents of dq and dk to q and k, and returns that of dscores, or CT_NONE. */
static ct_tensor through_dproducts(const grad_args *g, const backward *b, ct_tensor *dx) {
    ct_tensor q = g->in[ATTENTION_Q], k = g->in[ATTENTION_K], sum = CT_NONE;
    ct_tensor of_dq = g->dout[ATTENTION_Q], of_dk = g->dout[ATTENTION_K];
    if (of_dq.context) {
        dx[ATTENTION_K] = onto_shared(b->dproducts, of_dq, k);
        add_to(&sum, times_shared(of_dq, k, true));
    }
    if (of_dk.context) {
        dx[ATTENTION_Q] = times_shared(b->dproducts, of_dk, false);
        add_to(&sum, times_shared(q, of_dk, true));
    }
    if (sum.context) sum = through_scores(sum, g->in, g->attrs);
    if (g->dout[ATTENTION_MASK].context) add_to(&sum, g->dout[ATTENTION_MASK]);
    return sum;
}

static ct_tensor weighted_mean(ct_tensor x, ct_tensor softmax) {
    return ct_sum(mul_zero(x, softmax), CT_DIMS(-1), true);
}

/* y and the notes get nothing: they only spare a kernel work that the other inputs determine. */
void attention_grad_grad(const grad_args *g, ct_tensor *dx) {
    const ct_tensor *in = g->in;
    ct_tensor v = in[ATTENTION_V], dy = in[ATTENTION_DY], of_dv = g->dout[ATTENTION_V];
    backward b = pull_back(in, g->attrs);
    ct_tensor of_dscores = through_dproducts(g, &b, dx), of_softmax = CT_NONE;
    if (of_dscores.context) {
        ct_tensor of_dweights =
            through_weights(softmax_pull_back(b.softmax, of_dscores, -1), b.softmax, in, g->attrs);
        dx[ATTENTION_DY] = times_shared(of_dweights, v, false);
        dx[ATTENTION_V] = onto_shared(of_dweights, dy, v);
        ct_tensor centred = ct_sub(b.dsoftmax, weighted_mean(b.dsoftmax, b.softmax));
        of_softmax = ct_sub(mul_zero(of_dscores, centred),
                            mul_zero(weighted_mean(of_dscores, b.softmax), b.dsoftmax));
    }
    if (of_dv.context) {
        add_to(&dx[ATTENTION_DY], times_shared(b.weights, of_dv, false));
        add_to(&of_softmax,
               through_weights(times_shared(dy, of_dv, true), b.softmax, in, g->attrs));
    }
    ct_tensor of_scores = softmax_pull_back(b.softmax, of_softmax, -1);
    give_to_mask(g, of_scores, dx);
    ct_tensor of_products = through_scores(of_scores, in, g->attrs);
    add_to(&dx[ATTENTION_Q], times_shared(of_products, in[ATTENTION_K], false));
    add_to(&dx[ATTENTION_K], onto_shared(of_products, in[ATTENTION_Q], in[ATTENTION_K]));
}
