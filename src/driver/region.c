#include "driver/region.h"

#include "core/tape.h"

object *call_on(ct_context *ct, function *f, object *argument) {
    return call_and_read(ct, f, tuple_add(tuple_new(ct, 1), retain(argument)));
}

static bool has_no_history(object *leaf, void *user) {
    (void)user;
    return !node_behind(leaf) && !is_a(leaf, &traced_class);
}

static object *cut_history(object *leaf, void *ct) {
    if (!is_a(leaf, &traced_class)) return unrecorded(ct, leaf);
    return trace_wrap(ct, trace_lift(ct, leaf, "call"));
}

object *as_computed(ct_context *ct, object *owned) {
    if (!owned || ct->recording || tree_each(owned, has_no_history, NULL)) return owned;
    object *result = tree_map(ct, owned, cut_history, ct);
    release(owned);
    return result;
}

bool return_tree(ct_context *ct, object *result, const char *who) {
    ir_region *r = ct->trace->at.region;
    return ir_add_result(r, ct->trace->token) && tree_values(ct, result, &r->results, who);
}

/* The tensors of a tree after the trace's token, as the inputs for a node. */
static list effect_inputs(ct_context *ct, object *tree, const char *who) {
    list inputs = {0};
    if (list_push(trace_arena(ct), &inputs, ct->trace->token)) tree_values(ct, tree, &inputs, who);
    return inputs;
}

object *effect_results(ct_context *ct, ir_node *node, object *like) {
    if (!node || ct_failed(ct)) return NULL;
    ct->trace->token = node->outputs[0];
    return tree_wrap(ct, like, &(ir_value *const *){node->outputs + 1});
}

static bool add_output(object *leaf, void *node) {
    return !is_tensor(leaf) || ir_add_output(node, type_of(leaf));
}

ir_node *emit_effect(ct_context *ct, const op_def *op, const void *attrs, object *args,
                     object *result) {
    list inputs = effect_inputs(ct, args, "call");
    ir_node *node =
        ir_emit_declared(ct->trace->at, op, attrs, &inputs, &(list){inputs.items, 1, 1});
    return node && tree_each(result, add_output, node) ? node : NULL;
}

object *declared_result(ct_context *ct, object *declaration, tuple *args) {
    return is_a(declaration, &function_class)
               ? call_and_read(ct, (function *)declaration, retain(args))
               : tree_read(ct, declaration);
}

bool is_as_declared(ct_context *ct, const function *f, const object *result,
                    const object *declared) {
    return result &&
           (tree_expect(ct, result, declared, "the result differs from its declaration") ||
            error_prefix(context_error(ct), "%s", f->name));
}

typedef struct filler {
    ct_context *ct;
    ir_builder at;
} filler;

static object *make_zeros(object *leaf, void *user) {
    const filler *z = user;
    return is_tensor(leaf) ? trace_wrap(z->ct, emit_zeros(z->at, type_of(leaf))) : retain(leaf);
}

object *tree_zeros(ct_context *ct, object *like, ir_builder at) {
    return tree_map(ct, like, make_zeros, &(filler){ct, at});
}
