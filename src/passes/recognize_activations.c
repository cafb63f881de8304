/* SiLU and the two GELUs. In each pattern, `costly` is the part that must not be computed twice. */
#include "passes/recognize.h"

/* clang-format off */
/* x (1 + f) / 2. Simplification has made the division a product. */
#define GATED(f)                                                                                   \
    "(| (mul 0.5 (mul x gate:(add 1 costly:" f ")))"                                               \
      " (mul (mul 0.5 x) @gate)"                                                                   \
      " (mul x (| (mul 0.5 @gate) (add 0.5 (mul 0.5 @costly)))))"

#define ERF "(erf (| (div x ~1.4142135623730951) (mul x ~0.70710678118654752)))"

/* tanh(k (x + c x³)), with x inside the brackets or outside, where k is sqrt(2 / pi). */
#define TANH                                                                                       \
    "(tanh (| (mul k:~0.79788456080286536 (add x"                                                  \
                " (| (mul c:~0.044715 (| (pow x 3) (mul x (square x))))"                           \
                   " (mul x cxx:(| (mul @c (square x)) (mul (mul @c x) x)))"                       \
                   " (mul (mul @c x) (square x)))))"                                               \
            " (mul (mul @k x) factor:(add 1 @cxx))"                                                \
            " (mul @k (mul x @factor))"                                                            \
            " (mul x (| (mul @k @factor) (add @k (mul ~0.035677408136300125 (square x)))))))"

#define SILU                                                                                       \
    "(| (mul x costly:(sigmoid x))"                                                                \
      " (div x divisor:(add 1 costly:(exp (| (neg x) (mul x -1)))))"                               \
      " (mul x (div 1 @divisor)))"
/* clang-format on */

static ir_value *applied(match *m, const op_def *op) {
    ir_value *x = bound(m, "x");
    return is_needed_elsewhere(m, "costly") ? NULL : ir_emit(m->at, op, &x, NULL);
}

static ir_value *gelu(match *m) { return applied(m, &op_gelu); }
static ir_value *gelu_tanh(match *m) { return applied(m, &op_gelu_tanh); }
static ir_value *silu(match *m) { return applied(m, &op_silu); }

const rule activation_rules[] = {
    {"gelu", GATED(ERF), .guard = has_wide_floats, .build = gelu},
    {"gelu-tanh", GATED(TANH), .guard = has_wide_floats, .build = gelu_tanh},
    {"silu", SILU, .guard = has_wide_floats, .build = silu},
    {0},
};
