/* Rewrites of branches, loops and boxes. */
#include "passes/pass.h"

static bool is_empty_box(const ir_value *value) {
    return ir_made_by(value, &op_pack) && !value->node->input_count;
}

static bool take_known_branch(ir_node *node) {
    const literal *l = literal_of(node->inputs[selector_of(node)]);
    int64_t index = l ? load_index(l->type.dtype, l->data, 0) : -1;
    if (index < 0 || index >= node->regions.count) return false;
    ir_splice(node, ir_region_of(node, (int)index));
    return true;
}

/* An output for which every branch gives the same value from outside. */
static bool forward_common_results(ir_node *node) {
    bool changed = false;
    for (int i = node->output_count - 1; i >= 0; i--) {
        ir_value *value = ir_resolve(ir_result(ir_region_of(node, 0), i));
        bool common = !ir_is_inside(value, ir_region_of(node, 0));
        for (int j = 1; j < node->regions.count; j++)
            common &= ir_resolve(ir_result(ir_region_of(node, j), i)) == value;
        if (!common) continue;
        ir_replace(node->outputs[i], value);
        ir_remove_output(node, i);
        for (int j = 0; j < node->regions.count; j++)
            list_remove(&ir_region_of(node, j)->results, i);
        changed = true;
    }
    return changed;
}

/* A carry that no step changes is a capture. */
static bool drop_fixed_carries(ir_node *node) {
    ir_region *body = ir_region_of(node, 0);
    int first = node->op == &op_while ? selector_of(node) + 1 : ir_has_token(node);
    bool changed = false;
    for (int i = carries_of(node) - 1; i >= first; i--) {
        ir_value *result = ir_resolve(ir_result(body, i));
        if (result != ir_param(body, i) && result != node->inputs[i]) continue;
        ir_replace(ir_param(body, i), node->inputs[i]);
        ir_replace(node->outputs[i], node->inputs[i]);
        remove_operand(node, i);
        changed = true;
    }
    return changed;
}

static bool unpack_known_box(ir_node *node) {
    const ir_node *pack = ir_made_by(node->inputs[0], &op_pack);
    if (!pack || (pack->input_count && pack->input_count != node->output_count)) return false;
    /* A place that holds a box where a tensor is wanted stands for zeros. */
    for (int i = 0; i < node->output_count; i++) {
        ir_value *item = pack->input_count ? ir_resolve(pack->inputs[i]) : NULL,
                 *out = node->outputs[i];
        ir_replace(out, item && type_equal(&item->type, &out->type)
                            ? item
                            : emit_zero_cotangent(ir_before(node), &out->type));
    }
    ir_remove(node);
    return true;
}

static bool add_empty_box(ir_node *node) {
    for (int i = 0; i < 2; i++) {
        if (!is_empty_box(node->inputs[i])) continue;
        ir_replace(node->outputs[0], node->inputs[1 - i]);
        ir_remove(node);
        return true;
    }
    return false;
}

/* A constant takes no workspace, and is worth more where it can be seen. */
static bool drop_constant_barrier(ir_node *node) {
    if (!literal_of(node->inputs[0])) return false;
    ir_replace(node->outputs[0], node->inputs[0]);
    ir_remove(node);
    return true;
}

static bool simplify(ir_node *node) {
    if (node->op == &op_barrier) return drop_constant_barrier(node);
    if (node->op == &op_switch) return take_known_branch(node) || forward_common_results(node);
    if (node->op == &op_unpack) return unpack_known_box(node);
    if (node->op == &op_add_boxes) return add_empty_box(node);
    if (!is_loop(node)) return false;
    bool dropped = drop_fixed_carries(node);
    return hoist_invariants(node) || dropped;
}

static bool visit(ir_node *node, void *user) {
    pass_state *p = user;
    ir_refresh(node);
    p->changed |= simplify(node);
    return context_ok(p->ct);
}

static void run(pass_state *p) { ir_walk_module(p->module, visit, p); }

const pass pass_simplify_control = {.name = "simplify_control", .run = run};
