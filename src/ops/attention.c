/* The operators of attention, and what they accept. */
#include "ops/attention.h"

#include "base/float_mode.h"

#include <math.h>

static const attr_schema attention_schema = {
    sizeof(attention_attrs),
    {ATTR_FIELD(attention_attrs, masked, ATTR_BOOL), ATTR_FIELD(attention_attrs, causal, ATTR_BOOL),
     ATTR_FIELD(attention_attrs, query_offset, ATTR_INT),
     ATTR_FIELD(attention_attrs, scale, ATTR_REAL), ATTR_FIELD(attention_attrs, dropout, ATTR_REAL),
     ATTR_FIELD(attention_attrs, form, ATTR_INT), ATTR_FIELD(attention_attrs, fill, ATTR_REAL),
     ATTR_FIELD(attention_attrs, first_draw, ATTR_OFFSET)}};

/* Why the operands do not fit together, or NULL. */
static const char *misfit(const ir_type *const *in) {
    const shape *q = &in[ATTENTION_Q]->shape, *k = &in[ATTENTION_K]->shape,
                *v = &in[ATTENTION_V]->shape;
    if (!type_is_float(in[ATTENTION_Q]) || in[ATTENTION_K]->dtype != in[ATTENTION_Q]->dtype ||
        in[ATTENTION_V]->dtype != in[ATTENTION_Q]->dtype)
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
    const ir_type *mask = a->in[ATTENTION_MASK];
    return ((mask->dtype == CT_BOOL || mask->dtype == scores->dtype) &&
            shape_broadcasts_to(&mask->shape, &scores->shape)) ||
           infer_fail(a, "the mask %s must be bool or %s, and broadcast to the scores %s",
                      type_name(mask).text, ct_dtype_name(scores->dtype),
                      shape_name(&scores->shape).text);
}

static bool infer_settings(const infer_args *a) {
    const attention_attrs *attrs = a->attrs;
    const ir_type *key = a->in[ATTENTION_DROPOUT_KEY];
    if (!isfinite(attrs->scale)) return infer_fail(a, "the scale is %g", attrs->scale);
    if (attrs->form < 0 || attrs->form >= ATTENTION_FORMS) return infer_fail(a, "no such form");
    if (!check_fraction(a->error, "attention", "dropout", attrs->dropout)) return false;
    return attrs->dropout == 0 || (key->dtype == CT_I64 && !key->shape.rank) ||
           infer_fail(a, "dropout needs a dropout_key; make one with ct_key");
}

static ir_type type_of_scores(const infer_args *a) {
    const ir_type *q = a->in[ATTENTION_Q];
    return tensor_type(q->dtype, with_last(q->shape, from_end(&a->in[ATTENTION_K]->shape, 2)));
}

static bool infer_attention(const infer_args *a, ir_type *out) {
    const ir_type *q = a->in[ATTENTION_Q], *k = a->in[ATTENTION_K], *v = a->in[ATTENTION_V];
    const char *reason = misfit(a->in);
    if (reason)
        return infer_fail(a, "the queries %s, keys %s and values %s do not fit: %s",
                          type_name(q).text, type_name(k).text, type_name(v).text, reason);
    ir_type scores = type_of_scores(a);
    out[0] = tensor_type(q->dtype, with_last(q->shape, from_end(&v->shape, 1)));
    out[1] = tensor_type(q->dtype, with_last(q->shape, NOTES_PER_QUERY));
    return type_check(&scores, "attention", a->error) && infer_settings(a) &&
           (!((const attention_attrs *)a->attrs)->masked || infer_mask(a, &scores));
}

static ir_node *adapt_attention(ir_node *part, const ir_node *whole, const shape *start) {
    attention_attrs *attrs = part->attrs;
    const shape *q = operand_shape(whole, ATTENTION_Q);
    int64_t keys = from_end(operand_shape(whole, ATTENTION_K), 2);
    if (attrs->dropout > 0)
        attrs->first_draw += start->dims[0] * shape_product(q, 1, q->rank - 1) * keys;
    return part;
}

/* The axes before the queries. With dropout only the first, whose parts have runs of draws. */
static void split_attention(const ir_node *node, split_rule *r) {
    const attention_attrs *attrs = node->attrs;
    int leading = operand_shape(node, ATTENTION_Q)->rank - 2;
    split_aligned(r, ~0U << (attrs->dropout > 0 && leading ? 1 : leading));
    r->adapt = adapt_attention;
}

const op_def op_attention = {
    .name = "attention",
    .inputs = ATTENTION_Y,
    .outputs = ATTENTION_DY - ATTENTION_Y,
    .attrs = &attention_schema,
    .infer = infer_attention,
    .decompose = attention_decompose,
    .grad = attention_grad,
    .grad_reads = READS_INPUTS | READS_OUTPUT,
    .split = split_attention,
};

static bool infer_attention_grad(const infer_args *a, ir_type *out) {
    if (!infer_attention(a, out)) return false;
    if (!type_equal(a->in[ATTENTION_Y], out) || !type_equal(a->in[ATTENTION_NOTES], out + 1) ||
        !type_equal(a->in[ATTENTION_DY], out))
        return infer_fail(a, "y, the notes and dy must be like the forward pass's results");
    for (int i = 0; i < ATTENTION_MASK; i++) out[i] = *a->in[i];
    out[ATTENTION_MASK] = type_of_scores(a);
    return true;
}

const op_def op_attention_grad = {
    .name = "attention_grad",
    .inputs = ATTENTION_DQ,
    .outputs = ATTENTION_OPERANDS - ATTENTION_DQ,
    .attrs = &attention_schema,
    .infer = infer_attention_grad,
    .decompose = attention_grad_decompose,
    .grad = attention_grad_grad,
    .grad_reads = READS_INPUTS & ~(1 << ATTENTION_Y | 1 << ATTENTION_NOTES),
    .split = split_attention,
};

op_family attention_ops = {&op_attention, &op_attention_grad, NULL};

/* The backward pass needs y and the notes with all their digits, so halves are widened ahead of the
 * operator. They are checked first, since that hides their types. */
static void widen_operands(ct_context *ct, ct_tensor *in, const attention_attrs *attrs) {
    const ir_type *types[ATTENTION_Y];
    ir_type results[OP_MAX_OUTPUTS];
    for (int i = 0; i < ATTENTION_Y; i++) {
        types[i] = operand_type(ct, in[i], "attention");
        if (!types[i]) return;
    }
    if (!op_infer(&op_attention, types, attrs, results, context_error(ct))) return;
    for (int i = 0; i <= ATTENTION_MASK; i++) in[i] = widened(in[i]);
}

ct_tensor ct_attention(ct_tensor q, ct_tensor k, ct_tensor v, const ct_attention_options *options) {
    QUIET_FLOATS();
    ct_context *ct = context_among((ct_tensor[]){q, k, v}, 3);
    const ir_type *type = operand_type(ct, q, "attention");
    ct_attention_options o = CT_ATTENTION_DEFAULTS;
    if (!type || !cti_read_options(ct, "attention", options, &o)) return poison(ct);
    int64_t depth = from_end(&type->shape, 1);
    if (o.scale == 0) o.scale = depth ? 1 / sqrt((double)depth) : 1;
    attention_attrs attrs = {o.mask.context != NULL, o.causal, o.query_offset, o.scale, o.dropout,
                             .form = ATTENTION_OWN};

    composite c = composite_begin(ct, "attention");
    ct_tensor unused = ct_scalar(ct, CT_BOOL, true);
    ct_tensor in[ATTENTION_Y] = {q, k, v, attrs.masked ? o.mask : unused,
                                 o.dropout_key.context ? o.dropout_key : unused};
    ct_tensor out[ATTENTION_DY - ATTENTION_Y];
    ct_dtype dtype = type->dtype;
    if (dtype_is_half(dtype)) widen_operands(ct, in, &attrs);
    apply_all(ct, &op_attention, in, &attrs, out);
    return composite_end(c, narrowed(out[0], dtype));
}
