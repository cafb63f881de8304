/* The variables of a model: listing, freezing, copying and restoring them.
 *
 * A `model` here is any value. Its variables are found through containers, bound arguments and
 * transforms. An optimizer adds its state. A training step adds its optimizer and all the variables
 * that its loss reads, which it knows only once it has been called or passed to ct_compile. */
#ifndef COTAN_NN_STATE_H
#define COTAN_NN_STATE_H

#include <cotan/types.h>

/* A tuple of the model's variables, each once, in the order of their names. */
CT_API ct_value ct_variables(ct_value model);

/* ct_set_trainable on the parameters whose names match. In a pattern, * stands for any text and |
 * parts alternatives: "encoder.*|*.bias". One that matches no parameter is an error. */
CT_API void ct_freeze(ct_value model, const char *pattern);
CT_API void ct_unfreeze(ct_value model, const char *pattern);

/* A dictionary of the variables' present values, by name. Two with one name are an error, and so
 * is a cached table, which only ct_save_checkpoint can copy. */
CT_API ct_value ct_snapshot(ct_value model);

typedef struct ct_restore_options {
    size_t size;
    /* Variables that have no tensor keep their values. */
    bool allow_missing;
    /* Tensors that have no variable are passed over. */
    bool allow_extra;
} ct_restore_options;

#define CT_RESTORE_DEFAULTS                                                                        \
    { sizeof(ct_restore_options), false, false }

/* Assigns a dictionary of tensors to the variables of the same names. If any are missing, extra or
 * of another type or shape, the error names them and no variable changes. Optimizers first make
 * whatever state the snapshot has for them, and start afresh on the parameters that had none. A
 * cached table takes every row of its tensor. */
CT_API bool ct_restore(ct_value model, ct_value snapshot, const ct_restore_options *options);

#endif
