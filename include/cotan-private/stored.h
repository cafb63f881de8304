/* Restoring variables from tensors that are kept elsewhere, such as in files. */
#ifndef COTAN_PRIVATE_STORED_H
#define COTAN_PRIVATE_STORED_H

#include <cotan/mesh.h>
#include <cotan/nn/state.h>

/* The changed rows of a cached variable; see cotan/cache.h. Unless they are all of its rows, they
 * can go only into a variable that is cached too. */
typedef struct cti_stored_rows {
    int64_t count;
    /* What cti_table_origin gave, or CT_NONE for a variable that only travelled with a table. */
    ct_tensor origin;
    /* Gives the next pair of i64 ids [n] and their rows, or CT_NONE at the end.
     * `split` is the mesh that the variable is now split over, or NULL. The rows of its other ranks
     * may be left out. An id that is out of range, or comes twice, is an error. */
    ct_value (*next)(const ct_mesh *split, void *user);
    void *user;
} cti_stored_rows;

typedef struct cti_stored {
    const char *name;
    ct_dtype dtype;
    ct_dims shape;
    /* Gives the elements that lie in these ranges, of which there is one for each axis. */
    ct_tensor (*read)(const ct_range *ranges, void *user);
    void *user;
    /* Unless NULL, these take the place of `read`. */
    const cti_stored_rows *rows;
} cti_stored;

/* ct_restore from such tensors, in the order that strcmp gives their names. Each is read whole, or
 * for a cached variable some whole rows at a time. */
CT_API bool cti_restore_stored(ct_value model, const cti_stored *tensors, size_t count,
                               const ct_restore_options *options);
/* The same, but a variable that is sharded stays so, and only this rank's part is read. */
CT_API bool cti_restore_parts(ct_value model, const cti_stored *tensors, size_t count,
                              const ct_restore_options *options);

#endif
