/* Pooling. Once the winners are fixed, max pooling is linear like the mean, so each of the two has
 * a transpose, and the transposes' gradients lead back. */
#include "ops/window.h"

#include <math.h>

static const op_def op_max_pool_grad, op_max_pool_pick, op_avg_pool, op_avg_pool_grad;

/* Also checks that no window lies wholly in the padding, or steps over the image. */
static bool infer_pooled(const infer_args *a, ir_type *out) {
    const window_attrs *w = a->attrs;
    *out = *a->in[0];
    if (!infer_window(a, &out->shape)) return false;
    for (int i = 0; i < w->size.rank; i++) {
        int64_t reach = (w->size.dims[i] - 1) * w->dilation.dims[i], length = w->image.dims[1 + i];
        if (w->pad_before.dims[i] > reach || w->pad_after.dims[i] > reach ||
            (reach && w->dilation.dims[i] > length))
            return infer_fail(a, "a window of %s over %s could hold nothing but padding",
                              shape_name(&w->size).text, shape_name(&w->image).text);
    }
    return true;
}

/* From inputs that all have the image's shape. */
static bool infer_pool(const infer_args *a, ir_type *out) {
    for (int i = 0; i < a->op->inputs; i++)
        if (!infer_operand(a, i, &((const window_attrs *)a->attrs)->image)) return false;
    return infer_pooled(a, out);
}

/* Back to the image's shape, from the last input. */
static bool infer_unpool(const infer_args *a, ir_type *out) {
    int last = a->op->inputs - 1;
    if (!infer_pooled(a, out) || !infer_operand(a, last, &out->shape)) return false;
    out->shape = ((const window_attrs *)a->attrs)->image;
    return !last || infer_operand(a, 0, &out->shape);
}

/* One channel of the arrays of a pooling kernel. */
typedef struct plane {
    const window *window;
    const array *first, *last; /* The inputs, which are the same if there is one. */
    int64_t channel;
} plane;

static double value_at(const plane *p, const array *a, int64_t pixel) {
    return load_real(a->type->dtype, a->data, pixel * channels_of(&a->type->shape) + p->channel);
}

static int64_t winner(const plane *p, int64_t out_pixel) {
    int64_t best = -1;
    double highest = 0;
    for (int64_t tap = 0; tap < window_taps(p->window) && !isnan(highest); tap++) {
        int64_t pixel = window_source(p->window, out_pixel, tap);
        if (pixel < 0 || (best >= 0 && value_at(p, p->first, pixel) <= highest)) continue;
        best = pixel;
        highest = value_at(p, p->first, pixel);
    }
    return best;
}

static double real_taps(const window *w, int64_t out_pixel) {
    int64_t count = 0;
    for (int64_t tap = 0; tap < window_taps(w); tap++)
        count += window_source(w, out_pixel, tap) >= 0;
    return (double)count;
}

static double pick_at(const plane *p, int64_t pixel) {
    return value_at(p, p->last, winner(p, pixel));
}

static double max_grad_at(const plane *p, int64_t pixel) {
    double sum = 0;
    for (int64_t tap = 0; tap < window_taps(p->window); tap++) {
        int64_t target = window_target(p->window, pixel, tap);
        if (target >= 0 && winner(p, target) == pixel) sum += value_at(p, p->last, target);
    }
    return sum;
}

static double avg_at(const plane *p, int64_t pixel) {
    long double sum = 0;
    for (int64_t tap = 0; tap < window_taps(p->window); tap++) {
        int64_t source = window_source(p->window, pixel, tap);
        if (source >= 0) sum += value_at(p, p->last, source);
    }
    return (double)sum / real_taps(p->window, pixel);
}

static double avg_grad_at(const plane *p, int64_t pixel) {
    double sum = 0;
    for (int64_t tap = 0; tap < window_taps(p->window); tap++) {
        int64_t target = window_target(p->window, pixel, tap);
        if (target >= 0) sum += value_at(p, p->last, target) / real_taps(p->window, target);
    }
    return sum;
}

static void fill(const kernel_args *k, double (*element_at)(const plane *p, int64_t pixel)) {
    window w = window_of(k->attrs);
    int64_t channels = channels_of(&k->out->type->shape);
    for (int64_t at = 0, count = type_count(k->out->type); at < count; at++) {
        plane p = {&w, &k->in[0], &k->in[k->op->inputs - 1], at % channels};
        store_real(k->out->type->dtype, k->out->data, at, element_at(&p, at / channels));
    }
}

static void pick_reference(const kernel_args *k) { fill(k, pick_at); }
static void max_grad_reference(const kernel_args *k) { fill(k, max_grad_at); }
static void avg_reference(const kernel_args *k) { fill(k, avg_at); }
static void avg_grad_reference(const kernel_args *k) { fill(k, avg_grad_at); }

static void max_pool_grad(const grad_args *g, ct_tensor *dx) {
    dx[0] = apply2(&op_max_pool_grad, g->in[0], g->dout[0], g->attrs);
}

static ir_node *adapt_pool(ir_node *part, const ir_node *whole, const shape *start) {
    (void)whole, (void)start;
    return adapt_window(part, 0);
}

/* The batch and the channels. */
static void split_pool(const ir_node *node, split_rule *r) {
    split_aligned(r, (1U << (operand_shape(node, 0)->rank - 1)) - 2);
    r->adapt = adapt_pool;
}

static const op_def op_max_pool = {
    .name = "max_pool",
    .inputs = 1,
    .attrs = &window_schema,
    .infer = infer_pool,
    .reference = pick_reference,
    .grad = max_pool_grad,
    .grad_reads = READS_FIRST,
    .split = split_pool,
};

static void max_pool_grad_grad(const grad_args *g, ct_tensor *dx) {
    dx[1] = apply2(&op_max_pool_pick, g->in[0], g->dout[0], g->attrs);
}

/* (x, dy): each dy goes to the place of its window's winner in x. */
static const op_def op_max_pool_grad = {
    .name = "max_pool_grad",
    .inputs = 2,
    .attrs = &window_schema,
    .infer = infer_unpool,
    .reference = max_grad_reference,
    .grad = max_pool_grad_grad,
    .grad_reads = READS_FIRST,
    .split = split_pool,
};

static void max_pool_pick_grad(const grad_args *g, ct_tensor *dx) {
    dx[1] = apply2(&op_max_pool_grad, g->in[0], g->dout[0], g->attrs);
}

/* (x, v): the element of v at the place of each window's winner in x. */
static const op_def op_max_pool_pick = {
    .name = "max_pool_pick",
    .inputs = 2,
    .attrs = &window_schema,
    .infer = infer_pool,
    .reference = pick_reference,
    .grad = max_pool_pick_grad,
    .grad_reads = READS_FIRST,
    .split = split_pool,
};

static void avg_pool_grad(const grad_args *g, ct_tensor *dx) {
    dx[0] = apply1(&op_avg_pool_grad, g->dout[0], g->attrs);
}

static const op_def op_avg_pool = {
    .name = "avg_pool",
    .inputs = 1,
    .attrs = &window_schema,
    .infer = infer_pool,
    .reference = avg_reference,
    .grad = avg_pool_grad,
    .split = split_pool,
};

static void avg_pool_grad_grad(const grad_args *g, ct_tensor *dx) {
    dx[0] = apply1(&op_avg_pool, g->dout[0], g->attrs);
}

static const op_def op_avg_pool_grad = {
    .name = "avg_pool_grad",
    .inputs = 1,
    .attrs = &window_schema,
    .infer = infer_unpool,
    .reference = avg_grad_reference,
    .grad = avg_pool_grad_grad,
    .split = split_pool,
};

op_family pool_ops = {&op_max_pool, &op_max_pool_grad, &op_max_pool_pick,
                      &op_avg_pool, &op_avg_pool_grad, NULL};

bool pool_problem_of(const ir_node *node, pool_problem *out) {
    static const op_def *const ops[] = {
        [POOL_MAX] = &op_max_pool,
        [POOL_MAX_GRAD] = &op_max_pool_grad,
        [POOL_AVG] = &op_avg_pool,
        [POOL_AVG_GRAD] = &op_avg_pool_grad,
    };
    for (pool_kind kind = POOL_MAX; kind <= POOL_AVG_GRAD; kind++) {
        if (node->op != ops[kind]) continue;
        const window_attrs *attrs = node->attrs;
        *out = (pool_problem){kind, window_of(attrs), channels_of(&attrs->image)};
        return true;
    }
    return false;
}

/* The further padding that makes room for the last window of ceil mode. */
static int64_t overhang(const window_attrs *w, int i) {
    int64_t travel = window_travel(w, i), stride = w->stride.dims[i];
    int64_t extra = (stride - travel % stride) % stride;
    return travel + extra < w->pad_before.dims[i] + w->image.dims[1 + i] ? extra : 0;
}

/* Moves the padding along an axis from the attributes into x. */
static ct_tensor pad_with_zeros(ct_tensor x, window_attrs *w, int i) {
    int64_t before = w->pad_before.dims[i], after = w->pad_after.dims[i];
    w->image.dims[1 + i] += before + after;
    w->pad_before.dims[i] = w->pad_after.dims[i] = 0;
    return before || after ? ct_pad(x, 1 + i, before, after) : x;
}

static ct_tensor pool(const op_def *op, ct_tensor x, ct_dims dims,
                      const ct_window_options *options) {
    ct_context *ct = x.context;
    const ir_type *image = operand_type(ct, x, op->name);
    shape size;
    window_request r;
    if (!image || !read_list(ct, op->name, dims, &size) ||
        !read_window(ct, op->name, image, &size, true, options, &r))
        return poison(ct);
    composite c = composite_begin(ct, op->name);
    for (int i = 0; i < size.rank; i++) {
        int64_t extra = r.options.ceil_mode ? overhang(&r.attrs, i) : 0;
        if (op == &op_avg_pool && r.options.count_padding) x = pad_with_zeros(x, &r.attrs, i);
        r.attrs.pad_after.dims[i] += extra;
    }
    return composite_end(c, apply1(op, x, &r.attrs));
}

ct_tensor ct_max_pool(ct_tensor x, ct_dims size, const ct_window_options *options) {
    return pool(&op_max_pool, x, size, options);
}

ct_tensor ct_avg_pool(ct_tensor x, ct_dims size, const ct_window_options *options) {
    return pool(&op_avg_pool, x, size, options);
}
