/* Removes the nodes that no result depends on. Effects stay, since their token is a result. */
#include "passes/pass.h"

static bool is_live(const ir_node *node, const bool *used) {
    for (int i = 0; i < node->output_count; i++)
        if (used[node->outputs[i]->id]) return true;
    return false;
}

static void sweep(pass_state *p, ir_region *r, bool *used) {
    for (int i = 0; i < r->results.count; i++) used[ir_result(r, i)->id] = true;
    IR_EACH_NODE_BACKWARD (node, r) {
        if (!is_live(node, used)) {
            ir_remove(node);
            p->changed = true;
            continue;
        }
        for (int i = 0; i < node->input_count; i++) used[node->inputs[i]->id] = true;
        for (int i = 0; i < node->op->regions; i++) sweep(p, node->regions[i], used);
    }
}

static void run(pass_state *p) {
    bool *used = ARENA_NEW(&p->scratch, bool, p->module->value_count);
    if (used) sweep(p, p->module->main, used);
}

const pass pass_dead_code = {.name = "dead_code", .run = run};
