/* Halves only store numbers. So an operator that computes on them gets its inputs as f32, and its
 * results are rounded back. A fused operator is widened as a whole, and kernels need no half
 * arithmetic. The conversions mostly join the loops next to them. */
#include "passes/pass.h"

static ir_value *convert(ir_builder b, ir_value *value, ct_dtype to) {
    if (!value || value->type.dtype == to) return value;
    return ir_emit(b, &op_cast, &value, &(cast_attrs){to});
}

/* A half is exact as an f32, so a cast to a third type may go that way too. */
static bool needs_widening(const ir_node *node) {
    if (node->op == &op_cast) {
        ct_dtype from = node->inputs[0]->type.dtype, to = node->outputs[0]->type.dtype;
        return dtype_is_half(from) && to != from && to != CT_F32;
    }
    for (int i = 0; op_widens_halves(node->op) && i < node->input_count; i++)
        if (dtype_is_half(node->inputs[i]->type.dtype)) return true;
    return false;
}

static bool widen(ir_node *node, void *user) {
    pass_state *p = user;
    if (!needs_widening(node)) return true;
    ir_refresh(node);
    ir_builder b = ir_before(node);
    ir_value *inputs[OP_MAX_INPUTS];
    for (int i = 0; i < node->input_count; i++)
        inputs[i] = convert(b, node->inputs[i], dtype_widened(node->inputs[i]->type.dtype));
    const ir_node *wide = ir_emit_node(b, node->op, inputs, node->attrs);
    for (int i = 0; wide && i < node->output_count; i++)
        ir_replace(node->outputs[i], convert(b, wide->outputs[i], node->outputs[i]->type.dtype));
    ir_remove(node);
    p->changed = true;
    return context_ok(p->ct);
}

static void run(pass_state *p) { ir_walk_module(p->module, widen, p); }

const pass pass_widen_halves = {.name = "widen_halves", .run = run, .lowers = true};
