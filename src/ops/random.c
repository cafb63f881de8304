/* Random numbers. A draw is an elementwise function of the key and the element's index, so it fuses
 * like any other, and gives the same values however the work is split. */
#include "base/philox.h"
#include "ops/ops.h"

#include <math.h>

static bool infer_keyed(const infer_args *a, ir_type *out) {
    if (a->in[0]->dtype != CT_I64)
        return infer_fail(a, "%s is not a key; make one with ct_key", type_name(a->in[0]).text);
    return infer_elementwise(a, out);
}

/* (key, index, bits) */
static int64_t random_bits(const int64_t *x) {
    return (int64_t)philox_draw((uint64_t)x[0], (uint64_t)x[1], (uint64_t)x[2]);
}

static const op_def op_random_bits = {
    .name = "random_bits",
    .inputs = 3,
    .flags = OP_ELEMENTWISE | OP_NO_GRADIENT,
    .infer = infer_keyed,
    .integer = random_bits,
};

static int64_t key_fold(const int64_t *x) {
    return (int64_t)philox((uint64_t)x[0], (uint64_t)x[1], STREAM_SPLIT);
}

static const op_def op_key_fold = {
    .name = "key_fold",
    .inputs = 2,
    .flags = OP_ELEMENTWISE | OP_NO_GRADIENT,
    .infer = infer_keyed,
    .integer = key_fold,
};

typedef struct permutation_attrs {
    int64_t count;
} permutation_attrs;

static const attr_schema permutation_schema = {sizeof(permutation_attrs),
                                               {ATTR_FIELD(permutation_attrs, count, ATTR_INT)}};

static bool check_key(const ir_type *type, const char *who, error *e) {
    return (type->dtype == CT_I64 && !type->shape.rank) ||
           fail(e, CT_ERROR_ARGUMENT, "%s: %s is not a key; make one with ct_key", who,
                type_name(type).text);
}

static bool infer_permutation(const infer_args *a, ir_type *out) {
    *out = tensor_type(CT_I64, (shape){1, {((const permutation_attrs *)a->attrs)->count}});
    return check_key(a->in[0], a->op->name, a->error);
}

/* Fisher and Yates's shuffle, inside out. The remainder's bias is below count / 2^64. */
static void permutation_reference(const kernel_args *k) {
    uint64_t key = *(const uint64_t *)k->in->data, count = (uint64_t)type_count(k->out->type);
    int64_t *order = k->out->data;
    for (uint64_t i = 0; i < count; i++) {
        uint64_t j = philox(key, i, STREAM_SHUFFLE) % (i + 1);
        if (j != i) order[i] = order[j];
        order[j] = (int64_t)i;
    }
}

static const op_def op_permutation = {
    .name = "random_permutation",
    .inputs = 1,
    .flags = OP_NO_GRADIENT,
    .attrs = &permutation_schema,
    .infer = infer_permutation,
    .reference = permutation_reference,
};

op_family random_ops = {&op_random_bits, &op_key_fold, &op_permutation, NULL};

static ct_tensor i64_scalar(ct_context *ct, int64_t value) {
    return ct_tensor_new(ct, CT_I64, CT_NO_DIMS, &value);
}

ct_tensor ct_key(ct_context *ct, uint64_t seed) { return i64_scalar(ct, (int64_t)seed); }

ct_tensor ct_key_fold(ct_tensor key, ct_tensor index) {
    ct_context *ct = context_of(key, index);
    const ir_type *type = operand_type(ct, index, "key_fold");
    if (!type) return poison(ct);
    if (!dtype_is_integer(type->dtype))
        return ct_fail(ct, CT_ERROR_ARGUMENT, "key_fold: the index is %s, not an integer",
                       type_name(type).text);
    composite c = composite_begin(ct, "key_fold");
    return composite_end(c, apply2(&op_key_fold, key, ct_cast(index, CT_I64), NULL));
}

ct_tensor ct_key_split(ct_tensor key, int64_t index) {
    composite c = composite_begin(key.context, "key_split");
    return composite_end(c, apply2(&op_key_fold, key, i64_scalar(key.context, index), NULL));
}

static bool check_draw(const char *who, ct_tensor key, ct_dtype dtype) {
    const ir_type *type = operand_type(key.context, key, who);
    return type && check_key(type, who, context_error(key.context)) &&
           (ct_dtype_is_float(dtype) ||
            fail(context_error(key.context), CT_ERROR_ARGUMENT, "%s: it makes floats, not %s", who,
                 ct_dtype_name(dtype)));
}

/* As many bits as the type holds exactly, so that no value rounds up to 1. */
static ct_tensor uniform(ct_tensor key, ct_dtype dtype, ct_dims dims, int64_t first) {
    int bits = dtype_digits(dtype);
    ct_tensor index = ct_iota(key.context, dims);
    if (first) index = ct_add(index, i64_scalar(key.context, first));
    ct_tensor draw = apply3(&op_random_bits, key, index, i64_scalar(key.context, bits), NULL);
    return ct_scale(ct_cast(draw, dtype), ldexp(1, -bits));
}

ct_tensor uniform_from(ct_tensor key, ct_dtype dtype, ct_dims dims, int64_t first) {
    if (!check_draw("random_uniform", key, dtype)) return poison(key.context);
    composite c = composite_begin(key.context, "random_uniform");
    return composite_end(c, uniform(key, dtype, dims, first));
}

ct_tensor ct_random_uniform(ct_tensor key, ct_dtype dtype, ct_dims dims) {
    return uniform_from(key, dtype, dims, 0);
}

/* Box and Muller's transform. The angle's key is a child that ct_key_split gives only for the
 * lowest index there is. */
ct_tensor ct_random_normal(ct_tensor key, ct_dtype dtype, ct_dims dims) {
    static const double full_turn = 6.283185307179586;
    if (!check_draw("random_normal", key, dtype)) return poison(key.context);
    composite c = composite_begin(key.context, "random_normal");
    ct_dtype wide = dtype_widened(dtype);
    ct_tensor positive = ct_sub(ct_scalar(key.context, wide, 1), uniform(key, wide, dims, 0));
    ct_tensor radius = ct_sqrt(ct_scale(ct_log(positive), -2));
    ct_tensor angle = ct_scale(uniform(ct_key_split(key, INT64_MIN), wide, dims, 0), full_turn);
    return composite_end(c, narrowed(ct_mul(radius, ct_cos(angle)), dtype));
}

ct_tensor ct_random_permutation(ct_tensor key, int64_t count) {
    return apply1(&op_permutation, key, &(permutation_attrs){count});
}
