/* One operator normalises over a set of axes, and every norm is that with an ordinary product and
 * sum after it. So a frozen scale or bias drops out of the backward pass like any other operand. */
#include "ops/neural.h"

#include <inttypes.h>
#include <math.h>

enum { NORMALIZED, MEAN, VARIANCE, RESULTS };

static const attr_schema normalize_schema = {sizeof(normalize_attrs),
                                             {ATTR_FIELD(normalize_attrs, axes, ATTR_AXES),
                                              ATTR_FIELD(normalize_attrs, centred, ATTR_BOOL),
                                              ATTR_FIELD(normalize_attrs, epsilon, ATTR_REAL)}};

static bool infer_normalize(const infer_args *a, ir_type *out) {
    const normalize_attrs *attrs = a->attrs;
    ir_type statistic = tensor_type(dtype_widened(a->in[0]->dtype), a->in[0]->shape);
    for (int i = 0; i < MAX_RANK; i++) {
        if (!has_axis(attrs->axes, i)) continue;
        if (!infer_axis(a, i, statistic.shape.rank)) return false;
        statistic.shape.dims[i] = 1;
    }
    out[NORMALIZED] = *a->in[0];
    out[MEAN] = out[VARIANCE] = statistic;
    return infer_floats(a);
}

/* In a group norm, the last axis is reduced with others, but the one before it is not. Such rows
 * are short, so the work on whole tensors sees those two axes as one, and the statistics are
 * repeated to fit. */
typedef struct grouping {
    axis_set axes;
    shape shape;
    bool merges;
    double length; /* How many elements share a statistic. */
} grouping;

static grouping grouping_of(ct_tensor x, axis_set axes) {
    grouping g = {axes, .length = 1};
    const ir_type *type = operand_type(x.context, x, op_normalize.name);
    if (type) g.shape = type->shape;
    int last = g.shape.rank - 1;
    for (int i = 0; i <= last; i++)
        if (has_axis(axes, i)) g.length *= (double)g.shape.dims[i];
    g.merges = last > 1 && axes >> (last - 1) == 2 && axes != 1U << last;
    return g;
}

static ct_tensor merged(const grouping *g, ct_tensor x) {
    if (!g->merges) return x;
    shape s = g->shape;
    for (int i = 0; i < s.rank - 1; i++) s.dims[i] = ct_dim(x, i);
    x = ct_broadcast(x, dims_of(&s));
    s.rank--;
    s.dims[s.rank - 1] *= s.dims[s.rank];
    return ct_reshape(x, dims_of(&s));
}

static ct_tensor unmerged(const grouping *g, ct_tensor x) {
    if (!g->merges) return x;
    shape s = g->shape;
    for (int i = 0; i < s.rank - 2; i++) s.dims[i] = ct_dim(x, i);
    return ct_reshape(x, dims_of(&s));
}

/* Sums a merged tensor as far as it can be without leaving its loop. */
static ct_tensor partial_sum(const grouping *g, ct_tensor x) {
    axis_set last = g->merges ? 1U << (g->shape.rank - 1) : 0;
    return apply1(&op_sum, x, &(reduce_attrs){g->axes & ~last});
}

static ct_tensor per_element(const grouping *g, ct_tensor total) {
    return ct_div(total, ct_scalar_like(total, g->length));
}

static ct_tensor mean_from(const grouping *g, ct_tensor partial) {
    return per_element(g, g->merges ? ct_sum(unmerged(g, partial), CT_DIMS(-1), true) : partial);
}

static ct_tensor inverse_deviation(ct_tensor variance, double epsilon) {
    return ct_rsqrt(ct_add(variance, ct_scalar_like(variance, epsilon)));
}

static void normalize_decompose(const decompose_args *d, ct_tensor *out) {
    const normalize_attrs *attrs = d->attrs;
    grouping g = grouping_of(d->in[0], attrs->axes);
    ct_tensor x = merged(&g, d->in[0]), gaps = x;
    if (attrs->centred) {
        out[MEAN] = mean_from(&g, partial_sum(&g, x));
        /* Not x - mean: where the variance takes a loop of its own, that would be shared. */
        gaps = ct_sub(merged(&g, out[MEAN]), x);
    }
    out[VARIANCE] = mean_from(&g, partial_sum(&g, ct_square(gaps)));
    if (attrs->centred)
        x = ct_sub(x, merged(&g, out[MEAN]));
    else
        out[MEAN] = ct_zeros_like(out[VARIANCE]);
    ct_tensor r = inverse_deviation(out[VARIANCE], attrs->epsilon);
    out[NORMALIZED] = unmerged(&g, ct_mul(x, merged(&g, r)));
}

/* With r the inverse deviation: r (dy - mean(dy) - y mean(dy y)). */
static ct_tensor through_normalized(const grouping *g, ct_tensor y, ct_tensor dy, ct_tensor r,
                                    bool centred) {
    y = merged(g, y);
    dy = merged(g, dy);
    ct_tensor product = mul_zero(dy, y);
    /* Both sums come before either is used, so that they share a loop. */
    ct_tensor sum = partial_sum(g, dy);
    ct_tensor along_y = merged(g, mean_from(g, partial_sum(g, product)));
    if (centred) dy = ct_sub(dy, merged(g, mean_from(g, sum)));
    ct_tensor across = ct_sub(dy, mul_zero(along_y, y));
    return unmerged(g, mul_zero(across, merged(g, r)));
}

static void normalize_grad(const grad_args *g, ct_tensor *dx) {
    const normalize_attrs *attrs = g->attrs;
    const ct_tensor *dout = g->dout;
    ct_tensor y = g->out[NORMALIZED];
    grouping by = grouping_of(y, attrs->axes);
    ct_tensor r = inverse_deviation(g->out[VARIANCE], attrs->epsilon);
    ct_tensor sum = dout[NORMALIZED].context
                        ? through_normalized(&by, y, dout[NORMALIZED], r, attrs->centred)
                        : ct_zeros_like(y);
    if (dout[MEAN].context && attrs->centred) sum = ct_add(sum, per_element(&by, dout[MEAN]));
    if (dout[VARIANCE].context) {
        /* Not y / r, which is NaN where the variance has overflowed. */
        ct_tensor deviation = ct_sub(g->in[0], g->out[MEAN]);
        sum = ct_add(sum, mul_zero(per_element(&by, ct_scale(dout[VARIANCE], 2)), deviation));
    }
    dx[0] = sum;
}

const op_def op_normalize = {
    .name = "normalize",
    .inputs = 1,
    .outputs = RESULTS,
    .flags = OP_ALONG_AXES,
    .attrs = &normalize_schema,
    .infer = infer_normalize,
    .decompose = normalize_decompose,
    .grad = normalize_grad,
    .grad_reads = READS_INPUTS | READS_OUTPUT,
};

op_family norm_ops = {&op_normalize, NULL};

/* A call of one of the public norms. */
typedef struct norm {
    const char *who;
    ct_tensor x, scale, bias;
    const ir_type *type;
    ct_norm_options options;
} norm;

static bool check_affine(const norm *n, const char *what, ct_tensor given) {
    if (!given.context) return true;
    ct_context *ct = n->x.context;
    const ir_type *type = operand_type(ct, given, n->who);
    if (!type) return false;
    return (type->dtype == n->type->dtype && shape_broadcasts_to(&type->shape, &n->type->shape)) ||
           fail(context_error(ct), CT_ERROR_ARGUMENT,
                "%s: the %s %s must have the element type of %s, and broadcast to it", n->who, what,
                type_name(type).text, type_name(n->type).text);
}

static bool read_norm(norm *n, int least_rank, const ct_norm_options *options) {
    ct_context *ct = n->x.context ? n->x.context : context_of(n->scale, n->bias);
    n->type = operand_type(ct, n->x, n->who);
    n->options = (ct_norm_options)CT_NORM_DEFAULTS;
    if (!n->type || !cti_read_options(ct, n->who, options, &n->options)) return false;
    error *e = context_error(ct);
    if (!type_is_float(n->type) || n->type->shape.rank < least_rank)
        return fail(e, CT_ERROR_ARGUMENT, "%s: it takes floats with %d or more axes, not %s",
                    n->who, least_rank, type_name(n->type).text);
    if (!isfinite(n->options.epsilon) || n->options.epsilon < 0)
        return fail(e, CT_ERROR_ARGUMENT, "%s: epsilon is %g, but must be finite and at least 0",
                    n->who, n->options.epsilon);
    return check_fraction(e, n->who, "momentum", n->options.momentum) &&
           check_affine(n, "scale", n->scale) && check_affine(n, "bias", n->bias);
}

static ct_tensor affine(const norm *n, ct_tensor y) {
    if (n->scale.context) y = ct_mul(y, n->scale);
    return n->bias.context ? ct_add(y, n->bias) : y;
}

static ct_tensor trailing_norm(norm n, bool centred, const ct_norm_options *options) {
    ct_context *ct = n.x.context;
    if (!read_norm(&n, 1, options) || !read_axis(ct, n.who, n.type, &n.options.axis))
        return poison(ct);
    axis_set axes = (1U << n.type->shape.rank) - (1U << n.options.axis);
    composite c = composite_begin(ct, n.who);
    ct_tensor y = apply1(&op_normalize, n.x, &(normalize_attrs){axes, centred, n.options.epsilon});
    return composite_end(c, affine(&n, y));
}

ct_tensor ct_layer_norm(ct_tensor x, ct_tensor scale, ct_tensor bias,
                        const ct_norm_options *options) {
    return trailing_norm((norm){"layer_norm", x, scale, .bias = bias}, true, options);
}

ct_tensor ct_rms_norm(ct_tensor x, ct_tensor scale, const ct_norm_options *options) {
    return trailing_norm((norm){"rms_norm", x, .scale = scale}, false, options);
}

ct_tensor ct_group_norm(ct_tensor x, int64_t groups, ct_tensor scale, ct_tensor bias,
                        const ct_norm_options *options) {
    enum { POSITIONS = 1 << 1, MEMBERS = 1 << 3 };
    ct_context *ct = x.context;
    norm n = {"group_norm", x, scale, .bias = bias};
    if (!read_norm(&n, 2, options)) return poison(ct);
    const shape *s = &n.type->shape;
    int64_t channels = s->dims[s->rank - 1], positions = shape_product(s, 1, s->rank - 1);
    if (groups < 1 || channels % groups)
        return ct_fail(ct, CT_ERROR_ARGUMENT,
                       "group_norm: cannot split the channels of %s into %" PRId64 " groups",
                       type_name(n.type).text, groups);

    composite c = composite_begin(ct, n.who);
    ct_tensor y = ct_reshape(x, CT_DIMS(s->dims[0], positions, groups, channels / groups));
    y = apply1(&op_normalize, y, &(normalize_attrs){POSITIONS | MEMBERS, true, n.options.epsilon});
    return composite_end(c, affine(&n, ct_reshape(y, dims_of(s))));
}

static bool check_statistic(const norm *n, const char *what, ct_tensor given, bool training) {
    ct_context *ct = n->x.context;
    const ir_type *type = operand_type(ct, given, n->who);
    if (!type) return false;
    if (!type_is_float(type) || !shape_equal(&type->shape, &(shape){1, {ct_dim(n->x, -1)}}))
        return fail(context_error(ct), CT_ERROR_ARGUMENT,
                    "batch_norm: the %s %s needs one float for each channel of %s", what,
                    type_name(type).text, type_name(n->type).text);
    return !training || ct_kind_of(given) == CT_KIND_VARIABLE ||
           fail(context_error(ct), CT_ERROR_ARGUMENT,
                "batch_norm: training updates the %s, so it must be a variable", what);
}

static ct_tensor with_statistics(const norm *n, ct_tensor mean, ct_tensor variance) {
    ct_tensor x = widened(n->x);
    ct_tensor r = inverse_deviation(ct_cast(variance, ct_dtype_of(x)), n->options.epsilon);
    return narrowed(ct_mul(ct_sub(x, ct_cast(mean, ct_dtype_of(x))), r), n->type->dtype);
}

/* The running statistic, moved towards `correction` times the batch's. */
static ct_tensor moved(const norm *n, ct_variable running, ct_tensor batch, double correction) {
    double momentum = n->options.momentum;
    batch = ct_cast(ct_reshape(ct_stop_gradient(batch), ct_shape(running)), ct_dtype_of(running));
    return ct_add(ct_scale(running, 1 - momentum), ct_scale(batch, momentum * correction));
}

static ct_tensor train_batch_norm(const norm *n, ct_variable mean, ct_variable variance) {
    int last = n->type->shape.rank - 1;
    double count = (double)shape_product(&n->type->shape, 0, last);
    if (count < 2)
        return ct_fail(n->x.context, CT_ERROR_ARGUMENT,
                       "batch_norm: training needs two or more values for each channel, not %s",
                       type_name(n->type).text);
    ct_tensor out[RESULTS];
    apply_all(NULL, &op_normalize, &n->x,
              &(normalize_attrs){(1U << last) - 1, true, n->options.epsilon}, out);
    ct_tensor y = affine(n, out[NORMALIZED]);
    if (!mean.context) return y;

    /* Whatever can fail comes before the first assignment. */
    ct_tensor new_mean = moved(n, mean, out[MEAN], 1);
    ct_tensor new_variance = moved(n, variance, out[VARIANCE], count / (count - 1));
    ct_assign(mean, new_mean);
    ct_assign(variance, new_variance);
    return y;
}

ct_tensor ct_batch_norm(ct_tensor x, ct_tensor scale, ct_tensor bias, ct_tensor mean,
                        ct_tensor variance, bool training, const ct_norm_options *options) {
    norm n = {"batch_norm", x, scale, .bias = bias};
    if (!read_norm(&n, 2, options)) return poison(x.context);
    if ((!training || mean.context || variance.context) &&
        !(check_statistic(&n, "mean", mean, training) &&
          check_statistic(&n, "variance", variance, training)))
        return poison(x.context);
    composite c = composite_begin(x.context, n.who);
    return composite_end(c, training ? train_batch_norm(&n, mean, variance)
                                     : affine(&n, with_statistics(&n, mean, variance)));
}
