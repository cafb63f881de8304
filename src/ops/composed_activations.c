/* The activations that are composed of other operators. At a kink they take PyTorch's side. */
#include "ops/elementwise.h"

/* Each formula takes x as f32 or f64, and one parameter. */
static ct_tensor activate(const char *name, ct_tensor (*formula)(ct_tensor x, double parameter),
                          ct_tensor x, double parameter) {
    if (!check_floats(x.context, name, &x, 1)) return poison(x.context);
    composite c = composite_begin(x.context, name);
    return composite_end(c, narrowed(formula(widened(x), parameter), ct_dtype_of(x)));
}

static ct_tensor if_positive(ct_tensor x, ct_tensor otherwise) {
    return ct_where(ct_less(ct_scalar_like(x, 0), x), x, otherwise);
}

static ct_tensor negative_part(ct_tensor x) { return ct_clip(x, CT_NONE, ct_scalar_like(x, 0)); }

static ct_tensor leaky_relu(ct_tensor x, double slope) {
    return if_positive(x, slope == 0 ? ct_relu(x) : ct_scale(x, slope));
}

static ct_tensor elu(ct_tensor x, double alpha) {
    return if_positive(x, ct_scale(ct_expm1(negative_part(x)), alpha));
}

static ct_tensor selu(ct_tensor x, double alpha) {
    return ct_scale(elu(x, alpha), 1.0507009873554805);
}

static ct_tensor celu(ct_tensor x, double alpha) {
    return if_positive(x, ct_scale(ct_expm1(ct_scale(negative_part(x), 1 / alpha)), alpha));
}

/* A ramp from 0 at -edge to 1 at edge. */
static ct_tensor hard_sigmoid(ct_tensor x, double edge) {
    ct_tensor ramp = ct_div(ct_relu(ct_shift(x, edge)), ct_scalar_like(x, 2 * edge));
    return ct_where(ct_less_equal(ct_scalar_like(x, edge), x), ct_scalar_like(x, 1), ramp);
}

/* The gate is exactly 0 or 1 well before the limit. Clipping keeps the infinite cotangent that an
 * infinite x gives it from meeting its slope of 0. */
static ct_tensor mish(ct_tensor x, double limit) {
    ct_tensor clipped = ct_clip(x, ct_scalar_like(x, -limit), ct_scalar_like(x, limit));
    return mul_zero(ct_tanh(ct_softplus(clipped)), x);
}

ct_tensor ct_leaky_relu(ct_tensor x, double slope) {
    return activate("leaky_relu", leaky_relu, x, slope);
}

ct_tensor ct_elu(ct_tensor x, double alpha) { return activate("elu", elu, x, alpha); }
ct_tensor ct_selu(ct_tensor x) { return activate("selu", selu, x, 1.6732632423543773); }

ct_tensor ct_celu(ct_tensor x, double alpha) {
    if (alpha == 0) return ct_fail(x.context, CT_ERROR_ARGUMENT, "celu: alpha must not be 0");
    return activate("celu", celu, x, alpha);
}

ct_tensor ct_hard_sigmoid(ct_tensor x) { return activate("hard_sigmoid", hard_sigmoid, x, 3); }
ct_tensor ct_mish(ct_tensor x) { return activate("mish", mish, x, 1000); }

ct_tensor ct_log_sigmoid(ct_tensor x) {
    composite c = composite_begin(x.context, "log_sigmoid");
    return composite_end(c, ct_neg(ct_softplus(ct_neg(x))));
}
