/* Boxes at run time. A buffer of type box holds a pointer, and owns one reference. NULL is the
 * empty box. Nothing here recurses, since a loop's list of boxes is as deep as the loop was long.
 * A box is in the device's memory. Pointers, counts and slots are the host's, so in mirrors. */
#ifndef COTAN_EXEC_BOX_H
#define COTAN_EXEC_BOX_H

#include "device/device.h"

typedef struct box box;

/* The boxes of one run, so that a run that fails can free them all. */
typedef struct box_heap {
    device *device;
    box *first;
} box_heap;

box *box_retain(box *b);
void box_release(box_heap *heap, box *b);
void box_heap_clear(box_heap *heap);

/* The size of a buffer for a value of this type. */
static inline size_t storage_bytes(const ir_type *t) {
    return t->kind == TYPE_BOX ? sizeof(box *) : type_bytes(t);
}

/* False if the node is not a box operator. */
bool box_kernel(const ir_node *node, kernel *out);
extern const kernel box_copy_kernel;

#endif
