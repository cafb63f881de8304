#include "core/handle.h"

#include "core/context.h"

#include <string.h>

typedef enum slot_role { SLOT_FREE, SLOT_SCOPED, SLOT_KEPT, SLOT_MARK, SLOT_GUARD } slot_role;

typedef struct slot {
    object *object;
    uint32_t generation;
    slot_role role;
    uint32_t previous, next; /* In the scopes' list; `next` also links the free slots. */
} slot;

enum { FIRST_CAPACITY = 256 };

static bool grow(ct_context *ct) {
    handle_table *t = &ct->handles;
    if (t->capacity > UINT32_MAX / 2)
        return fail(context_error(ct), CT_ERROR_LIMIT, "too many handles: close scopes in loops");
    uint32_t capacity = t->capacity ? 2 * t->capacity : FIRST_CAPACITY;
    slot *slots = mem_zalloc(&ct->env, capacity, sizeof(slot));
    if (!slots) return false;
    if (t->slots) memcpy(slots, t->slots, t->count * sizeof(slot));
    mem_free(&ct->env, t->slots);
    t->slots = slots;
    t->capacity = capacity;
    return true;
}

bool handles_init(ct_context *ct) {
    if (!grow(ct)) return false;
    ct->handles.count = 1;
    return true;
}

bool handle_reserve(ct_context *ct) {
    const handle_table *t = &ct->handles;
    return t->first_free || t->count < t->capacity || grow(ct);
}

static ct_value take_slot(ct_context *ct, object *owned, slot_role role) {
    handle_table *t = &ct->handles;
    if (!handle_reserve(ct)) {
        release(owned);
        return poison(ct);
    }
    uint32_t index = t->first_free ? t->first_free : t->count++;
    slot *s = &t->slots[index];
    t->first_free = s->next;
    s->object = owned;
    s->role = role;
    if (role != SLOT_KEPT) {
        s->previous = t->slots[0].previous;
        s->next = 0;
        t->slots[s->previous].next = t->slots[0].previous = index;
    }
    return (ct_value){ct, index, s->generation};
}

/* The object goes last, since its destructor may use the table. */
static void free_slot(handle_table *t, uint32_t index) {
    slot *s = &t->slots[index];
    object *owned = s->object;
    if (s->role != SLOT_KEPT) {
        t->slots[s->previous].next = s->next;
        t->slots[s->next].previous = s->previous;
    }
    *s = (slot){.generation = s->generation + 1};
    /* A slot whose generation would wrap is retired, or an old handle could come back to life. */
    if (s->generation != UINT32_MAX) {
        s->next = t->first_free;
        t->first_free = index;
    }
    release(owned);
}

void handles_finish(ct_context *ct) {
    handle_table *t = &ct->handles;
    for (uint32_t i = 1; i < t->count; i++)
        if (t->slots[i].role != SLOT_FREE) free_slot(t, i);
    mem_free(&ct->env, t->slots);
}

static slot *live_slot(ct_value value) {
    const handle_table *t = &value.context->handles;
    if (value.slot >= t->count) return NULL;
    slot *s = &t->slots[value.slot];
    return s->generation == value.generation && s->role != SLOT_FREE ? s : NULL;
}

static void *bad_handle(ct_context *ct, const char *who, const char *fault) {
    fail(context_error(ct), CT_ERROR_HANDLE, "%s: %s", who, fault);
    return NULL;
}

static const char stale[] = "stale handle: its scope was closed or it was dropped; ct_keep or "
                            "ct_scope_return would make the value last";

ct_value handle_new(ct_context *ct, void *owned) {
    if (owned && context_ok(ct) && owned != ct->none) return take_slot(ct, owned, SLOT_SCOPED);
    ct_value result = owned && context_ok(ct) ? CT_NONE : poison(ct);
    release(owned);
    return result;
}

object *handle_get(ct_context *ct, ct_value value, const char *who) {
    if (!context_ok(ct)) return NULL;
    if (!value.context) return ct->none;
    if (value.context != ct) return bad_handle(ct, who, "the handle belongs to another context");
    if (!value.slot) return bad_handle(ct, who, "the handle is the result of a call that failed");
    const slot *s = live_slot(value);
    return s && s->object ? s->object : bad_handle(ct, who, stale);
}

void *handle_get_as(ct_context *ct, ct_value value, const object_class *class, const char *who) {
    object *o = handle_get(ct, value, who);
    if (!o || o->class == class) return o;
    fail(context_error(ct), o == ct->none ? CT_ERROR_HANDLE : CT_ERROR_ARGUMENT,
         "%s: expected %s, but got %s", who, class->name, o->class->name);
    return NULL;
}

ct_value ct_keep(ct_value value) {
    ct_context *ct = value.context;
    object *o = handle_get(ct, value, "keep");
    return o ? take_slot(ct, retain(o), SLOT_KEPT) : poison(ct);
}

void ct_drop(ct_value value) {
    if (!value.context || !value.slot) return;
    const slot *s = live_slot(value);
    if (s && s->object)
        free_slot(&value.context->handles, value.slot);
    else
        bad_handle(value.context, "drop", stale);
}

/* Scopes open while an error is pending too, since it may be cleared before they close. */
static ct_scope open_scope(ct_context *ct, slot_role role) {
    return (ct_scope){ct && ct->device ? take_slot(ct, NULL, role) : poison(ct)};
}

ct_scope ct_scope_open(ct_context *ct) { return open_scope(ct, SLOT_MARK); }
ct_scope scope_open_guarded(ct_context *ct) { return open_scope(ct, SLOT_GUARD); }

static bool can_close(ct_value mark) {
    ct_context *ct = mark.context;
    const slot *s = live_slot(mark);
    if (!s || s->object) return bad_handle(ct, "scope_close", "the scope is already closed");
    for (uint32_t i = s->next; i; i = ct->handles.slots[i].next)
        if (ct->handles.slots[i].role == SLOT_GUARD)
            return bad_handle(ct, "scope_close", "a function cannot close its caller's scope");
    return true;
}

void ct_scope_close(ct_scope scope) {
    if (!scope.mark.context || !scope.mark.slot || !can_close(scope.mark)) return;
    handle_table *t = &scope.mark.context->handles;
    while (live_slot(scope.mark)) free_slot(t, t->slots[0].previous);
}

ct_value ct_scope_return(ct_scope scope, ct_value result) {
    ct_context *ct = scope.mark.context;
    object *o = retain(handle_get(ct, result, "scope_return"));
    ct_scope_close(scope);
    return handle_new(ct, o);
}
