/* ONNX's element types, and the way between a Tensor message and a tensor. */
#include "onnx/file.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* By their numbers in the standard. */
static const struct {
    const char *name;
    ct_dtype dtype;
} types[] = {
    {"UNDEFINED", CT_NO_DTYPE},
    {"FLOAT", CT_F32},
    {"UINT8", CT_U8},
    {"INT8", CT_I8},
    {"UINT16", CT_U16},
    {"INT16", CT_I16},
    {"INT32", CT_I32},
    {"INT64", CT_I64},
    {"STRING", CT_NO_DTYPE},
    {"BOOL", CT_BOOL},
    {"FLOAT16", CT_F16},
    {"DOUBLE", CT_F64},
    {"UINT32", CT_U32},
    {"UINT64", CT_U64},
    {"COMPLEX64", CT_NO_DTYPE},
    {"COMPLEX128", CT_NO_DTYPE},
    {"BFLOAT16", CT_BF16},
    {"FLOAT8E4M3FN", CT_NO_DTYPE},
    {"FLOAT8E4M3FNUZ", CT_NO_DTYPE},
    {"FLOAT8E5M2", CT_NO_DTYPE},
    {"FLOAT8E5M2FNUZ", CT_NO_DTYPE},
    {"UINT4", CT_NO_DTYPE},
    {"INT4", CT_NO_DTYPE},
    {"FLOAT4E2M1", CT_NO_DTYPE},
    {"FLOAT8E8M0", CT_NO_DTYPE},
    {"UINT2", CT_NO_DTYPE},
    {"INT2", CT_NO_DTYPE},
};

static bool is_listed(int64_t element_type) {
    return (uint64_t)element_type < sizeof types / sizeof *types;
}

const char *onnx_type_name(int64_t element_type) {
    return is_listed(element_type) ? types[element_type].name : "UNKNOWN";
}

ct_dtype onnx_exact_dtype(int64_t element_type) {
    return is_listed(element_type) ? types[element_type].dtype : CT_NO_DTYPE;
}

ct_dtype onnx_dtype(const onnx_model *m, int64_t element_type) {
    ct_dtype exact = onnx_exact_dtype(element_type);
    return m->options.floats && ct_dtype_is_float(exact) ? (ct_dtype)m->options.floats : exact;
}

bool onnx_bad_tensor(const onnx_model *m, const Onnx__Tensor *t, const char *format, ...) {
    char cause[256];
    va_list args;
    va_start(args, format);
    vsnprintf(cause, sizeof cause, format, args);
    va_end(args);
    return fail_on_file(m->ct, m->path, CT_ERROR_FILE, "damaged: the tensor \"%s\" %s", t->name,
                        cause);
}

bool onnx_measure(const onnx_model *m, const Onnx__Tensor *t, uint64_t *length) {
    int64_t size = (int64_t)ct_dtype_size(onnx_exact_dtype(t->data_type)), bytes = size;
    bool is_empty = false;
    /* The other axes of an empty tensor must be possible too. */
    for (size_t i = 0; i < t->n_dims; i++) {
        is_empty |= !t->dims[i];
        if (t->dims[i] < 0 || (t->dims[i] && __builtin_mul_overflow(bytes, t->dims[i], &bytes)))
            return onnx_bad_tensor(m, t, "has the impossible size %" PRId64 " on axis %zu",
                                   t->dims[i], i);
    }
    *length = !size ? ANY_LENGTH : is_empty ? 0 : (uint64_t)bytes;
    return true;
}

bool onnx_check_length(const onnx_model *m, const Onnx__Tensor *t, uint64_t length,
                       uint64_t needed) {
    return length == needed || needed == ANY_LENGTH ||
           onnx_bad_tensor(m, t, "has %" PRIu64 " bytes, but its type and shape need %" PRIu64,
                           length, needed);
}

/* Elements that lie `stride` bytes apart. A narrow one is the low part of a wider integer. */
typedef struct source {
    const void *first;
    size_t count, stride;
} source;

static source typed_field(const Onnx__Tensor *t, ct_dtype dtype) {
    switch (dtype) {
    case CT_F32: return (source){t->float_data, t->n_float_data, sizeof(float)};
    case CT_F64: return (source){t->double_data, t->n_double_data, sizeof(double)};
    case CT_I64: return (source){t->int64_data, t->n_int64_data, sizeof(int64_t)};
    case CT_U32:
    case CT_U64: return (source){t->uint64_data, t->n_uint64_data, sizeof(uint64_t)};
    default: return (source){t->int32_data, t->n_int32_data, sizeof(int32_t)};
    }
}

static onnx_bytes copy_elements(const onnx_model *m, const Onnx__Tensor *t, uint64_t length) {
    ct_dtype dtype = onnx_exact_dtype(t->data_type);
    size_t size = ct_dtype_size(dtype);
    source typed = typed_field(t, dtype);
    bool is_raw = t->raw_data.len > 0;
    if (!onnx_check_length(m, t, is_raw ? t->raw_data.len : typed.count * size, length))
        return (onnx_bytes){0};
    uint8_t *out = ct_alloc(m->ct, length, 1);
    if (!out) return (onnx_bytes){0};
    if (is_raw)
        memcpy(out, t->raw_data.data, length);
    else if (dtype == CT_BOOL)
        for (size_t i = 0; i < typed.count; i++) out[i] = t->int32_data[i] != 0;
    else
        for (size_t i = 0; i < typed.count; i++)
            memcpy(out + i * size, (const char *)typed.first + i * typed.stride, size);
    return (onnx_bytes){length, out};
}

onnx_bytes onnx_elements(const onnx_model *m, const Onnx__Tensor *t) {
    uint64_t length = 0;
    if (!onnx_measure(m, t, &length)) return (onnx_bytes){0};
    return onnx_is_outside(t) ? onnx_fetch(m, t, length) : copy_elements(m, t, length);
}

ct_tensor onnx_from_elements(const onnx_model *m, const Onnx__Tensor *t, onnx_bytes elements) {
    ct_dtype exact = onnx_exact_dtype(t->data_type), wanted = onnx_dtype(m, t->data_type);
    /* Cotan's bools are 0 or 1, but a file's may be any byte. */
    bool is_bool = exact == CT_BOOL;
    ct_tensor x = ct_tensor_new(m->ct, is_bool ? CT_U8 : exact,
                                (ct_dims){t->dims, (int64_t)t->n_dims}, elements.data);
    if (!is_bool && exact == wanted) return x;
    ct_tensor converted = ct_cast(x, wanted);
    ct_drop(x);
    return converted;
}

ct_tensor onnx_decode(const onnx_model *m, const Onnx__Tensor *proto) {
    if (!onnx_exact_dtype(proto->data_type))
        return ct_fail(m->ct, CT_ERROR_UNSUPPORTED,
                       "the tensor \"%s\" has the element type %s, which Cotan lacks", proto->name,
                       onnx_type_name(proto->data_type));
    onnx_bytes elements = onnx_elements(m, proto);
    ct_tensor x = onnx_from_elements(m, proto, elements);
    ct_free(m->ct, elements.data);
    return x;
}

onnx_bytes onnx_encode(ct_tensor x, ct_dtype dtype) {
    ct_context *ct = x.context;
    ct_scope scope = ct_scope_open(ct);
    size_t length = (size_t)ct_count(x) * ct_dtype_size(dtype);
    onnx_bytes bytes = {length, ct_alloc(ct, length, 1)};
    bool ok = ct_copy_to(ct_dtype_of(x) == dtype ? x : ct_cast(x, dtype), bytes.data, length);
    ct_scope_close(scope);
    if (ok) return bytes;
    ct_free(ct, bytes.data);
    return (onnx_bytes){0};
}

Onnx__Tensor onnx_with_elements(const Onnx__Tensor *t, onnx_bytes elements) {
    return (Onnx__Tensor){
        t->base,
        .n_dims = t->n_dims,
        .dims = t->dims,
        .has_data_type = t->has_data_type,
        .data_type = t->data_type,
        .name = t->name,
        .doc_string = t->doc_string,
        .has_raw_data = elements.data != NULL,
        .raw_data = elements,
        .has_data_location = t->has_data_location && t->data_location != LOCATION_EXTERNAL,
    };
}
