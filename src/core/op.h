/* What operators are written against: the arguments of their hooks, and `apply`. */
#ifndef COTAN_CORE_OP_H
#define COTAN_CORE_OP_H

#include "core/context.h"
#include "core/split.h"

typedef struct grad_args {
    const void *attrs;
    /* The inputs and outputs that `grad_reads` lists. The others are CT_NONE. */
    const ct_tensor *in, *out;
    /* An output that no gradient reaches has CT_NONE. At least one does not, but for an exchange.
     */
    const ct_tensor *dout;
    const ir_type *const *types; /* Of the inputs. */
    const bool *needs;           /* Which inputs' cotangents will be used. */
} grad_args;

typedef struct decompose_args {
    ct_context *ct;
    const void *attrs;
    const ct_tensor *in;
} decompose_args;

/* Dense elements in host memory. */
typedef struct array {
    const ir_type *type;
    void *data;
} array;

/* At least one output has elements, unless the operator is fallible. */
typedef struct kernel_args {
    const op_def *op;
    const void *attrs;
    const array *in, *out;
    error *error;
    void *scratch; /* Uninitialised, and aligned to a cache line. */
} kernel_args;

/* The one entry point for operators. It runs the operator, or adds a node while a function is being
 * traced. `ct` may be NULL if there are inputs. On failure every result is poison. */
void apply_all(ct_context *ct, const op_def *op, const ct_tensor *in, const void *attrs,
               ct_tensor *out);
/* The same, for an operator with one result. */
ct_tensor apply(ct_context *ct, const op_def *op, const ct_tensor *in, const void *attrs);

static inline ct_tensor apply1(const op_def *op, ct_tensor x, const void *attrs) {
    return apply(x.context, op, &x, attrs);
}
static inline ct_tensor apply2(const op_def *op, ct_tensor a, ct_tensor b, const void *attrs) {
    return apply(NULL, op, (ct_tensor[]){a, b}, attrs);
}
static inline ct_tensor apply3(const op_def *op, ct_tensor a, ct_tensor b, ct_tensor c,
                               const void *attrs) {
    return apply(NULL, op, (ct_tensor[]){a, b, c}, attrs);
}

/* Sets whether `apply` looks for NaNs, and returns what it was. It is off inside a rule or a
 * decomposition, whose NaNs may be masked before they come out. */
static inline bool set_checking(ct_context *ct, bool on) {
    bool was = ct->checks_nans;
    ct->checks_nans = on;
    return was;
}

/* Brackets a public operator that is composed of others. It frees the values in between, and puts
 * the name that the user called in front of an error from inside, now or when a plan runs. */
typedef struct composite {
    ct_scope scope;
    const char *name;         /* NULL if an error was already pending. */
    struct ir_origin *origin; /* The trace's, if this has put its name there. */
    bool was_quiet;           /* See base/float_mode.h. */
} composite;

composite composite_begin(ct_context *ct, const char *name);
ct_tensor composite_end(composite c, ct_tensor result);

#endif
