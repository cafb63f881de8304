/* Tuples, lists and dictionaries, which differ only in their keys. */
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
    ct_kind kind;
    struct key_list *keys; /* For a dictionary. */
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
/* Borrows the items, among which NULL stands for no value. */
tuple *tuple_of(ct_context *ct, object *const *items, size_t count);
/* Borrows both, and takes NULL as an earlier failure. */
tuple *tuple_joined(ct_context *ct, const tuple *first, const tuple *second);
/* Takes over both references. */
tuple *tuple_pair(ct_context *ct, void *first, void *second);

/* An empty container with the kind, keys and capacity of `like`. */
tuple *tuple_like(ct_context *ct, const tuple *like);
/* NULL unless it is a dictionary. */
const char *tuple_key(const tuple *t, size_t index);
/* Whether the two have the same kind, keys and length. */
bool tuples_match(const tuple *a, const tuple *b);

#endif
