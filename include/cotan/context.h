/* Contexts, errors and scopes.
 *
 * The first error sticks. A call that fails records a message in its context and returns poison
 * (or zero, false or NaN), and until ct_clear_error every later call does the same and changes
 * nothing. So check once, after a whole step or a whole program. */
#ifndef COTAN_CONTEXT_H
#define COTAN_CONTEXT_H

#include <cotan/types.h>

typedef struct ct_context_options {
    size_t size;
    /* Copied. NULL means the C library's. */
    const ct_allocator *allocator;
    /* The highest CPU level to use: "amx", "avx512_bf16", "avx512", "avx2", "neon", "generic", or
     * "reference" for the plain kernels with no fusion. NULL means $COTAN_CPU, or else all but
     * "amx". */
    const char *cpu;
    /* 0 means $OMP_NUM_THREADS, or else as many as the CPU affinity and the container's quota
     * allow. */
    int64_t threads;
    /* A compiled call stops with an error after this many steps of ct_while, in all its loops
     * together, or when ct_recursive functions nest this deep. */
    int64_t max_iterations, max_recursion;
    /* Where tensors live and operators run: "cpu", "cuda" or "opencl". A number picks one of
     * several GPUs, as in "cuda:1"; without one, MPI ranks take them in turn. NULL means
     * $COTAN_DEVICE, or else "cpu". */
    const char *device;
} ct_context_options;

#define CT_CONTEXT_DEFAULTS                                                                        \
    { sizeof(ct_context_options), NULL, NULL, 0, 1 << 24, 1 << 20, NULL }

/* A context owns every value made in it, and serves one thread at a time. Returns NULL only when
 * memory is short; other faults, such as a bad option, are the new context's pending error. Every
 * function takes a NULL context as one that has failed. */
CT_API ct_context *ct_context_new(const ct_context_options *options);
/* Frees the context and all its values. Its handles must not be used afterwards. */
CT_API void ct_context_free(ct_context *ct);

/* The version of these headers, and that of the library, such as "0.1.0". */
#define CT_VERSION_MAJOR 0
#define CT_VERSION_MINOR 1
#define CT_VERSION_PATCH 0
CT_API const char *ct_version(void);
/* What the context runs on, such as "cpu avx2, 2 threads". It lives as long as the context. */
CT_API const char *ct_device_name(const ct_context *ct);
/* How many threads its kernels may use. */
CT_API int64_t ct_threads(const ct_context *ct);

CT_API bool ct_failed(const ct_context *ct);
CT_API ct_status ct_error_code(const ct_context *ct);
/* The pending error's message, or "". It lives until the error is cleared. */
CT_API const char *ct_error_message(const ct_context *ct);
CT_API void ct_clear_error(ct_context *ct);
/* Records an error of your own unless one is pending, and returns poison. */
CT_API ct_value ct_fail(ct_context *ct, ct_status code, const char *format, ...) CT_PRINTF(3, 4);

/* Turns the search for NaNs on or off, and returns what it was. While it is on, the first operator
 * to give a NaN, forward or backward, eager or compiled, is an error that names it. This is slow,
 * and a change frees all compiled programs. */
CT_API bool ct_check_nans(ct_context *ct, bool on);

/* `count * size` zeroed bytes from the context's allocator, or NULL
 * and an error. The caller passes them to ct_free, at the latest from a function's destructor. */
CT_API void *ct_alloc(ct_context *ct, size_t count, size_t size);
CT_API void ct_free(ct_context *ct, void *block);

typedef struct ct_scope {
    ct_value mark;
} ct_scope;

/* Handles belong to the innermost open scope, or to the context if there is none. */
CT_API ct_scope ct_scope_open(ct_context *ct);
/* Releases the scope's handles, and closes the scopes opened inside it. It does so while an error
 * is pending too. */
CT_API void ct_scope_close(ct_scope scope);
/* Closes the scope and returns a handle to `result` that belongs to the scope around it. */
CT_API ct_value ct_scope_return(ct_scope scope, ct_value result);

/* A second handle to the value, which no scope owns: it lives until ct_drop or ct_context_free. */
CT_API ct_value ct_keep(ct_value value);
/* Releases a handle now, kept or not. It ignores CT_NONE and poison. */
CT_API void ct_drop(ct_value value);

#endif
