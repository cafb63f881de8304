/* The norms that know an image's channels, and their kin. */
#include "onnx/ops/window.h"

#include <inttypes.h>

enum { X, SCALE, BIAS, MEAN, VARIANCE };

static ct_norm_options norm_options(const onnx_call *c) {
    ct_norm_options options = CT_NORM_DEFAULTS;
    options.epsilon = float_attribute(c, "epsilon", 1e-5);
    return options;
}

static bool has_channels(const onnx_call *c) {
    if (rank_of(c->in[X]) < 2) invalid(c, "the input needs a batch and channels");
    return !ct_failed(c->ct);
}

/* Checks the inputs after the first. */
static bool have_length(const onnx_call *c, const ct_tensor *in, int64_t length) {
    static const char *const names[] = {NULL, "the scale", "the bias", "the mean", "the variance"};
    for (size_t i = SCALE; i < c->input_count; i++)
        if (!is_vector_of(c, in[i], length, names[i])) return false;
    return true;
}

/* The outputs after the first: the running statistics, and before opset 14 the batch's too. */
static void give_statistics(onnx_call *c, const ct_tensor batch[2]) {
    double momentum = float_attribute(c, "momentum", 0.9);
    for (size_t i = 0; i < 2; i++) {
        ct_tensor old = c->in[MEAN + i], own = ct_reshape(cast_like(batch[i], old), ct_shape(old));
        c->out[1 + i] = ct_add(ct_scale(old, momentum), ct_scale(own, 1 - momentum));
        if (c->version < 14) c->out[3 + i] = own;
    }
}

static bool is_training(const onnx_call *c) {
    bool has_more = false;
    for (size_t i = 1; i < c->output_count; i++) has_more |= wants_output(c, i);
    if (c->version < 14) return has_more;
    bool training = int_attribute(c, "training_mode", 0);
    if (has_more && !training) invalid(c, "only training_mode gives more than one output");
    return training;
}

static void batch_norm(onnx_call *c) {
    static const int64_t axes[CT_MAX_RANK] = {0, 1, 2, 3, 4, 5, 6, 7};
    ct_tensor in[] = {c->in[X], c->in[SCALE], c->in[BIAS], c->in[MEAN], c->in[VARIANCE]};
    /* Without `spatial`, each position of a sample is a channel. */
    bool flat = rank_of(in[X]) < 2 || !int_attribute(c, "spatial", 1);
    for (int i = SCALE; flat && i <= VARIANCE; i++) in[i] = ct_reshape(in[i], CT_DIMS(-1));
    ct_tensor x = flat ? ct_reshape(in[X], CT_DIMS(ct_dim(in[X], 0), ct_count(in[SCALE])))
                       : channels_last(in[X]);
    int64_t channels = ct_dim(x, -1);
    if (!have_length(c, in, channels)) return;

    bool training = is_training(c);
    if (training) {
        ct_dims others = {axes, rank_of(x) - 1};
        in[MEAN] = ct_mean(unhalved(x), others, false);
        in[VARIANCE] = ct_variance(unhalved(x), others, 0, false);
        give_statistics(c, in + MEAN);
    }
    /* The fused operator takes its own statistics, but refuses a single value for each channel. */
    bool fused = training && ct_count(x) > channels;
    ct_norm_options options = norm_options(c);
    ct_tensor y =
        ct_batch_norm(x, cast_like(in[SCALE], x), cast_like(in[BIAS], x),
                      fused ? CT_NONE : in[MEAN], fused ? CT_NONE : in[VARIANCE], fused, &options);
    c->out[0] = flat ? ct_reshape(y, ct_shape(in[X])) : channels_first(y);
}

/* A vector in the shape that broadcasts along the image's channels. */
static ct_tensor along_channels(ct_tensor vector, ct_tensor image) {
    int64_t shape[CT_MAX_RANK] = {ct_count(vector), 1, 1, 1, 1, 1, 1, 1};
    return ct_reshape(vector, (ct_dims){shape, rank_of(image) - 1});
}

static void instance_norm(onnx_call *c) {
    ct_tensor x = c->in[X];
    if (!is_image(c, x) || !have_length(c, c->in, ct_dim(x, 1))) return;
    ct_norm_options options = norm_options(c);
    options.axis = 2;
    c->out[0] =
        ct_layer_norm(x, along_channels(c->in[SCALE], x), along_channels(c->in[BIAS], x), &options);
}

static void group_norm(onnx_call *c) {
    if (!has_channels(c) || !require_attribute(c, "num_groups")) return;
    ct_tensor x = c->in[X], scale = c->in[SCALE], bias = c->in[BIAS];
    int64_t groups = int_attribute(c, "num_groups", 1), channels = ct_dim(x, 1);
    if (groups < 1 || channels % groups) {
        invalid(c, "cannot split %" PRId64 " channels into %" PRId64 " groups", channels, groups);
        return;
    }
    bool by_group = c->version < 21;
    if (!have_length(c, c->in, by_group ? groups : channels)) return;
    if (by_group) {
        scale = ct_repeat(scale, 0, channels / groups);
        bias = ct_repeat(bias, 0, channels / groups);
    }
    ct_norm_options options = norm_options(c);
    c->out[0] = channels_first(ct_group_norm(channels_last(x), groups, scale, bias, &options));
}

static void mean_variance_norm(onnx_call *c) {
    static const int64_t usual[] = {0, 2, 3};
    ct_dims axes =
        has_attribute(c, "axes") ? ints_attribute(c, "axes") : (ct_dims){usual, ONNX_COUNT(usual)};
    if (!axes.count) axes = CT_ALL_AXES;
    ct_tensor x = unhalved(c->in[X]), centred = ct_sub(x, ct_mean(x, axes, true));
    ct_tensor deviation = ct_sqrt(ct_mean(ct_square(centred), axes, true));
    c->out[0] = cast_like(ct_div(centred, ct_shift(deviation, 1e-9)), c->in[X]);
}

static void lp_norm(onnx_call *c) {
    int64_t p = int_attribute(c, "p", 2), axis = int_attribute(c, "axis", -1);
    if (p != 1 && p != 2) invalid(c, "p is %" PRId64 ", but must be 1 or 2", p);
    ct_tensor x = unhalved(c->in[X]), norm = ct_norm(x, CT_DIMS(axis), (double)p, true);
    ct_tensor zero = ct_scalar_like(x, 0);
    c->out[0] = cast_like(ct_where(ct_equal(norm, zero), zero, ct_div(x, norm)), c->in[X]);
}

/* The sums of each `size` neighbouring channels, in a logarithmic number of steps. */
static ct_tensor running_sums(ct_tensor x, int64_t size) {
    if (size == 1) return x;
    int64_t count = ct_dim(x, 1) - size + 1, half = size / 2;
    ct_tensor halves = running_sums(x, half);
    ct_tensor sums = ct_add(ct_slice(halves, 1, 0, count), ct_slice(halves, 1, half, half + count));
    return size % 2 ? ct_add(sums, ct_slice(x, 1, size - 1, size - 1 + count)) : sums;
}

static void local_response_norm(onnx_call *c) {
    if (!has_channels(c) || !require_attribute(c, "size")) return;
    int64_t size = int_attribute(c, "size", 1), channels = ct_dim(c->in[X], 1);
    if (size < 1) {
        invalid(c, "size is %" PRId64 ", but must be at least 1", size);
        return;
    }
    int64_t before = (size - 1) / 2 < channels ? (size - 1) / 2 : channels;
    int64_t after = size / 2 < channels ? size / 2 : channels;
    ct_tensor x = unhalved(c->in[X]);
    ct_tensor sums = running_sums(ct_pad(ct_square(x), 1, before, after), before + 1 + after);
    ct_tensor base = ct_shift(ct_scale(sums, float_attribute(c, "alpha", 1e-4) / (double)size),
                              float_attribute(c, "bias", 1));
    ct_tensor power = ct_scalar_like(x, -float_attribute(c, "beta", 0.75));
    c->out[0] = cast_like(ct_mul(x, ct_pow(base, power)), c->in[X]);
}

const onnx_op onnx_image_norm_ops[] = {
    {"BatchNormalization", "XWWTT", "epsilon momentum spatial training_mode", .run = batch_norm},
    {"InstanceNormalization", "XWW", "epsilon", .run = instance_norm, .since = 6},
    {"GroupNormalization", "XWW", "num_groups epsilon stash_type", group_norm, .since = 18,
     .limits = "Computes in the input's type and at least f32, whatever stash_type says"},
    {"MeanVarianceNormalization", "X", "axes", mean_variance_norm, .since = 9},
    {"LpNormalization", "X", "axis p", lp_norm, .since = 1},
    {"LRN", "X", "size alpha beta bias", local_response_norm, .since = 1},
    {0},
};
