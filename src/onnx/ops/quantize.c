/* From floats to quantised integers, and back. */
#include "onnx/ops/quantize.h"

#include <inttypes.h>

ct_tensor quantize_steps(ct_tensor steps, ct_tensor zero_point, ct_dtype dtype) {
    ct_tensor whole = ct_round(unhalved(steps));
    if (zero_point.context) whole = ct_add(whole, ct_cast(zero_point, ct_dtype_of(whole)));
    return ct_cast(whole, dtype);
}

ct_tensor dequantize_steps(ct_tensor x, ct_tensor zero_point, ct_dtype dtype) {
    x = ct_cast(x, dtype);
    return zero_point.context ? ct_sub(x, ct_cast(zero_point, dtype)) : x;
}

quantized quantize_dynamically(ct_tensor x) {
    ct_tensor zero = ct_scalar_like(x, 0), values = ct_count(x) ? x : zero;
    ct_tensor low = ct_minimum(ct_min(values, CT_ALL_AXES, false), zero);
    ct_tensor range = ct_sub(ct_maximum(ct_max(values, CT_ALL_AXES, false), zero), low);
    ct_tensor scale = ct_where(ct_equal(range, zero), ct_scalar_like(x, 1),
                               ct_div(range, ct_scalar_like(x, UINT8_MAX)));
    ct_tensor zero_point = quantize_steps(ct_neg(ct_div(low, scale)), CT_NONE, CT_U8);
    return (quantized){quantize_steps(ct_div(x, scale), zero_point, CT_U8), scale, zero_point};
}

/* Whether `p` has the shape of x, but for `size` along `axis`. */
static bool has_blocks(ct_tensor p, ct_tensor x, int64_t axis, int64_t size) {
    bool fits = rank_of(p) == rank_of(x);
    for (int64_t i = 0; fits && i < rank_of(x); i++)
        fits = ct_dim(p, i) == (i == axis ? size : ct_dim(x, i));
    return fits;
}

/* A scale or zero point, for the whole input, an axis or blocks, so that it broadcasts to it. */
static ct_tensor spread(const onnx_call *c, size_t index) {
    ct_tensor x = c->in[0], p = input(c, index);
    if (!p.context) return p;
    if (ct_count(p) == 1) return ct_reshape(p, CT_NO_DIMS);
    int64_t axis = checked_axis(c, int_attribute(c, "axis", 1), rank_of(x));
    int64_t size = ct_dim(x, axis), block = int_attribute(c, "block_size", 0);
    if (block == 0 && rank_of(p) == 1 && ct_count(p) == size) {
        for (int64_t i = axis + 1; i < rank_of(x); i++) p = ct_unsqueeze(p, -1);
        return p;
    }
    if (block > 0 && has_blocks(p, x, axis, size / block + (size % block != 0)))
        return ct_slice(ct_repeat(p, axis, block < size ? block : size), axis, 0, size);
    char given[128], whole[128];
    return invalid(c, "the %s %s does not fit %s, with axis %" PRId64 " and block_size %" PRId64,
                   index == 1 ? "scale" : "zero point", ct_type_text(p, given, sizeof given),
                   ct_type_text(x, whole, sizeof whole), axis, block);
}

/* In these attributes, 0 means none. */
static ct_dtype chosen_dtype(const onnx_call *c, const char *name, ct_dtype otherwise) {
    return int_attribute(c, name, 0) ? dtype_attribute(c, name, otherwise) : otherwise;
}

static void run_quantize(onnx_call *c) {
    ct_tensor scale = spread(c, 1), zero_point = spread(c, 2);
    ct_dtype usual = zero_point.context ? ct_dtype_of(zero_point) : CT_U8;
    ct_dtype dtype = chosen_dtype(c, "output_dtype", usual);
    if (ct_dtype_is_float(dtype) || dtype == CT_BOOL || (zero_point.context && dtype != usual))
        invalid(c, "the output must be of integers, and of the zero point's type");
    ct_dtype precision =
        chosen_dtype(c, "precision", holds_floats(scale) ? ct_dtype_of(scale) : CT_F64);
    ct_tensor steps = ct_div(converted(c->in[0], precision), converted(scale, precision));
    c->out[0] = quantize_steps(steps, zero_point, dtype);
}

static void run_dequantize(onnx_call *c) {
    ct_tensor scale = spread(c, 1);
    ct_dtype dtype = chosen_dtype(c, "output_dtype", ct_dtype_of(scale));
    scale = as_reals(scale);
    ct_tensor steps = dequantize_steps(c->in[0], spread(c, 2), ct_dtype_of(scale));
    c->out[0] = converted(ct_mul(steps, scale), dtype);
}

static void run_dynamic_quantize(onnx_call *c) {
    quantized y = quantize_dynamically(c->in[0]);
    c->out[0] = y.elements;
    c->out[1] = y.scale;
    c->out[2] = y.zero_point;
}

#define WHOLE_BYTES .limits = "Integers of 8 bits or more"

const onnx_op onnx_quantize_ops[] = {
    {"QuantizeLinear", "XCc", "axis block_size output_dtype precision saturate", run_quantize,
     .since = 10, WHOLE_BYTES},
    {"DequantizeLinear", "QCc", "axis block_size output_dtype", run_dequantize, .since = 10,
     WHOLE_BYTES},
    {"DynamicQuantizeLinear", "X", "", run_dynamic_quantize, .since = 11},
    {0},
};

/* ONNX Runtime's quantiser writes these for 16 bits, before opset 21. */
const onnx_op onnx_microsoft_quantize_ops[] = {
    {"QuantizeLinear", "XCc", "axis", run_quantize, WHOLE_BYTES},
    {"DequantizeLinear", "QCc", "axis", run_dequantize, WHOLE_BYTES},
    {0},
};
