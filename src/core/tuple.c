#include "core/tuple.h"

#include "core/function.h"
#include "core/tensor.h"

static void destroy_tuple(object *o) {
    tuple *t = (tuple *)o;
    for (size_t i = 0; i < t->count; i++) release(t->items[i]);
}

const object_class tuple_class = {"a tuple", destroy_tuple};

static void too_large(env *e) {
    fail(&e->error, CT_ERROR_LIMIT, "tuple: a tuple holds at most %d values, nested %d deep",
         MAX_TREE_SIZE, MAX_NESTING);
}

tuple *tuple_new(ct_context *ct, size_t capacity) {
    if (capacity > MAX_TREE_SIZE) {
        too_large(&ct->env);
        return NULL;
    }
    tuple *t = object_new(&ct->env, &tuple_class, sizeof *t + capacity * sizeof(object *));
    if (t) t->depth = 1;
    return t;
}

tuple *tuple_add(tuple *t, void *owned) {
    if (!t || !owned) {
        release(t);
        release(owned);
        return NULL;
    }
    t->items[t->count++] = owned;
    t->size += 1 + (is_a(owned, &tuple_class) ? ((tuple *)owned)->size : 0);
    if (t->depth <= nesting_of(owned)) t->depth = nesting_of(owned) + 1;
    if (t->size <= MAX_TREE_SIZE && t->depth <= MAX_NESTING) return t;
    too_large(t->object.env);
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

tuple *tuple_pair(ct_context *ct, void *first, void *second) {
    return tuple_add(tuple_add(tuple_new(ct, 2), first), second);
}

object *tree_map(ct_context *ct, object *tree, object *(*map)(object *leaf, void *user),
                 void *user) {
    if (!is_a(tree, &tuple_class)) return map(tree, user);
    const tuple *from = (tuple *)tree;
    tuple *to = tuple_new(ct, from->count);
    for (size_t i = 0; to && i < from->count; i++)
        to = tuple_add(to, tree_map(ct, from->items[i], map, user));
    return (object *)to;
}

bool tree_each(object *tree, bool (*visit)(object *leaf, void *user), void *user) {
    if (!is_a(tree, &tuple_class)) return visit(tree, user);
    const tuple *t = (tuple *)tree;
    for (size_t i = 0; i < t->count; i++)
        if (!tree_each(t->items[i], visit, user)) return false;
    return true;
}

ct_value ct_tuple(ct_context *ct, const ct_value *items, size_t count) {
    return handle_new(ct, tuple_of_handles(ct, items, count, "tuple"));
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
