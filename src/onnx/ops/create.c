/* Operators that make a tensor from attributes, a shape or a few numbers. */
#include "onnx/ops/shapes.h"

#include <inttypes.h>
#include <math.h>

/* Floats of an attribute, in the type that the model computes in. */
static ct_tensor float_constant(const onnx_call *c, ct_dims shape, const float *values) {
    return converted(ct_tensor_new(c->ct, CT_F32, shape, values), default_floats(c));
}

/* A node with a tensor for its value is never run, since the model holds that. */
static ct_tensor constant_value(const onnx_call *c) {
    if (c->node->attribute_count != 1) return invalid(c, "it must have exactly one attribute");
    const Onnx__Attribute *a = c->node->attributes->proto;
    if (has_attribute(c, "value_int"))
        return ct_tensor_new(c->ct, CT_I64, CT_NO_DIMS,
                             &(int64_t){int_attribute(c, "value_int", 0)});
    if (has_attribute(c, "value_ints")) return ints_tensor(c->ct, ints_attribute(c, "value_ints"));
    if (has_attribute(c, "value_float"))
        return float_constant(c, CT_NO_DIMS, &(float){(float)float_attribute(c, "value_float", 0)});
    if (has_attribute(c, "value_floats"))
        return float_constant(c, CT_DIMS((int64_t)a->n_floats), a->floats);
    if (has_attribute(c, "value_string") || has_attribute(c, "value_strings"))
        return unsupported(c, "Cotan has no tensors of strings");
    return invalid(c, "its value is not a tensor");
}

static void constant(onnx_call *c) { c->out[0] = constant_value(c); }

static ct_tensor fill_value(const onnx_call *c) {
    const onnx_attribute *given = find_attribute(c->node, "value");
    if (!given) return ct_scalar(c->ct, default_floats(c), 0);
    ct_tensor value = given->proto->t ? onnx_decode(c->model, given->proto->t) : CT_NONE;
    if (!given->proto->t || ct_count(value) != 1)
        return invalid(c, "its value must be a tensor of one element");
    return ct_reshape(value, CT_NO_DIMS);
}

static void constant_of_shape(onnx_call *c) {
    ct_tensor value = fill_value(c);
    c->out[0] = ct_broadcast(value, known_ints(c, input(c, 0)));
}

static void constant_fill(onnx_call *c) {
    ct_dims sizes = int_attribute(c, "input_as_shape", 0) ? known_ints(c, input(c, 0))
                    : has_input(c, 0)                     ? ct_shape(input(c, 0))
                                                          : ints_attribute(c, "shape");
    c->out[0] = ct_full(c->ct, dtype_attribute(c, "dtype", default_floats(c)), sizes,
                        float_attribute(c, "value", 0));
}

static void identity(onnx_call *c) { c->out[0] = input(c, 0); }

static int64_t clamped_axis(int64_t axis, int64_t rank) {
    return clamp(axis < 0 ? axis + rank : axis, 0, rank);
}

static void shape(onnx_call *c) {
    ct_dims sizes = ct_shape(input(c, 0));
    int64_t start = clamped_axis(int_attribute(c, "start", 0), sizes.count);
    int64_t end = clamped_axis(int_attribute(c, "end", sizes.count), sizes.count);
    c->out[0] =
        ints_tensor(c->ct, start < end ? (ct_dims){sizes.values + start, end - start} : CT_NO_DIMS);
}

static void size(onnx_call *c) {
    c->out[0] = ct_tensor_new(c->ct, CT_I64, CT_NO_DIMS, &(int64_t){ct_count(input(c, 0))});
}

/* The lengths of ranges are not finite for a delta of 0. */

static double integer_range_length(const onnx_call *c) {
    int64_t start = known_int(c, 0, 0), limit = known_int(c, 1, 0), delta = known_int(c, 2, 0);
    if (!delta) return NAN;
    if (delta > 0 ? limit <= start : limit >= start) return 0;
    /* Distances between two i64 fit in a u64. */
    uint64_t span = (uint64_t)limit - (uint64_t)start, step = (uint64_t)delta;
    uint64_t further = delta > 0 ? (span - 1) / step : (-span - 1) / -step;
    return (double)further + 1;
}

static double float_range_length(const onnx_call *c) {
    double start = known_real(c, 0, 0), limit = known_real(c, 1, 0), delta = known_real(c, 2, 0);
    double length = delta != 0 ? ceil((limit - start) / delta) : NAN;
    return length < 0 ? 0 : length;
}

static void range(onnx_call *c) {
    ct_tensor start = scalar_input(c, 0, "start"), delta = scalar_input(c, 2, "delta");
    ct_dtype dtype = ct_dtype_of(start);
    double length = ct_dtype_is_float(dtype) ? float_range_length(c) : integer_range_length(c);
    if (!(length <= (double)ONNX_MAX_SIZE)) {
        invalid(c, "a range from %g to %g in steps of %g has no length that a tensor can have",
                known_real(c, 0, 0), known_real(c, 1, 0), known_real(c, 2, 0));
        return;
    }
    ct_dtype wide = unhalved_dtype(start);
    if (wide != dtype) wide = dtype_attribute(c, "stash_type", wide);
    ct_tensor steps = converted(ct_iota(c->ct, CT_DIMS((int64_t)length)), wide);
    c->out[0] =
        converted(ct_add(converted(start, wide), ct_mul(steps, converted(delta, wide))), dtype);
}

static void eye_like(onnx_call *c) {
    ct_tensor like = input(c, 0);
    if (!has_rank(c, like, 2, "the input")) return;
    c->out[0] = ct_eye(c->ct, dtype_attribute(c, "dtype", ct_dtype_of(like)), ct_dim(like, 0),
                       ct_dim(like, 1), int_attribute(c, "k", 0));
}

/* Unlike ct_one_hot, it gives a label that is out of range no class. */
static void one_hot(onnx_call *c) {
    ct_tensor labels = converted(input(c, 0), CT_I64), values = input(c, 2);
    double depth = trunc(known_real(c, 1, 0));
    if (!(depth >= 1 && depth <= (double)ONNX_MAX_SIZE))
        invalid(c, "the depth must be a positive size, not %g", depth);
    has_shape(c, values, CT_DIMS(2), "values");
    int64_t rank = rank_of(labels) + 1, axis = checked_axis(c, int_attribute(c, "axis", -1), rank);
    if (ct_failed(c->ct)) return;

    if (c->version >= 11) labels = wrap_indices(c, labels, ct_scalar_like(labels, depth));
    int64_t column[CT_MAX_RANK + 1];
    for (int64_t i = 0; i < rank; i++) column[i] = i == axis ? (int64_t)depth : 1;
    ct_tensor hot = ct_equal(ct_unsqueeze(labels, axis), ct_iota(c->ct, (ct_dims){column, rank}));
    c->out[0] = ct_where(hot, ct_slice(values, 0, 1, 2), ct_slice(values, 0, 0, 1));
}

const onnx_op onnx_create_ops[] = {
    {"Constant", "",
     "value sparse_value value_int value_ints value_float value_floats value_string value_strings",
     .run = constant, .since = 1, .limits = "No strings"},
    {"ConstantFill", "s", "dtype input_as_shape shape value", .run = constant_fill,
     .limits = "PyTorch writes it in opsets 7 and 8, and the standard has dropped it"},
    {"ConstantOfShape", "S", "value", .run = constant_of_shape, .since = 9},
    {"EyeLike", "S", "dtype k", .run = eye_like, .since = 9},
    {"Identity", "V", "", .run = identity, .since = 1},
    {"OneHot", "SSS", "axis", .run = one_hot, .since = 9},
    {"Range", "XSX", "stash_type", .run = range, .since = 11},
    {"Shape", "S", "start end", .run = shape},
    {"Size", "S", "", .run = size},
    {0},
};
