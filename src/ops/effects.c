/* What a node does besides giving its results, in its regions and callees too. */
#include "ops/control.h"

static bool is_quiet(ir_node *node, void *seen) {
    ir_function *callee = ir_callee(node);
    if (callee && !map_get(seen, callee))
        return map_add(seen, callee) && ir_walk(callee->body, is_quiet, seen);
    return !(node->op->flags & OP_EFFECT) && (node->op != &op_host || !ir_has_token(node));
}

bool has_effects(ir_node *node, arena *scratch) {
    if (!ir_has_token(node)) return false;
    map seen = {.arena = scratch};
    for (int i = 0; i < node->regions.count; i++)
        if (!ir_walk(ir_region_of(node, i), is_quiet, &seen)) return true;
    return !is_quiet(node, &seen);
}

static bool keeps_floats(ir_node *node, void *user) {
    (void)user;
    return !op_is_exchange(node->op) || !type_is_float(&node->outputs[0]->type);
}

bool region_exchanges_floats(ir_region *r) {
    if (!r->module->has_exchanges) return false;
    arena scratch = {.env = r->module->object.env};
    bool found = !ir_walk_reached(r, &(map){.arena = &scratch}, keeps_floats, NULL);
    arena_free(&scratch);
    return found;
}

bool exchanges_floats(ir_node *node) {
    if (ir_callee(node)) return region_exchanges_floats(ir_callee(node)->body);
    for (int i = 0; i < node->regions.count; i++)
        if (region_exchanges_floats(ir_region_of(node, i))) return true;
    return !keeps_floats(node, NULL);
}
