/* Arrays that grow, in the context's memory. */
#ifndef COTAN_NN_ARRAY_H
#define COTAN_NN_ARRAY_H

#include <cotan/context.h>
#include <string.h>

/* The array, moved if need be so that it has room for one more item. On failure it stays as it is,
 * and an error is pending. */
static inline void *with_room(ct_context *ct, void *items, size_t count, size_t *capacity,
                              size_t item_size) {
    if (count < *capacity) return items;
    void *larger = ct_alloc(ct, 2 * count + 8, item_size);
    if (!larger) return items;
    if (count) memcpy(larger, items, count * item_size);
    ct_free(ct, items);
    *capacity = 2 * count + 8;
    return larger;
}

#endif
