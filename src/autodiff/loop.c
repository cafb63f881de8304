/* The backward pass of a loop is a loop of the same kind, run the other way. It carries the
 * cotangents of the forward carries, and a running total for each captured value.
 *
 * A scan's length is known, so it stacks its residuals as further outputs. A while keeps them in a
 * list of boxes, each holding the one before, and its backward loop runs until that list is empty.
 */
#include "autodiff/sweep.h"

typedef struct loop_pair {
    reverser *r;
    ir_node *forward, *backward;
    ir_region *body, *back_body;
} loop_pair;

static bool is_stackable(const loop_pair *p, const ir_value *value) {
    return p->forward->op == &op_scan && value->type.kind == TYPE_TENSOR &&
           value->type.shape.rank < MAX_RANK;
}

/* `values` starts with a place for the list so far. */
static void hand_over_in_list(const loop_pair *p, list *values) {
    int pushed = add_carry(p->forward, emit_pack(ir_before(p->forward), &(list){0}));
    int popped = pushed < 0 ? -1 : add_carry(p->backward, p->forward->outputs[pushed]);
    if (popped < 0) return;
    values->items[0] = ir_param(p->body, pushed);
    p->body->results.items[pushed] = emit_pack(ir_end(p->body), values);
    const ir_node *unpack =
        unpack_residuals(p->r, p->back_body, ir_param(p->back_body, popped), values);
    if (!unpack) return;
    p->back_body->results.items[popped] = unpack->outputs[0];
    if (p->forward->op != &op_while) return;
    p->backward->inputs[1] = emit_has_items(ir_before(p->backward), p->forward->outputs[pushed]);
    p->back_body->results.items[1] = emit_has_items(ir_end(p->back_body), unpack->outputs[0]);
}

static void hand_over(const loop_pair *p) {
    list residuals = find_residuals(p->r, p->body, p->back_body), listed = {0};
    map sliced = {.arena = &p->r->scratch};
    list_push(&p->r->scratch, &listed, p->body);
    for (int i = 0; i < residuals.count && context_ok(p->r->ct); i++) {
        ir_value *value = residuals.items[i];
        if (is_stackable(p, value))
            map_put(&sliced, value, add_sliced(p->backward, stack_of(p->forward, value)));
        else
            list_push(&p->r->scratch, &listed, value);
    }
    if (ct_failed(p->r->ct)) return;
    ir_substitute(p->back_body, &sliced);
    if (p->forward->op == &op_while || listed.count > 1) hand_over_in_list(p, &listed);
}

/* A carry of the backward loop. It enters a step as the cotangent of `seeded`, leaves it as that of
 * `source`, and in the end is that of `target`. */
typedef struct carried {
    ir_value *source, *target;
    int at;
} carried;

static void carry(const loop_pair *p, sweep *inner, list *carries, ir_value *seeded, carried c,
                  ir_value *initial) {
    c.at =
        add_carry(p->backward,
                  initial ? initial : emit_zero_cotangent(ir_before(p->backward), &c.source->type));
    if (c.at < 0) return;
    add_cotangent(inner, seeded, ir_param(p->back_body, c.at));
    list_push(&p->r->scratch, carries, arena_copy(&p->r->scratch, &c, 1, sizeof c));
}

static list seed_step(const loop_pair *p, const sweep *outer, sweep *inner) {
    const ir_node *node = p->forward;
    list carries = {0};
    for (int i = 0; i < carries_of(node); i++)
        if (needs_gradient(p->r, ir_param(p->body, i)))
            carry(p, inner, &carries, ir_result(p->body, i),
                  (carried){ir_param(p->body, i), node->inputs[i], 0},
                  cotangent_of(outer, node->outputs[i]));
    map captured = needed_captures(p->r, node);
    for (int i = 0; i < map_count(&captured); i++) {
        ir_value *value = map_key(&captured, i);
        carry(p, inner, &carries, value, (carried){value, value, 0}, NULL);
    }
    for (int i = carries_of(node); i < node->output_count; i++) {
        ir_value *stacked = cotangent_of(outer, node->outputs[i]);
        if (stacked) add_cotangent(inner, ir_result(p->body, i), add_sliced(p->backward, stacked));
    }
    return carries;
}

static void reverse_loop(sweep *s, ir_node *node) {
    loop_attrs attrs = {.length = loop_of(node)->length,
                        .reverse = node->op == &op_scan && !loop_of(node)->reverse};
    ir_node *back = emit_loop(s->at, node->op, attrs, s->token);
    if (!back ||
        (node->op == &op_while && add_carry(back, emit_scalar(ir_before(back), CT_BOOL, 0)) < 0))
        return;
    loop_pair p = {s->r, node, back, ir_region_of(node, 0), ir_region_of(back, 0)};
    sweep inner = sweep_into(s->r, p.back_body);
    list carries = seed_step(&p, s, &inner);
    if (!sweep_from(&inner, p.body->last)) return;

    p.back_body->results.items[0] = inner.token;
    s->token = back->outputs[0];
    for (int i = 0; i < carries.count; i++) {
        const carried *c = carries.items[i];
        p.back_body->results.items[c->at] = cotangent_or_zero(&inner, c->source);
        add_cotangent(s, c->target, back->outputs[c->at]);
    }
    for (int i = carries_of(node); i < node->input_count; i++)
        add_cotangent(s, node->inputs[i],
                      add_stacked(back, cotangent_of(&inner, ir_param(p.body, i))));
    hand_over(&p);
}

/* A copy of the loop in the backward pass, which stores its steps only while they are needed. */
static ir_node *run_again(sweep *s, ir_node *node) {
    if (has_effects(node, &s->r->scratch))
        ct_fail(
            s->r->ct, CT_ERROR_UNSUPPORTED,
            "grad: a checkpointed loop runs its steps twice, so it cannot print or call the host");
    map copies = {.arena = &s->r->scratch};
    ir_node *copy = ct_failed(s->r->ct) ? NULL : ir_clone_node(node, s->at, &copies);
    if (!copy) return NULL;
    inherit_needs(s->r, &copies);
    loop_of(copy)->recompute = false;
    copy->inputs[0] = s->token;
    s->token = copy->outputs[0];
    for (int i = 0; i < node->output_count; i++)
        add_cotangent(s, copy->outputs[i], cotangent_of(s, node->outputs[i]));
    return copy;
}

void pull_back_loop(sweep *s, ir_node *node) {
    if (loop_of(node)->recompute) node = run_again(s, node);
    if (node) reverse_loop(s, node);
}
