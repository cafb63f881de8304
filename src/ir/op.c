#include "ir/op.h"

bool infer_fail(const infer_args *a, const char *format, ...) {
    va_list args;
    va_start(args, format);
    vfail(a->error, CT_ERROR_ARGUMENT, a->op->name, format, args);
    va_end(args);
    return false;
}

bool op_infer(const op_def *op, const ir_type *const *in, const void *attrs, ir_type *out,
              error *e) {
    infer_args args = {op, in, attrs, e};
    if (!(op->flags & OP_EFFECT)) {
        for (int i = 0; i < op->inputs; i++)
            if (in[i]->kind != TYPE_TENSOR)
                return infer_fail(&args, "input %d is %s, not a tensor", i, type_name(in[i]).text);
    } else if (in[0]->kind != TYPE_TOKEN) {
        return infer_fail(&args, "input 0 is %s, not a token", type_name(in[0]).text);
    }

    if (!op->infer(&args, out)) return false;
    for (int i = 0; i < op_output_count(op); i++)
        if (!type_check(&out[i], op->name, e)) return false;
    return true;
}
