#include "autodiff/reverse.h"

#include "core/trace.h"
#include "ops/ops.h"

/* Both arrays go by value id, and cover only the forward pass. */
typedef struct sweep {
    ct_context *ct;
    bool *active;          /* Depends differentiably on one of `wrt`. */
    ir_value **cotangents; /* NULL is a zero that nobody has needed the bytes of. */
} sweep;

static bool has_active_input(const sweep *s, const ir_node *node) {
    for (int i = 0; i < node->input_count; i++)
        if (s->active[node->inputs[i]->id]) return true;
    return false;
}

static void mark_active(sweep *s, const ir_region *r) {
    IR_EACH_NODE (node, r) {
        if (node->op->flags & OP_NO_GRADIENT || !has_active_input(s, node)) continue;
        for (int i = 0; i < node->output_count; i++)
            s->active[node->outputs[i]->id] = type_is_float(&node->outputs[i]->type);
    }
}

static bool has_cotangent(const sweep *s, const ir_node *node) {
    for (int i = 0; i < node->output_count; i++)
        if (s->cotangents[node->outputs[i]->id]) return true;
    return false;
}

static ct_tensor handle_for(const sweep *s, ir_value *value) {
    return handle_new(s->ct, trace_wrap(s->ct, value));
}

static ct_tensor cotangent_of(const sweep *s, const ir_value *value) {
    ir_value *cotangent = s->cotangents[value->id];
    if (cotangent) return handle_for(s, cotangent);
    return ct_full(s->ct, value->type.dtype, dims_of(&value->type.shape), 0);
}

static void accumulate(sweep *s, const op_def *op, ir_value *input, ct_tensor part) {
    if (op->flags & OP_ELEMENTWISE) part = sum_to_shape(part, &input->type.shape);
    object *o = operand_get(s->ct, part, op->name);
    ir_value *value = o ? trace_lift(s->ct, o, op->name) : NULL;
    release(o);
    if (!value) return;
    if (!type_equal(&value->type, &input->type)) {
        ct_fail(s->ct, CT_ERROR_INTERNAL, "%s: its gradient rule gives %s for an input of %s",
                op->name, type_name(&value->type).text, type_name(&input->type).text);
        return;
    }
    ir_value **total = &s->cotangents[input->id];
    *total =
        *total ? ir_emit(s->ct->trace->at, &op_add, (ir_value *[]){*total, value}, NULL) : value;
}

static void run_rule(sweep *s, ir_node *node) {
    const op_def *op = node->op;
    ct_tensor in[OP_MAX_INPUTS] = {0}, dx[OP_MAX_INPUTS] = {0};
    ct_tensor out[OP_MAX_OUTPUTS] = {0}, dout[OP_MAX_OUTPUTS] = {0};
    const ir_type *types[OP_MAX_INPUTS] = {0};
    bool needs[OP_MAX_INPUTS] = {0};
    for (int i = 0; i < node->input_count; i++) {
        if (op->grad_reads >> i & 1) in[i] = handle_for(s, node->inputs[i]);
        types[i] = &node->inputs[i]->type;
        needs[i] = s->active[node->inputs[i]->id];
    }
    for (int i = 0; i < node->output_count; i++) {
        if (op->grad_reads & READS_OUTPUT) out[i] = handle_for(s, node->outputs[i]);
        dout[i] = cotangent_of(s, node->outputs[i]);
    }
    if (ct_failed(s->ct)) return;

    op->grad(&(grad_args){node->attrs, in, out, dout, types, needs}, dx);
    for (int i = 0; i < node->input_count; i++)
        if (needs[i] && dx[i].context) accumulate(s, op, node->inputs[i], dx[i]);
}

static void pull_back(sweep *s, ir_node *node) {
    if (!has_cotangent(s, node) || !has_active_input(s, node)) return;
    if (!node->op->grad) {
        ct_fail(s->ct, CT_ERROR_UNSUPPORTED,
                "grad: the gradient flows through %s, which has no rule", node->op->name);
        return;
    }
    ct_scope scope = ct_scope_open(s->ct);
    run_rule(s, node);
    ct_scope_close(scope);
}

static void sweep_backward(sweep *s, ir_region *r, ir_value *of) {
    ir_node *last_forward = r->last;
    trace t;
    trace_resume(s->ct, &t, (ir_builder){r, NULL});
    ir_value *one = emit_scalar(t.at, of->type.dtype, 1);
    s->cotangents[of->id] = ir_emit(t.at, &op_reshape, &one, &(shape_attrs){of->type.shape});
    for (ir_node *node = last_forward; node && context_ok(s->ct); node = node->previous)
        pull_back(s, node);
    trace_end(s->ct, &t);
}

bool append_backward(ct_context *ct, ir_region *r, ir_value *of, ir_value *const *wrt, int count,
                     ir_value **gradients) {
    arena scratch = {.env = &ct->env};
    int values = r->module->value_count;
    sweep s = {ct, ARENA_NEW(&scratch, bool, values), ARENA_NEW(&scratch, ir_value *, values)};
    if (s.active && s.cotangents) {
        for (int i = 0; i < count; i++)
            if (wrt[i]) s.active[wrt[i]->id] = type_is_float(&wrt[i]->type);
        mark_active(&s, r);
        if (s.active[of->id]) sweep_backward(&s, r, of);
        for (int i = 0; i < count; i++) gradients[i] = wrt[i] ? s.cotangents[wrt[i]->id] : NULL;
    }
    arena_free(&scratch);
    return context_ok(ct);
}
