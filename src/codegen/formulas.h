/* Elementwise operators as expressions, in what C99, OpenCL C and CUDA C++ have in common. Each
 * target defines the types f32, i64 and so on, and the few functions that the expressions call. */
#ifndef COTAN_CODEGEN_FORMULAS_H
#define COTAN_CODEGEN_FORMULAS_H

#include "base/text.h"
#include "ir/dtype.h"

typedef struct language {
    arena *arena;   /* For the texts. */
    bool overloads; /* `exp` takes a float too, so there is no `expf`. */
} language;

/* The name of the type that stores a dtype. */
const char *type_in_code(ct_dtype dtype);

/* The operands are names, and `in` is the type of the last. NULL if the operator has no formula.
 * The expression has no brackets around it. */
const char *formula_of(language target, const char *op, ct_dtype in, ct_dtype out,
                       const char *const *operands);
/* As ct_cast. Here the operand may be any expression without effects. */
const char *cast_formula(language target, ct_dtype from, ct_dtype to, const char *x);
/* A number that no other of the type is below, or above. Not for halves. */
const char *limit_formula(language target, ct_dtype dtype, bool highest);

#endif
