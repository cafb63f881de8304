/* Tensors, variables and containers: making them and looking inside.
 *
 * Tensors are immutable, dense and row-major. State lives in variables. A variable may stand
 * wherever a tensor is expected, and is then read. */
#ifndef COTAN_VALUE_H
#define COTAN_VALUE_H

#include <cotan/types.h>

/* The most axes of a tensor. */
enum { CT_MAX_RANK = 8 };

typedef enum ct_kind {
    CT_KIND_NONE, /* CT_NONE, or a handle that cannot be used. */
    CT_KIND_TENSOR,
    CT_KIND_VARIABLE,
    CT_KIND_TUPLE,
    CT_KIND_LIST,
    CT_KIND_DICT,
    CT_KIND_FUNCTION,
    CT_KIND_REPORT
} ct_kind;

CT_API ct_kind ct_kind_of(ct_value value);
/* Whether two handles lead to the very same value. It does not compare elements. */
CT_API bool ct_same(ct_value a, ct_value b);

/* "f32" and the like; "?" if there is no such type. */
CT_API const char *ct_dtype_name(ct_dtype dtype);
/* Bytes an element; 0 if there is no such type. */
CT_API size_t ct_dtype_size(ct_dtype dtype);
CT_API bool ct_dtype_is_float(ct_dtype dtype);

/* Copies the elements from `data`, which may be NULL if there are none. */
CT_API ct_tensor ct_tensor_new(ct_context *ct, ct_dtype dtype, ct_dims shape, const void *data);

typedef struct ct_borrow_options {
    size_t size;
    /* Gets `user` when the memory is no longer needed, or at once if the call fails. It must not
     * use the context. */
    void (*release)(void *user);
    void *user;
    /* A variable that holds the only reference to the tensor may be updated in that memory. */
    bool writable;
} ct_borrow_options;

#define CT_BORROW_DEFAULTS                                                                         \
    { sizeof(ct_borrow_options), NULL, NULL, false }

/* A tensor whose elements stay at `data`. Do not change them while a call, a compiled function or
 * the tape may still read them. They are copied after all on a GPU, or if they are not aligned to
 * their size. */
CT_API ct_tensor ct_tensor_borrow(ct_context *ct, ct_dtype dtype, ct_dims shape, void *data,
                                  const ct_borrow_options *options);

/* A tensor of rank 0. An integer type must be able to hold the value exactly. */
CT_API ct_tensor ct_scalar(ct_context *ct, ct_dtype dtype, double value);
/* A scalar with the element type of `like`. */
CT_API ct_tensor ct_scalar_like(ct_tensor like, double value);

/* These take a tensor or a variable, and work while tracing too. */
CT_API ct_dtype ct_dtype_of(ct_tensor x);
/* The list lives as long as the handle. */
CT_API ct_dims ct_shape(ct_tensor x);
/* The size along `axis`. Here and everywhere, a negative axis counts from the end. */
CT_API int64_t ct_dim(ct_tensor x, int64_t axis);
/* The number of elements. */
CT_API int64_t ct_count(ct_tensor x);
/* The type as messages spell it, such as "f32[128,784]", cut to fit `size`. Returns `buffer`. */
CT_API const char *ct_type_text(ct_tensor x, char *buffer, size_t size);

/* The only element of `x`, or NaN and an error. While tracing, only constants have elements. */
CT_API double ct_item(ct_tensor x);
/* Copies all the elements out. `size` must be their exact size in bytes. */
CT_API bool ct_copy_to(ct_tensor x, void *buffer, size_t size);
/* The elements of a tensor, in the host's memory, for as long as the handle lives. For a variable,
 * take ct_read first. NULL on failure. */
CT_API const void *ct_elements(ct_tensor x);

/* A variable keeps the type and shape of its first value. The name is copied, and need not be
 * unique. A function that is being traced cannot make variables this way, since it runs once
 * however often it is called. */
CT_API ct_variable ct_variable_new(const char *name, ct_tensor initial);
/* The same, but trainable: CT_WRT_PARAMETERS finds it. It must hold floats. */
CT_API ct_variable ct_parameter_new(const char *name, ct_tensor initial);
/* Zeros of the shape of `like`. This one may be made while tracing, for state that is set up on
 * first use, such as an optimizer's. It takes its memory when that is first needed. If `like` is a
 * table that is cached, now or later, the rows of the two travel together; see cotan/cache.h. */
CT_API ct_variable ct_variable_like(const char *name, ct_dtype dtype, ct_tensor like);
/* Freezes a parameter, or makes a variable of floats one. Compiled functions that use it are traced
 * again at their next call. */
CT_API void ct_set_trainable(ct_variable variable, bool trainable);
CT_API bool ct_is_trainable(ct_variable variable);
/* Whether it is trainable or frozen, unlike other state such as a running mean. */
CT_API bool ct_is_parameter(ct_variable variable);
/* The name lives as long as the variable. It is "" on failure. */
CT_API const char *ct_variable_name(ct_variable variable);
/* The present value, which later assignments leave as it is. */
CT_API ct_tensor ct_read(ct_variable variable);
CT_API void ct_assign(ct_variable variable, ct_tensor value);

/* Containers are immutable, hold values of any kind, and keep them alive. A list differs from a
 * tuple only in its kind, for languages that have both. */
CT_API ct_value ct_tuple(ct_context *ct, const ct_value *items, size_t count);
CT_API ct_value ct_list(ct_context *ct, const ct_value *items, size_t count);
/* The keys are copied, and must differ. A dictionary holds its items in the order of their keys. */
CT_API ct_value ct_dict(ct_context *ct, const char *const *keys, const ct_value *items,
                        size_t count);
/* A tuple of two, in the context of either. It is CT_NONE if both are. */
CT_API ct_value ct_pair(ct_value first, ct_value second);

CT_API size_t ct_length(ct_value container);
CT_API ct_value ct_at(ct_value container, size_t index);
CT_API ct_value ct_get(ct_value dict, const char *key);
/* The key lives as long as the handle. It is "" on failure. */
CT_API const char *ct_dict_key(ct_value dict, size_t index);

#endif
