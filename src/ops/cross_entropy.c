/* Cross entropy from logits. With t the smoothed target, w the class weights and p the softmax, a
 * sample's loss is -sum(t w log p).
 *
 * The forward pass reads the logits twice and keeps two numbers a row. From those the backward pass
 * makes the gradient in one loop, which can write it over the logits. */
#include "ops/neural.h"

enum { LOGITS, LABELS, WEIGHTS, INPUTS };
enum { LOSS, WEIGHT, PEAK, LOG_TOTAL, RESULTS };

static const attr_schema cross_entropy_schema = {
    sizeof(cross_entropy_attrs),
    {ATTR_FIELD(cross_entropy_attrs, ignored_label, ATTR_INT),
     ATTR_FIELD(cross_entropy_attrs, smoothing, ATTR_REAL)}};

static bool check_logits(error *e, const ir_type *logits, const ir_type *weights) {
    int rank = logits->shape.rank;
    if (!type_is_float(logits) || !rank || !logits->shape.dims[rank - 1])
        return fail(e, CT_ERROR_ARGUMENT,
                    "cross_entropy: the logits %s are not floats [..., classes] with a class",
                    type_name(logits).text);
    ir_type each = tensor_type(logits->dtype, (shape){1, {logits->shape.dims[rank - 1]}});
    return type_equal(weights, &each) || (weights->dtype == each.dtype && !weights->shape.rank) ||
           fail(e, CT_ERROR_ARGUMENT, "cross_entropy: the weights are %s, not %s",
                type_name(weights).text, type_name(&each).text);
}

static bool infer_cross_entropy(const infer_args *a, ir_type *out) {
    const ir_type *logits = a->in[LOGITS], *labels = a->in[LABELS];
    double smoothing = ((const cross_entropy_attrs *)a->attrs)->smoothing;
    if (!check_logits(a->error, logits, a->in[WEIGHTS])) return false;
    shape samples = logits->shape;
    samples.rank--;
    if (!shape_equal(&samples, &labels->shape))
        return infer_fail(a, "the logits %s and the labels %s are not [..., classes] and [...]",
                          type_name(logits).text, type_name(labels).text);
    if (!dtype_is_integer(labels->dtype))
        return infer_fail(a, "the labels are %s, not integers", type_name(labels).text);
    samples.dims[samples.rank++] = 1;
    for (int i = 0; i < RESULTS; i++) out[i] = tensor_type(dtype_widened(logits->dtype), samples);
    return check_fraction(a->error, a->op->name, "smoothing", smoothing);
}

static ct_tensor row_sum(ct_tensor x) { return ct_sum(x, CT_DIMS(-1), true); }

static ct_tensor kept(ct_tensor condition, ct_tensor x) {
    return ct_where(condition, x, ct_scalar_like(x, 0));
}

/* The operands, and what follows from the labels, each [..., 1]. */
typedef struct problem {
    ct_tensor logits, weights;
    ct_tensor counts; /* False for an ignored sample. */
    ct_tensor label;  /* Checked, and 0 for an ignored sample. */
    ct_tensor weight; /* The label's. */
    int64_t classes;
    double on_label, on_each; /* The target is the sum of these two. */
} problem;

static problem problem_of(const ct_tensor *in, const cross_entropy_attrs *attrs) {
    ct_context *ct = in[LOGITS].context;
    problem p = {in[LOGITS], in[WEIGHTS], .classes = ct_dim(in[LOGITS], -1)};
    ct_tensor label = ct_unsqueeze(ct_cast(in[LABELS], CT_I64), -1);
    p.counts = ct_not_equal(label, ct_tensor_new(ct, CT_I64, CT_NO_DIMS, &attrs->ignored_label));
    p.label = checked_labels(kept(p.counts, label), p.classes);
    p.weight = ct_shape(p.weights).count ? ct_take(p.weights, p.label, 0) : p.weights;
    p.on_label = 1 - attrs->smoothing;
    p.on_each = attrs->smoothing / (double)p.classes;
    return p;
}

static ct_tensor total_weight(const problem *p) {
    return row_sum(ct_broadcast(p->weights, CT_DIMS(p->classes)));
}

static void cross_entropy_decompose(const decompose_args *d, ct_tensor *out) {
    problem p = problem_of(d->in, d->attrs);
    ct_tensor picked = picked_by(p.logits, p.label);
    out[PEAK] = ct_max(p.logits, CT_DIMS(-1), true);
    /* Not logits - peak: the gradient has that, and sharing it would store a whole matrix. */
    ct_tensor gaps = ct_sub(out[PEAK], p.logits);
    ct_tensor total = row_sum(ct_exp(ct_neg(gaps)));
    ct_tensor weighted_gaps = row_sum(mul_zero(p.weights, gaps));
    out[LOG_TOTAL] = ct_log(total);

    ct_tensor surprise = ct_add(ct_sub(out[PEAK], picked), out[LOG_TOTAL]);
    ct_tensor loss = mul_zero(ct_scale(p.weight, p.on_label), surprise);
    if (p.on_each > 0) {
        ct_tensor all = ct_add(weighted_gaps, ct_mul(total_weight(&p), out[LOG_TOTAL]));
        loss = ct_add(loss, ct_scale(all, p.on_each));
    }
    out[LOSS] = kept(p.counts, loss);
    out[WEIGHT] = kept(p.counts, p.weight);
}

/* What arrives at an output for the samples that count. */
static ct_tensor arriving(const grad_args *g, const problem *p, int output) {
    return g->dout[output].context ? kept(p->counts, g->dout[output])
                                   : ct_scalar_like(p->logits, 0);
}

static ct_tensor log_probabilities(const grad_args *g, const problem *p) {
    return ct_sub(ct_sub(p->logits, g->out[PEAK]), g->out[LOG_TOTAL]);
}

/* dloss (p sum(t w) - t w), and p for the logarithm of the total. */
static ct_tensor logits_grad(const grad_args *g, const problem *p, ct_tensor is_label) {
    ct_tensor dloss = arriving(g, p, LOSS);
    ct_tensor at_label = ct_mul(dloss, ct_scale(p->weight, p->on_label));
    ct_tensor spread = ct_scale(dloss, p->on_each), total = at_label;
    if (p->on_each > 0) total = ct_add(total, ct_mul(spread, total_weight(p)));
    if (g->dout[LOG_TOTAL].context) total = ct_add(total, g->dout[LOG_TOTAL]);

    ct_tensor softmax = ct_exp(log_probabilities(g, p));
    ct_tensor dx = ct_sub(mul_zero(total, softmax), kept(is_label, at_label));
    return p->on_each > 0 ? ct_sub(dx, ct_mul(spread, p->weights)) : dx;
}

static ct_tensor weights_grad(const grad_args *g, const problem *p, ct_tensor is_label) {
    ct_tensor dloss = arriving(g, p, LOSS);
    ct_tensor target =
        ct_add(kept(is_label, ct_scale(dloss, p->on_label)), ct_scale(dloss, p->on_each));
    ct_tensor each =
        ct_sub(kept(is_label, arriving(g, p, WEIGHT)), mul_zero(target, log_probabilities(g, p)));
    return sum_to_shape(each, &g->types[WEIGHTS]->shape);
}

static void cross_entropy_grad(const grad_args *g, ct_tensor *dx) {
    problem p = problem_of(g->in, g->attrs);
    ct_tensor is_label = ct_equal(p.label, ct_iota(p.label.context, CT_DIMS(p.classes)));
    if (g->needs[LOGITS]) dx[LOGITS] = logits_grad(g, &p, is_label);
    if (g->needs[WEIGHTS]) dx[WEIGHTS] = weights_grad(g, &p, is_label);
}

const op_def op_cross_entropy = {
    .name = "cross_entropy",
    .inputs = INPUTS,
    .outputs = RESULTS,
    .flags = OP_FALLIBLE,
    .attrs = &cross_entropy_schema,
    .infer = infer_cross_entropy,
    .decompose = cross_entropy_decompose,
    .grad = cross_entropy_grad,
    .grad_reads = READS_INPUTS | READS_OUTPUT,
};

op_family cross_entropy_ops = {&op_cross_entropy, NULL};

/* Sets out[LOSS] and out[WEIGHT], for targets that are probabilities. */
static void against_probabilities(const ct_tensor *in, double smoothing, ct_tensor *out) {
    ct_tensor targets = widened(in[LABELS]);
    if (smoothing > 0)
        targets =
            ct_shift(ct_scale(targets, 1 - smoothing), smoothing / (double)ct_dim(targets, -1));
    ct_tensor weighted = ct_mul(targets, widened(in[WEIGHTS]));
    out[LOSS] = ct_neg(row_sum(mul_zero(weighted, ct_log_softmax(widened(in[LOGITS]), -1))));
    out[WEIGHT] = ct_broadcast(ct_scalar_like(targets, 1), ct_shape(out[LOSS]));
}

static ct_tensor reduced(const ct_tensor *out, int64_t reduction, shape samples) {
    samples.rank--;
    if (reduction == CT_REDUCE_NONE) return ct_reshape(out[LOSS], dims_of(&samples));
    ct_tensor sum = ct_sum(out[LOSS], CT_ALL_AXES, false);
    if (reduction == CT_REDUCE_SUM) return sum;
    if (reduction == CT_REDUCE_MEAN) return ct_div(sum, ct_sum(out[WEIGHT], CT_ALL_AXES, false));
    return ct_fail(sum.context, CT_ERROR_ARGUMENT, "cross_entropy: there is no such reduction");
}

ct_tensor ct_cross_entropy(ct_tensor logits, ct_tensor targets,
                           const ct_cross_entropy_options *options) {
    const char *who = op_cross_entropy.name;
    ct_context *ct = context_of(logits, targets);
    const ir_type *type = operand_type(ct, logits, who), *given = operand_type(ct, targets, who);
    ct_cross_entropy_options o = CT_CROSS_ENTROPY_DEFAULTS;
    if (!type || !given || !cti_read_options(ct, who, options, &o)) return poison(ct);

    composite c = composite_begin(ct, who);
    ct_tensor in[INPUTS] = {logits, targets,
                            o.weights.context ? o.weights : ct_scalar_like(logits, 1)};
    ct_tensor out[RESULTS];
    const ir_type *weights = operand_type(ct, in[WEIGHTS], who);
    if (!weights || !check_logits(context_error(ct), type, weights) ||
        !check_fraction(context_error(ct), who, "smoothing", o.smoothing))
        return composite_end(c, poison(ct));
    if (type_equal(type, given))
        against_probabilities(in, o.smoothing, out);
    else
        apply_all(ct, &op_cross_entropy, in, &(cross_entropy_attrs){o.ignored_label, o.smoothing},
                  out);
    return composite_end(c, narrowed(reduced(out, o.reduction, type->shape), type->dtype));
}
