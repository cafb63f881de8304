#include "autodiff/rule.h"

#include "autodiff/halves.h"

static ct_tensor handle_if(ct_context *ct, bool wanted, object *o) {
    return wanted && o ? handle_new(ct, retain(o)) : CT_NONE;
}

static object *finish_gradient(const rule_call *call, int input, ct_tensor dx, bool checking) {
    const op_def *op = call->op;
    const ir_type *type = call->types[input];
    ct_context *ct = dx.context;
    if (op->flags & OP_ELEMENTWISE) dx = sum_to_shape(dx, &type->shape);
    if (checking && op != &op_check_nans) dx = apply1(&op_check_nans, dx, &(nan_attrs){op, true});
    object *gradient = operand_get(ct, dx, op->name);
    if (gradient && !type_equal(type_of(gradient), type))
        ct_fail(ct, CT_ERROR_INTERNAL, "%s: its gradient rule gives %s for an input of %s",
                op->name, type_name(type_of(gradient)).text, type_name(type).text);
    return gradient;
}

bool run_rule(ct_context *ct, const rule_call *call, object **gradients) {
    const op_def *op = call->op;
    ct_tensor in[OP_MAX_INPUTS] = {0}, dx[OP_MAX_INPUTS] = {0};
    ct_tensor out[OP_MAX_OUTPUTS] = {0}, dout[OP_MAX_OUTPUTS] = {0};
    ct_scope scope = ct_scope_open(ct);
    for (int i = 0; i < op->inputs; i++)
        in[i] = handle_if(ct, op->grad_reads >> i & 1, call->in[i]);
    for (int i = 0; i < op_output_count(op); i++) {
        out[i] = handle_if(ct, op->grad_reads & READS_OUTPUT, call->out[i]);
        dout[i] = handle_if(ct, true, call->dout[i]);
    }

    bool checking = set_checking(ct, false);
    if (context_ok(ct))
        call_rule_widened(op, &(grad_args){call->attrs, in, out, dout, call->types, call->needs},
                          dx);
    for (int i = 0; i < op->inputs; i++)
        if (call->needs[i] && dx[i].context)
            gradients[i] = finish_gradient(call, i, dx[i], checking);
    set_checking(ct, checking);
    ct_scope_close(scope);
    return context_ok(ct);
}

bool fail_without_rule(error *e, const char *name) {
    return fail(e, CT_ERROR_UNSUPPORTED,
                "grad: the gradient flows through %s, which has no rule; give it one with "
                "ct_custom_gradient, or use ct_stop_gradient",
                name);
}

bool fail_past_rule(error *e, const char *name) {
    return fail(e, CT_ERROR_UNSUPPORTED,
                "grad: %s has a rule of its own, which cannot give the gradient of a value that it "
                "captures or assigns; pass that as an argument, or use ct_stop_gradient",
                name);
}

object *run_hook(ct_context *ct, function *hook, object *gradient) {
    if (!hook || !gradient) return retain(gradient);
    bool recording = ct->recording; /* The pass's mode is not the hook's to change. */
    object *result = call_and_read(ct, hook, tuple_of(ct, &gradient, 1));
    ct->recording = recording;
    object *chosen = result == ct->none ? gradient : result;
    bool fits = tree_expect(ct, chosen, gradient, "a hook must give a gradient like its own");
    object *kept = fits ? retain(chosen) : NULL;
    release(result);
    return kept;
}
