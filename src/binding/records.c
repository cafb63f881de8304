/* What forward passes have saved. */
#include "base/util.h"
#include "binding/binding.h"

#include <inttypes.h>
#include <string.h>

enum { MAX_RECORDS = 1 << 26 };

_Static_assert(sizeof(record) <= CACHE_LINE, "the saved values start on the next line");

static size_t record_bytes(const ct_binding *b) { return CACHE_LINE + b->programs->saved_bytes; }

static bool make_room(ct_binding *b, size_t number) {
    if (number < b->record_capacity) return true;
    env *e = b->memory->object.env;
    size_t capacity = max_size(number + 1, 2 * b->record_capacity);
    record **records = mem_zalloc(e, capacity, sizeof(record *));
    if (!records) return false;
    if (b->records) memcpy(records, b->records, b->record_capacity * sizeof(record *));
    mem_free(e, b->records);
    b->records = records;
    b->record_capacity = capacity;
    return true;
}

record *record_to_fill(ct_binding *b, int64_t number) {
    if (number < 0 || number >= MAX_RECORDS) {
        fail(run_error(b), CT_ERROR_ARGUMENT,
             "binding_forward: there is no record %" PRId64 "; they are numbered from 0 to %d",
             number, MAX_RECORDS - 1);
        return NULL;
    }
    if (!make_room(b, (size_t)number)) return NULL;
    record *r = b->records[number];
    if (r)
        box_heap_clear(&r->boxes);
    else
        r = b->records[number] = b->memory->allocate(b->memory, record_bytes(b));
    if (r) *r = (record){.boxes.device = b->memory};
    return r;
}

record *record_to_read(ct_binding *b, int64_t number) {
    record *r = (uint64_t)number < b->record_capacity ? b->records[number] : NULL;
    if (r && r->is_filled) return r;
    fail(run_error(b), CT_ERROR_ARGUMENT,
         "binding_backward: record %" PRId64 " is empty; ct_binding_forward fills it", number);
    return NULL;
}

void record_connect(const ct_binding *b, record *r, wiring *w) {
    for (int i = 0; i < b->programs->saved_count; i++)
        w->buffers[w->first_saved + i] = (char *)r + CACHE_LINE + b->programs->saved_offsets[i];
}

void binding_free_records(ct_binding *b) {
    for (size_t i = 0; i < b->record_capacity; i++) {
        if (!b->records[i]) continue;
        box_heap_clear(&b->records[i]->boxes);
        b->memory->deallocate(b->memory, b->records[i], record_bytes(b));
    }
    mem_free(b->memory->object.env, b->records);
}
