/* Marks the products that round their operands to bf16. The choice goes by shapes alone, so that a
 * program means the same on every device. */
#include "passes/pass.h"

/* A product with a shorter side is bound by memory, and would lose digits for nothing. */
enum { SHORTEST_SIDE = 32 };

static bool mark(ir_node *node, void *user) {
    if (node->op != &op_matmul || node->outputs[0]->type.dtype != CT_F32) return true;
    matmul_attrs *attrs = node->attrs;
    matmul_problem p = matmul_problem_of(&node->inputs[0]->type, &node->inputs[1]->type, attrs);
    attrs->bf16 = p.m >= SHORTEST_SIDE && p.n >= SHORTEST_SIDE && p.k >= SHORTEST_SIDE;
    ((pass_state *)user)->changed |= attrs->bf16;
    return true;
}

/* A rank's products were marked before they were split, by the shapes of the whole. */
static void run(pass_state *p) {
    p->module->tf32 = p->how->precision == CT_PRECISION_TF32;
    if (p->how->precision == CT_PRECISION_BF16 && !p->how->distribution)
        ir_walk_module(p->module, mark, p);
}

const pass pass_mix_precision = {.name = "mix_precision", .run = run};
