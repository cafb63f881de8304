/* Spells out each fused operator that the device has no kernel for. */
#include "core/trace.h"
#include "passes/pass.h"

static void replace_output(ct_context *ct, const ir_node *node, int index, ct_tensor result) {
    const char *who = node->op->name;
    object *o = operand_get(ct, result, who);
    ir_value *old = node->outputs[index], *value = o ? trace_lift(ct, o, who) : NULL;
    release(o);
    if (!value) return;
    if (type_equal(&value->type, &old->type))
        ir_replace(old, value);
    else
        ct_fail(ct, CT_ERROR_INTERNAL, "%s: its decomposition gives %s in place of %s", who,
                type_name(&value->type).text, type_name(&old->type).text);
}

static bool decompose(ir_node *node, void *user) {
    pass_state *p = user;
    ct_context *ct = p->ct;
    device *d = p->how->portable ? p->how->portable : ct->device;
    if (!node->op->decompose || d->keeps(d, node)) return true;
    ct_tensor *in = ARENA_NEW(&p->scratch, ct_tensor, node->input_count + node->output_count);
    if (!in) return false;
    ct_tensor *out = in + node->input_count;
    ir_refresh(node);
    trace t;
    trace_resume(ct, &t, ir_before(node), NULL);
    ct_scope scope = ct_scope_open(ct);
    for (int i = 0; i < node->input_count; i++)
        in[i] = handle_new(ct, trace_wrap(ct, node->inputs[i]));
    bool checking = set_checking(ct, false);
    if (context_ok(ct)) node->op->decompose(&(decompose_args){ct, node->attrs, in}, out);
    set_checking(ct, checking);
    for (int i = 0; i < node->output_count; i++) replace_output(ct, node, i, out[i]);
    ct_scope_close(scope);
    trace_end(ct, &t);
    ir_remove(node);
    p->changed = true;
    return context_ok(ct);
}

/* A decomposition may use other fused operators. */
static void run(pass_state *p) {
    bool changed = false;
    do {
        changed |= p->changed;
        p->changed = false;
    } while (ir_walk_module(p->module, decompose, p) && p->changed);
    p->changed = changed;
}

const pass pass_decompose = {.name = "decompose", .run = run, .lowers = true};
