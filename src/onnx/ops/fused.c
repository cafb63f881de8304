/* ONNX Runtime's fused products and GELUs. They are taken apart, and Cotan fuses them again. */
#include "onnx/ops/neural.h"

static void gelu(onnx_call *c) { c->out[0] = ct_gelu(with_bias(input(c, 0), input(c, 1))); }

static void fast_gelu(onnx_call *c) {
    c->out[0] = ct_gelu_tanh(with_bias(input(c, 0), input(c, 1)));
}

static void quick_gelu(onnx_call *c) {
    double alpha = float_attribute(c, "alpha", 1.702F);
    ct_tensor x = unhalved(input(c, 0));
    ct_tensor y = alpha == 1 ? ct_silu(x) : ct_mul(x, ct_sigmoid(ct_scale(x, alpha)));
    c->out[0] = converted(y, ct_dtype_of(input(c, 0)));
}

static ct_tensor factor(const onnx_call *c, size_t index, const char *batch, const char *matrix) {
    ct_tensor x = input(c, index);
    int64_t rank = rank_of(x);
    if (rank > 2 && int_attribute(c, batch, 0)) x = move_axis(x, 0, rank - 2);
    return rank > 1 && int_attribute(c, matrix, 0) ? ct_swap_axes(x, -2, -1) : x;
}

static void fused_matmul(onnx_call *c) {
    ct_tensor a = factor(c, 0, "transBatchA", "transA"), b = factor(c, 1, "transBatchB", "transB");
    c->out[0] = scaled(ct_matmul(a, b), float_attribute(c, "alpha", 1));
}

/* What the standard's operator gives for this node's attributes and its first three inputs. */
static ct_tensor unfused(const onnx_call *c, const char *name) {
    onnx_call standard = *c;
    standard.version = ONNX_NEWEST_OPSET;
    if (standard.input_count > 3) standard.input_count = 3;
    onnx_find_op("", name)->run(&standard);
    return standard.out[0];
}

static void fused_gemm(onnx_call *c) {
    c->out[0] = unfused(c, "Gemm");
    const char *name = text_attribute(c, "activation", "");
    if (!*name) return;
    named_activation f = find_activation(c, name);
    f.alpha = float_attribute(c, "activation_alpha", f.alpha);
    f.beta = float_attribute(c, "activation_gamma", float_attribute(c, "activation_beta", f.beta));
    c->out[0] = activated(c->out[0], &f);
}

static void fused_conv(onnx_call *c) {
    c->out[0] = with_bias(unfused(c, "Conv"), input(c, 3));
    const char *name = text_attribute(c, "activation", "");
    if (!*name) return;
    named_activation f = find_activation(c, name);
    const onnx_attribute *given = find_attribute(c->node, "activation_params");
    size_t count = given ? given->proto->n_floats : 0;
    if (count > 0) f.alpha = given->proto->floats[0];
    if (count > 1) f.beta = given->proto->floats[1];
    c->out[0] = activated(c->out[0], &f);
}

const onnx_op onnx_microsoft_fused_ops[] = {
    {"Gelu", "X", "", .run = gelu},
    {"BiasGelu", "XW", "", .run = gelu},
    {"FastGelu", "Xw", "", .run = fast_gelu},
    {"QuickGelu", "X", "alpha", .run = quick_gelu},
    {"FusedMatMul", "XW", "alpha transA transB transBatchA transBatchB", .run = fused_matmul},
    {"FusedGemm", "XWw",
     "activation activation_alpha activation_beta activation_gamma alpha beta transA transB",
     .run = fused_gemm},
    {"FusedConv", "XWwx",
     "activation activation_params auto_pad dilations group kernel_shape pads strides",
     .run = fused_conv},
    {0},
};
