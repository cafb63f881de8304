/* Moving out of loops what is the same at every step. */
#include "ops/control.h"

static bool is_invariant(ir_node *node) {
    if (!node->op->infer || node->op->flags & (OP_EFFECT | OP_FALLIBLE | OP_COLLECTIVE))
        return false;
    ir_refresh(node);
    for (int i = 0; i < node->input_count; i++)
        if (ir_home(node->inputs[i]) == node->parent) return false;
    return true;
}

bool hoist_invariants(ir_node *loop) {
    bool moved = false;
    IR_EACH_NODE (node, ir_region_of(loop, 0)) {
        if (!is_invariant(node)) continue;
        ir_move(node, ir_before(loop));
        moved = true;
    }
    return moved;
}

static bool hoist(ir_node *node, void *user) {
    (void)user;
    if (is_loop(node)) hoist_invariants(node);
    return true;
}

void hoist_all_invariants(ir_region *r) { ir_walk(r, hoist, NULL); }
