#include "core/op.h"
#include "core/reference.h"
#include "core/tensor.h"
#include "core/trace.h"

#include <string.h>

static tensor *fold(ct_context *ct, const op_def *op, const array *in, const void *attrs,
                    const ir_type *type) {
    tensor *out = tensor_new(ct, type);
    if (out)
        run_reference(&(kernel_args){op, attrs, in, &(array){type, out->data}, context_error(ct)});
    return out;
}

static tensor *run_now(ct_context *ct, const op_def *op, tensor *const *in, const void *attrs,
                       const ir_type *type) {
    tensor *out = tensor_new(ct, type);
    if (out) ct->run_op(ct, op, in, attrs, &out);
    return out;
}

static object *record(ct_context *ct, const op_def *op, object *const *in, const void *attrs) {
    ir_value *values[OP_MAX_INPUTS];
    for (int i = 0; i < op->inputs; i++) values[i] = trace_lift(ct, in[i], op->name);
    return trace_wrap(ct, ir_emit(ct->trace->at, op, values, attrs));
}

/* Returns a new reference. If an error is pending afterwards, the result is not to be used. */
static void *dispatch(ct_context *ct, const op_def *op, object *const *in, const void *attrs) {
    const ir_type *types[OP_MAX_INPUTS];
    tensor *tensors[OP_MAX_INPUTS] = {0};
    array arrays[OP_MAX_INPUTS];
    for (int i = 0; i < op->inputs; i++) {
        if (!is_a(in[i], &tensor_class)) return record(ct, op, in, attrs);
        tensors[i] = (tensor *)in[i];
        types[i] = &tensors[i]->type;
        arrays[i] = (array){types[i], tensors[i]->data};
    }

    ir_type type;
    if (!op_infer(op, types, attrs, &type, context_error(ct))) return NULL;
    if (op->flags & OP_ALIAS) return tensor_alias(ct, tensors[0], &type);
    if (!ct->trace) return run_now(ct, op, tensors, attrs, &type);
    if (worth_folding(op, types, &type)) return fold(ct, op, arrays, attrs, &type);
    return record(ct, op, in, attrs);
}

ct_tensor apply(ct_context *ct, const op_def *op, const ct_tensor *in, const void *attrs) {
    if (!ct) ct = context_among(in, (size_t)op->inputs);
    object *operands[OP_MAX_INPUTS] = {0};
    for (int i = 0; i < op->inputs; i++) operands[i] = operand_get(ct, in[i], op->name);
    void *result = context_ok(ct) ? dispatch(ct, op, operands, attrs) : NULL;
    for (int i = 0; i < op->inputs; i++) release(operands[i]);
    return handle_new(ct, result);
}

composite composite_begin(ct_context *ct, const char *name) {
    const char *blamed = context_ok(ct) ? name : NULL;
    return (composite){ct_scope_open(ct), blamed};
}

static bool names(const char *message, const char *name) {
    size_t length = strlen(name);
    return strncmp(message, name, length) == 0 && message[length] == ':';
}

ct_tensor composite_end(composite c, ct_tensor result) {
    ct_context *ct = c.scope.mark.context;
    if (c.name && ct_failed(ct) && !names(ct_error_message(ct), c.name))
        error_prefix(context_error(ct), "%s", c.name);
    return ct_scope_return(c.scope, result);
}
