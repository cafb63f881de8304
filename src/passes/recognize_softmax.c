/* Softmax and its logarithm. Neither depends on a shift, so it does not matter whether a gradient
 * flows through the maximum that is taken off. */
#include "passes/recognize.h"

#include <math.h>

/* clang-format off */
#define PEAK "peak:(reshape? (stop_gradient? (reshape? max:(max (stop_gradient? x)))))"

#define SOFTMAX(shifted)                                                                           \
    "(| (div exp:(exp " shifted ") total:(reshape? sum:(sum exp)))"                                \
      " (mul @exp total:(reshape? (div 1 (reshape? @sum)))))"

#define LOG_TOTAL(shifted) "(reshape? (log (reshape? sum:(sum exp:(exp " shifted ")))))"

#define LOG_SOFTMAX                                                                                \
    "(| (sub shifted:(sub x " PEAK ") total:" LOG_TOTAL("shifted") ")"                             \
      " (sub x total:(reshape? (add (reshape? top:(stop_gradient? (reshape? @max)))"               \
                                  " " LOG_TOTAL("(sub x peak:(reshape? top))") "))))"

/* As ct_logsumexp traces it. */
#define LOGSUMEXP                                                                                  \
    "(reshape? (add peak:(stop_gradient max:(max x)) " LOG_TOTAL(                                  \
        "(where infinite:(equal (abs peak) #infinity) 0 (sub x (where infinite 0 peak)))") "))"
/* clang-format on */

static bool is_along_one_axis(const match *m) {
    axis_set axes = reduced_axes(m, "sum");
    return has_wide_floats(m) && __builtin_popcount(axes) == 1 && lines_up(m, "total", axes) &&
           (!bound(m, "max") || (reduced_axes(m, "max") == axes && lines_up(m, "peak", axes)));
}

static bool is_logsumexp(const match *m) {
    return bound_number(m, "infinity") == INFINITY && is_along_one_axis(m);
}

/* Other users of the exponentials share them with the decomposition, if it has the same shift. */
static ir_value *along_axis(match *m, const op_def *op, bool spares_finite) {
    if (spares_finite && is_needed_elsewhere(m, "exp")) return NULL;
    softmax_attrs attrs = {__builtin_ctz(reduced_axes(m, "sum")), .spares_finite = spares_finite};
    return ir_emit(m->at, op, (ir_value *[]){bound(m, "x")}, &attrs);
}

static ir_value *softmax(match *m) { return along_axis(m, &op_softmax, false); }
static ir_value *sparing_softmax(match *m) { return along_axis(m, &op_softmax, true); }
static ir_value *log_softmax(match *m) { return along_axis(m, &op_log_softmax, false); }
static ir_value *sparing_log_softmax(match *m) { return along_axis(m, &op_log_softmax, true); }

static bool is_plain_softmax(const match *m) {
    const softmax_attrs *attrs = bound_node(m, "softmax")->attrs;
    return has_wide_floats(m) && !attrs->zero_if_masked;
}

/* A stable form is also the naive form of what it has shifted, so it comes first. */
const rule softmax_rules[] = {
    {"softmax", SOFTMAX("(sub x " PEAK ")"), .guard = is_along_one_axis, .build = softmax},
    {"softmax-naive", SOFTMAX("x"), .guard = is_along_one_axis, .build = sparing_softmax},
    {"log-softmax", LOG_SOFTMAX, .guard = is_along_one_axis, .build = log_softmax},
    {"log-softmax-logsumexp", "(sub x total:" LOGSUMEXP ")", .guard = is_logsumexp,
     .build = sparing_log_softmax},
    {"log-softmax-naive", "(sub x total:" LOG_TOTAL("x") ")", .guard = is_along_one_axis,
     .build = sparing_log_softmax},
    {"log-softmax-of-softmax", "(log softmax:(softmax x))", "(log_softmax x)",
     .guard = is_plain_softmax},
    {0},
};
