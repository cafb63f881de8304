/* Handles and scopes.
 *
 * A handle names a slot and the generation that the slot had, so a stale one is always noticed. The
 * slots that scopes own form one list in order of creation, in which each scope is a mark: closing
 * it releases everything back to its mark. Slot 0 heads that list, and its handle is poison. */
#ifndef COTAN_CORE_HANDLE_H
#define COTAN_CORE_HANDLE_H

#include "base/object.h"

#include <cotan/context.h>

typedef struct handle_table {
    struct slot *slots;
    uint32_t count, capacity;
    uint32_t first_free; /* 0 if there is none. */
} handle_table;

bool handles_init(ct_context *ct);
void handles_finish(ct_context *ct);

static inline ct_value poison(ct_context *ct) { return (ct_value){ct, 0, 0}; }

/* The context of the first handle that has one. */
static inline ct_context *context_among(const ct_value *values, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (values[i].context) return values[i].context;
    return NULL;
}

static inline ct_context *context_of(ct_value a, ct_value b) {
    return a.context ? a.context : b.context;
}

/* Makes sure that the next handle needs no memory. */
bool handle_reserve(ct_context *ct);
/* Takes over the caller's reference. NULL, or a pending error, gives poison. */
ct_value handle_new(ct_context *ct, void *owned);

/* These lend the object, or return NULL if an error is pending or the handle is unusable. `who`
 * names the call in the message. CT_NONE gives ct->none. */
object *handle_get(ct_context *ct, ct_value value, const char *who);
void *handle_get_as(ct_context *ct, ct_value value, const object_class *class, const char *who);

/* A scope around a callback. The scopes outside it cannot be closed until it is. */
ct_scope scope_open_guarded(ct_context *ct);

#endif
