/* Reductions, and what else runs along an axis. */
#include "onnx/ops/numbers.h"

#include <math.h>

typedef ct_tensor (*reducer)(ct_tensor x, ct_dims axes, bool keep);

/* With no axes and `noop_with_empty_axes`, the steps before and after the reduction remain. */
static void reduce(onnx_call *c, reducer how) {
    ct_tensor x = c->in[0];
    ct_dims listed = moved_ints(c, "axes", 1);
    bool reduces_all = !listed.count && !int_attribute(c, "noop_with_empty_axes", 0);
    /* As in ONNX Runtime, an axis may be listed twice, and a scalar has an axis 0. */
    bool is_listed[CT_MAX_RANK] = {0};
    for (int64_t i = 0; i < listed.count; i++)
        is_listed[checked_axis(c, listed.values[i], rank_of(x) ? rank_of(x) : 1)] = true;
    int64_t axes[CT_MAX_RANK], count = 0;
    for (int64_t i = 0; i < rank_of(x); i++)
        if (reduces_all || is_listed[i]) axes[count++] = i;
    bool keep = int_attribute(c, "keepdims", 1);
    c->out[0] = converted(how(x, (ct_dims){axes, count}, keep), ct_dtype_of(x));
}

static ct_tensor mean(ct_tensor x, ct_dims axes, bool keep) {
    if (holds_floats(x)) return ct_mean(x, axes, keep);
    ct_tensor sum = ct_sum(ct_dtype_of(x) == CT_U64 ? x : converted(x, CT_I64), axes, keep);
    int64_t results = ct_count(sum), length = results ? ct_count(x) / results : 0;
    return ct_div(sum, ct_scalar_like(sum, (double)length));
}

/* The extreme of no numbers. A cast turns an infinity into an integer type's limit. */
static ct_tensor extreme_of_none(ct_tensor x, ct_dims axes, bool keep, double infinity) {
    return ct_full(x.context, CT_F64, ct_shape(ct_sum(x, axes, keep)), infinity);
}

static ct_tensor largest(ct_tensor x, ct_dims axes, bool keep) {
    if (ct_dtype_of(x) == CT_BOOL) return ct_any(x, axes, keep);
    return ct_count(x) ? ct_max(x, axes, keep) : extreme_of_none(x, axes, keep, -INFINITY);
}

static ct_tensor smallest(ct_tensor x, ct_dims axes, bool keep) {
    if (ct_dtype_of(x) == CT_BOOL) return ct_all(x, axes, keep);
    return ct_count(x) ? ct_min(x, axes, keep) : extreme_of_none(x, axes, keep, INFINITY);
}

static ct_tensor l1(ct_tensor x, ct_dims axes, bool keep) { return ct_sum(ct_abs(x), axes, keep); }

static ct_tensor l2(ct_tensor x, ct_dims axes, bool keep) {
    if (holds_floats(x)) return ct_norm(x, axes, 2, keep);
    /* A norm's scaling could leave a whole root just short, and the cast would then lose 1. */
    return ct_sqrt(ct_sum(ct_square(as_reals(x)), axes, keep));
}

static ct_tensor sum_square(ct_tensor x, ct_dims axes, bool keep) {
    return ct_sum(ct_square(unhalved(x)), axes, keep);
}

static ct_tensor log_sum(ct_tensor x, ct_dims axes, bool keep) {
    return ct_log(ct_sum(as_reals(x), axes, keep));
}

static ct_tensor log_sum_exp(ct_tensor x, ct_dims axes, bool keep) {
    return ct_logsumexp(as_reals(x), axes, keep);
}

static void run_sum(onnx_call *c) { reduce(c, ct_sum); }
static void run_prod(onnx_call *c) { reduce(c, ct_prod); }
static void run_mean(onnx_call *c) { reduce(c, mean); }
static void run_max(onnx_call *c) { reduce(c, largest); }
static void run_min(onnx_call *c) { reduce(c, smallest); }
static void run_l1(onnx_call *c) { reduce(c, l1); }
static void run_l2(onnx_call *c) { reduce(c, l2); }
static void run_sum_square(onnx_call *c) { reduce(c, sum_square); }
static void run_log_sum(onnx_call *c) { reduce(c, log_sum); }
static void run_log_sum_exp(onnx_call *c) { reduce(c, log_sum_exp); }

/* ---- Along one axis ---- */

static int64_t axis_of_input(const onnx_call *c, int64_t axis) {
    return checked_axis(c, axis, rank_of(c->in[0]));
}

static ct_tensor position(const onnx_call *c,
                          ct_tensor (*first)(ct_tensor x, int64_t axis, bool keep)) {
    ct_tensor x = c->in[0];
    int64_t axis = axis_of_input(c, int_attribute(c, "axis", 0));
    bool keep = int_attribute(c, "keepdims", 1);
    if (!int_attribute(c, "select_last_index", 0)) return first(x, axis, keep);
    ct_tensor from_end = first(ct_flip(x, CT_DIMS(axis)), axis, keep);
    return ct_sub(ct_scalar_like(from_end, (double)ct_dim(x, axis) - 1), from_end);
}

static void run_arg_max(onnx_call *c) { c->out[0] = position(c, ct_argmax); }
static void run_arg_min(onnx_call *c) { c->out[0] = position(c, ct_argmin); }

static void run_top_k(onnx_call *c) {
    if (!has_input(c, 1) && !require_attribute(c, "k")) return;
    int64_t k = known_int(c, 1, int_attribute(c, "k", 0));
    int64_t axis = axis_of_input(c, int_attribute(c, "axis", -1));
    ct_value best = ct_top_k(c->in[0], axis, k, int_attribute(c, "largest", 1));
    c->out[0] = ct_at(best, 0);
    c->out[1] = ct_at(best, 1);
}

static void run_cum_sum(onnx_call *c) {
    int64_t axis = axis_of_input(c, known_int(c, 1, 0));
    c->out[0] =
        ct_cumsum(c->in[0], axis, int_attribute(c, "reverse", 0), int_attribute(c, "exclusive", 0));
}

static ct_value inclusive_step(const ct_value *args, void *user) {
    (void)user;
    ct_tensor product = ct_mul(args[0], args[1]);
    return ct_pair(product, product);
}

static ct_value exclusive_step(const ct_value *args, void *user) {
    (void)user;
    return ct_pair(ct_mul(args[0], args[1]), args[0]);
}

/* A scan divides nothing, so its gradient is right at zeros. Doubling strides would multiply runs
 * from the middle, which may overflow where no running product does. */
static void run_cum_prod(onnx_call *c) {
    ct_tensor x = c->in[0];
    int64_t axis = axis_of_input(c, known_int(c, 1, 0));
    if (!ct_count(x)) {
        c->out[0] = x;
        return;
    }
    ct_tensor factors = move_axis(unhalved(x), axis, 0);
    ct_tensor first = ct_squeeze(ct_slice(factors, 0, 0, 1), 0);
    ct_tensor ones = ct_full(c->ct, ct_dtype_of(first), ct_shape(first), 1);
    ct_callback step = int_attribute(c, "exclusive", 0) ? exclusive_step : inclusive_step;
    ct_scan_options options = CT_SCAN_DEFAULTS;
    options.reverse = int_attribute(c, "reverse", 0);
    ct_value scan = ct_scan(ct_function_new(c->ct, 2, step, NULL, NULL), ones, factors, &options);
    c->out[0] = converted(move_axis(ct_at(scan, 1), 0, axis), ct_dtype_of(x));
}

#define REDUCTION "Xs", "axes keepdims noop_with_empty_axes"

const onnx_op onnx_reduce_ops[] = {
    {"ReduceSum", REDUCTION, .run = run_sum},
    {"ReduceProd", REDUCTION, .run = run_prod},
    {"ReduceMean", REDUCTION, run_mean, .limits = "The mean of no floats is NaN"},
    {"ReduceMax", REDUCTION, .run = run_max},
    {"ReduceMin", REDUCTION, .run = run_min},
    {"ReduceL1", REDUCTION, .run = run_l1},
    {"ReduceL2", REDUCTION, .run = run_l2},
    {"ReduceSumSquare", REDUCTION, .run = run_sum_square},
    {"ReduceLogSum", REDUCTION, .run = run_log_sum},
    {"ReduceLogSumExp", REDUCTION, .run = run_log_sum_exp},
    {"ArgMax", "S", "axis keepdims select_last_index", .run = run_arg_max},
    {"ArgMin", "S", "axis keepdims select_last_index", .run = run_arg_min},
    {"TopK", "Xs", "axis k largest sorted", run_top_k, .limits = "Always sorted"},
    {"CumSum", "XS", "exclusive reverse", run_cum_sum, .since = 11},
    {"CumProd", "XS", "exclusive reverse", run_cum_prod, .since = 26},
    {0},
};
