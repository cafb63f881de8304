/* The variables of a model: listing, freezing, copying and restoring them.
 *
 * A `model` here is any value. Its variables are found through containers, bound arguments and
 * transforms. An optimizer adds its state. A training step adds its optimizer and all the variables
 * that its loss reads, which it knows only once it has been called or passed to ct_compile. */
#ifndef COTAN_NN_STATE_H
#define COTAN_NN_STATE_H

#include <cotan/mesh.h>

/* A tuple of the model's variables, each once, in the order of their names. */
CT_API ct_value ct_variables(ct_value model);

/* ct_set_trainable on the parameters whose names match. In a pattern, * stands for any text and |
 * parts alternatives: "encoder.*|*.bias". One that matches no parameter is an error. */
CT_API void ct_freeze(ct_value model, const char *pattern);
CT_API void ct_unfreeze(ct_value model, const char *pattern);
/* Whether such a pattern matches the whole name. False if either is NULL. */
CT_API bool ct_name_matches(const char *pattern, const char *name);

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

/* ---- For libraries built on Cotan: tensors that are kept elsewhere, such as in files ---- */

/* The changed rows of a cached variable; see cotan/cache.h. Unless they are all of its rows, they
 * can go only into a variable that is cached too. */
typedef struct ct_stored_rows {
    int64_t count;
    /* What ct_table_origin gave, or CT_NONE for a variable that only travelled with a table. */
    ct_tensor origin;
    /* Gives the next pair of i64 ids [n] and their rows, or CT_NONE at the end.
     * `split` is the mesh that the variable is now split over, or NULL. The rows of its other ranks
     * may be left out. An id that is out of range, or comes twice, is an error. */
    ct_value (*next)(const ct_mesh *split, void *user);
    void *user;
} ct_stored_rows;

typedef struct ct_stored {
    const char *name;
    ct_dtype dtype;
    ct_dims shape;
    /* Gives the elements that lie in these ranges, of which there is one for each axis. */
    ct_tensor (*read)(const ct_range *ranges, void *user);
    void *user;
    /* Unless NULL, these take the place of `read`. */
    const ct_stored_rows *rows;
} ct_stored;

/* ct_restore from such tensors, in the order that strcmp gives their names. Each is read whole, or
 * for a cached variable some whole rows at a time. */
CT_API bool ct_restore_stored(ct_value model, const ct_stored *tensors, size_t count,
                              const ct_restore_options *options);
/* The same, but a variable that is sharded stays so, and only this rank's part is read. */
CT_API bool ct_restore_parts(ct_value model, const ct_stored *tensors, size_t count,
                             const ct_restore_options *options);

#endif
