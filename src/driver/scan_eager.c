/* A scan outside a trace. Each step's input is a part of the whole, with no copy. On the tape all
 * the parts of a tensor are outputs of one node, so the backward pass joins their gradients once.
 */
#include "core/tape.h"
#include "driver/scan.h"

/* A new reference to the stack of the objects, with zeros for no value. One must be a tensor. */
static object *stack_objects(ct_context *ct, object *const *parts, size_t count) {
    ct_tensor *handles = ct_alloc(ct, count, sizeof *handles), zeros = CT_NONE;
    if (!handles) return NULL;
    ct_scope scope = ct_scope_open(ct);
    size_t some = 0;
    for (size_t i = 0; i < count; i++) {
        handles[i] = handle_new(ct, retain(parts[i]));
        if (handles[i].context) some = i;
    }
    for (size_t i = 0; i < count; i++) {
        if (!handles[i].context && !zeros.context) zeros = ct_zeros_like(handles[some]);
        if (!handles[i].context) handles[i] = zeros;
    }
    object *stack = operand_get(ct, ct_stack(handles, count, 0), "scan");
    ct_scope_close(scope);
    ct_free(ct, handles);
    return stack;
}

static bool unstack_backward(ct_context *ct, const tape_node *node, tuple *args, const bool *needs,
                             object **gradients) {
    (void)needs;
    size_t count = (size_t)node->form.output_count;
    return (gradients[0] = stack_objects(ct, args->items + count, count));
}

typedef struct runner {
    ct_context *ct;
    int64_t length, position;
    tuple *inputs;     /* The tensors. */
    tape_node **nodes; /* For each, if it is recorded. */
    size_t next;
    /* The outputs' tensors, with all the positions of one together. */
    object **outputs;
    object *first_output;
    size_t output_count;
} runner;

static bool add_nodes(runner *r) {
    r->nodes = ct_alloc(r->ct, r->inputs->count, sizeof(tape_node *));
    for (size_t i = 0; r->nodes && i < r->inputs->count; i++) {
        object *input = r->inputs->items[i];
        if (is_a(input, &traced_class)) return trace_owns(r->ct, (traced *)input, "scan");
        if (!r->ct->recording || !node_behind(input)) continue;
        if (r->length > MAX_TREE_SIZE / 2)
            return fail(context_error(r->ct), CT_ERROR_LIMIT,
                        "scan: over %d steps are too many to record one by one; use ct_jit",
                        MAX_TREE_SIZE / 2);
        r->nodes[i] = node_new(r->ct, &(node_form){"scan", unstack_backward, .input_count = 1,
                                                   .output_count = (int)r->length});
        if (r->nodes[i]) node_connect(r->nodes[i], 0, input);
    }
    return context_ok(r->ct);
}

static object *take_part(object *leaf, void *user) {
    runner *r = user;
    if (!is_tensor(leaf)) return retain(leaf);
    tensor *whole = (tensor *)leaf;
    ir_type type = type_unstacked(&whole->type);
    tensor *part = tensor_alias(r->ct, whole, &type);
    tape_node *node = r->nodes[r->next++];
    if (!part) return NULL;
    part->data = (char *)part->data + (size_t)r->position * type_bytes(&type);
    part->origin = (tape_edge){retain(node), (int)r->position};
    return &part->object;
}

static bool keep_output(runner *r, object *output) {
    tuple *tensors = tree_tensors(r->ct, output);
    if (tensors && !r->first_output) {
        r->first_output = retain(output);
        r->outputs = ct_alloc(r->ct, (size_t)r->length, tensors->count * sizeof(object *));
        r->output_count = r->outputs ? tensors->count : 0;
    }
    bool ok = tensors && r->outputs &&
              tree_expect(r->ct, output, r->first_output, "scan: the body changes its output");
    for (size_t i = 0; ok && i < r->output_count; i++)
        r->outputs[i * (size_t)r->length + (size_t)r->position] = retain(tensors->items[i]);
    release(tensors);
    return ok;
}

static object *stack_output(object *leaf, void *user) {
    runner *r = user;
    if (!is_tensor(leaf)) return retain(leaf);
    return stack_objects(r->ct, r->outputs + r->next++ * (size_t)r->length, (size_t)r->length);
}

static object *run_steps(runner *r, const tuple *args, bool reverse) {
    ct_context *ct = r->ct;
    object *state = retain(args->items[1]);
    for (int64_t step = 0; state && step < r->length; step++) {
        r->position = reverse ? r->length - 1 - step : step;
        r->next = 0;
        tuple *pair = scan_step(ct, (function *)args->items[0], state,
                                tree_map(ct, args->items[2], take_part, r));
        release(state);
        state = pair && keep_output(r, pair->items[1]) ? retain(pair->items[0]) : NULL;
        release(pair);
    }
    r->next = 0;
    return state ? (object *)tuple_pair(ct, state, tree_map(ct, r->first_output, stack_output, r))
                 : NULL;
}

object *scan_at_once(ct_context *ct, tuple *args, const ct_scan_options *options) {
    runner r = {ct, options->length, .inputs = tree_tensors(ct, args->items[2])};
    object *result = r.inputs && add_nodes(&r) ? run_steps(&r, args, options->reverse) : NULL;
    for (size_t i = 0; r.inputs && r.nodes && i < r.inputs->count; i++) node_release(r.nodes[i]);
    release_all(r.outputs, r.output_count * (size_t)r.length);
    ct_free(ct, r.outputs);
    ct_free(ct, r.nodes);
    release(r.first_output);
    release(r.inputs);
    return result;
}
