/* A store is a dictionary of its step count and a function, which hides the table. That function
 * takes a parameter to its slots, and CT_NONE to all the entries. */
#include "nn/store.h"

#include "nn/array.h"

#include <stdio.h>
#include <string.h>

enum { STEPS, TABLE };
static const char *const keys[] = {[STEPS] = "cotan.steps", [TABLE] = "cotan.table"};
static const char steps_suffix[] = "steps";

typedef struct entry {
    ct_value parameter, slots; /* Kept. */
    const char *name;          /* The parameter's, as a key that is quick to compare. */
} entry;

typedef struct table {
    ct_context *ct;
    slot slots[MAX_SLOTS];
    entry *entries;
    size_t count, capacity;
    size_t next; /* Parameters tend to come in the same order each time, so look here first. */
} table;

static void destroy(void *user) {
    const table *t = user;
    for (size_t i = 0; i < t->count; i++) {
        ct_drop(t->entries[i].parameter);
        ct_drop(t->entries[i].slots);
    }
    ct_free(t->ct, t->entries);
}

static char *joined(ct_context *ct, const char *first, const char *between, const char *last) {
    size_t size = strlen(first) + strlen(between) + strlen(last) + 1;
    char *text = ct_alloc(ct, size, 1);
    if (text) snprintf(text, size, "%s%s%s", first, between, last);
    return text;
}

static char *prefix_of(ct_variable steps, ct_variable parameter) {
    char *text = joined(steps.context, ct_variable_name(parameter), "/", ct_variable_name(steps));
    if (text) text[strlen(text) - strlen(steps_suffix)] = 0;
    return text;
}

static ct_variable zeros_named(const char *prefix, const char *between, const char *suffix,
                               ct_dtype dtype, ct_tensor like) {
    char *name = prefix ? joined(like.context, prefix, between, suffix) : NULL;
    ct_variable variable = ct_variable_like(name, dtype, like);
    ct_free(like.context, name);
    return variable;
}

static ct_variable new_slot(ct_variable steps, ct_variable parameter, const slot *s) {
    ct_context *ct = parameter.context;
    ct_dtype dtype = s->kind == SLOT_SCALAR ? CT_F64 : working_dtype(ct_dtype_of(parameter));
    if (s->kind == SLOT_NONE || (s->kind == SLOT_REMAINDER && dtype == ct_dtype_of(parameter)))
        return CT_NONE;
    ct_tensor like = parameter;
    if (s->kind == SLOT_ROWS) like = ct_full(ct, dtype, CT_DIMS(s->rows, ct_count(parameter)), 0);
    if (s->kind == SLOT_SCALAR) like = ct_scalar(ct, dtype, 0);
    char *prefix = prefix_of(steps, parameter);
    ct_variable variable = zeros_named(prefix, "", s->name, dtype, like);
    ct_free(ct, prefix);
    return variable;
}

static ct_value add_entry(table *t, ct_variable steps, ct_variable parameter) {
    ct_value slots[MAX_SLOTS];
    for (int i = 0; i < MAX_SLOTS; i++) slots[i] = new_slot(steps, parameter, &t->slots[i]);
    entry e = {ct_keep(parameter), ct_keep(ct_tuple(t->ct, slots, MAX_SLOTS)),
               ct_variable_name(parameter)};
    t->entries = with_room(t->ct, t->entries, t->count, &t->capacity, sizeof e);
    if (ct_failed(t->ct)) {
        ct_drop(e.parameter);
        ct_drop(e.slots);
        return CT_NONE;
    }
    t->entries[t->count++] = e;
    return e.slots;
}

static ct_value all_entries(const table *t) {
    ct_value *pairs = ct_alloc(t->ct, t->count, sizeof *pairs);
    for (size_t i = 0; pairs && i < t->count; i++)
        pairs[i] = ct_pair(t->entries[i].parameter, t->entries[i].slots);
    ct_value all = ct_tuple(t->ct, pairs, t->count);
    ct_free(t->ct, pairs);
    return all;
}

/* (step count, parameter or CT_NONE) */
static ct_value look_up(const ct_value *args, void *user) {
    table *t = user;
    if (ct_kind_of(args[1]) == CT_KIND_NONE) return all_entries(t);
    const char *name = ct_variable_name(args[1]);
    for (size_t i = 0; i < t->count; i++) {
        if (t->next >= t->count) t->next = 0;
        const entry *e = &t->entries[t->next++];
        if (e->name == name) return e->slots;
    }
    return add_entry(t, args[0], args[1]);
}

ct_value store_new(ct_context *ct, const char *owner, const slot slots[MAX_SLOTS]) {
    table t = {.ct = ct};
    ct_value items[] = {[STEPS] = CT_NONE, [TABLE] = CT_NONE};
    if (owner) {
        memcpy(t.slots, slots, sizeof t.slots);
        items[STEPS] = zeros_named(owner, ".", steps_suffix, CT_I64, ct_scalar(ct, CT_I64, 0));
    }
    ct_function_options options = {sizeof options, "a store", sizeof t, destroy};
    items[TABLE] = ct_function_new(ct, 2, look_up, &t, &options);
    return ct_dict(ct, keys, items, 2);
}

bool is_store(ct_value value) {
    return ct_kind_of(value) == CT_KIND_DICT && ct_length(value) == 2 &&
           strcmp(ct_dict_key(value, TABLE), keys[TABLE]) == 0;
}

ct_variable store_steps(ct_value store) { return ct_at(store, STEPS); }

ct_value store_slots(ct_value store, ct_variable parameter) {
    return ct_call(ct_at(store, TABLE), (ct_value[]){store_steps(store), parameter}, 2);
}

ct_value store_entries(ct_value store) { return store_slots(store, CT_NONE); }

ct_tensor store_count_step(ct_value store) {
    ct_tensor earlier = ct_read(store_steps(store));
    ct_assign(store_steps(store), ct_add(earlier, ct_scalar_like(earlier, 1)));
    return ct_cast(earlier, CT_F64);
}

char *store_prefix(ct_value store, ct_variable parameter) {
    return prefix_of(store_steps(store), parameter);
}
