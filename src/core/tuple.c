#include "core/tuple.h"

#include "core/tree.h"

#include <stdlib.h>
#include <string.h>

/* Sorted. The characters follow the pointers. */
typedef struct key_list {
    object object;
    const char *names[];
} key_list;

static const object_class key_list_class = {"keys", NULL};

static void destroy_tuple(object *o) {
    tuple *t = (tuple *)o;
    for (size_t i = 0; i < t->count; i++) release(t->items[i]);
    release(t->keys);
}

const object_class tuple_class = {"a tuple", destroy_tuple};

static inline bool check_extent(error *e, size_t size, int depth) {
    if (size > MAX_TREE_SIZE)
        return fail(e, CT_ERROR_LIMIT,
                    "a container holds at most %d values, at all depths together", MAX_TREE_SIZE);
    return depth <= MAX_NESTING ||
           fail(e, CT_ERROR_LIMIT, "containers nest over %d deep", MAX_NESTING);
}

tuple *tuple_new(ct_context *ct, size_t capacity) {
    if (!check_extent(context_error(ct), capacity, 1)) return NULL;
    tuple *t = object_new(&ct->env, &tuple_class, sizeof *t + capacity * sizeof(object *));
    if (!t) return NULL;
    t->kind = CT_KIND_TUPLE;
    t->depth = 1;
    return t;
}

tuple *tuple_like(ct_context *ct, const tuple *like) {
    tuple *t = tuple_new(ct, like->count);
    if (!t) return NULL;
    t->kind = like->kind;
    t->keys = retain(like->keys);
    return t;
}

const char *tuple_key(const tuple *t, size_t index) {
    return t->keys ? t->keys->names[index] : NULL;
}

bool tuples_match(const tuple *a, const tuple *b) {
    if (a->kind != b->kind || a->count != b->count) return false;
    for (size_t i = 0; a->keys != b->keys && i < a->count; i++)
        if (strcmp(a->keys->names[i], b->keys->names[i]) != 0) return false;
    return true;
}

tuple *tuple_add(tuple *t, void *owned) {
    if (!t || !owned) {
        release(t);
        release(owned);
        return NULL;
    }
    t->items[t->count++] = owned;
    t->size += 1 + (children_of(owned) ? children_of(owned)->size : 0);
    if (t->depth <= nesting_of(owned)) t->depth = nesting_of(owned) + 1;
    if (check_extent(&t->object.env->error, t->size, t->depth)) return t;
    release(t);
    return NULL;
}

tuple *tuple_of_handles(ct_context *ct, const ct_value *items, size_t count, const char *who) {
    if (!context_ok(ct)) return NULL;
    if (count && !items) {
        ct_fail(ct, CT_ERROR_ARGUMENT, "%s: the array of %zu values is NULL", who, count);
        return NULL;
    }
    tuple *t = tuple_new(ct, count);
    for (size_t i = 0; t && i < count; i++) t = tuple_add(t, retain(handle_get(ct, items[i], who)));
    return t;
}

tuple *tuple_of(ct_context *ct, object *const *items, size_t count) {
    tuple *t = tuple_new(ct, count);
    for (size_t i = 0; i < count; i++) t = tuple_add(t, retain(items[i] ? items[i] : ct->none));
    return t;
}

tuple *tuple_joined(ct_context *ct, const tuple *first, const tuple *second) {
    if (!first || !second) return NULL;
    tuple *all = tuple_new(ct, first->count + second->count);
    for (size_t i = 0; i < first->count; i++) all = tuple_add(all, retain(first->items[i]));
    for (size_t i = 0; i < second->count; i++) all = tuple_add(all, retain(second->items[i]));
    return all;
}

tuple *tuple_pair(ct_context *ct, void *first, void *second) {
    return tuple_add(tuple_add(tuple_new(ct, 2), first), second);
}

ct_value ct_tuple(ct_context *ct, const ct_value *items, size_t count) {
    return handle_new(ct, tuple_of_handles(ct, items, count, "tuple"));
}

ct_value ct_pair(ct_value first, ct_value second) {
    return ct_tuple(context_of(first, second), (ct_value[]){first, second}, 2);
}

ct_value ct_list(ct_context *ct, const ct_value *items, size_t count) {
    tuple *t = tuple_of_handles(ct, items, count, "list");
    if (t) t->kind = CT_KIND_LIST;
    return handle_new(ct, t);
}

typedef struct entry {
    const char *key;
    object *item;
} entry;

static int by_key(const void *a, const void *b) {
    return strcmp(((const entry *)a)->key, ((const entry *)b)->key);
}

static key_list *copy_keys(ct_context *ct, const entry *entries, size_t count) {
    size_t bytes = 0;
    for (size_t i = 0; i < count; i++) {
        if (i && !by_key(&entries[i - 1], &entries[i])) {
            ct_fail(ct, CT_ERROR_ARGUMENT, "dict: the key \"%s\" is there twice", entries[i].key);
            return NULL;
        }
        bytes += strlen(entries[i].key) + 1;
    }
    key_list *keys =
        object_new(&ct->env, &key_list_class, sizeof *keys + count * sizeof(char *) + bytes);
    char *next = keys ? (char *)&keys->names[count] : NULL;
    for (size_t i = 0; next && i < count; i++) {
        keys->names[i] = next;
        next = stpcpy(next, entries[i].key) + 1;
    }
    return keys;
}

static void sort_by_keys(ct_context *ct, tuple *t, const char *const *keys, entry *entries) {
    for (size_t i = 0; i < t->count; i++) {
        if (!keys || !keys[i]) {
            ct_fail(ct, CT_ERROR_ARGUMENT, "dict: key %zu is NULL", i);
            return;
        }
        entries[i] = (entry){keys[i], t->items[i]};
    }
    qsort(entries, t->count, sizeof *entries, by_key);
    for (size_t i = 0; i < t->count; i++) t->items[i] = entries[i].item;
    t->kind = CT_KIND_DICT;
    t->keys = copy_keys(ct, entries, t->count);
}

ct_value ct_dict(ct_context *ct, const char *const *keys, const ct_value *items, size_t count) {
    tuple *t = tuple_of_handles(ct, items, count, "dict");
    entry *entries = ct_alloc(ct, count, sizeof *entries);
    if (t && entries) sort_by_keys(ct, t, keys, entries);
    ct_free(ct, entries);
    return handle_new(ct, t);
}

static const tuple *get_dict(ct_value handle, const char *who) {
    const tuple *t = handle_get_as(handle.context, handle, &tuple_class, who);
    if (!t || t->keys) return t;
    ct_fail(handle.context, CT_ERROR_ARGUMENT, "%s: expected a dictionary, but this has no keys",
            who);
    return NULL;
}

static int is_key(const void *key, const void *name) {
    return strcmp(key, *(const char *const *)name);
}

ct_value ct_get(ct_value dict, const char *key) {
    const tuple *t = get_dict(dict, "get");
    const char **found =
        t && key ? bsearch(key, t->keys->names, t->count, sizeof(char *), is_key) : NULL;
    if (found) return ct_at(dict, (size_t)(found - t->keys->names));
    return ct_fail(dict.context, CT_ERROR_INDEX, "get: the dictionary has no key \"%s\"",
                   key ? key : "(NULL)");
}

const char *ct_dict_key(ct_value dict, size_t index) {
    const tuple *t = get_dict(dict, "dict_key");
    if (t && index < t->count) return t->keys->names[index];
    ct_fail(dict.context, CT_ERROR_INDEX, "dict_key: the dictionary has no key number %zu", index);
    return "";
}

size_t ct_length(ct_value handle) {
    const tuple *t = handle_get_as(handle.context, handle, &tuple_class, "length");
    return t ? t->count : 0;
}

ct_value ct_at(ct_value handle, size_t index) {
    ct_context *ct = handle.context;
    const tuple *t = handle_get_as(ct, handle, &tuple_class, "at");
    if (!t) return poison(ct);
    if (index >= t->count)
        return ct_fail(ct, CT_ERROR_INDEX, "at: a tuple of %zu values has no item %zu", t->count,
                       index);
    return handle_new(ct, retain(t->items[index]));
}
