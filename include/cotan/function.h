/* Functions: making, binding, calling and compiling them. */
#ifndef COTAN_FUNCTION_H
#define COTAN_FUNCTION_H

#include <cotan/types.h>
#include <stdio.h>

/* The body of a function. It runs in a scope of its own, and returns any value: a tuple for several
 * results, or CT_NONE for none. */
typedef ct_value (*ct_callback)(const ct_value *args, void *user);

typedef struct ct_function_options {
    size_t size;
    /* For error messages. Copied. */
    const char *name;
    /* If not 0, the function copies this many bytes from `user`, and passes the copy instead. */
    size_t user_size;
    /* Gets the user pointer when the function goes away, or at once if it cannot be made. It may
     * call ct_drop and ct_free. */
    void (*destroy)(void *user);
} ct_function_options;

#define CT_FUNCTION_DEFAULTS                                                                       \
    { sizeof(ct_function_options), NULL, 0, NULL }

/* A function of `arity` arguments. */
CT_API ct_function ct_function_new(ct_context *ct, size_t arity, ct_callback body, void *user,
                                   const ct_function_options *options);
/* The number of arguments that a call must pass. */
CT_API size_t ct_arity(ct_function f);

/* `f` with its first `count` arguments fixed. This is a closure: it keeps them alive, and can be
 * returned from a compiled function or a branch. */
CT_API ct_function ct_bind(ct_function f, const ct_value *args, size_t count);
/* The tuple of arguments that ct_bind has fixed, in one call or several, to make `f`; empty for any
 * other function. */
CT_API ct_value ct_bound(ct_function f);

CT_API ct_value ct_call(ct_function f, const ct_value *args, size_t count);
CT_API ct_value ct_call1(ct_function f, ct_value arg);

/* `f`, compiled. The first call with given types and shapes traces `f`: its body runs on tensors
 * that have no elements yet, and what it does with them becomes a plan. Later calls run the plan
 * and not the body. So what the body takes from C, tensors included, is fixed at tracing, while
 * variables are read and assigned at every call. A call that fails changes no variable.
 *
 * Called from another traced function, it is traced and differentiated once for all such calls. */
CT_API ct_function ct_jit(ct_function f);

typedef struct ct_jit_options {
    size_t size;
    /* Otherwise it only inlines and drops dead code, and each operator is a kernel of its own. */
    bool optimize;
    /* Names of passes and rules to switch off, such as "inline, times-one". Copied. */
    const char *disable;
    /* Names of passes, or "all": the IR after each is written to the stream. Copied. The stream
     * must be open whenever a call compiles. */
    const char *dump;
    FILE *dump_stream;
    /* If not 0, the most bytes for the values between arguments and results. The compiler chooses
     * what to compute a second time, and it is an error if that is not enough. */
    int64_t memory_budget;
    int64_t precision; /* A ct_precision. */
    /* While the program runs, subnormal numbers count as zero. Many processors are very slow with
     * them. The caller's floating-point mode is put back, for host calls too. */
    bool flush_subnormals;
} ct_jit_options;

#define CT_JIT_DEFAULTS                                                                            \
    { sizeof(ct_jit_options), true, NULL, NULL, NULL, 0, CT_PRECISION_FULL, false }

/* ct_jit with options. They hold for the whole program, compiled functions inside it too, and do
 * not count where the result is itself traced or recorded. */
CT_API ct_function ct_jit_with(ct_function f, const ct_jit_options *options);

/* Traces and compiles `f` for arguments like these, and does not run it. Returns the tuple of the
 * variables that such a call reads or assigns, in the order in which it meets them, with those that
 * tracing has made, such as an optimizer's. A function from ct_jit keeps the plan for its calls. */
CT_API ct_value ct_compile(ct_function f, const ct_value *args, size_t count);

/* Whether a function is being traced. */
CT_API bool ct_tracing(const ct_context *ct);
/* `x` with its elements, for a size or a choice that C code needs while tracing. It is computed now
 * from constants, and from those arguments of the compiled function that have at most one axis and
 * `limit` elements. Their values then count like their shapes: a call with others traces again.
 * Gives CT_NONE, and no error, if `x` depends on anything else, such as a variable or a loop's
 * state. No gradient flows through the result. Outside a trace it is the value of `x`. */
CT_API ct_tensor ct_evaluate(ct_tensor x, int64_t limit);
/* While tracing: a name for the operators that this function applies from now on, or NULL for none.
 * It is copied, and comes before the message if one of them fails when the program runs. */
CT_API void ct_label(ct_context *ct, const char *label);

/* Frees all that has been compiled or differentiated and cached, and the spare memory. */
CT_API void ct_clear_caches(ct_context *ct);

#endif
