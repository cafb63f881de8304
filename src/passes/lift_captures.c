/* Makes what a branch, loop or block captures into further inputs, so that a back end sees each
 * region as a program of its own. Constants are copied in instead. */
#include "ops/blocks.h"
#include "passes/pass.h"

static bool lift(ir_node *node, void *user) {
    pass_state *p = user;
    if (!has_procedures(node)) return true;
    map captured = {.arena = &p->scratch};
    for (int i = 0; i < node->regions.count; i++)
        if (!ir_captures(ir_region_of(node, i), &captured)) return false;
    p->changed |= map_count(&captured) > 0;
    for (int i = 0; i < map_count(&captured); i++)
        if (!literal_of(map_key(&captured, i)) && !ir_add_input(node, map_key(&captured, i)))
            return false;

    for (int i = 0; i < node->regions.count; i++) {
        ir_region *r = ir_region_of(node, i);
        map inner = {.arena = &p->scratch};
        for (int j = 0; j < map_count(&captured); j++) {
            ir_value *value = map_key(&captured, j);
            if (literal_of(value) ? !ir_clone_node(value->node, ir_start(r), &inner)
                                  : !map_put(&inner, value, ir_add_param(r, &value->type)))
                return false;
        }
        ir_substitute(r, &inner);
    }
    return true;
}

static void run(pass_state *p) { ir_walk_module(p->module, lift, p); }

const pass pass_lift_captures = {.name = "lift_captures", .run = run, .lowers = true};
