/* Layer and RMS norm. The scale and bias after a norm stay the ordinary operators that they are.
 *
 * x r + (b - mean r) and mean(x²) - mean(x)² are left alone: they cancel where the fused operator
 * does not. */
#include "passes/recognize.h"

#include <math.h>

/* clang-format off */
#define MEAN(name, of)                                                                             \
    name ":(| (div (reshape? " name "_sum:(sum " of ")) #" name "_size)"                           \
           " (mul (reshape? @" name "_sum) #" name "_size))"

/* d / sqrt(mean(deviation²) + epsilon), perhaps with a gain on the inverse root. */
#define NORM(d, deviation)                                                                         \
    "(| (div d:" d " root:(reshape? (| (sqrt padded:(reshape? (add"                                \
                "(reshape? " MEAN("variance", "(square " deviation ")") ") #epsilon)))"            \
            " (pow @padded 0.5))))"                                                                \
      " (mul @d inverse:(reshape? (| (div 1 @root) (rsqrt @padded) (pow @padded -0.5))))"          \
      " (mul @d (mul gain @inverse)))"

/* The variance may have a mean of its own. The last is ct_variance, which corrects that mean. */
#define DEVIATION                                                                                  \
    "(| (sub x centre:(reshape? " MEAN("again", "x") "))"                                          \
      " (sub @centre x)"                                                                           \
      " (sub shifted:(sub x (stop_gradient @centre)) " MEAN("residue", "shifted") "))"

/* Only here may the gain come first. In an RMS norm, an infinite x then gives it the gradient 0,
 * and not NaN. */
#define LAYER_NORM                                                                                 \
    "(| " NORM("(sub x offset:(reshape? " MEAN("mean", "x") "))", DEVIATION)                       \
      " (div (mul gain @d) @root)"                                                                 \
      " (mul (mul gain @d) @inverse))"
/* clang-format on */

#define IS_MEAN(m, name, axes) is_mean(m, name, name "_sum", name "_size", axes)

static bool is_mean(const match *m, const char *mean, const char *sum, const char *size,
                    axis_set axes) {
    int64_t length = type_count(&bound(m, "x")->type) / type_count(&bound(m, sum)->type);
    if (reduced_axes(m, sum) != axes) return false;
    return bound_node(m, mean)->op == &op_div ? is_roughly(bound(m, size), (double)length)
                                              : is_roughly(bound(m, size), 1 / (double)length);
}

/* With a positive epsilon, the inverse deviation is never infinite. */
static bool is_rms_norm(const match *m) {
    axis_set axes = reduced_axes(m, "variance_sum");
    double epsilon = bound_number(m, "epsilon");
    return has_wide_floats(m) && epsilon > 0 && isfinite(epsilon) && IS_MEAN(m, "variance", axes) &&
           lines_up(m, bound(m, "inverse") ? "inverse" : "root", axes);
}

static bool is_layer_norm(const match *m) {
    axis_set axes = reduced_axes(m, "variance_sum");
    return has_wide_floats(m) && lines_up(m, "offset", axes) && lines_up(m, "centre", axes) &&
           is_rms_norm(m) && IS_MEAN(m, "mean", axes) && IS_MEAN(m, "again", axes) &&
           (!bound(m, "residue") || (IS_MEAN(m, "residue", axes) && lines_up(m, "residue", axes)));
}

static void share_statistic(match *m, const char *name, ir_value *value) {
    if (is_needed_elsewhere(m, name))
        also_replace(m, name, emit_reshape(m->at, value, bound(m, name)->type.shape));
}

static ir_value *normalize(match *m) {
    /* Other users of ct_variance keep its extra digits, and then there is nothing to gain. */
    if (is_needed_elsewhere(m, "residue")) return NULL;
    ir_value *x = bound(m, "x"), *gain = bound(m, "gain");
    normalize_attrs attrs = {reduced_axes(m, "variance_sum"), bound(m, "mean") != NULL,
                             bound_number(m, "epsilon")};
    const ir_node *norm = ir_emit_node(m->at, &op_normalize, &x, &attrs);
    if (!norm) return NULL;
    share_statistic(m, "variance", norm->outputs[2]);
    share_statistic(m, "mean", norm->outputs[1]);
    return gain ? ir_emit2(m->at, &op_mul, norm->outputs[0], gain) : norm->outputs[0];
}

/* A layer norm is also the RMS norm of its deviations, so it comes first. */
const rule norm_rules[] = {
    {"layer-norm", LAYER_NORM, .guard = is_layer_norm, .build = normalize},
    {"rms-norm", NORM("x", "x"), .guard = is_rms_norm, .build = normalize},
    {0},
};
