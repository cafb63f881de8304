/* Checks that the files of nn share. */
#ifndef COTAN_NN_CHECK_H
#define COTAN_NN_CHECK_H

#include <cotan-private/support.h>
#include <cotan/cotan.h>
#include <inttypes.h>
#include <stdio.h>

/* For messages: `describe(x).text` is "f32[2,3]". */
typedef struct description {
    char text[200];
} description;

static inline description describe_type(ct_dtype dtype, ct_dims shape) {
    description d;
    int length = snprintf(d.text, sizeof d.text, "%s[", ct_dtype_name(dtype));
    for (int64_t i = 0; i < shape.count; i++)
        length += snprintf(d.text + length, sizeof d.text - (size_t)length, "%s%" PRId64,
                           i ? "," : "", shape.values[i]);
    snprintf(d.text + length, sizeof d.text - (size_t)length, "]");
    return d;
}

static inline description describe(ct_tensor x) {
    return describe_type(ct_dtype_of(x), ct_shape(x));
}

static inline bool same_dims(ct_dims a, ct_dims b) {
    for (int64_t i = 0; a.count == b.count && i < a.count; i++)
        if (a.values[i] != b.values[i]) return false;
    return a.count == b.count;
}

static inline bool same_type(ct_tensor a, ct_tensor b) {
    return ct_dtype_of(a) == ct_dtype_of(b) && same_dims(ct_shape(a), ct_shape(b));
}

static inline bool holds_tensor(ct_value x) {
    return ct_kind_of(x) == CT_KIND_TENSOR || ct_kind_of(x) == CT_KIND_VARIABLE;
}

/* Fails unless x is a tensor or a variable of this context. */
static inline bool check_tensor(ct_context *ct, const char *who, const char *what, ct_value x) {
    if (x.context && x.context != ct)
        ct_fail(ct, CT_ERROR_HANDLE, "%s: the handle belongs to another context", who);
    else if (!holds_tensor(x))
        ct_fail(ct, CT_ERROR_HANDLE, "%s: expected a tensor as %s", who, what);
    return !ct_failed(ct);
}

static inline bool is_function_of(ct_value f, size_t arity) {
    return ct_kind_of(f) == CT_KIND_FUNCTION && ct_arity(f) == arity;
}

/* Floats of 16 bits are computed with in f32. */
static inline ct_dtype working_dtype(ct_dtype dtype) { return dtype == CT_F64 ? CT_F64 : CT_F32; }

/* Fails unless 0 <= value < limit. */
static inline void check_setting(ct_context *ct, const char *who, const char *name, double value,
                                 double limit) {
    if (value >= 0 && value < limit) return;
    ct_fail(ct, CT_ERROR_ARGUMENT, "%s: %s is %g, but must be at least 0 and below %g", who, name,
            value, limit);
}

static inline void check_count(ct_context *ct, const char *who, const char *name, int64_t count) {
    if (count >= 1 && count <= INT64_C(1) << 53) return;
    ct_fail(ct, CT_ERROR_ARGUMENT, "%s: %s is %" PRId64 ", but must be from 1 to 2^53", who, name,
            count);
}

/* A function that holds a copy of `size` bytes of user data. */
static inline ct_function named_function(ct_context *ct, const char *name, size_t arity,
                                         ct_callback body, void *user, size_t size) {
    ct_function_options options = CT_FUNCTION_DEFAULTS;
    options.name = name;
    options.user_size = size;
    return ct_function_new(ct, arity, body, user, &options);
}

#endif
