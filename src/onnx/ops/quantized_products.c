/* Products and convolutions of 8-bit integers. They run on the tuned kernels, in floats that are
 * wide enough for every sum to be exact. */
#include "onnx/ops/quantize.h"
#include "onnx/ops/window.h"

#include <float.h>

static const size_t NO_INPUT = SIZE_MAX;

/* From the inputs at these places. */
static quantized operand(const onnx_call *c, size_t elements, size_t scale, size_t zero_point) {
    ct_tensor x = c->in[elements];
    char type[128];
    if (ct_dtype_of(x) != CT_U8 && ct_dtype_of(x) != CT_I8)
        x = invalid(c, "it takes 8-bit integers, not %s", ct_type_text(x, type, sizeof type));
    return (quantized){x, input(c, scale), input(c, zero_point)};
}

static ct_dtype exact_floats(int64_t depth) {
    return depth <= (1 << FLT_MANT_DIG) / (UINT8_MAX * UINT8_MAX) ? CT_F32 : CT_F64;
}

static ct_tensor steps_of(quantized q, ct_dtype dtype) {
    return dequantize_steps(q.elements, q.zero_point, dtype);
}

/* A cast from floats would clamp, where the standard's sums wrap. */
static ct_tensor as_i32(ct_tensor sums) {
    return ct_cast(ct_dtype_of(sums) == CT_F32 ? sums : ct_cast(sums, CT_I64), CT_I32);
}

static ct_tensor only_number(const onnx_call *c, ct_tensor p) {
    if (!p.context) return p;
    return ct_count(p) == 1 ? ct_reshape(p, CT_NO_DIMS)
                            : invalid(c, "this operand takes a single scale and zero point");
}

static ct_tensor rescaled(ct_tensor sums, ct_tensor factor) {
    factor = unhalved(factor);
    return ct_mul(converted(sums, ct_dtype_of(factor)), factor);
}

/* Both QLinear operators have the result's scale and zero point in these places. */
static ct_tensor requantized(const onnx_call *c, ct_tensor sums, ct_tensor scale) {
    ct_tensor factor = ct_div(scale, only_number(c, c->in[6]));
    return quantize_steps(rescaled(sums, factor), only_number(c, c->in[7]), ct_dtype_of(c->in[7]));
}

/* ---- Matrix products ---- */

/* A scale or zero point for all of x, or for each line that runs along its axis `inner`. */
static ct_tensor per_line(const onnx_call *c, ct_tensor p, ct_tensor x, int64_t inner) {
    if (!p.context || ct_count(p) == 1) return only_number(c, p);
    ct_tensor lines = rank_of(p) == 1 ? ct_unsqueeze(p, inner) : p;
    bool fits = rank_of(lines) >= 2 && rank_of(lines) <= rank_of(x) && ct_dim(lines, inner) == 1;
    for (int64_t i = -rank_of(lines); fits && i < 0; i++)
        fits = ct_dim(lines, i) == 1 || ct_dim(lines, i) == ct_dim(x, i);
    char given[128], whole[128];
    return fits ? lines
                : invalid(c, "a scale or zero point of %s is not one for each %s of %s",
                          ct_type_text(p, given, sizeof given), inner == -1 ? "row" : "column",
                          ct_type_text(x, whole, sizeof whole));
}

static quantized by_lines(const onnx_call *c, quantized q, int64_t inner) {
    return (quantized){q.elements, per_line(c, q.scale, q.elements, inner),
                       per_line(c, q.zero_point, q.elements, inner)};
}

typedef struct product {
    ct_tensor sums;
    ct_tensor scale; /* Broadcasts to the sums. CT_NONE if the operands have none. */
} product;

static product multiply(const onnx_call *c, quantized a, quantized b) {
    a = by_lines(c, a, -1);
    b = by_lines(c, b, -2);
    ct_dtype dtype = exact_floats(ct_dim(a.elements, -1));
    product p = {ct_matmul(steps_of(a, dtype), steps_of(b, dtype)), CT_NONE};
    if (!a.scale.context) return p;
    p.scale = ct_mul(a.scale, b.scale);
    /* A vector's axis is not in the product. */
    if (rank_of(p.scale) && rank_of(a.elements) == 1) p.scale = ct_squeeze(p.scale, -2);
    if (rank_of(p.scale) && rank_of(b.elements) == 1) p.scale = ct_squeeze(p.scale, -1);
    return p;
}

static void run_matmul_integer(onnx_call *c) {
    quantized a = operand(c, 0, NO_INPUT, 2), b = operand(c, 1, NO_INPUT, 3);
    c->out[0] = as_i32(multiply(c, a, b).sums);
}

static void run_qlinear_matmul(onnx_call *c) {
    quantized a = operand(c, 0, 1, 2), b = operand(c, 3, 4, 5);
    product p = multiply(c, a, b);
    c->out[0] = requantized(c, p.sums, p.scale);
}

static ct_tensor as_floats(product p, ct_tensor bias) {
    ct_tensor y = rescaled(p.sums, p.scale);
    return converted(bias.context ? ct_add(y, unhalved(bias)) : y, ct_dtype_of(p.scale));
}

static void run_matmul_to_float(onnx_call *c) {
    quantized a = operand(c, 0, 2, 4), b = operand(c, 1, 3, 5);
    c->out[0] = as_floats(multiply(c, a, b), input(c, 6));
}

static void run_dynamic_matmul(onnx_call *c) {
    quantized a = quantize_dynamically(c->in[0]), b = operand(c, 1, 2, 3);
    c->out[0] = as_floats(multiply(c, a, b), input(c, 4));
}

/* ---- Convolutions ---- */

/* A vector for all channels or for each, with `axes` more of size 1 so that it broadcasts. */
static ct_tensor per_channel(const onnx_call *c, ct_tensor p, ct_tensor weights, int64_t axes) {
    if (!p.context || ct_count(p) == 1) return only_number(c, p);
    is_vector_of(c, p, ct_dim(weights, 0), "a scale, zero point or bias of the weights");
    for (int64_t i = 0; i < axes; i++) p = ct_unsqueeze(p, -1);
    return p;
}

/* The zero points go first, so that padding stands for a real 0. */
static ct_tensor convolved_sums(const onnx_call *c, quantized x, quantized w) {
    x.zero_point = only_number(c, x.zero_point);
    w.zero_point = per_channel(c, w.zero_point, w.elements, rank_of(w.elements) - 1);
    int64_t filters = ct_dim(w.elements, 0);
    ct_dtype dtype = exact_floats(filters ? ct_count(w.elements) / filters : 0);
    return as_i32(convolve(c, steps_of(x, dtype), steps_of(w, dtype), CT_NONE));
}

static void run_conv_integer(onnx_call *c) {
    quantized x = operand(c, 0, NO_INPUT, 2), w = operand(c, 1, NO_INPUT, 3);
    c->out[0] = convolved_sums(c, x, w);
}

static void run_qlinear_conv(onnx_call *c) {
    quantized x = operand(c, 0, 1, 2), w = operand(c, 3, 4, 5);
    ct_tensor sums = convolved_sums(c, x, w);
    int64_t spatial = rank_of(sums) - 2;
    if (has_input(c, 8)) sums = ct_add(sums, per_channel(c, c->in[8], w.elements, spatial));
    ct_tensor scale = ct_mul(only_number(c, x.scale), per_channel(c, w.scale, w.elements, spatial));
    c->out[0] = requantized(c, sums, scale);
}

#define CONV_ATTRIBUTES WINDOW_ATTRIBUTES " auto_pad group"

const onnx_op onnx_quantized_product_ops[] = {
    {"MatMulInteger", "QQcc", "", run_matmul_integer, .since = 10},
    {"QLinearMatMul", "QCCQCCCC", "", run_qlinear_matmul, .since = 10},
    {"ConvInteger", "QQcc", CONV_ATTRIBUTES, run_conv_integer, .since = 10,
     .limits = WINDOW_LIMITS},
    {"QLinearConv", "QCCQCCCCq", CONV_ATTRIBUTES, run_qlinear_conv, .since = 10,
     .limits = WINDOW_LIMITS},
    {0},
};

const onnx_op onnx_microsoft_quantized_product_ops[] = {
    {"MatMulIntegerToFloat", "QQCCccw", "", .run = run_matmul_to_float},
    {"DynamicQuantizeMatMul", "XQCcw", "", .run = run_dynamic_matmul},
    {0},
};
