#include "passes/pass.h"

static void strip(pass_state *p, ir_region *r) {
    IR_EACH_NODE (node, r) {
        for (int i = 0; i < node->op->regions; i++) strip(p, node->regions[i]);
        if (node->op != &op_stop_gradient) continue;
        ir_replace(node->outputs[0], node->inputs[0]);
        ir_remove(node);
        p->changed = true;
    }
}

static void run(pass_state *p) { strip(p, p->module->main); }

const pass pass_strip_markers = {.name = "strip_markers", .run = run};
