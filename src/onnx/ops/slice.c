/* Operators that cut a tensor, or join it with others or with padding. */
#include "onnx/ops/shapes.h"

#include <inttypes.h>

/* PyTorch lets an empty vector stand beside tensors of any rank. */
static bool adds_nothing(ct_tensor part, int64_t axis) {
    return !ct_count(part) && (rank_of(part) == 1 || !ct_dim(part, axis));
}

/* Leaves out empty parts, so that a key-value cache that starts empty costs no copy. */
static void concat(onnx_call *c) {
    ct_tensor *parts = call_alloc(c, c->input_count, sizeof *parts);
    if (!parts || !require_attribute(c, "axis")) return;
    int64_t axis = int_attribute(c, "axis", 0);
    size_t count = 0;
    for (size_t i = 0; i < c->input_count; i++) {
        if (!has_input(c, i)) invalid(c, "input %zu is left out", i);
        if (!adds_nothing(c->in[i], axis)) parts[count++] = c->in[i];
    }
    c->out[0] = count ? ct_concat(parts, count, axis) : ct_concat(c->in, c->input_count, axis);
}

static ct_dims equal_parts(const onnx_call *c, int64_t total, int64_t count) {
    int64_t stated = int_attribute(c, "num_outputs", count);
    if (stated != count || !count)
        invalid(c, "num_outputs is %" PRId64 ", but it has %" PRId64 " outputs", stated, count);
    else if (c->version < 18 && total % count)
        invalid(c, "a size of %" PRId64 " does not split into %" PRId64 " equal parts", total,
                count);
    else
        return chunk_sizes(c, total, (total + count - 1) / count, count);
    return CT_NO_DIMS;
}

static void split(onnx_call *c) {
    ct_tensor x = input(c, 0);
    int64_t axis = checked_axis(c, int_attribute(c, "axis", 0), rank_of(x));
    int64_t count = (int64_t)c->output_count;
    ct_dims sizes = moved_ints(c, "split", 1);
    if (!sizes.count) sizes = equal_parts(c, ct_dim(x, axis), count);
    if (!has_length(c, sizes, count, "split")) return;
    ct_value parts = ct_split(x, axis, sizes);
    for (size_t i = 0; i < c->output_count; i++) c->out[i] = ct_at(parts, i);
}

/* The bounds may count from the end, and lie beyond either. */
static ct_tensor slice_axis(ct_tensor x, int64_t axis, int64_t start, int64_t stop, int64_t step) {
    int64_t size = ct_dim(x, axis);
    if (!size) return x;
    if (start < 0) start += size;
    if (stop < 0) stop += size;
    start = clamp(start, 0, step > 0 ? size : size - 1);
    stop = step > 0 ? clamp(stop, start, size) : clamp(stop, -1, start);
    return step == 1 && stop - start == size ? x : ct_slice_step(x, axis, start, stop, step);
}

static void slice(onnx_call *c) {
    ct_tensor x = input(c, 0);
    if (!has_input(c, 1) && !require_attribute(c, "starts")) return;
    ct_dims starts = moved_ints(c, "starts", 1), ends = moved_ints(c, "ends", 2);
    ct_dims axes = axes_or_first(c, moved_ints(c, "axes", 3), starts.count, rank_of(x));
    ct_dims steps = known_ints(c, input(c, 4));
    if (!has_length(c, ends, starts.count, "ends") || !has_length(c, axes, starts.count, "axes") ||
        (steps.count && !has_length(c, steps, starts.count, "steps")))
        return;
    for (int64_t i = 0; i < axes.count; i++) {
        int64_t step = steps.count ? steps.values[i] : 1;
        if (!step) invalid(c, "the step on axis %" PRId64 " is 0", axes.values[i]);
        x = slice_axis(x, axes.values[i], starts.values[i], ends.values[i], step);
    }
    c->out[0] = x;
}

typedef struct padding {
    enum { PAD_CONSTANT, PAD_REFLECT, PAD_EDGE, PAD_WRAP } mode;
    ct_tensor fill; /* CT_NONE for zeros. */
} padding;

static ct_tensor extend(ct_tensor x, int64_t axis, int64_t before, int64_t after, padding p) {
    if (!before && !after) return x;
    switch (p.mode) {
    case PAD_REFLECT: return ct_pad_border(x, axis, before, after, CT_BORDER_REFLECT);
    case PAD_EDGE: return ct_pad_border(x, axis, before, after, CT_BORDER_EDGE);
    case PAD_WRAP: return ct_pad_border(x, axis, before, after, CT_BORDER_WRAP);
    case PAD_CONSTANT: break;
    }
    return p.fill.context ? ct_pad_fill(x, axis, before, after, p.fill)
                          : ct_pad(x, axis, before, after);
}

static bool is_within(int64_t amount) {
    return amount >= -ONNX_MAX_SIZE && amount <= ONNX_MAX_SIZE;
}

/* A negative amount crops, before the other end is padded. It may reach into that padding. */
static ct_tensor pad_axis(const onnx_call *c, ct_tensor x, int64_t axis, int64_t before,
                          int64_t after, padding p) {
    int64_t size = ct_dim(x, axis);
    if (!is_within(before) || !is_within(after) || before + size + after < 0)
        return invalid(
            c, "cannot pad axis %" PRId64 ", of size %" PRId64 ", by %" PRId64 " and %" PRId64,
            axis, size, before, after);
    int64_t start = clamp(-before, 0, size), stop = clamp(size + after, start, size);
    int64_t added = before + size + after - (stop - start), ahead = clamp(before, 0, added);
    return extend(slice_axis(x, axis, start, stop, 1), axis, ahead, added - ahead, p);
}

static ct_tensor pad_value(const onnx_call *c) {
    if (has_input(c, 2)) return scalar_input(c, 2, "constant_value");
    double value = float_attribute(c, "value", 0);
    return value != 0 ? ct_scalar_like(input(c, 0), value) : CT_NONE;
}

static void pad(onnx_call *c) {
    ct_tensor x = input(c, 0);
    padding p = {choice_attribute(c, "mode", "constant reflect edge wrap"), CT_NONE};
    if (p.mode == PAD_CONSTANT) p.fill = pad_value(c);
    ct_dims pads = moved_ints(c, "pads", 1);
    ct_dims axes = axes_or_first(c, known_ints(c, input(c, 3)), rank_of(x), rank_of(x));
    if (!has_length(c, pads, 2 * axes.count, "pads")) return;
    for (int64_t i = 0; i < axes.count; i++)
        x = pad_axis(c, x, axes.values[i], pads.values[i], pads.values[axes.count + i], p);
    c->out[0] = x;
}

static void center_crop_pad(onnx_call *c) {
    ct_tensor x = input(c, 0);
    ct_dims sizes = known_ints(c, input(c, 1));
    ct_dims axes = axes_or_first(c, ints_attribute(c, "axes"), rank_of(x), rank_of(x));
    if (!has_length(c, sizes, axes.count, "shape")) return;
    for (int64_t i = 0; i < axes.count; i++) {
        if (sizes.values[i] < 0) {
            invalid(c, "the size %" PRId64 " is negative", sizes.values[i]);
            return;
        }
        int64_t change = sizes.values[i] - ct_dim(x, axes.values[i]);
        x = pad_axis(c, x, axes.values[i], change / 2, change - change / 2,
                     (padding){PAD_CONSTANT, CT_NONE});
    }
    c->out[0] = x;
}

static void trilu(onnx_call *c) {
    int64_t offset = known_int(c, 1, 0);
    c->out[0] = (int_attribute(c, "upper", 1) ? ct_triu : ct_tril)(input(c, 0), offset);
}

const onnx_op onnx_slice_ops[] = {
    {"CenterCropPad", "VS", "axes", .run = center_crop_pad, .since = 18},
    {"Concat", "V*", "axis", .run = concat},
    {"Pad", "Vsss", "mode pads value", .run = pad},
    {"Slice", "Vssss", "starts ends axes", .run = slice},
    {"Split", "Vs", "axis split num_outputs", .run = split},
    {"Trilu", "Vs", "upper", .run = trilu, .since = 14},
    {0},
};
