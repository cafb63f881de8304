/* Random numbers. They follow the standard's distributions, and no other runtime's sequence. */
#include "onnx/ops/numbers.h"

#include <inttypes.h>

typedef ct_tensor (*distribution)(const onnx_call *c, ct_dtype dtype, ct_dims shape);

static ct_tensor normal(const onnx_call *c, ct_dtype dtype, ct_dims shape) {
    ct_tensor standard = ct_random_normal(next_key(c), dtype, shape);
    return shifted(scaled(standard, float_attribute(c, "scale", 1)), float_attribute(c, "mean", 0));
}

static ct_tensor uniform(const onnx_call *c, ct_dtype dtype, ct_dims shape) {
    double low = float_attribute(c, "low", 0), high = float_attribute(c, "high", 1);
    return shifted(scaled(ct_random_uniform(next_key(c), dtype, shape), high - low), low);
}

static void draw(onnx_call *c, distribution from) {
    if (require_attribute(c, "shape"))
        c->out[0] =
            from(c, dtype_attribute(c, "dtype", default_floats(c)), ints_attribute(c, "shape"));
}

static void draw_like(onnx_call *c, distribution from) {
    c->out[0] = from(c, dtype_attribute(c, "dtype", ct_dtype_of(c->in[0])), ct_shape(c->in[0]));
}

static void run_normal(onnx_call *c) { draw(c, normal); }
static void run_uniform(onnx_call *c) { draw(c, uniform); }
static void run_normal_like(onnx_call *c) { draw_like(c, normal); }
static void run_uniform_like(onnx_call *c) { draw_like(c, uniform); }

static void run_bernoulli(onnx_call *c) {
    ct_tensor chance = as_reals(c->in[0]);
    ct_tensor drawn = ct_random_uniform(next_key(c), ct_dtype_of(chance), ct_shape(chance));
    c->out[0] = ct_cast(ct_less(drawn, chance), dtype_attribute(c, "dtype", ct_dtype_of(c->in[0])));
}

/* A sample is the number of classes whose running total of probability a uniform draw reaches. */
static void run_multinomial(onnx_call *c) {
    ct_tensor logits = c->in[0];
    int64_t samples = int_attribute(c, "sample_size", 1);
    ct_dtype dtype = dtype_attribute(c, "dtype", CT_I32);
    if (!has_rank(c, logits, 2, "the input")) return;
    int64_t rows = ct_dim(logits, 0), classes = ct_dim(logits, 1);
    if (!classes) invalid(c, "the input has no classes");
    if (samples < 0) invalid(c, "sample_size is %" PRId64 ", but must not be negative", samples);
    if (dtype != CT_I32 && dtype != CT_I64) invalid(c, "dtype must be INT32 or INT64");

    ct_tensor chances = ct_unsqueeze(ct_softmax(converted(logits, CT_F64), 1), 1);
    ct_tensor totals = ct_cumsum(chances, 2, false, false);
    ct_tensor drawn = ct_mul(ct_random_uniform(next_key(c), CT_F64, CT_DIMS(rows, samples, 1)),
                             ct_slice(totals, 2, classes - 1, classes));
    ct_tensor reached = ct_less_equal(ct_slice(totals, 2, 0, classes - 1), drawn);
    c->out[0] = ct_sum(ct_cast(reached, dtype), CT_DIMS(2), false);
}

#define OWN_SEQUENCE .limits = "Cotan's own sequence of numbers"

const onnx_op onnx_random_ops[] = {
    {"RandomNormal", "", "dtype mean scale seed shape", run_normal, OWN_SEQUENCE},
    {"RandomNormalLike", "S", "dtype mean scale seed", run_normal_like, OWN_SEQUENCE},
    {"RandomUniform", "", "dtype high low seed shape", run_uniform, OWN_SEQUENCE},
    {"RandomUniformLike", "S", "dtype high low seed", run_uniform_like, OWN_SEQUENCE},
    {"Bernoulli", "S", "dtype seed", run_bernoulli, .since = 15, OWN_SEQUENCE},
    {"Multinomial", "S", "dtype sample_size seed", run_multinomial, OWN_SEQUENCE},
    {0},
};
