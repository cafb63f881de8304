/* A merge_rows that stays, such as that of a gradient's norm, is a pooled take from the source of
 * its rows, with a bag for each position. */
#include "passes/pass.h"
#include "passes/spread.h"

static bool fuse(ir_node *node, void *user) {
    if (node->op != &op_merge_rows) return true;
    ir_value *ids = node->inputs[0], *rows = node->inputs[1];
    if (!can_be_terms(&rows->type) || type_count(&ids->type) > MOST_ROW_TERMS) return true;
    ir_builder at = ir_before(node);
    ir_value *bags = ir_emit(at, &op_last_positions, &ids, NULL);
    ir_value *sums = emit_pooled_take(at, spread_of(at, rows), bags, type_count(&ids->type));
    if (!sums) return false;
    ir_replace(node->outputs[0], sums);
    ((pass_state *)user)->changed = true;
    return true;
}

static void run(pass_state *p) {
    ir_walk_module(p->module, fuse, p);
    remove_replaced(p);
}

const pass pass_fuse_merges = {.name = "fuse_merges", .run = run};
