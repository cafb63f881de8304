#include "autodiff/halves.h"

#include "ops/ops.h"

static bool needs_widening(const op_def *op, const grad_args *g) {
    for (int i = 0; op_widens_halves(op) && i < op->inputs; i++)
        if (dtype_is_half(g->types[i]->dtype)) return true;
    return false;
}

static void widen_all(const ct_tensor *from, int count, ct_tensor *to) {
    for (int i = 0; i < count; i++) to[i] = from[i].context ? widened(from[i]) : CT_NONE;
}

void call_rule_widened(const op_def *op, const grad_args *g, ct_tensor *dx) {
    if (!needs_widening(op, g)) {
        op->grad(g, dx);
        return;
    }
    ct_tensor in[OP_MAX_INPUTS], out[OP_MAX_OUTPUTS], dout[OP_MAX_OUTPUTS];
    widen_all(g->in, op->inputs, in);
    widen_all(g->out, op_output_count(op), out);
    widen_all(g->dout, op_output_count(op), dout);
    ir_type wide[OP_MAX_INPUTS];
    const ir_type *types[OP_MAX_INPUTS];
    for (int i = 0; i < op->inputs; i++) {
        wide[i] = tensor_type(dtype_widened(g->types[i]->dtype), g->types[i]->shape);
        types[i] = &wide[i];
    }

    op->grad(&(grad_args){g->attrs, in, out, dout, types, g->needs}, dx);
    for (int i = 0; i < op->inputs; i++) {
        if (!g->needs[i] || !dx[i].context) continue;
        /* Here and not later, so that the sum is rounded once. */
        if (op->flags & OP_ELEMENTWISE) dx[i] = sum_to_shape(dx[i], &wide[i].shape);
        dx[i] = narrowed(dx[i], g->types[i]->dtype);
    }
}
