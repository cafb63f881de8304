/* Convolution. With its two gradients it forms a closed set: each of the three is bilinear, and its
 * own gradients are the other two. */
#include "ops/window.h"

#include <inttypes.h>

static const op_def op_conv_input_grad, op_conv_weight_grad;

/* The shapes of the three members of y = conv(x, w). */
typedef struct conv_shapes {
    shape x, w, y;
} conv_shapes;

/* Input 1 is w or dy, and both end in the output channels. */
static bool infer_shapes(const infer_args *a, conv_shapes *s) {
    const window_attrs *attrs = a->attrs;
    if (!infer_window(a, &s->y)) return false;
    if (!a->in[1]->shape.rank) return infer_fail(a, "input 1 is a scalar");
    int64_t in = channels_of(&attrs->image), out = channels_of(&a->in[1]->shape);
    if (attrs->groups < 1 || in % attrs->groups || out % attrs->groups)
        return infer_fail(
            a, "cannot split %" PRId64 " and %" PRId64 " channels into %" PRId64 " groups", in, out,
            attrs->groups);
    /* Kernels work on padded copies. */
    ir_type padded = tensor_type(a->in[0]->dtype, attrs->image);
    padded.shape.dims[padded.shape.rank - 1] = in > out ? in : out;
    for (int i = 0; i < attrs->size.rank; i++)
        padded.shape.dims[1 + i] += attrs->pad_before.dims[i] + attrs->pad_after.dims[i];
    if (!type_check(&padded, "conv, with its padding", a->error)) return false;
    s->x = attrs->image;
    s->y.dims[s->y.rank - 1] = out;
    s->w = attrs->size;
    s->w.dims[s->w.rank++] = in / attrs->groups;
    s->w.dims[s->w.rank++] = out;
    return true;
}

static bool infer_conv(const infer_args *a, ir_type *out) {
    conv_shapes s = {0};
    if (!infer_shapes(a, &s) || !infer_operand(a, 0, &s.x)) return false;
    *out = tensor_type(a->in[0]->dtype, s.y);
    return shape_equal(&a->in[1]->shape, &s.w) ||
           infer_fail(a, "the weights %s do not fit %s, whose channels come last: they must be %s",
                      type_name(a->in[1]).text, type_name(a->in[0]).text, shape_name(&s.w).text);
}

static bool infer_input_grad(const infer_args *a, ir_type *out) {
    conv_shapes s = {0};
    if (!infer_shapes(a, &s)) return false;
    *out = tensor_type(a->in[0]->dtype, s.x);
    return infer_operand(a, 0, &s.y) && infer_operand(a, 1, &s.w);
}

static bool infer_weight_grad(const infer_args *a, ir_type *out) {
    conv_shapes s = {0};
    if (!infer_shapes(a, &s)) return false;
    *out = tensor_type(a->in[0]->dtype, s.w);
    return infer_operand(a, 0, &s.x) && infer_operand(a, 1, &s.y);
}

static conv_problem problem_of(const op_def *op, const window_attrs *attrs, const ir_type *second) {
    conv_kind grad_kind = op == &op_conv_input_grad ? CONV_INPUT_GRAD : CONV_WEIGHT_GRAD;
    return (conv_problem){
        .kind = op == &op_conv ? CONV_FORWARD : grad_kind,
        .window = window_of(attrs),
        .in_channels = channels_of(&attrs->image),
        .out_channels = channels_of(&second->shape),
        .groups = attrs->groups,
    };
}

bool conv_problem_of(const ir_node *node, conv_problem *out) {
    const op_def *op = node->op;
    if (op != &op_conv && op != &op_conv_input_grad && op != &op_conv_weight_grad) return false;
    *out = problem_of(op, node->attrs, &node->inputs[1]->type);
    return true;
}

/* An element of a channels-last array, or the zero of padding at pixel -1. */
static double pixel_at(const array *a, int64_t pixel, int64_t channel) {
    if (pixel < 0) return 0;
    return load_real(a->type->dtype, a->data, pixel * channels_of(&a->type->shape) + channel);
}

static long double forward_at(const conv_problem *p, const array *x, const array *w, int64_t at) {
    int64_t per_group = p->in_channels / p->groups, channel = at % p->out_channels;
    int64_t first = channel / (p->out_channels / p->groups) * per_group;
    long double sum = 0;
    for (int64_t tap = 0; tap < window_taps(&p->window); tap++) {
        int64_t pixel = window_source(&p->window, at / p->out_channels, tap);
        for (int64_t c = 0; c < per_group; c++)
            sum += pixel_at(x, pixel, first + c) * pixel_at(w, tap * per_group + c, channel);
    }
    return sum;
}

static long double input_grad_at(const conv_problem *p, const array *dy, const array *w,
                                 int64_t at) {
    int64_t per_group = p->in_channels / p->groups, channel = at % p->in_channels;
    int64_t outputs = p->out_channels / p->groups, first = channel / per_group * outputs;
    long double sum = 0;
    for (int64_t tap = 0; tap < window_taps(&p->window); tap++) {
        int64_t pixel = window_target(&p->window, at / p->in_channels, tap);
        for (int64_t c = first; pixel >= 0 && c < first + outputs; c++)
            sum += pixel_at(dy, pixel, c) * pixel_at(w, tap * per_group + channel % per_group, c);
    }
    return sum;
}

static long double weight_grad_at(const conv_problem *p, const array *x, const array *dy,
                                  int64_t at) {
    int64_t per_group = p->in_channels / p->groups, row = at / p->out_channels;
    int64_t out = at % p->out_channels;
    int64_t in = out / (p->out_channels / p->groups) * per_group + row % per_group;
    long double sum = 0;
    for (int64_t pixel = 0, count = type_count(dy->type) / p->out_channels; pixel < count; pixel++)
        sum += pixel_at(x, window_source(&p->window, pixel, row / per_group), in) *
               pixel_at(dy, pixel, out);
    return sum;
}

static void conv_reference(const kernel_args *k) {
    static long double (*const element_at[])(const conv_problem *, const array *, const array *,
                                             int64_t) = {
        [CONV_FORWARD] = forward_at,
        [CONV_INPUT_GRAD] = input_grad_at,
        [CONV_WEIGHT_GRAD] = weight_grad_at,
    };
    conv_problem p = problem_of(k->op, k->attrs, k->in[1].type);
    for (int64_t at = 0, count = type_count(k->out->type); at < count; at++)
        store_real(k->out->type->dtype, k->out->data, at,
                   (double)element_at[p.kind](&p, &k->in[0], &k->in[1], at));
}

static void conv_grad(const grad_args *g, ct_tensor *dx) {
    if (g->needs[0]) dx[0] = apply2(&op_conv_input_grad, g->dout[0], g->in[1], g->attrs);
    if (g->needs[1]) dx[1] = apply2(&op_conv_weight_grad, g->in[0], g->dout[0], g->attrs);
}

/* Which operand each of the three members is. */
typedef struct conv_operands {
    int x, w, y;
} conv_operands;

static conv_operands operands_of(const op_def *op) {
    if (op == &op_conv) return (conv_operands){0, 1, 2};
    return op == &op_conv_input_grad ? (conv_operands){2, 1, 0} : (conv_operands){0, 2, 1};
}

static ir_node *adapt_conv(ir_node *part, const ir_node *whole, const shape *start) {
    (void)start;
    return adapt_window(part, operands_of(whole->op).x);
}

static void split_conv(const ir_node *node, split_rule *r) {
    enum { BATCH, OUT_CHANNELS, IN_CHANNELS };
    conv_operands at = operands_of(node->op);
    int last = operand_shape(node, at.x)->rank - 1;
    r->adapt = adapt_conv;
    split_axis(r, at.x, 0, BATCH);
    split_axis(r, at.y, 0, BATCH);
    if (((const window_attrs *)node->attrs)->groups > 1) return;
    split_axis(r, at.y, last, OUT_CHANNELS);
    split_axis(r, at.w, last, OUT_CHANNELS);
    split_axis(r, at.x, last, IN_CHANNELS);
    split_axis(r, at.w, last - 1, IN_CHANNELS);
}

const op_def op_conv = {
    .name = "conv",
    .inputs = 2,
    .attrs = &window_schema,
    .infer = infer_conv,
    .reference = conv_reference,
    .grad = conv_grad,
    .grad_reads = READS_INPUTS,
    .split = split_conv,
};

static void input_grad_grad(const grad_args *g, ct_tensor *dx) {
    if (g->needs[0]) dx[0] = apply2(&op_conv, g->dout[0], g->in[1], g->attrs);
    if (g->needs[1]) dx[1] = apply2(&op_conv_weight_grad, g->dout[0], g->in[0], g->attrs);
}

static const op_def op_conv_input_grad = {
    .name = "conv_input_grad",
    .inputs = 2,
    .attrs = &window_schema,
    .infer = infer_input_grad,
    .reference = conv_reference,
    .grad = input_grad_grad,
    .grad_reads = READS_INPUTS,
    .split = split_conv,
};

static void weight_grad_grad(const grad_args *g, ct_tensor *dx) {
    if (g->needs[0]) dx[0] = apply2(&op_conv_input_grad, g->in[1], g->dout[0], g->attrs);
    if (g->needs[1]) dx[1] = apply2(&op_conv, g->in[0], g->dout[0], g->attrs);
}

static const op_def op_conv_weight_grad = {
    .name = "conv_weight_grad",
    .inputs = 2,
    .attrs = &window_schema,
    .infer = infer_weight_grad,
    .reference = conv_reference,
    .grad = weight_grad_grad,
    .grad_reads = READS_INPUTS,
    .split = split_conv,
};

op_family conv_ops = {&op_conv, &op_conv_input_grad, &op_conv_weight_grad, NULL};

/* `channels` describes the last two axes of the weights. */
static bool read_conv(const char *who, const char *channels, ct_tensor x, ct_tensor weights,
                      const ct_window_options *options, window_request *out) {
    ct_context *ct = context_of(x, weights);
    const ir_type *image = operand_type(ct, x, who), *w = operand_type(ct, weights, who);
    if (!image || !w) return false;
    if (w->shape.rank < 2 || w->shape.rank != image->shape.rank) {
        ct_fail(ct, CT_ERROR_ARGUMENT,
                "%s: %s and %s are not [batch, spatial..., channels] and [window..., %s]", who,
                type_name(image).text, type_name(w).text, channels);
        return false;
    }
    shape size = w->shape;
    size.rank -= 2;
    return check_floats(ct, who, (ct_tensor[]){x, weights}, 2) &&
           read_window(ct, who, image, &size, false, options, out);
}

ct_tensor ct_conv(ct_tensor x, ct_tensor weights, const ct_window_options *options) {
    window_request r;
    if (!read_conv("conv", "channels, output channels", x, weights, options, &r))
        return poison(context_of(x, weights));
    return apply2(&op_conv, x, weights, &r.attrs);
}

/* Turns an axis of the image into that of the image which a convolution would shrink to it. */
static bool widen_axis(window_request *r, int i, error *e) {
    window_attrs *w = &r->attrs;
    int64_t length = w->image.dims[1 + i], stride = w->stride.dims[i];
    int64_t extra = r->options.output_padding[i];
    if (extra < 0 || (extra >= stride && extra >= w->dilation.dims[i]))
        return fail(e, CT_ERROR_ARGUMENT,
                    "the output padding %" PRId64
                    " must be at least 0, and less than the stride or the dilation",
                    extra);
    if (length > MAX_ELEMENTS / stride)
        return fail(e, CT_ERROR_LIMIT, "the result would have over 2^48 elements");
    w->image.dims[1 + i] += (length - 1) * stride + extra - window_travel(w, i);
    return (length > 0 && w->image.dims[1 + i] > 0) ||
           fail(e, CT_ERROR_ARGUMENT,
                "spatial axis %d is empty, or the padding leaves nothing of it", i);
}

static ct_tensor conv_transpose(ct_tensor x, ct_tensor weights, window_request *r) {
    ct_context *ct = x.context;
    window_attrs *w = &r->attrs;
    int64_t channels = channels_of(&w->image);
    if (ct_dim(weights, -1) != channels)
        return ct_fail(ct, CT_ERROR_ARGUMENT,
                       "the image has %" PRId64
                       " channels, but the weights' last axis has size %" PRId64,
                       channels, ct_dim(weights, -1));
    if (w->groups < 1 || channels % w->groups ||
        __builtin_mul_overflow(ct_dim(weights, -2), w->groups, &w->image.dims[w->image.rank - 1]))
        return ct_fail(ct, CT_ERROR_ARGUMENT,
                       "cannot split %" PRId64 " channels into %" PRId64 " groups", channels,
                       w->groups);
    for (int i = 0; i < w->size.rank && widen_axis(r, i, context_error(ct)); i++) {
        /* Each whole stride of output padding makes room for a further window. */
        int64_t further = r->options.output_padding[i] / w->stride.dims[i];
        if (further) x = ct_pad(x, 1 + i, 0, further);
    }
    return apply2(&op_conv_input_grad, x, weights, w);
}

ct_tensor ct_conv_transpose(ct_tensor x, ct_tensor weights, const ct_window_options *options) {
    window_request r;
    if (!read_conv("conv_transpose", "output channels, channels", x, weights, options, &r))
        return poison(context_of(x, weights));
    composite c = composite_begin(x.context, "conv_transpose");
    return composite_end(c, conv_transpose(x, weights, &r));
}
