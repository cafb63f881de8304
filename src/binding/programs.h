/* What a function is compiled to for some arrays. It is immutable, and copies of a binding share
 * it.
 *
 *   call:      arguments             ->  results
 *   forward:   arguments             ->  results, saved values
 *   backward:  cotangents, saved     ->  arguments' gradients, parameters' gradients
 *
 * Arrays are as stored, and only those with a gradient take part in the backward pass. The saved
 * values include the arguments, results and variables that it reads. */
#ifndef COTAN_BINDING_PROGRAMS_H
#define COTAN_BINDING_PROGRAMS_H

#include "binding/array.h"
#include "driver/driver.h"
#include "driver/snapshot.h"

typedef enum bound_pass { PASS_CALL, PASS_FORWARD, PASS_BACKWARD, PASS_COUNT } bound_pass;

/* A parameter's gradient, which is f64, as a part of the flat vector. */
typedef struct flat_piece {
    int64_t start, count;
} flat_piece;

typedef struct bound_programs {
    object object;
    arena arena;
    array_layout *arrays; /* The arguments, then the results. */
    int argument_count, array_count;
    program *of[PASS_COUNT]; /* Only the first, unless a result has a cotangent. */

    int saved_count;
    size_t *saved_offsets, saved_bytes; /* Within a record. */
    int piece_count;
    flat_piece *pieces;
    int64_t flat_size;

    bool uses_context; /* While one of them runs. */
} bound_programs;

/* With room for its arrays, which the caller fills in before bound_programs_compile. */
bound_programs *bound_programs_new(ct_context *ct, int argument_count, int array_count);
bool bound_programs_compile(ct_context *ct, bound_programs *p, function *f, ct_value parameters);

/* For messages: "argument 0" or "result 2". */
short_text array_name(const bound_programs *p, int index);

#endif
