#include "exec/box.h"

#include "base/util.h"
#include "ops/control.h"

#include <string.h>

/* A tensor, whose elements follow the slots, or else a box. */
typedef struct slot {
    ct_dtype dtype; /* CT_NO_DTYPE for a box. */
    union {
        size_t bytes;
        box *box;
    };
} slot;

struct box {
    size_t refs, size;
    box *next, **link; /* In the heap's list. */
    int count;
    slot slots[];
};

static size_t padded(size_t bytes) { return align_up(bytes, sizeof(int64_t)); }
static char *data_of(box *b) { return (char *)&b->slots[b->count]; }

static size_t data_bytes(box *b) { return b->size - (size_t)(data_of(b) - (char *)b); }

static box *box_new(box_heap *heap, int count, size_t size) {
    box *b = heap->device->allocate(heap->device, size);
    if (!b) return NULL;
    *b = (box){1, size, heap->first, &heap->first, count};
    if (b->next) b->next->link = &b->next;
    return heap->first = b;
}

box *box_retain(box *b) {
    if (b) b->refs++;
    return b;
}

/* Moves a box that has lost its last reference from the heap's list to `dying`. */
static void drop(box *b, box **dying) {
    if (!b || --b->refs) return;
    *b->link = b->next;
    if (b->next) b->next->link = b->link;
    b->next = *dying;
    *dying = b;
}

void box_release(box_heap *heap, box *b) {
    box *dying = NULL;
    drop(b, &dying);
    while (dying) {
        b = dying;
        dying = b->next;
        for (int i = 0; i < b->count; i++)
            if (!b->slots[i].dtype) drop(b->slots[i].box, &dying);
        heap->device->deallocate(heap->device, b, b->size);
    }
}

void box_heap_clear(box_heap *heap) {
    while (heap->first) {
        box *b = heap->first;
        heap->first = b->next;
        heap->device->deallocate(heap->device, b, b->size);
    }
}

static box **box_at(const launch *l, int index) { return l->buffers[index]; }

static void run_pack(const void *params, const launch *l) {
    const ir_node *node = params;
    int count = node->input_count;
    size_t size = sizeof(box) + (size_t)count * sizeof(slot);
    for (int i = 0; i < count; i++) size += padded(type_bytes(&node->inputs[i]->type));
    box *b = *box_at(l, count) = count ? box_new(l->heap, count, size) : NULL;
    if (!b) return;

    device *d = l->heap->device;
    char *data = data_of(b);
    for (int i = 0; i < count; i++) {
        const ir_type *type = &node->inputs[i]->type;
        if (type->kind == TYPE_BOX) {
            b->slots[i] = (slot){.box = box_retain(*box_at(l, i))};
            continue;
        }
        b->slots[i] = (slot){type->dtype, .bytes = type_bytes(type)};
        d->copy(d, data, l->buffers[i], b->slots[i].bytes);
        data += padded(b->slots[i].bytes);
    }
}

static void run_unpack(const void *params, const launch *l) {
    const ir_node *node = params;
    box *b = *box_at(l, 0);
    device *d = l->heap->device;
    const char *data = b ? data_of(b) : NULL;
    for (int i = 0; i < node->output_count; i++) {
        const ir_type *type = &node->outputs[i]->type;
        slot s = b && i < b->count ? b->slots[i] : (slot){.box = NULL};
        if (type->kind == TYPE_BOX) {
            /* A tensor here is the cotangent of an empty box that stood for zeros. It is unused. */
            *box_at(l, 1 + i) = s.dtype ? NULL : box_retain(s.box);
            if (s.dtype) data += padded(s.bytes);
        } else if (!s.dtype && !s.box) {
            d->clear(d, l->buffers[1 + i], type_bytes(type));
        } else if (data && s.dtype == type->dtype && s.bytes == type_bytes(type)) {
            d->copy(d, l->buffers[1 + i], data, s.bytes);
            data += padded(s.bytes);
        } else {
            fail(l->error, CT_ERROR_INTERNAL, "unpack: item %d is not %s", i, type_name(type).text);
            return;
        }
    }
}

/* Two boxes whose sum is still to be put in `place`. */
typedef struct addition {
    box *a, *b, **place;
    struct addition *next;
} addition;

/* Adds the tensors now, on the host, and leaves the boxes inside for later. */
static bool add_level(box_heap *heap, addition job, addition **pending, arena *scratch) {
    box *a = job.a, *b = job.b;
    size_t size = sizeof(box) + (size_t)a->count * sizeof(slot);
    for (int i = 0; i < a->count; i++) {
        slot s = a->slots[i].dtype ? a->slots[i] : b->slots[i];
        if (s.dtype) size += padded(s.bytes);
    }
    box *sum = *job.place = box_new(heap, a->count, size);
    if (!sum) return false;

    char *to = data_of(sum), *from_a = data_of(a), *from_b = data_of(b);
    to_mirror(heap->device, from_a, data_bytes(a));
    to_mirror(heap->device, from_b, data_bytes(b));
    for (int i = 0; i < a->count; i++) {
        slot in_a = a->slots[i], in_b = b->slots[i], s = sum->slots[i] = in_a.dtype ? in_a : in_b;
        if (!s.dtype) {
            *pending =
                arena_copy(scratch, &(addition){in_a.box, in_b.box, &sum->slots[i].box, *pending},
                           1, sizeof(addition));
            if (!*pending) return false;
            continue;
        }
        memcpy(to, in_a.dtype ? from_a : from_b, s.bytes);
        if (in_a.dtype && in_b.dtype)
            add_reals(s.dtype, to, 0, from_b, 0, (int64_t)(s.bytes / ct_dtype_size(s.dtype)));
        to += padded(s.bytes);
        from_a += in_a.dtype ? padded(s.bytes) : 0;
        from_b += in_b.dtype ? padded(s.bytes) : 0;
    }
    from_mirror(heap->device, data_of(sum), data_bytes(sum));
    return true;
}

static void run_add_boxes(const void *params, const launch *l) {
    (void)params;
    arena scratch = {.env = l->heap->device->object.env};
    addition first = {*box_at(l, 0), *box_at(l, 1), box_at(l, 2), NULL};
    for (addition *pending = &first; pending;) {
        addition job = *pending;
        pending = job.next;
        if (!job.a || !job.b)
            *job.place = box_retain(job.a ? job.a : job.b);
        else if (!add_level(l->heap, job, &pending, &scratch))
            break;
    }
    arena_free(&scratch);
}

static void run_has_items(const void *params, const launch *l) {
    (void)params;
    *(uint8_t *)l->buffers[1] = *box_at(l, 0) != NULL;
    from_mirror(l->heap->device, l->buffers[1], 1);
}

static void run_copy(const void *params, const launch *l) {
    (void)params;
    *box_at(l, 1) = box_retain(*box_at(l, 0));
}

const kernel box_copy_kernel = {.name = "copy", .run = run_copy};

bool box_kernel(const ir_node *node, kernel *out) {
    *out = (kernel){.name = node->op->name, .params = node};
    if (node->op == &op_pack) out->run = run_pack;
    if (node->op == &op_unpack) out->run = run_unpack;
    if (node->op == &op_add_boxes) out->run = run_add_boxes;
    if (node->op == &op_has_items) out->run = run_has_items;
    return out->run;
}
