#include "core/tree.h"

#include <stdio.h>

const tuple *children_of(const object *o) {
    return is_a(o, &tuple_class) ? (const tuple *)o : closure_arguments(o);
}

bool nodes_match(const object *a, const object *b) {
    if (a->class != b->class || !children_of(a) || !children_of(b)) return false;
    if (is_a(a, &function_class) && ((const function *)a)->inner != ((const function *)b)->inner)
        return false;
    return tuples_match(children_of(a), children_of(b));
}

/* A node like `node` with other children, which it takes over. */
static object *tree_rebuild(ct_context *ct, const object *node, tuple *owned) {
    if (is_a(node, &tuple_class)) return (object *)owned;
    return (object *)closure_new(ct, ((const function *)node)->inner, owned);
}

object *tree_map(ct_context *ct, object *tree, object *(*change)(object *leaf, void *user),
                 void *user) {
    if (!tree) return NULL;
    const tuple *from = children_of(tree);
    if (!from) return change(tree, user);
    tuple *to = tuple_like(ct, from);
    for (size_t i = 0; to && i < from->count; i++)
        to = tuple_add(to, tree_map(ct, from->items[i], change, user));
    return tree_rebuild(ct, tree, to);
}

bool tree_each(object *tree, bool (*visit)(object *leaf, void *user), void *user) {
    if (!tree) return false;
    const tuple *t = children_of(tree);
    if (!t) return visit(tree, user);
    for (size_t i = 0; i < t->count; i++)
        if (!tree_each(t->items[i], visit, user)) return false;
    return true;
}

/* If there is one, `a` and `b` end at the first nodes that differ. */
static bool find_difference(const object **a, const object **b) {
    if (is_tensor(*a)) return !is_tensor(*b) || !type_equal(type_of(*a), type_of(*b));
    if (!nodes_match(*a, *b)) return *a != *b;
    const tuple *left = children_of(*a), *right = children_of(*b);
    for (size_t i = 0; i < left->count; i++) {
        *a = left->items[i];
        *b = right->items[i];
        if (find_difference(a, b)) return true;
    }
    return false;
}

bool tree_fits(const object *a, const object *b) { return !find_difference(&a, &b); }

static short_text describe(const object *o) {
    if (is_tensor(o)) return type_name(type_of(o));
    short_text d;
    const tuple *t = (const tuple *)o;
    if (is_a(o, &tuple_class)) {
        const char *sequence = t->kind == CT_KIND_LIST ? "list" : "tuple";
        snprintf(d.text, sizeof d.text, "a %s of %zu", t->keys ? "dictionary" : sequence, t->count);
    } else {
        snprintf(d.text, sizeof d.text, "%s", o->class->name);
    }
    return d;
}

static bool differ(ct_context *ct, const object *got, const object *expected, const char *what) {
    bool alike =
        got->class == expected->class && !is_tensor(got) &&
        (!is_a(got, &tuple_class) || children_of(got)->count == children_of(expected)->count);
    return fail(context_error(ct), CT_ERROR_ARGUMENT, "%s: got %s where %s is expected", what,
                describe(got).text, alike ? "another one" : describe(expected).text);
}

bool tree_expect(ct_context *ct, const object *got, const object *expected, const char *what) {
    return got && expected &&
           (!find_difference(&got, &expected) || differ(ct, got, expected, what));
}

object *tree_read(ct_context *ct, object *tree) {
    if (!tree || !is_a(tree, &tuple_class)) return value_of(ct, tree);
    const tuple *from = (tuple *)tree;
    tuple *to = tuple_like(ct, from);
    for (size_t i = 0; to && i < from->count; i++)
        to = tuple_add(to, tree_read(ct, from->items[i]));
    return (object *)to;
}

object *call_and_read(ct_context *ct, function *f, tuple *owned) {
    object *raw = function_call_with(ct, f, owned), *result = tree_read(ct, raw);
    release(raw);
    return result;
}

static object *read_leaf(object *leaf, void *ct) { return value_of(ct, leaf); }

object *tree_read_all(ct_context *ct, object *tree) { return tree_map(ct, tree, read_leaf, ct); }

static bool count_tensor(object *leaf, void *count) {
    *(size_t *)count += is_tensor(leaf);
    return true;
}

static bool add_tensor(object *leaf, void *user) {
    tuple **all = user;
    if (is_tensor(leaf)) *all = tuple_add(*all, retain(leaf));
    return *all;
}

tuple *tree_tensors(ct_context *ct, object *tree) {
    size_t count = 0;
    tuple *all = tree_each(tree, count_tensor, &count) ? tuple_new(ct, count) : NULL;
    if (all) tree_each(tree, add_tensor, &all);
    return all;
}

static object *take_next(object *leaf, void *user) {
    object *const **next = user;
    return retain(is_tensor(leaf) ? *(*next)++ : leaf);
}

object *tree_fill(ct_context *ct, object *tree, object *const **next) {
    return tree_map(ct, tree, take_next, next);
}

bool tree_each_like(ct_context *ct, const object *pattern, object *given, const char *what,
                    pair_visitor visit, void *user) {
    if (!given) return false;
    bool absent = given == ct->none;
    const tuple *children = children_of(pattern);
    if (children) {
        if (!absent && !nodes_match(pattern, given)) return differ(ct, given, pattern, what);
        for (size_t i = 0; i < children->count; i++)
            if (!tree_each_like(ct, children->items[i],
                                absent ? given : children_of(given)->items[i], what, visit, user))
                return false;
        return true;
    }
    if (!is_tensor(pattern)) return true;
    object *value = absent ? NULL : value_of(ct, given);
    bool ok = context_ok(ct) && visit(pattern, value, user);
    release(value);
    return ok;
}

static object *make_param(object *leaf, void *user) {
    ct_context *ct = user;
    if (!is_tensor(leaf)) return retain(leaf);
    return trace_wrap(ct, ir_add_param(ct->trace->at.region, type_of(leaf)));
}

object *tree_params(ct_context *ct, object *tree) { return tree_map(ct, tree, make_param, ct); }

typedef struct lifting {
    ct_context *ct;
    const char *who;
    list *out;
    ir_value *const **next;
    ir_value ***filled;
} lifting;

static object *lift_leaf(object *leaf, void *user) {
    const lifting *l = user;
    return is_tensor(leaf) ? trace_wrap(l->ct, trace_lift(l->ct, leaf, l->who)) : retain(leaf);
}

object *tree_lift(ct_context *ct, object *tree, const char *who) {
    return tree_map(ct, tree, lift_leaf, &(lifting){ct, .who = who});
}

static bool append_leaf(object *leaf, void *user) {
    const lifting *l = user;
    return !is_tensor(leaf) ||
           list_push(trace_arena(l->ct), l->out, trace_lift(l->ct, leaf, l->who));
}

bool tree_values(ct_context *ct, object *tree, list *out, const char *who) {
    return tree_each(tree, append_leaf, &(lifting){ct, who, .out = out});
}

static object *wrap_next(object *leaf, void *user) {
    const lifting *l = user;
    return is_tensor(leaf) ? trace_wrap(l->ct, *(*l->next)++) : retain(leaf);
}

object *tree_wrap(ct_context *ct, object *tree, ir_value *const **next) {
    return tree_map(ct, tree, wrap_next, &(lifting){ct, .next = next});
}

static bool lift_like(const object *expected, object *got, void *user) {
    const lifting *l = user;
    bool fits = got && tree_expect(l->ct, got, expected, l->who);
    *(*l->filled)++ = fits ? trace_lift(l->ct, got, l->who) : NULL;
    return context_ok(l->ct);
}

bool tree_values_like(ct_context *ct, const object *pattern, object *given, ir_value ***next,
                      const char *what) {
    return tree_each_like(ct, pattern, given, what, lift_like,
                          &(lifting){ct, what, .filled = next});
}
