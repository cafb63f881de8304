/* Branches.
 *
 * Where branches return different functions, the result is a closure over the branch's number and
 * all of those functions, with zeros for the tensors in the ones not taken. Calling it is another
 * switch. So a function never has to be a value in the IR. */
#include "base/float_mode.h"
#include "core/tape.h"
#include "driver/region.h"

static object *switch_on(ct_context *ct, object *index, object *const *functions, size_t count,
                         tuple *args);

/* (index, tuple of functions, arguments...) */
static object *call_choice(ct_context *ct, function *f, tuple *args) {
    (void)f;
    const tuple *functions = (tuple *)args->items[1];
    tuple *rest = tuple_new(ct, args->count - 2);
    for (size_t i = 2; i < args->count; i++) rest = tuple_add(rest, retain(args->items[i]));
    object *result =
        rest ? switch_on(ct, args->items[0], functions->items, functions->count, rest) : NULL;
    release(rest);
    return result;
}

static const function_kind choice_kind = {call_choice, NULL};

/* The trees in here are held by the trace, and their tensors are values of their own branch. */
typedef struct branches {
    ct_context *ct;
    ir_region **regions;
    size_t count;
} branches;

static bool make_choices(const branches *b, object **trees) {
    ct_context *ct = b->ct;
    const function *first = (function *)trees[0];
    object **own = arena_copy(trace_arena(ct), trees, b->count, sizeof(object *));
    function *choice = trace_hold(
        ct, function_new(ct, &choice_kind, sizeof *choice, first->name, first->arity + 2));
    for (size_t k = 0; k < b->count && own && choice; k++) {
        tuple *all = tuple_new(ct, b->count);
        for (size_t j = 0; j < b->count; j++)
            all = tuple_add(all, j == k ? retain(own[j])
                                        : tree_zeros(ct, own[j], ir_end(b->regions[k])));
        object *index = trace_wrap(ct, emit_scalar(ir_end(b->regions[k]), CT_I64, (double)k));
        trees[k] = trace_hold(ct, closure_new(ct, choice, tuple_pair(ct, index, all)));
    }
    return context_ok(ct);
}

static bool unify(const branches *b, object **trees);

static bool unify_items(const branches *b, object **trees) {
    ct_context *ct = b->ct;
    size_t length = ((tuple *)trees[0])->count;
    object **items = ARENA_NEW(trace_arena(ct), object *, b->count * length);
    for (size_t i = 0; items && i < length; i++) {
        for (size_t k = 0; k < b->count; k++)
            items[i * b->count + k] = ((tuple *)trees[k])->items[i];
        if (!unify(b, &items[i * b->count])) return false;
    }
    for (size_t k = 0; items && k < b->count; k++) {
        tuple *t = tuple_like(ct, (tuple *)trees[k]);
        for (size_t i = 0; i < length; i++) t = tuple_add(t, retain(items[i * b->count + k]));
        trees[k] = trace_hold(ct, t);
    }
    return context_ok(ct);
}

/* Changes the branches' results so that they all have one structure. */
static bool unify(const branches *b, object **trees) {
    bool alike = true, tuples = is_a(trees[0], &tuple_class), functions = true;
    for (size_t k = 0; k < b->count; k++) {
        alike &= tree_fits(trees[0], trees[k]);
        tuples = tuples && nodes_match(trees[0], trees[k]);
        functions = functions && is_a(trees[k], &function_class) &&
                    ((function *)trees[k])->arity == ((function *)trees[0])->arity;
    }
    if (!alike && tuples) return unify_items(b, trees);
    if (!alike && functions) return make_choices(b, trees);
    for (size_t k = 1; k < b->count; k++)
        if (!tree_expect(b->ct, trees[k], trees[0], "the branches' results differ")) return false;
    return true;
}

static object *call_branch(ct_context *ct, object *branch, tuple *args) {
    return call_and_read(ct, (function *)branch, retain(args));
}

static object *trace_branch(ct_context *ct, object *branch, const ir_value *index, tuple *args,
                            ir_region **region) {
    trace t;
    object *result = NULL;
    if (trace_begin_nested(ct, &t) && ir_add_param(t.at.region, &index->type)) {
        result =
            trace_hold(ct, tree_lift(ct, trace_hold(ct, call_branch(ct, branch, args)), "branch"));
        ir_add_result(t.at.region, t.token);
    }
    trace_end(ct, &t);
    *region = t.at.region;
    return result;
}

static bool add_result(object *leaf, void *region) {
    return !is_tensor(leaf) || ir_add_result(region, ((traced *)leaf)->value);
}

static object *trace_switch(ct_context *ct, traced *index, object *const *functions, size_t count,
                            tuple *args) {
    branches b = {ct, ARENA_NEW(trace_arena(ct), ir_region *, count), count};
    object **results = ARENA_NEW(trace_arena(ct), object *, count);
    if (!b.regions || !results) return NULL;
    for (size_t k = 0; k < count; k++) {
        results[k] = trace_branch(ct, functions[k], index->value, args, &b.regions[k]);
        if (!results[k] || ct_failed(ct)) return NULL;
    }
    /* The zeros go into the branches, where no node of this trace could stop their gradient. */
    bool recording = set_recording(ct, true);
    ir_node *node =
        unify(&b, results) ? emit_effect(ct, &op_switch, NULL, &index->object, results[0]) : NULL;
    set_recording(ct, recording);
    for (size_t k = 0; node && k < count; k++)
        if (!tree_each(results[k], add_result, b.regions[k]) || !ir_add_region(node, b.regions[k]))
            return NULL;
    return effect_results(ct, node, results[0]);
}

static object *switch_on(ct_context *ct, object *index, object *const *functions, size_t count,
                         tuple *args) {
    if (is_a(index, &traced_class))
        return trace_owns(ct, (traced *)index, "switch")
                   ? trace_switch(ct, (traced *)index, functions, count, args)
                   : NULL;
    int64_t chosen = tensor_integer((tensor *)index);
    if (!check_branch(context_error(ct), chosen, count)) return NULL;
    return as_computed(ct, call_branch(ct, functions[chosen], args));
}

static ct_value branch(ct_context *ct, const char *who, ct_tensor index, const ct_function *handles,
                       size_t count, ct_value operand) {
    QUIET_FLOATS();
    const ir_type *type = operand_type(ct, index, who);
    if (type && (type_count(type) != 1 || type_is_float(type) || !count))
        ct_fail(ct, CT_ERROR_ARGUMENT,
                "%s: it takes one integer or bool and at least one choice, not %s and %zu", who,
                type_name(type).text, count);
    for (size_t k = 0; handles && k < count; k++)
        handle_get_as(ct, handles[k], &function_class, who);
    tuple *functions = tuple_of_handles(ct, handles, count, who),
          *args = tuple_of_handles(ct, &operand, 1, who);
    object *chooser = operand_get(ct, index, who);
    object *result = ct && functions && args && chooser
                         ? switch_on(ct, chooser, functions->items, count, args)
                         : NULL;
    release(functions);
    release(args);
    release(chooser);
    return handle_new(ct, result);
}

ct_value ct_switch(ct_tensor index, const ct_function *functions, size_t count, ct_value operand) {
    ct_context *ct = index.context || !functions ? index.context : context_among(functions, count);
    return branch(ct, "switch", index, functions, count, operand);
}

ct_value ct_if(ct_tensor condition, ct_function then, ct_function otherwise, ct_value operand) {
    ct_context *ct = context_of(condition, then);
    const ir_type *type = operand_type(ct, condition, "if");
    if (type && (type->dtype != CT_BOOL || type_count(type) != 1))
        return ct_fail(ct, CT_ERROR_ARGUMENT, "if: the condition is %s, not one bool",
                       type_name(type).text);
    return branch(ct, "if", condition, (ct_function[]){otherwise, then}, 2, operand);
}

static ct_value first_argument(const ct_value *args, void *user) {
    (void)user;
    return args[0];
}

ct_value ct_pick(ct_value items, ct_tensor index) {
    ct_context *ct = context_of(items, index);
    const tuple *t = handle_get_as(ct, items, &tuple_class, "pick");
    ct_function *getters = t ? ct_alloc(ct, t->count, sizeof *getters) : NULL;
    if (!getters) return poison(ct);
    ct_scope scope = ct_scope_open(ct);
    ct_function first = ct_function_new(ct, 2, first_argument, NULL, NULL);
    for (size_t i = 0; i < t->count; i++)
        getters[i] = ct_bind(first, (ct_value[]){ct_at(items, i)}, 1);
    ct_value result = branch(ct, "pick", index, getters, t->count, CT_NONE);
    ct_free(ct, getters);
    return ct_scope_return(scope, result);
}
