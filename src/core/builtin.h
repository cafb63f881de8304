/* The operators that the tracer and `apply` add by themselves. */
#ifndef COTAN_CORE_BUILTIN_H
#define COTAN_CORE_BUILTIN_H

#include "ir/ir.h"

typedef struct constant_attrs {
    literal value;
} constant_attrs;

extern const op_def op_constant; /* () -> tensor */
extern const op_def op_read;     /* (token, variable) -> token, tensor */
extern const op_def op_assign;   /* (token, variable, tensor) -> token */

extern const op_def op_stop_gradient;

typedef struct nan_attrs {
    const op_def *blamed;
    bool backward;
} nan_attrs;

/* A copy of its input, unless that holds a NaN. */
extern const op_def op_check_nans;

extern const op_def *const builtin_ops[];

/* The result has the type of the first input. */
bool infer_unchanged(const infer_args *a, ir_type *out);

/* NULL unless the value is a constant. */
const literal *literal_of(const ir_value *value);
/* The elements must live as long as the module. */
ir_value *emit_constant(ir_builder b, const ir_type *type, const void *data);
ir_value *emit_scalar(ir_builder b, ct_dtype dtype, double value);

#endif
