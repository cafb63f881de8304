/* Spells a head out in the operators of the model's own opset. */
#include "tune/learner_head.h"

/* The opsets in which axes turned from an attribute into an input. */
enum { AXES_OF_SUM = 13, AXES_OF_UNSQUEEZE = 13, AXES_OF_MEAN = 18 };
/* Tells the head's random numbers from others of the same seed. */
enum { HEAD_STREAM = 0x68656164 };

static const double FIRST_DEVIATION = 0.01;
/* It vanishes beside any count but 0. Max would do, but does not broadcast in opset 7. */
static const double LEAST_COUNT = 1e-30;

typedef struct writer {
    onnx_edit *e;
    const head *head;
    int32_t element_type;
    ct_dtype dtype;
    int64_t opset;
} writer;

static const char *named(const writer *w, const char *name, const char *end) {
    const char *text = onnx_text(w->e->model, "%s%s%s", w->head->prefix, name, end);
    return text ? text : "";
}

/* These give the name of what they add. */

static const char *apply(const writer *w, const char *name, const char *op, const char *first,
                         const char *second) {
    name = named(w, name, "");
    onnx_add_node(w->e, op, name, first, second, name);
    return name;
}

static const char *store(const writer *w, const char *name, ct_value held) {
    bool is_float = ct_dtype_is_float(ct_dtype_of(held));
    onnx_add_initializer(w->e, name, is_float ? w->element_type : ONNX_INT64, held);
    return name;
}

static const char *cast(const writer *w, const char *name, const char *x) {
    x = apply(w, name, "Cast", x, NULL);
    onnx_add_int(w->e, "to", w->element_type);
    return x;
}

static const char *along(const writer *w, const char *name, const char *op, const char *x,
                         ct_dims axes, int64_t input_since) {
    if (w->opset >= input_since)
        return apply(w, name, op, x,
                     store(w, named(w, name, ".axes"), ints_tensor(w->e->ct, axes)));
    x = apply(w, name, op, x, NULL);
    onnx_add_ints(w->e, "axes", axes);
    return x;
}

static const char *reduce(const writer *w, const char *name, const char *op, const char *x,
                          ct_dims axes, int64_t input_since) {
    x = along(w, name, op, x, axes, input_since);
    onnx_add_int(w->e, "keepdims", 0);
    return x;
}

static const char *masked_mean(const writer *w, const char *x) {
    int64_t tokens = w->head->channels_first ? 2 : 1;
    const char *mask = along(w, "token_weights", "Unsqueeze", cast(w, "mask", w->head->mask),
                             CT_DIMS(3 - tokens), AXES_OF_UNSQUEEZE);
    x = apply(w, "masked", "Mul", x, mask);
    const char *sum = reduce(w, "sum", "ReduceSum", x, CT_DIMS(tokens), AXES_OF_SUM);
    const char *count = reduce(w, "count", "ReduceSum", mask, CT_DIMS(tokens), AXES_OF_SUM);
    const char *least =
        store(w, named(w, "least_count", ""), ct_scalar(w->e->ct, w->dtype, LEAST_COUNT));
    return apply(w, "pooled", "Div", sum, apply(w, "divisor", "Add", count, least));
}

static const char *pool(const writer *w, const char *x) {
    static const int64_t axes[CT_MAX_RANK] = {0, 1, 2, 3, 4, 5, 6, 7};
    if (w->head->mask) return masked_mean(w, x);
    ct_dims positions = {axes + 1 + w->head->channels_first, rank_of(w->head->features) - 2};
    return reduce(w, "pooled", "ReduceMean", x, positions, AXES_OF_MEAN);
}

/* To the latest node, which takes axis 1 to the end, or back. */
static void add_order(const writer *w, int64_t rank, bool back) {
    int64_t order[CT_MAX_RANK] = {0};
    for (int64_t i = 1; i < rank; i++) order[i] = 1 + (back ? i + rank - 3 : i) % (rank - 1);
    onnx_add_ints(w->e, "perm", (ct_dims){order, rank});
}

static void linear(const writer *w, const char *x, uint64_t seed, const char *output) {
    ct_context *ct = w->e->ct;
    const head *h = w->head;
    const char *weight = named(w, "weight", ""), *bias = named(w, "bias", "");
    ct_dims shape = CT_DIMS(ct_dim(h->features, h->channels_first ? 1 : -1), h->width);
    ct_tensor key = ct_key_split(ct_key(ct, seed), HEAD_STREAM);
    store(w, weight,
          ct_parameter_init(weight, key, w->dtype, shape, ct_init_normal(ct, FIRST_DEVIATION)));
    store(w, bias, ct_parameter_new(bias, ct_full(ct, w->dtype, CT_DIMS(h->width), 0)));
    x = apply(w, "product", "MatMul", x, weight);
    onnx_add_node(w->e, "Add", named(w, "scores", ""), x, bias, output);
}

static void declare_output(const learner_state *s, const writer *w, int64_t rank, int64_t axis) {
    int64_t sizes[CT_MAX_RANK];
    const char *names[CT_MAX_RANK];
    for (int64_t i = 0; i < CT_MAX_RANK; i++) sizes[i] = -1, names[i] = "";
    sizes[axis] = w->head->width;
    const ct_onnx_port *input = s->function->inputs.ports;
    if (s->function->inputs.count && input->shape.count > 0)
        sizes[0] = input->shape.values[0], names[0] = input->axis_names[0];
    ct_onnx_port port = {w->head->output, .shape = {sizes, rank}, .axis_names = names};
    onnx_add_output(w->e, &port, w->element_type);
}

void write_head(const learner_state *s, onnx_edit *e, const head *h) {
    if (ct_failed(s->ct)) return;
    /* A model that computes in a type of its own does not show the file's. */
    ct_dtype given = s->model->options.floats ? CT_NO_DTYPE : ct_dtype_of(h->features);
    int32_t type = given == CT_F64 ? ONNX_DOUBLE : ONNX_FLOAT;
    writer w = {e, h, type, onnx_dtype(s->model, type), s->model->info.opset};
    const char *x = given == w.dtype ? h->on->name : cast(&w, "features", h->on->name);
    int64_t rank = h->pools ? 2 : rank_of(h->features);
    if (h->pools) x = pool(&w, x);
    if (h->pools || !h->channels_first) {
        linear(&w, x, s->options->seed, h->output);
        declare_output(s, &w, rank, rank - 1);
        return;
    }
    x = apply(&w, "channels_last", "Transpose", x, NULL);
    add_order(&w, rank, false);
    const char *scores = named(&w, "scores", "");
    linear(&w, x, s->options->seed, scores);
    onnx_add_node(e, "Transpose", named(&w, "classes_first", ""), scores, NULL, h->output);
    add_order(&w, rank, true);
    declare_output(s, &w, rank, 1);
}
