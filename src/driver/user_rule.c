/* Calling a gradient rule of the user's, in a trace or on the tape. */
#include "autodiff/rule.h"
#include "driver/recording.h"
#include "driver/region.h"

typedef struct argument_walk {
    ct_context *ct;
    const user_rule_call *call;
    object **gradients;
    int next;
} argument_walk;

/* A copy of the tensor for which ct_needs_gradient is false. */
static object *marked_unneeded(ct_context *ct, object *o) {
    if (is_a(o, &traced_class)) {
        traced *copy = (traced *)trace_wrap(ct, ((traced *)o)->value);
        if (copy) copy->unneeded = true;
        return (object *)copy;
    }
    tape_edge origin = ((tensor *)o)->origin;
    if (!origin.node) return retain(o);
    tensor *copy = (tensor *)node_output(origin.node, origin.output, o);
    if (copy) copy->unneeded = true;
    return (object *)copy;
}

static object *mark_argument(object *leaf, void *user) {
    argument_walk *w = user;
    return is_tensor(leaf) && !w->call->needs[w->next++] ? marked_unneeded(w->ct, leaf)
                                                         : retain(leaf);
}

static const char misfit[] = "its gradient rule must give a tuple like the arguments";

/* Whether the gradient differs from its argument only in its float type, or in having the shape of
 * a result that the argument was broadcast to. Any other misfit is more likely a mistake. */
static bool is_adjustable(const ir_type *got, const ir_type *argument, const ir_type *result) {
    if (!got || !type_is_float(got) || !type_is_float(argument)) return false;
    if (shape_equal(&got->shape, &argument->shape)) return got->dtype != argument->dtype;
    return result && shape_equal(&got->shape, &result->shape) &&
           shape_broadcasts_to(&argument->shape, &got->shape);
}

static object *fit_gradient(const argument_walk *w, object *gradient, const object *argument) {
    ct_context *ct = w->ct;
    const ir_type *wanted = type_of(argument);
    if (!is_adjustable(type_of(gradient), wanted, type_of(w->call->result)))
        return tree_expect(ct, gradient, argument, misfit) ? retain(gradient) : NULL;
    ct_scope scope = ct_scope_open(ct);
    ct_tensor summed = sum_to_shape(handle_new(ct, retain(gradient)), &wanted->shape);
    object *fitted = operand_get(ct, ct_cast(summed, wanted->dtype), misfit);
    ct_scope_close(scope);
    return fitted;
}

static bool take_gradient(const object *argument, object *given, void *user) {
    argument_walk *w = user;
    if (given) w->gradients[w->next] = fit_gradient(w, given, argument);
    w->next++;
    return context_ok(w->ct);
}

bool run_user_rule(ct_context *ct, const user_rule_call *call, object **gradients) {
    argument_walk w = {ct, call, gradients, 0};
    tuple *args = tuple_add(tuple_new(ct, 3), tree_map(ct, call->args, mark_argument, &w));
    args = tuple_add(tuple_add(args, retain(call->result)), retain(call->cotangent));
    bool recording = ct->recording; /* As for a hook. */
    object *given = function_call_with(ct, call->rule, args);
    ct->recording = recording;
    w.next = 0;
    bool ok = tree_each_like(ct, call->args, given, misfit, take_gradient, &w);
    release(given);
    return ok || error_prefix(context_error(ct), "%s", call->name);
}

/* A node's inputs are the arguments' tensors, and then the results as the function gave them: one
 * that is on the tape has come from a capture. It saves these, and its outputs: */
enum { SAVED_RULE, SAVED_ARGS, SAVED_RESULT, SAVED_COUNT };

static object *zeros_like(ct_context *ct, const object *o) {
    if (!ct->trace) return (object *)tensor_zeros(ct, type_of(o));
    return trace_wrap(ct, emit_zeros(ct->trace->at, type_of(o)));
}

static object *cotangent_tree(ct_context *ct, const tuple *args, int count) {
    object *const *outputs = args->items + SAVED_COUNT, *const *given = outputs + count;
    tuple *all = tuple_new(ct, (size_t)count);
    for (int i = 0; i < count; i++)
        all = tuple_add(all, given[i] == ct->none ? zeros_like(ct, outputs[i]) : retain(given[i]));
    object *tree =
        all ? tree_fill(ct, args->items[SAVED_RESULT], &(object *const *){all->items}) : NULL;
    release(all);
    return tree;
}

static bool opaque_backward(ct_context *ct, const tape_node *node, tuple *args, const bool *needs,
                            object **gradients) {
    const node_form *form = &node->form;
    if (args->items[SAVED_RULE] == ct->none)
        return fail_without_rule(context_error(ct), form->name);
    for (int i = form->input_count - form->output_count; i < form->input_count; i++)
        if (needs[i]) return fail_past_rule(context_error(ct), form->name);

    user_rule_call call = {
        form->name,
        (function *)args->items[SAVED_RULE],
        args->items[SAVED_ARGS],
        tree_fill(ct, args->items[SAVED_RESULT], &(object *const *){args->items + SAVED_COUNT}),
        cotangent_tree(ct, args, form->output_count),
        needs};
    run_user_rule(ct, &call, gradients);
    release(call.result);
    release(call.cotangent);
    return context_ok(ct);
}

static object *unrecord_leaf(object *leaf, void *ct) { return unrecorded(ct, leaf); }

static bool is_off_tape(object *leaf, void *user) {
    (void)user;
    return !node_behind(leaf);
}

typedef struct output_walk {
    tape_node *node;
    int next;
} output_walk;

static object *record_output(object *leaf, void *user) {
    output_walk *w = user;
    if (!is_a(leaf, &tensor_class)) return retain(leaf);
    w->node->saved[SAVED_COUNT + w->next] = retain(leaf);
    int index = w->next++;
    return type_is_float(type_of(leaf)) ? node_output(w->node, index, leaf) : retain(leaf);
}

static object *add_node(ct_context *ct, function *f, function *rule, tuple *args, object *result,
                        bool is_awaited) {
    tuple *in = tree_tensors(ct, &args->object), *out = tree_tensors(ct, result);
    tape_node *node = in && out ? node_new(ct, &(node_form){f->name, opaque_backward, &f->object,
                                                            (int)(in->count + out->count),
                                                            SAVED_COUNT, (int)out->count})
                                : NULL;
    object *recorded = NULL;
    if (node) {
        if (is_awaited) node_await(node);
        for (size_t i = 0; i < in->count + out->count; i++)
            node_connect(node, (int)i, i < in->count ? in->items[i] : out->items[i - in->count]);
        node->saved[SAVED_RULE] = retain(rule);
        node->saved[SAVED_ARGS] = retain(args);
        node->saved[SAVED_RESULT] = tree_map(ct, result, unrecord_leaf, ct);
        recorded = tree_map(ct, node->saved[SAVED_RESULT], record_output, &(output_walk){node, 0});
    }
    node_release(node);
    release(in);
    release(out);
    return recorded;
}

object *record_opaque(ct_context *ct, function *f, function *rule, tuple *args) {
    uint64_t before = ct->tape.serial;
    set_recording(ct, rule != NULL);
    object *result = call_and_read(ct, f, (tuple *)tree_map(ct, &args->object, unrecord_leaf, ct));
    set_recording(ct, true);
    /* The rule takes the place of the exchanges inside. */
    bool is_awaited = tape_drop_awaited(ct, before);
    if (!result || (!is_awaited && tree_each(&args->object, is_off_tape, NULL) &&
                    tree_each(result, is_off_tape, NULL)))
        return result;
    object *recorded = add_node(ct, f, rule, args, result, is_awaited);
    release(result);
    return recorded;
}
