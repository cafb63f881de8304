/* A store holds the variables that an optimizer or a trainer keeps for each parameter. It makes
 * them on first sight, as zeros, so a parameter that has none is the same as one that has zeros.
 *
 * A store is a value. Its owner binds it as an argument, which is how ct_variables finds it. */
#ifndef COTAN_NN_STORE_H
#define COTAN_NN_STORE_H

#include "nn/check.h"

enum { MAX_SLOTS = 5 };

typedef enum slot_kind {
    SLOT_NONE,      /* CT_NONE stands in its place. */
    SLOT_LIKE,      /* Of the parameter's shape, in its working type. */
    SLOT_REMAINDER, /* The same, but only if that type is wider than the parameter's. */
    SLOT_ROWS,      /* [rows, the parameter's elements], in its working type. */
    SLOT_SCALAR     /* An f64. */
} slot_kind;

/* The variable is named "PARAMETER/OWNER.SLOT". */
typedef struct slot {
    slot_kind kind;
    const char *name; /* A literal. */
    int64_t rows;
} slot;

/* With a NULL owner it has no slots and no step count, and only lists what it is shown. */
ct_value store_new(ct_context *ct, const char *owner, const slot slots[MAX_SLOTS]);
bool is_store(ct_value value);

/* A tuple of the parameter's MAX_SLOTS variables. */
ct_value store_slots(ct_value store, ct_variable parameter);
/* A tuple of (parameter, slots) pairs, for all that it has seen. */
ct_value store_entries(ct_value store);
/* The i64 variable "OWNER.steps", or CT_NONE. */
ct_variable store_steps(ct_value store);
/* Adds 1 to that, and returns what it was, as an f64. */
ct_tensor store_count_step(ct_value store);
/* "PARAMETER/OWNER.", which the caller passes to ct_free. */
char *store_prefix(ct_value store, ct_variable parameter);

#endif
