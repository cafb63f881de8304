#include "base/float_mode.h"
#include "core/builtin.h"
#include "core/op.h"
#include "core/reference.h"
#include "core/tensor.h"
#include "core/trace.h"

static bool add_node(ct_context *ct, const op_def *op, object *const *in, const void *attrs,
                     object **out) {
    ir_value *values[OP_MAX_INPUTS];
    for (int i = 0; i < op->inputs; i++) values[i] = trace_lift(ct, in[i], op->name);
    ir_node *node = ir_emit_node(ct->trace->at, op, values, attrs);
    if (node) node->origin = ct->trace->origin;
    for (int i = 0; node && i < node->output_count; i++) out[i] = trace_wrap(ct, node->outputs[i]);
    return context_ok(ct);
}

static object *fold(ct_context *ct, const op_def *op, tensor *const *in, const void *attrs,
                    const ir_type *type) {
    tensor *out = tensor_new(ct, type);
    if (!out) return NULL;
    array arrays[OP_MAX_INPUTS];
    for (int i = 0; i < op->inputs; i++)
        arrays[i] = (array){&in[i]->type, (void *)tensor_elements(in[i])};
    run_reference(
        &(kernel_args){op, attrs, arrays, &(array){type, out->data}, context_error(ct), NULL});
    from_mirror(ct->device, out->data, type_bytes(type));
    out->is_mirrored = true;
    return (object *)out;
}

static bool trace_op(ct_context *ct, const op_def *op, object *const *in, const void *attrs,
                     object **out) {
    const ir_type *types[OP_MAX_INPUTS];
    tensor *const *tensors = (tensor *const *)in;
    for (int i = 0; i < op->inputs; i++) {
        if (!is_a(in[i], &tensor_class) || !trace_folds(ct, tensors[i]))
            return add_node(ct, op, in, attrs, out);
        types[i] = &tensors[i]->type;
    }

    ir_type results[OP_MAX_OUTPUTS];
    if (!op_infer(op, types, attrs, results, context_error(ct))) return false;
    if (op->flags & OP_ALIAS) return (*out = (object *)tensor_alias(ct, tensors[0], results));
    if (worth_folding(op, types, results)) return (*out = fold(ct, op, tensors, attrs, results));
    return add_node(ct, op, in, attrs, out);
}

static bool dispatch(ct_context *ct, const op_def *op, object *const *in, const void *attrs,
                     object **out) {
    return ct->trace ? trace_op(ct, op, in, attrs, out)
                     : ct->run_op(ct, op, (tensor *const *)in, attrs, out);
}

static void check_nans(ct_context *ct, const op_def *op, object **results) {
    if (op->flags & OP_ALIAS || op == &op_check_nans) return;
    for (int i = 0; i < op_output_count(op) && context_ok(ct); i++) {
        object *result = results[i];
        if (!result || !type_is_float(type_of(result))) continue;
        object *checked = NULL;
        dispatch(ct, &op_check_nans, &result, &(nan_attrs){op, false}, &checked);
        /* Only a graph needs the check in the way. On the tape it would hide the operator's name.
         */
        if (ct->trace) results[i] = checked;
        release(ct->trace ? result : checked);
    }
}

/* Outside a trace it has no value to read, but may be looked up. */
static variable *cached_operand(ct_context *ct, const op_def *op, const ct_tensor *in) {
    variable *v =
        ct && !ct->trace && op->inputs == 2 ? (variable *)handle_get(ct, *in, op->name) : NULL;
    return v && is_a(v, &variable_class) && variable_is_cached(v) ? v : NULL;
}

void apply_all(ct_context *ct, const op_def *op, const ct_tensor *in, const void *attrs,
               ct_tensor *out) {
    QUIET_FLOATS();
    if (!ct) ct = context_among(in, (size_t)op->inputs);
    object *operands[OP_MAX_INPUTS] = {0}, *results[OP_MAX_OUTPUTS] = {0};
    variable *cached = cached_operand(ct, op, in);
    for (int i = !!cached; i < op->inputs; i++) operands[i] = operand_get(ct, in[i], op->name);
    bool ok = context_ok(ct) &&
              (cached ? ct->run_lookup(ct, op, cached, (tensor *)operands[1], attrs, results)
                      : dispatch(ct, op, operands, attrs, results));
    if (ok && ct->checks_nans) check_nans(ct, op, results);
    for (int i = 0; i < op->inputs; i++) release(operands[i]);
    for (int i = 0; i < op_output_count(op); i++) out[i] = handle_new(ct, results[i]);
}

ct_tensor apply(ct_context *ct, const op_def *op, const ct_tensor *in, const void *attrs) {
    ct_tensor out[OP_MAX_OUTPUTS] = {0};
    apply_all(ct, op, in, attrs, out);
    return out[0];
}

composite composite_begin(ct_context *ct, const char *name) {
    const char *blamed = context_ok(ct) ? name : NULL;
    bool is_origin = blamed && ct->trace && !ct->trace->origin.call;
    if (is_origin) ct->trace->origin.call = name;
    return (composite){ct_scope_open(ct), blamed, is_origin ? &ct->trace->origin : NULL,
                       quieten_floats()};
}

ct_tensor composite_end(composite c, ct_tensor result) {
    ct_context *ct = c.scope.mark.context;
    if (c.origin) c.origin->call = NULL;
    if (c.name) error_blame(context_error(ct), c.name);
    end_quiet_floats(&c.was_quiet);
    return ct_scope_return(c.scope, result);
}
