#include "ops/marks.h"
#include "passes/pass.h"

static bool strip(ir_node *node, void *user) {
    pass_state *p = user;
    if (node->op == &op_custom || node->op == &op_recompute) {
        ir_splice(node, ir_region_of(node, 0));
    } else if (node->op == &op_stop_gradient || (is_mark(node) && !p->how->distribution)) {
        ir_replace(node->outputs[0], node->inputs[0]);
        ir_remove(node);
    } else {
        return true;
    }
    p->changed = true;
    return true;
}

static void run(pass_state *p) { ir_walk_module(p->module, strip, p); }

const pass pass_strip_markers = {.name = "strip_markers", .run = run, .lowers = true};
