/* The plain types that the rest of the API shares.
 *
 * An options struct starts with its own size, so that it can grow. Initialise it with its
 * CT_*_DEFAULTS macro and change the fields that you need, or pass NULL for the defaults. */
#ifndef COTAN_TYPES_H
#define COTAN_TYPES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#define CT_LINKAGE extern "C"
#else
#define CT_LINKAGE
#endif

#ifdef __GNUC__
#define CT_API CT_LINKAGE __attribute__((visibility("default")))
#define CT_PRINTF(string, first) __attribute__((format(printf, string, first)))
#else
#define CT_API CT_LINKAGE
#define CT_PRINTF(string, first)
#endif

typedef struct ct_context ct_context;

typedef enum ct_status {
    CT_OK,
    CT_ERROR_ARGUMENT,    /* A shape, type or option that does not fit. */
    CT_ERROR_HANDLE,      /* A stale or missing handle, or one from another context. */
    CT_ERROR_INDEX,       /* An index or a label out of range. */
    CT_ERROR_MEMORY,      /* An allocation failed. */
    CT_ERROR_LIMIT,       /* A size, rank or depth past what Cotan can hold. */
    CT_ERROR_FILE,        /* A file that is missing, truncated or of another format. */
    CT_ERROR_UNSUPPORTED, /* A request that has a meaning but no implementation. */
    CT_ERROR_NAN,         /* An operator gave a NaN, under ct_check_nans. */
    CT_ERROR_INTERNAL,    /* A fault in Cotan. */
    CT_ERROR_STOPPED,     /* A callback of yours asked for it. */
    CT_ERROR_DEVICE       /* A GPU or its driver is missing, or has failed. */
} ct_status;

/* Element types. A bool takes one byte and holds 0 or 1. The halves, IEEE's f16 and bfloat16, go in
 * and out as the 16 bits of a uint16_t. An operator computes on them in f32, and rounds once. */
typedef enum ct_dtype {
    CT_NO_DTYPE,
    CT_BOOL,
    CT_U8,
    CT_U16,
    CT_U32,
    CT_U64,
    CT_I8,
    CT_I16,
    CT_I32,
    CT_I64,
    CT_F16,
    CT_BF16,
    CT_F32,
    CT_F64
} ct_dtype;

/* How a compiled program multiplies f32 matrices. docs/precision.md has the details. */
typedef enum ct_precision {
    CT_PRECISION_FULL,
    /* Large products round their operands to bf16, and sum in f32. Every tensor keeps its type. */
    CT_PRECISION_BF16,
    /* On CUDA, products and convolutions may round their operands to TF32. Elsewhere it is full. */
    CT_PRECISION_TF32
} ct_precision;

/* A handle to a tensor, variable, container or function. It is passed by value and owned by the
 * scope that was innermost when it was made. Only `context` is yours to read. */
typedef struct ct_value {
    ct_context *context;
    uint32_t slot;
    uint32_t generation;
} ct_value;

/* These names say what a handle is expected to hold, which is checked when it is used. */
typedef ct_value ct_tensor;
typedef ct_value ct_variable;
typedef ct_value ct_function;

/* A borrowed list of sizes or axes. */
typedef struct ct_dims {
    const int64_t *values;
    int64_t count;
} ct_dims;

#ifdef __cplusplus
#define CT_LITERAL(type, ...) (type{__VA_ARGS__})
#else
#define CT_LITERAL(type, ...) ((type){__VA_ARGS__})
/* CT_DIMS(28, 28). The list lives until the end of the enclosing block. */
#define CT_DIMS(...)                                                                               \
    CT_LITERAL(ct_dims, (const int64_t[]){__VA_ARGS__},                                            \
               sizeof((const int64_t[]){__VA_ARGS__}) / sizeof(int64_t))
#endif

/* The empty list: the shape of a scalar. */
#define CT_NO_DIMS CT_LITERAL(ct_dims, NULL, 0)
/* For reductions: every axis. */
#define CT_ALL_AXES CT_LITERAL(ct_dims, NULL, -1)
/* "No value given". It differs from poison, the handle that a failed call returns. */
#define CT_NONE CT_LITERAL(ct_value, NULL, 0, 0)

/* Where a context gets its memory. `allocate` returns NULL when it cannot; `size` is a nonzero
 * multiple of `alignment`, which is a power of two. Only the thread that is using the context
 * calls these, and any that is using a ct_binding of it. */
typedef struct ct_allocator {
    void *(*allocate)(void *user, size_t size, size_t alignment);
    void (*release)(void *user, void *block);
    void *user;
} ct_allocator;

#ifdef __cplusplus
extern "C++" {
template <size_t count> struct ct_dims_list {
    int64_t values[count];
    operator ct_dims() const { return ct_dims{values, count}; }
};
template <class... T> ct_dims_list<sizeof...(T)> ct_dims_list_of(T... sizes) {
    return {{static_cast<int64_t>(sizes)...}};
}
}
/* In C++ the list lives until the end of the statement. To hold it longer, use `auto`. */
#define CT_DIMS(...) ct_dims_list_of(__VA_ARGS__)
#endif

#endif
