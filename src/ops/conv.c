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

const op_def op_conv = {
    .name = "conv",
    .inputs = 2,
    .attrs = &window_schema,
    .infer = infer_conv,
    .reference = conv_reference,
    .grad = conv_grad,
    .grad_reads = READS_INPUTS,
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
};

op_family conv_ops = {&op_conv, &op_conv_input_grad, &op_conv_weight_grad, NULL};

ct_tensor ct_conv(ct_tensor x, ct_tensor weights, const ct_window_options *options) {
    ct_context *ct = context_of(x, weights);
    const ir_type *image = operand_type(ct, x, "conv"), *w = operand_type(ct, weights, "conv");
    if (!image || !w) return poison(ct);
    if (w->shape.rank < 2 || w->shape.rank != image->shape.rank)
        return ct_fail(ct, CT_ERROR_ARGUMENT,
                       "conv: %s and %s are not [batch, spatial..., channels] and "
                       "[window..., channels, output channels]",
                       type_name(image).text, type_name(w).text);
    shape size = w->shape;
    size.rank -= 2;
    window_attrs attrs;
    if (!read_window(ct, "conv", image, &size, false, options, &attrs)) return poison(ct);
    return apply2(&op_conv, x, weights, &attrs);
}
