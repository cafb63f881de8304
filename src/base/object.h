/* Reference counting. Counts are not atomic: only the thread that holds a context touches them. */
#ifndef COTAN_BASE_OBJECT_H
#define COTAN_BASE_OBJECT_H

#include "base/memory.h"

typedef struct object object;

typedef struct object_class {
    const char *name; /* With its article, for messages: "a tensor". */
    /* Releases what the object holds, but not the object itself. May be NULL. */
    void (*destroy)(object *o);
} object_class;

/* The first member of every counted struct. */
struct object {
    const object_class *class;
    env *env;
    size_t size;
    size_t refs;
};

/* `size` bytes that start with an `object` and are otherwise zero, with one reference. */
void *object_new(env *e, const object_class *class, size_t size);

/* Both take NULL. */
static inline void *retain(void *counted) {
    if (counted) ((object *)counted)->refs++;
    return counted;
}
void release(void *counted);
/* Releases each, and leaves NULL in its place. */
void release_all(object **objects, size_t count);

#endif
