/* Turns (a b)' into b' a', which the kernel reads at no cost. A product with a transposed weight,
 * such as a tied embedding, would otherwise have its whole gradient transposed at every step. */
#include "passes/axis_order.h"
#include "passes/pass.h"

typedef struct state {
    pass_state *p;
    const int *uses; /* For the values from before the pass. */
} state;

static bool rewrite(ir_node *node, void *user) {
    state *s = user;
    if (node->op != &op_transpose ||
        !swaps_last_axes(&((const transpose_attrs *)node->attrs)->order))
        return true;
    ir_node *product = ir_made_by(node->inputs[0], &op_matmul);
    if (!product || product->parent != node->parent || s->uses[node->inputs[0]->id] != 1)
        return true;
    const matmul_attrs *old = product->attrs;
    ir_value *swapped = ir_emit(ir_before(product), &op_matmul,
                                (ir_value *[]){product->inputs[1], product->inputs[0]},
                                &(matmul_attrs){!old->transpose_b, !old->transpose_a, old->bf16});
    if (!swapped) return false;
    ir_replace(node->outputs[0], swapped);
    ir_remove(node);
    ir_remove(product);
    s->p->changed = true;
    return true;
}

static void run(pass_state *p) {
    state s = {p, ir_count_uses(p->module, &p->scratch)};
    if (s.uses) ir_walk_module(p->module, rewrite, &s);
}

const pass pass_transpose_products = {.name = "transpose_products", .run = run};
