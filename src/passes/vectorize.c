/* Finds the vmaps that can run all their samples at once, innermost first, and makes their bodies
 * fit for that. Any other stays the scan that it was traced as. */
#include "passes/vectorize.h"

static map empty_map(pass_state *p) { return (map){.arena = &p->scratch}; }

/* ---- Derivatives inside a vmap ---- */

/* The backward pass of a branch or a while would take a box whose form differs between samples.
 * A user's rule may bring either. */
static bool is_straight(ir_node *node, void *user) {
    (void)user;
    return node->op != &op_switch && node->op != &op_while && node->op != &op_custom;
}

/* The functions that this copies may still hold vjp nodes, so no later promotion may reuse them. */
static bool promote_apart(pass_state *p, ir_region *r, map *reads) {
    map known = p->promoted;
    p->promoted = empty_map(p);
    bool ok = promote_variables(p, r, reads);
    p->promoted = known;
    return ok;
}

/* Makes a vjp take its variables' values, of which each sample can then have its own. */
static bool take_values(pass_state *p, ir_node *vjp) {
    ir_region *r = ir_region_of(vjp, 0);
    vjp_attrs *attrs = vjp->attrs;
    map reads = empty_map(p), gradients = empty_map(p);
    ir_refresh(vjp);
    if (attrs->variables && !promote_apart(p, r, &reads)) return false;
    for (; attrs->variables; attrs->variables--) {
        int at = r->params.count;
        ir_value *place = vjp->inputs[at], *gradient = vjp->outputs[r->results.count + at - 1];
        const ir_node *read =
            ir_emit_node(ir_before(vjp), &op_read, (ir_value *[]){vjp->inputs[0], place}, NULL);
        ir_value *param = read ? ir_add_param(r, &read->outputs[1]->type) : NULL;
        if (!param) return false;
        vjp->inputs[0] = read->outputs[0];
        vjp->inputs[at] = read->outputs[1];
        if (map_get(&gradients, place))
            ir_replace(gradient, map_get(&gradients, place));
        else if (map_put(&gradients, place, gradient) && map_get(&reads, place))
            ir_replace(map_get(&reads, place), param);
    }
    return context_ok(p->ct);
}

typedef struct preparer {
    pass_state *p;
    map seen; /* A set of functions. */
} preparer;

static bool prepare_region(preparer *pr, ir_region *r);

/* A derivative is expanded now if it can be, so that its weights stay shared. Otherwise it becomes
 * the derivative of the mapped region, with respect to a copy of them for each sample. */
static bool prepare(ir_node *node, void *user) {
    preparer *pr = user;
    ir_function *callee = ir_callee(node);
    if (callee && !map_get(&pr->seen, callee))
        return map_add(&pr->seen, callee) && prepare_region(pr, callee->body);
    if (node->op != &op_vjp) return true;
    map callees = empty_map(pr->p);
    bool straight = ir_walk_reached(ir_region_of(node, 0), &callees, is_straight, NULL);
    return context_ok(pr->p->ct) && (straight ? expand_vjp : take_values)(pr->p, node);
}

static bool prepare_region(preparer *pr, ir_region *r) {
    if (!ir_walk(r, prepare, pr)) return false;
    ir_refresh_all(r);
    return true;
}

/* ---- What stays a loop ---- */

/* Only a loop keeps the samples' effects in their order. */
static bool only_reads(ir_node *node, void *user) {
    (void)user;
    if (node->op->flags & OP_COLLECTIVE) return false;
    return !ir_has_token(node) || node->op == &op_read || node->regions.count || ir_callee(node);
}

/* A tensor needs room for it, and a box one form for all samples. */
static bool takes_an_axis(ir_node *node, void *user) {
    for (int i = 0; i < node->input_count + node->output_count; i++)
        if (operand_shape(node, i)->rank == MAX_RANK) return false;
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i]->type.kind == TYPE_BOX && !is_straight(node, user)) return false;
    return true;
}

/* Each level of such a recursion would add an axis. */
static bool calls_its_function(const ir_node *node, const map *callees) {
    const ir_region *root = node->parent;
    while (root->owner) root = root->owner->parent;
    for (int i = 0; i < map_count(callees); i++)
        if (((const ir_function *)map_key(callees, i))->body == root) return true;
    return false;
}

/* ---- Which values are mapped ---- */

typedef struct sources {
    flow_set mapped, live;
} sources;

static bool mark_source(ir_node *node, void *user) {
    const sources *s = user;
    if (node->op == &op_pack) flow_add(s->mapped, node->outputs[0]);
    if (node->op != &op_vjp) return true;
    /* A table whose gradient is row-sparse has a dense one too, which nothing uses. */
    const ir_region *r = ir_region_of(node, 0);
    for (int i = 1; i < r->params.count; i++)
        if (flow_has(s->live, node->outputs[r->results.count + i - 1]))
            flow_add(s->mapped, ir_param(r, i));
    for (int i = 1; i < node->output_count; i++) flow_add(s->mapped, node->outputs[i]);
    return true;
}

static flow_set find_mapped(ir_region *body, map *callees) {
    sources s = {flow_start(body->module, FLOW_MAPPED), flow_start(body->module, FLOW_LIVE)};
    for (int i = 0; i < body->results.count; i++) flow_add(s.live, ir_result(body, i));
    propagate(s.live, body, callees);
    for (int i = 1; i < body->params.count; i++) flow_add(s.mapped, ir_param(body, i));
    ir_walk_reached(body, callees, mark_source, &s);
    propagate(s.mapped, body, callees);
    return s.mapped;
}

/* ---- The pass ---- */

static bool vectorize_region(pass_state *p, ir_region *r);

static void vectorize(pass_state *p, ir_node *scan) {
    ir_region *body = ir_region_of(scan, 0);
    map called = empty_map(p), callees = empty_map(p);
    if (!loop_of(scan)->length || !ir_walk_reached(body, &called, only_reads, NULL) ||
        calls_its_function(scan, &called))
        return;
    for (int i = 0; i < map_count(&called); i++)
        if (!vectorize_region(p, ((ir_function *)map_key(&called, i))->body)) return;
    ir_refresh(scan);
    if (!prepare_region(&(preparer){p, empty_map(p)}, body) ||
        !ir_walk_reached(body, &callees, takes_an_axis, NULL))
        return;
    mapper m = {p->ct, loop_of(scan)->length, find_mapped(body, &callees), .copies = empty_map(p)};
    map_scan(&m, scan, &callees);
    ir_remove(scan);
}

static bool visit(ir_node *node, void *user) {
    pass_state *p = user;
    if (node->op != &op_scan || !loop_of(node)->mapped) return true;
    loop_of(node)->mapped = false;
    p->changed = true;
    if (ir_has_token(node) && carries_of(node) == 1) vectorize(p, node);
    return context_ok(p->ct);
}

static bool vectorize_region(pass_state *p, ir_region *r) { return ir_walk(r, visit, p); }

bool vectorize_from(pass_state *p, ir_region *r, int first) {
    if (p->how->plain || is_switched_off(p, &pass_vectorize)) return true;
    const list *functions = &p->module->functions;
    bool ok = vectorize_region(p, r);
    for (int i = first; ok && i < functions->count; i++) {
        ir_region *body = ((ir_function *)functions->items[i])->body;
        ok = vectorize_region(p, body);
        ir_refresh_all(body);
    }
    return ok;
}

static void run(pass_state *p) { vectorize_from(p, p->module->main, 0); }

const pass pass_vectorize = {.name = "vectorize", .run = run};
