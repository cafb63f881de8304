/* Softmax and its relatives. */
#include "onnx/ops/neural.h"

#include <string.h>

typedef ct_tensor (*along_axis)(ct_tensor x, int64_t axis);

/* `f` along one axis that is made of `first` and all after it. */
static ct_tensor along_trailing_axes(along_axis f, ct_tensor x, int64_t first) {
    if (!ct_count(x)) return x;
    if (first == rank_of(x) - 1) return f(x, first);
    int64_t sizes[CT_MAX_RANK];
    memcpy(sizes, ct_shape(x).values, (size_t)first * sizeof *sizes);
    sizes[first] = -1;
    return ct_reshape(f(ct_reshape(x, (ct_dims){sizes, first + 1}), first), ct_shape(x));
}

static void run_along_axis(onnx_call *c, along_axis f) {
    ct_tensor x = input(c, 0);
    bool flattens = c->version < 13;
    int64_t axis = checked_axis(c, int_attribute(c, "axis", flattens ? 1 : -1), rank_of(x));
    c->out[0] = flattens ? along_trailing_axes(f, x, axis) : f(x, axis);
}

static ct_tensor first_maximum(ct_tensor x, int64_t axis) {
    if (!ct_count(x)) return x;
    ct_tensor chosen = ct_one_hot(ct_argmax(x, axis, false), ct_dim(x, axis));
    return ct_cast(move_axis(chosen, rank_of(x) - 1, axis), ct_dtype_of(x));
}

static void softmax(onnx_call *c) { run_along_axis(c, ct_softmax); }
static void log_softmax(onnx_call *c) { run_along_axis(c, ct_log_softmax); }
static void hardmax(onnx_call *c) { run_along_axis(c, first_maximum); }

const onnx_op onnx_softmax_ops[] = {
    {"Softmax", "X", "axis", .run = softmax, .since = 1},
    {"LogSoftmax", "X", "axis", .run = log_softmax, .since = 1},
    {"Hardmax", "X", "axis", .run = hardmax, .since = 1},
    {0},
};

/* The bias's rows go with the data's in order: each with a run of neighbours if the broadcast is
 * inner, and else over and over. */
static void bias_softmax(onnx_call *c) {
    ct_tensor x = input(c, 0), bias = input(c, 1);
    int64_t axis = checked_axis(c, int_attribute(c, "axis", 1), rank_of(x));
    c->out[0] = x;
    if (!require_attribute(c, "is_inner_broadcast") || !ct_count(x)) return;
    int64_t width = size_between(x, axis, rank_of(x));
    bias = ct_reshape(bias, CT_DIMS(-1, 1, width));
    int64_t rows = ct_dim(bias, 0);
    ct_tensor sum = int_attribute(c, "is_inner_broadcast", 0)
                        ? ct_add(ct_reshape(x, CT_DIMS(rows, -1, width)), bias)
                        : ct_add(ct_reshape(x, CT_DIMS(-1, rows, 1, width)), bias);
    c->out[0] = ct_reshape(ct_softmax(sum, -1), ct_shape(x));
}

const onnx_op onnx_microsoft_softmax_ops[] = {
    {"BiasSoftmax", "XM", "axis is_inner_broadcast", .run = bias_softmax},
    {0},
};
