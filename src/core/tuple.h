/* Tuples, and the trees that they form. A tree's leaves are everything in it that is not a tuple.
 */
#ifndef COTAN_CORE_TUPLE_H
#define COTAN_CORE_TUPLE_H

#include "core/context.h"

enum {
    /* How deep tuples and functions may hold one another. It bounds every recursion over them. */
    MAX_NESTING = 64,
    MAX_TREE_SIZE = 1 << 24
};

typedef struct tuple {
    object object;
    int depth;
    size_t size; /* Its items, and theirs, and so on. */
    size_t count;
    object *items[];
} tuple;

extern const object_class tuple_class;

/* An empty tuple, to be filled by `capacity` calls of tuple_add. */
tuple *tuple_new(ct_context *ct, size_t capacity);
/* Takes over the reference to the item. A NULL tuple or item is an earlier failure. On any failure
 * it releases both, and returns NULL. */
tuple *tuple_add(tuple *t, void *owned);
tuple *tuple_of_handles(ct_context *ct, const ct_value *items, size_t count, const char *who);
/* Takes over both references. */
tuple *tuple_pair(ct_context *ct, void *first, void *second);

/* A tree of the same structure, with each leaf replaced in order by `map`'s new reference. */
object *tree_map(ct_context *ct, object *tree, object *(*map)(object *leaf, void *user),
                 void *user);
/* Stops and returns false when `visit` does. */
bool tree_each(object *tree, bool (*visit)(object *leaf, void *user), void *user);

#endif
