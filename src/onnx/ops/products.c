/* Matrix products and determinants. */
#include "onnx/ops/numbers.h"

static ct_tensor gemm_operand(const onnx_call *c, size_t index, const char *transposed) {
    ct_tensor x = unhalved(c->in[index]);
    has_rank(c, x, 2, index ? "B" : "A");
    return int_attribute(c, transposed, 0) ? ct_swap_axes(x, 0, 1) : x;
}

static ct_tensor gemm_bias(const onnx_call *c, ct_tensor product) {
    ct_tensor bias = c->in[2];
    ct_dims own = ct_shape(bias);
    bool fits = own.count <= 2;
    for (int64_t i = 1; fits && i <= own.count; i++)
        fits = own.values[own.count - i] == 1 || own.values[own.count - i] == ct_dim(product, -i);
    char given[64], wanted[64];
    return fits ? unhalved(bias)
                : invalid(c, "C is %s, which does not broadcast to the product, %s",
                          ct_type_text(bias, given, sizeof given),
                          ct_type_text(product, wanted, sizeof wanted));
}

/* Factors of 1 leave a product and its bias, which fuse. */
static void run_gemm(onnx_call *c) {
    double alpha = float_attribute(c, "alpha", 1), beta = float_attribute(c, "beta", 1);
    ct_tensor a = gemm_operand(c, 0, "transA"), y = ct_matmul(a, gemm_operand(c, 1, "transB"));
    ct_tensor bias = has_input(c, 2) && beta != 0 ? gemm_bias(c, y) : CT_NONE;
    bool has_factors = alpha != 1 || (bias.context && beta != 1);
    if (has_factors) y = scaled(as_reals(y), alpha);
    if (bias.context) y = ct_add(y, has_factors ? scaled(as_reals(bias), beta) : bias);
    c->out[0] = converted(y, ct_dtype_of(c->in[0]));
}

static void run_einsum(onnx_call *c) {
    if (require_attribute(c, "equation"))
        c->out[0] = ct_einsum(text_attribute(c, "equation", ""), c->in, c->input_count);
}

const onnx_op onnx_product_ops[] = {
    {"MatMul", "XW", "", .binary = ct_matmul},
    {"Gemm", "XWw", "alpha beta transA transB", .run = run_gemm},
    {"Einsum", "X*", "equation", run_einsum, .since = 12},
    {"Det", "X", "", .unary = ct_det, .since = 11},
    {0},
};
