/* The backward pass of a marked region is a copy of the region, and that copy's backward pass. The
 * copy reads what the region captures through barriers, so no later pass takes it for the first
 * computation. Variables are values by now, and random draws follow from their keys, so only host
 * calls need taking out. */
#include "autodiff/sweep.h"

typedef struct silencer {
    reverser *r;
    map functions; /* A silent copy of each callee that has effects. */
} silencer;

static bool silence(ir_node *node, void *user);

static bool silence_region(silencer *s, ir_region *copy) {
    if (!ir_walk(copy, silence, s)) return false;
    ir_refresh_all(copy);
    return true;
}

static ir_function *silent_copy(silencer *s, const ir_function *f) {
    ir_function *copy = map_get(&s->functions, f);
    if (copy) return copy;
    map copies = {.arena = &s->r->scratch};
    copy = ir_function_new(ir_clone_region(f->body, &copies), f->name);
    inherit_needs(s->r, &copies);
    return map_put(&s->functions, f, copy) && silence_region(s, copy->body) ? copy : NULL;
}

static bool silence(ir_node *node, void *user) {
    silencer *s = user;
    if (ir_callee(node) && has_effects(node, &s->r->scratch))
        return (((call_attrs *)node->attrs)->callee = silent_copy(s, ir_callee(node)));
    if (node->op != &op_host || !ir_has_token(node)) return true;
    ir_replace(node->outputs[0], node->inputs[0]);
    ir_remove_input(node, 0);
    ir_remove_output(node, 0);
    node->op = &op_spent_host;
    if (!node->output_count) ir_remove(node);
    return true;
}

/* Maps each value that the region captures to a new barrier's. */
static bool add_barriers(sweep *s, ir_region *r, map *copies) {
    map captured = {.arena = &s->r->scratch};
    if (!ir_captures(r, &captured)) return false;
    for (int i = 0; i < map_count(&captured); i++) {
        list value = {(void *[]){map_key(&captured, i)}, 1, 1};
        const ir_node *barrier = ir_emit_declared(s->at, &op_barrier, NULL, &value, &value);
        if (!barrier || !map_put(copies, barrier->inputs[0], barrier->outputs[0])) return false;
    }
    return true;
}

/* Gives the region that the copy's nodes came from, for its results. */
static ir_region *compute_again(sweep *s, ir_region *r) {
    map copies = {.arena = &s->r->scratch}, token = {.arena = &s->r->scratch};
    ir_region *copy = add_barriers(s, r, &copies) ? ir_clone_region(r, &copies) : NULL;
    if (!copy || !silence_region(&(silencer){s->r, {.arena = &s->r->scratch}}, copy) ||
        !map_put(&token, ir_param(copy, 0), s->token))
        return NULL;
    inherit_needs(s->r, &copies);
    ir_substitute(copy, &token);
    IR_EACH_NODE (node, copy) ir_move(node, s->at);
    s->token = ir_result(copy, 0);
    return copy;
}

static ir_node *node_before(ir_builder at) {
    return at.before ? at.before->previous : at.region->last;
}

void pull_back_recompute(sweep *s, ir_node *node) {
    const ir_node *end = node_before(s->at);
    const ir_region *copy = compute_again(s, ir_region_of(node, 0));
    if (!copy) return;
    ir_node *last = node_before(s->at);
    for (int i = 1; i < node->output_count; i++)
        add_cotangent(s, ir_result(copy, i), cotangent_of(s, node->outputs[i]));
    sweep_until(s, last, end);
}
