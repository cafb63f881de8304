/* How values depend on one another, through regions and calls. */
#include "ops/control.h"

typedef struct flow {
    flow_set set;
    bool changed;
    int depth; /* Of the calls being followed. */
} flow;

static bool follows_gradients(const flow *f) {
    return f->set.kind == FLOW_ACTIVE || f->set.kind == FLOW_USEFUL;
}

static bool can_hold(const flow *f, const ir_type *type) {
    if (follows_gradients(f)) return type_has_cotangent(type);
    return f->set.kind == FLOW_LIVE || type->kind != TYPE_TOKEN;
}

static bool mark(ir_value *value, void *user) {
    flow *f = user;
    if (flow_has(f->set, value) || !can_hold(f, &value->type)) return true;
    flow_add(f->set, value);
    f->changed = true;
    return true;
}

static bool is_unmarked(ir_value *value, void *user) {
    return !flow_has(((flow *)user)->set, value);
}

static bool any_marked(const flow *f, ir_value *const *values, int count) {
    for (int i = 0; i < count; i++)
        if (flow_has(f->set, values[i])) return true;
    return false;
}

/* `to` gets its value from `from`. */
static void connect(flow *f, ir_value *from, ir_value *to) {
    bool forward = flows_forward(f->set);
    if (flow_has(f->set, forward ? from : to)) mark(forward ? to : from, f);
}

/* All that a switch or a while gives depends on its selector, though not differentiably. */
static void connect_selector(flow *f, const ir_node *node, const ir_region *r) {
    ir_value *selector = ir_param(r, selector_of(node));
    if (f->set.kind == FLOW_LIVE) mark(selector, f);
    for (int i = 0; f->set.kind == FLOW_MAPPED && i < node->output_count; i++)
        connect(f, selector, node->op == &op_while ? ir_param(r, i) : node->outputs[i]);
}

static void connect_region(flow *f, const ir_node *node, const ir_region *r) {
    for (int i = 0; i < node->output_count; i++) {
        if (i < carries_of(node)) {
            connect(f, ir_param(r, i), node->outputs[i]);
            connect(f, ir_result(r, i), ir_param(r, i));
            connect(f, ir_param(r, i), node->outputs[i]);
        } else {
            connect(f, ir_result(r, i), node->outputs[i]);
        }
    }
    if (node->op == &op_switch || node->op == &op_while) connect_selector(f, node, r);
    for (int i = 0; i < node->input_count; i++) connect(f, node->inputs[i], ir_param(r, i));
}

static void visit_region(flow *f, ir_region *r);

/* Whether the set gets from outside to what the region of an opaque node computes. */
static bool reaches_results(flow *f, const ir_node *node, ir_region *r) {
    if (f->set.kind == FLOW_ACTIVE) return !ir_each_capture(r, is_unmarked, f);
    for (int i = 0; i < r->params.count; i++) connect(f, node->inputs[i], ir_param(r, i));
    visit_region(f, r);
    for (int i = 0; i < r->results.count; i++)
        if (flow_has(f->set, ir_result(r, i))) return true;
    return false;
}

/* Any output may depend on any input, and on anything that a region captures. */
static void visit_opaque(flow *f, const ir_node *node) {
    if (follows_gradients(f) && node->op->flags & OP_NO_GRADIENT) return;
    if (flows_forward(f->set)) {
        bool reached = any_marked(f, node->inputs, node->input_count);
        for (int i = 0; i < node->regions.count; i++)
            reached |= reaches_results(f, node, ir_region_of(node, i));
        for (int i = 0; reached && i < node->output_count; i++) mark(node->outputs[i], f);
        return;
    }
    for (int i = 0; i < node->input_count; i++) mark(node->inputs[i], f);
    for (int i = 0; i < node->regions.count; i++) {
        ir_region *r = ir_region_of(node, i);
        ir_each_capture(r, mark, f);
        if (f->set.kind != FLOW_LIVE) continue;
        for (int j = 0; j < r->results.count; j++) mark(ir_result(r, j), f);
        visit_region(f, r);
    }
}

/* Whatever holds an exchange is live by its token. */
static bool matters_to_other_ranks(const flow *f, ir_node *node) {
    if (f->set.kind == FLOW_LIVE) return op_is_exchange(node->op);
    return follows_gradients(f) && exchanges_floats(node);
}

static void visit_node(flow *f, ir_node *node) {
    bool matters = matters_to_other_ranks(f, node);
    if (!matters && !flows_forward(f->set) && !any_marked(f, node->outputs, node->output_count))
        return;
    if (ir_callee(node)) {
        connect_region(f, node, ir_callee(node)->body);
    } else if (is_control(node)) {
        for (int i = 0; i < node->regions.count; i++) {
            connect_region(f, node, ir_region_of(node, i));
            visit_region(f, ir_region_of(node, i));
            connect_region(f, node, ir_region_of(node, i));
        }
    } else {
        for (int i = 0; matters && i < node->output_count; i++) mark(node->outputs[i], f);
        visit_opaque(f, node);
    }
}

static void visit_region(flow *f, ir_region *r) {
    bool forward = flows_forward(f->set);
    for (ir_node *node = forward ? r->first : r->last; node;
         node = forward ? node->next : node->previous) {
        /* With its function followed at once, a chain of calls settles in one round. */
        bool changed = f->changed;
        f->changed = false;
        visit_node(f, node);
        if (f->changed && ir_callee(node) && f->depth < MAX_REGION_DEPTH) {
            f->depth++;
            visit_region(f, ir_callee(node)->body);
            f->depth--;
            visit_node(f, node);
        }
        f->changed |= changed;
    }
}

void propagate(flow_set s, ir_region *root, const map *callees) {
    flow f = {s, .changed = true};
    while (f.changed) {
        f.changed = false;
        visit_region(&f, root);
        for (int i = 0; i < map_count(callees); i++)
            visit_region(&f, ((ir_function *)map_key(callees, i))->body);
    }
}
