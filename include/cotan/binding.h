/* Functions that work on the host's own arrays, for use inside a solver. docs/solvers.md is the
 * guide.
 *
 * A binding has its own workspace and its own errors. It serves one thread at a time, and different
 * bindings may run at once, even while their context is in use, as long as nothing assigns the
 * variables that they read. The exception is a function that assigns variables, calls the host,
 * has collectives or runs on a GPU: a call of that is a use of the context. */
#ifndef COTAN_BINDING_H
#define COTAN_BINDING_H

#include <cotan/value.h>

/* Borrowed memory. Element (i, j) is i * strides[0] + j * strides[1] bytes from `data`. Strides may
 * be negative, and an argument's may be zero. Dense arrays, with their axes in any order, are used
 * where they lie. Others pass through a copy. */
typedef struct ct_array {
    void *data;
    /* NULL, or a second array of floats with the same type, shape and strides. A backward pass
     * reads a result's cotangent there, and overwrites an argument's with its gradient. */
    void *gradient;
    int64_t dtype; /* A ct_dtype. */
    int64_t rank, shape[CT_MAX_RANK], strides[CT_MAX_RANK];
} ct_array;

/* Dense arrays, with no gradient. The last axis varies fastest, as in C, or else the first. */
CT_API ct_array ct_row_major(void *data, ct_dtype dtype, ct_dims shape);
CT_API ct_array ct_column_major(void *data, ct_dtype dtype, ct_dims shape);

/* It lasts until ct_binding_free or ct_context_free. Functions take NULL as one that has failed. */
typedef struct ct_binding ct_binding;

typedef struct ct_binding_options {
    size_t size;
    /* Backward passes give the gradient of its flat vector; see ct_flat_size. */
    ct_value parameters;
} ct_binding_options;

#define CT_BINDING_DEFAULTS                                                                        \
    {                                                                                              \
        sizeof(ct_binding_options), { NULL, 0, 0 }                                                 \
    }

/* ---- These use the context, and leave their errors there ---- */

/* Compiles `f` for an array for each argument, and one for each tensor in its result, in order.
 * Results may overlap arguments, but not one another, and the same goes for gradients and
 * cotangents. If a result has a cotangent, the forward and backward passes are compiled too. The
 * binding keeps the function and its variables alive. */
CT_API ct_binding *ct_binding_new(ct_function f, const ct_array *arguments, size_t argument_count,
                                  const ct_array *results, size_t result_count,
                                  const ct_binding_options *options);
/* For another thread: the same programs and arrays, with its own workspace and no records. */
CT_API ct_binding *ct_binding_copy(const ct_binding *binding);
CT_API void ct_binding_free(ct_binding *binding);

/* ---- These return their status, and leave no error in the context ---- */

/* Gives an array other addresses. `index` counts the arguments, then the results. `gradient` must
 * be NULL exactly if it was at first. Records stay as they are. */
CT_API ct_status ct_binding_move(ct_binding *binding, size_t index, void *data, void *gradient);

/* Reads the arguments and the variables as they are now, and writes the results. It allocates
 * nothing, but for recursion and the residuals of loops. If it fails, no argument or variable has
 * changed. */
CT_API ct_status ct_binding_call(ct_binding *binding);

/* The same, and saves all that the backward pass needs in a record, in place of what that held. You
 * number the records, from 0 up. Each takes its memory when it is first used. */
CT_API ct_status ct_binding_forward(ct_binding *binding, int64_t record);
/* The backward pass of that call, at any later time, and as often as you like. It reads the
 * cotangents, overwrites the arguments' gradients, and adds that of the parameters to the `count`
 * numbers at `flat_gradient`, unless that is NULL. */
CT_API ct_status ct_binding_backward(ct_binding *binding, int64_t record, double *flat_gradient,
                                     int64_t count);

/* Why the latest of those four failed, or "". It lives until the next. */
CT_API const char *ct_binding_error(const ct_binding *binding);

/* ---- Parameters as one vector, for an optimizer of your own ---- */

/* The flat vector of a value, such as a layer or a tuple, has the elements of each trainable
 * parameter in it, once, in order, as doubles. `count` must be its size. */
CT_API int64_t ct_flat_size(ct_value parameters);
CT_API bool ct_flat_read(ct_value parameters, double *flat, int64_t count);
CT_API bool ct_flat_assign(ct_value parameters, const double *flat, int64_t count);

#endif
