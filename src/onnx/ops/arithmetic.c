/* Arithmetic, and the functions of one number. */
#include "onnx/ops/numbers.h"

#include <float.h>
#include <string.h>

/* A float base keeps its type, so that a constant exponent of 2 or 3 is still recognised. */
static ct_tensor power(ct_tensor base, ct_tensor exponent) {
    ct_dtype dtype = ct_dtype_of(base);
    if (ct_dtype_of(exponent) == dtype) return ct_pow(base, exponent);
    bool is_real = holds_floats(base) || holds_floats(exponent);
    base = is_real ? as_reals(base) : converted(base, CT_I64);
    return converted(ct_pow(base, converted(exponent, ct_dtype_of(base))), dtype);
}

static bool is_made_by(const onnx_value *v, const char *op) {
    return v->producer && v->producer->op && strcmp(v->producer->op->name, op) == 0;
}

static bool holds_powers(const onnx_value *v) {
    return is_made_by(v, "Pow") ||
           (is_made_by(v, "Mul") && v->producer->inputs[0] == v->producer->inputs[1]);
}

/* It may be scaled twice, as a variance is by n and n - 1. */
static bool is_sum_of_powers(const onnx_value *v) {
    for (int i = 0; i < 2 && (is_made_by(v, "Mul") || is_made_by(v, "Div")); i++)
        v = v->producer->inputs[0];
    if (is_made_by(v, "ReduceSumSquare")) return true;
    return (is_made_by(v, "ReduceSum") || is_made_by(v, "ReduceMean")) &&
           holds_powers(v->producer->inputs[0]);
}

/* Exporters spell out distances and deviations. As norms they have the gradient 0 at 0, where the
 * chain rule gives NaN: on the whole diagonal of cdist(x, x), for one. */
static ct_tensor flat_at_zero(const onnx_call *c, ct_tensor root, ct_tensor exponent) {
    ct_tensor sum = c->in[0];
    if (!holds_floats(sum) || !is_sum_of_powers(c->node->inputs[0])) return root;
    ct_tensor is_steep = ct_and(ct_equal(sum, ct_scalar_like(sum, 0)),
                                ct_less(exponent, ct_scalar_like(exponent, 1)));
    return ct_where(is_steep, ct_stop_gradient(root), root);
}

static void run_pow(onnx_call *c) {
    c->out[0] = flat_at_zero(c, power(c->in[0], c->in[1]), c->in[1]);
}

static void run_sqrt(onnx_call *c) {
    c->out[0] = flat_at_zero(c, ct_sqrt(c->in[0]), ct_scalar(c->ct, CT_F32, 0.5));
}

static void run_mod(onnx_call *c) {
    c->out[0] = (int_attribute(c, "fmod", 0) ? ct_fmod : ct_mod)(c->in[0], c->in[1]);
}

/* Opset 9 allows integers. */
static ct_tensor error_function(ct_tensor x) {
    return converted(ct_erf(as_reals(x)), ct_dtype_of(x));
}

static ct_tensor folded(const onnx_call *c, ct_tensor (*combine)(ct_tensor a, ct_tensor b)) {
    ct_tensor result = unhalved(c->in[0]);
    for (size_t i = 1; i < c->input_count; i++) result = combine(result, unhalved(c->in[i]));
    return result;
}

static void run_sum(onnx_call *c) {
    c->out[0] = converted(folded(c, ct_add), ct_dtype_of(c->in[0]));
}

static void run_mean(onnx_call *c) {
    ct_tensor sum = folded(c, ct_add), count = ct_scalar_like(sum, (double)c->input_count);
    c->out[0] = converted(ct_div(sum, count), ct_dtype_of(c->in[0]));
}

/* Three or more floats are reduced at once, since pairs would share a tie's gradient unequally. */
static ct_tensor extreme(const onnx_call *c, ct_tensor (*of_two)(ct_tensor a, ct_tensor b),
                         ct_tensor (*of_axis)(ct_tensor x, ct_dims axes, bool keep)) {
    ct_tensor by_pairs = converted(folded(c, of_two), ct_dtype_of(c->in[0]));
    if (c->input_count < 3 || !holds_floats(by_pairs)) return by_pairs;
    ct_tensor *rows = call_alloc(c, c->input_count, sizeof *rows);
    if (!rows) return by_pairs;
    ct_dims shape = ct_shape(by_pairs);
    for (size_t i = 0; i < c->input_count; i++)
        rows[i] = ct_reshape(ct_broadcast(c->in[i], shape), CT_DIMS(1, ct_count(by_pairs)));
    return ct_reshape(of_axis(ct_concat(rows, c->input_count, 0), CT_DIMS(0), false), shape);
}

static void run_max(onnx_call *c) { c->out[0] = extreme(c, ct_maximum, ct_max); }
static void run_min(onnx_call *c) { c->out[0] = extreme(c, ct_minimum, ct_min); }

/* Before opset 11 the bounds are attributes, which have defaults. */
static ct_tensor clip_bound(const onnx_call *c, size_t index, const char *name, double otherwise) {
    if (!has_input(c, index))
        return c->version >= 11 ? CT_NONE
                                : ct_scalar_like(c->in[0], float_attribute(c, name, otherwise));
    if (ct_count(c->in[index]) != 1) return invalid(c, "%s must be a single number", name);
    return ct_reshape(c->in[index], CT_NO_DIMS);
}

static void run_clip(onnx_call *c) {
    if (c->version >= 11 && (has_attribute(c, "min") || has_attribute(c, "max")))
        invalid(c, "from opset 11 on, the bounds are inputs and not attributes");
    ct_tensor low = clip_bound(c, 1, "min", -FLT_MAX), high = clip_bound(c, 2, "max", FLT_MAX);
    c->out[0] = ct_clip(c->in[0], low, high);
}

const onnx_op onnx_arithmetic_ops[] = {
    {"Add", "XX", "", .binary = ct_add},
    {"Sub", "XX", "", .binary = ct_sub},
    {"Mul", "XX", "", .binary = ct_mul},
    {"Div", "XX", "", .binary = ct_div, .limits = "An integer divided by 0 gives 0"},
    {"Mod", "XX", "fmod", run_mod, .since = 10, .limits = "An integer modulo 0 gives 0"},
    {"Pow", "XX", "", .run = run_pow},
    {"Sum", "X*", "", .run = run_sum},
    {"Mean", "X*", "", .run = run_mean},
    {"Max", "X*", "", .run = run_max},
    {"Min", "X*", "", .run = run_min},
    {"Clip", "Xss", "max min", .run = run_clip},

    {"Abs", "X", "", .unary = ct_abs},
    {"Neg", "X", "", .unary = ct_neg},
    {"Sign", "X", "", .unary = ct_sign, .since = 9},
    {"Ceil", "X", "", .unary = ct_ceil},
    {"Floor", "X", "", .unary = ct_floor},
    {"Round", "X", "", .unary = ct_round, .since = 11},
    {"Reciprocal", "X", "", .unary = ct_reciprocal},
    {"Sqrt", "X", "", .run = run_sqrt},
    {"Exp", "X", "", .unary = ct_exp},
    {"Log", "X", "", .unary = ct_log},
    {"Erf", "X", "", .unary = error_function, .since = 9},

    {"Sin", "X", "", .unary = ct_sin},
    {"Cos", "X", "", .unary = ct_cos},
    {"Tan", "X", "", .unary = ct_tan},
    {"Asin", "X", "", .unary = ct_asin},
    {"Acos", "X", "", .unary = ct_acos},
    {"Atan", "X", "", .unary = ct_atan},
    {"Sinh", "X", "", .unary = ct_sinh, .since = 9},
    {"Cosh", "X", "", .unary = ct_cosh, .since = 9},
    {"Tanh", "X", "", .unary = ct_tanh},
    {"Asinh", "X", "", .unary = ct_asinh, .since = 9},
    {"Acosh", "X", "", .unary = ct_acosh, .since = 9},
    {"Atanh", "X", "", .unary = ct_atanh, .since = 9},
    {0},
};
