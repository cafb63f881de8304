/* Windows, Fourier transforms and mel filters. */
#include "onnx/ops/fourier.h"

#include <inttypes.h>

/* One that is out of range is an error, and gives the least. */
static int64_t checked_size(const onnx_call *c, const char *what, int64_t size, int64_t least) {
    if (size < least)
        invalid(c, "%s is %" PRId64 ", but must be at least %" PRId64, what, size, least);
    else if (size > LONGEST_TRANSFORM)
        unsupported(c, "%s is %" PRId64 ", and the most is %d", what, size, LONGEST_TRANSFORM);
    return ct_failed(c->ct) ? least : size;
}

static void give_table(onnx_call *c, ct_tensor table) {
    c->out[0] = converted(table, dtype_attribute(c, "output_datatype", default_floats(c)));
}

/* a0 - a1 cos(t) + a2 cos(2 t), over one turn. */
static void cosine_window(onnx_call *c, double a0, double a1, double a2) {
    int64_t size = checked_size(c, "the size", known_int(c, 0, 0), 0);
    int64_t period = int_attribute(c, "periodic", 1) ? size : size - 1;
    ct_tensor t = fourier_angles(fourier_positions(c->ct, CT_DIMS(size)), period);
    ct_tensor window = ct_shift(ct_scale(ct_cos(t), -a1), a0);
    give_table(c, a2 == 0 ? window : ct_add(window, ct_scale(ct_cos(ct_scale(t, 2)), a2)));
}

static void run_hann(onnx_call *c) { cosine_window(c, 0.5, 0.5, 0); }
static void run_hamming(onnx_call *c) { cosine_window(c, 25.0 / 46, 21.0 / 46, 0); }
static void run_blackman(onnx_call *c) { cosine_window(c, 0.42, 0.5, 0.08); }

/* ---- Transforms ---- */

static bool is_signal(const onnx_call *c, ct_tensor x) {
    if (holds_floats(x) && rank_of(x) >= 2 && (ct_dim(x, -1) == 1 || ct_dim(x, -1) == 2))
        return true;
    char type[128];
    invalid(c, "a signal has floats, and a last axis of 1 or 2 for their parts, unlike %s",
            ct_type_text(x, type, sizeof type));
    return false;
}

/* Of [..., n, parts]: cut short, or padded with zeros. */
static ct_tensor with_length(ct_tensor x, int64_t length) {
    int64_t n = ct_dim(x, -2);
    if (n == length) return x;
    return n > length ? ct_slice(x, -2, 0, length) : ct_pad(x, -2, 0, length - n);
}

/* From [..., n, parts] to [..., bins, 2]. */
static ct_tensor spectrum(ct_tensor x, int64_t bins, fourier_sign sign) {
    ct_dims shape = ct_shape(x);
    if (shape.count < 2) return x; /* It has failed. */
    int64_t sizes[CT_MAX_RANK], last = shape.count - 1;
    for (int64_t i = 0; i < last - 1; i++) sizes[i] = shape.values[i];
    sizes[last - 1] = bins;
    sizes[last] = 2;
    ct_tensor rows = ct_reshape(x, CT_DIMS(-1, shape.values[last - 1], shape.values[last]));
    return ct_reshape(fourier_transform(rows, bins, sign), (ct_dims){sizes, shape.count});
}

static ct_tensor inverse(ct_tensor x, int64_t n) {
    return ct_scale(spectrum(with_length(x, n), n, FOURIER_INVERSE), 1 / (double)n);
}

/* A bin whose mirror image is left out counts twice. Their imaginary parts would have cancelled. */
static ct_tensor real_inverse(ct_tensor x, int64_t n) {
    int64_t bins = n / 2 + 1, mirrored = n - bins;
    ct_tensor twice = ct_full(x.context, ct_dtype_of(x), CT_DIMS(mirrored, 1), 2);
    ct_tensor counts = ct_pad_fill(twice, 0, 1, bins - 1 - mirrored, ct_scalar_like(x, 1));
    return ct_slice(inverse(ct_mul(with_length(x, bins), counts), n), -1, 0, 1);
}

static ct_tensor forward(ct_tensor x, int64_t n, bool one_sided) {
    return spectrum(with_length(x, n), one_sided ? n / 2 + 1 : n, FOURIER_FORWARD);
}

static void run_dft(onnx_call *c) {
    ct_tensor x = c->in[0];
    if (!is_signal(c, x)) return;
    int64_t rank = rank_of(x);
    int64_t axis = known_int(c, 2, int_attribute(c, "axis", c->version < 20 ? 1 : -2));
    axis = checked_axis(c, axis, rank);
    if (axis == rank - 1) invalid(c, "the last axis holds the parts, and cannot be transformed");
    bool inverts = int_attribute(c, "inverse", 0), one_sided = int_attribute(c, "onesided", 0);
    int64_t given = checked_size(c, "the signal's length", ct_dim(x, axis), 0);
    int64_t n = known_int(c, 1, inverts && one_sided ? 2 * (given - 1) : given);
    n = checked_size(c, "the transform's length", n, 1);

    ct_tensor y = move_axis(unhalved(x), axis, rank - 2);
    y = inverts ? (one_sided ? real_inverse : inverse)(y, n) : forward(y, n, one_sided);
    c->out[0] = converted(move_axis(y, rank - 2, axis), ct_dtype_of(x));
}

/* From [batch, samples, parts] to [batch, frames, length, parts]. */
static ct_tensor frames_of(ct_tensor x, int64_t length, int64_t step) {
    int64_t count = (ct_dim(x, 1) - length) / step + 1;
    ct_tensor starts =
        ct_mul(ct_iota(x.context, CT_DIMS(count, 1)), ints_tensor(x.context, CT_DIMS(step)));
    return ct_take(x, ct_add(starts, ct_iota(x.context, CT_DIMS(length))), 1);
}

static void run_stft(onnx_call *c) {
    /* PyTorch writes a real signal with no axis for its parts. */
    ct_tensor x = rank_of(c->in[0]) == 2 ? ct_unsqueeze(c->in[0], 2) : c->in[0];
    if (!has_rank(c, x, 3, "the signal") || !is_signal(c, x)) return;
    bool windowed = has_input(c, 2) && has_rank(c, c->in[2], 1, "the window");
    int64_t samples = ct_dim(x, 1), width = windowed ? ct_dim(c->in[2], 0) : samples;
    int64_t step = checked_size(c, "frame_step", known_int(c, 1, 0), 1);
    int64_t length = checked_size(c, "the frame's length", known_int(c, 3, width), 1);
    if (length > samples)
        invalid(c, "a frame of %" PRId64 " is longer than the signal of %" PRId64, length, samples);
    if (windowed && length != width)
        invalid(c, "frame_length is %" PRId64 ", but the window's is %" PRId64, length, width);

    ct_tensor frames = frames_of(unhalved(x), length, step);
    if (windowed) frames = ct_mul(frames, ct_unsqueeze(unhalved(c->in[2]), 1));
    c->out[0] = converted(forward(frames, length, int_attribute(c, "onesided", 1)), ct_dtype_of(x));
}

/* ---- Mel filters ---- */

static ct_tensor number_input(const onnx_call *c, size_t index) {
    return converted(ct_reshape(c->in[index], CT_NO_DIMS), CT_F64);
}

/* The bins in which the triangles have their corners, at even steps of log(1 + hertz / 700). As in
 * ONNX's reference, they stop one step short of the upper edge. */
static ct_tensor mel_corners(const onnx_call *c, int64_t count, int64_t length) {
    const double knee = 700;
    ct_tensor low = ct_log1p(ct_scale(number_input(c, 3), 1 / knee));
    ct_tensor high = ct_log1p(ct_scale(number_input(c, 4), 1 / knee));
    ct_tensor step = ct_scale(ct_sub(high, low), 1 / (double)count);
    ct_tensor mels = ct_add(low, ct_mul(fourier_positions(c->ct, CT_DIMS(count)), step));
    ct_tensor hertz = ct_scale(ct_expm1(mels), knee);
    return ct_floor(ct_div(ct_scale(hertz, (double)length + 1), number_input(c, 2)));
}

static void run_mel_weights(onnx_call *c) {
    int64_t bands = checked_size(c, "num_mel_bins", known_int(c, 0, 0), 0);
    int64_t length = checked_size(c, "dft_length", known_int(c, 1, 0), 0);
    ct_tensor corners = mel_corners(c, bands + 2, length), one = ct_scalar_like(corners, 1);
    ct_tensor left = ct_slice(corners, 0, 0, bands), peak = ct_slice(corners, 0, 1, bands + 1);
    ct_tensor right = ct_slice(corners, 0, 2, bands + 2);
    ct_tensor past_peak = ct_sub(fourier_positions(c->ct, CT_DIMS(length / 2 + 1, 1)), peak);
    ct_tensor rising = ct_less(past_peak, ct_scalar_like(one, 0));
    ct_tensor reach = ct_maximum(ct_where(rising, ct_sub(peak, left), ct_sub(right, peak)), one);
    give_table(c, ct_relu(ct_sub(one, ct_div(ct_abs(past_peak), reach))));
}

#define WINDOW "S", "output_datatype periodic"
#define LONGEST .limits = "Lengths up to 2^26"

const onnx_op onnx_signal_ops[] = {
    {"HannWindow", WINDOW, run_hann, .since = 17, LONGEST},
    {"HammingWindow", WINDOW, run_hamming, .since = 17, LONGEST},
    {"BlackmanWindow", WINDOW, run_blackman, .since = 17, LONGEST},
    {"DFT", "Xss", "axis inverse onesided", run_dft, .since = 17, LONGEST},
    /* A window is a fixed table, though a gradient can be asked of it. */
    {"STFT", "XSss", "onesided", run_stft, .since = 17, LONGEST},
    {"MelWeightMatrix", "SSSSS", "output_datatype", run_mel_weights, .since = 17, LONGEST},
    {0},
};
