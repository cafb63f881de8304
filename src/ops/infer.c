/* Checks and pieces of type inference that several families share. */
#include "ops/ops.h"

#include <inttypes.h>
#include <stdio.h>

bool infer_same_dtype(const infer_args *a, int first) {
    for (int i = first + 1; i < a->op->inputs; i++)
        if (a->in[i]->dtype != a->in[first]->dtype)
            return infer_fail(a, "%s and %s have different element types; convert one with ct_cast",
                              type_name(a->in[first]).text, type_name(a->in[i]).text);
    return true;
}

bool infer_floats(const infer_args *a) {
    return infer_same_dtype(a, 0) && (type_is_float(a->in[0]) ||
                                      infer_fail(a, "it takes floats, not %s; convert with ct_cast",
                                                 type_name(a->in[0]).text));
}

bool infer_numbers(const infer_args *a) {
    return infer_same_dtype(a, 0) &&
           (a->in[0]->dtype != CT_BOOL ||
            infer_fail(a, "it takes numbers, not %s; convert with ct_cast",
                       type_name(a->in[0]).text));
}

static bool check_pairs(ct_context *ct, const char *who, const ct_tensor *operands, size_t count,
                        bool (*fits)(const infer_args *a)) {
    const op_def named = {.name = who, .inputs = 2};
    for (size_t i = 0; i < count; i++) {
        const ir_type *pair[] = {operand_type(ct, operands[0], who),
                                 operand_type(ct, operands[i], who)};
        if (!pair[0] || !pair[1] || !fits(&(infer_args){&named, pair, NULL, context_error(ct)}))
            return false;
    }
    return true;
}

bool check_floats(ct_context *ct, const char *who, const ct_tensor *operands, size_t count) {
    return check_pairs(ct, who, operands, count, infer_floats);
}

bool check_factors(ct_context *ct, const char *who, const ct_tensor *operands, size_t count) {
    return check_pairs(ct, who, operands, count, infer_numbers);
}

bool infer_broadcast_shape(const infer_args *a, shape *out) {
    /* Shapes that broadcast in pairs broadcast all together, and a pair makes a clearer message. */
    for (int i = 0; i < a->op->inputs; i++) {
        for (int j = 0; j < i; j++) {
            shape pair = a->in[j]->shape;
            if (!shape_broadcast(&pair, &a->in[i]->shape))
                return infer_fail(a,
                                  "cannot broadcast %s with %s: counted from the end, each two "
                                  "sizes must be equal, or one must be 1",
                                  type_name(a->in[j]).text, type_name(a->in[i]).text);
        }
    }
    *out = (shape){0};
    for (int i = 0; i < a->op->inputs; i++) shape_broadcast(out, &a->in[i]->shape);
    return true;
}

bool infer_elementwise(const infer_args *a, ir_type *out) {
    if (!(a->op->integer ? infer_same_dtype(a, 0) : infer_floats(a))) return false;
    *out = *a->in[0];
    return (a->op->flags & OP_TAKES_BOOLS || infer_numbers(a)) &&
           infer_broadcast_shape(a, &out->shape);
}

bool infer_axis(const infer_args *a, int64_t axis, int rank) {
    return (axis >= 0 && axis < rank) ||
           infer_fail(a, "%s has no axis %" PRId64, type_name(a->in[0]).text, axis);
}

bool infer_rank(const infer_args *a, int rank) {
    return rank <= MAX_RANK ||
           fail(a->error, CT_ERROR_LIMIT, "%s: the result would have over %d axes", a->op->name,
                MAX_RANK);
}

bool refuse_size(error *e, bool too_large, const char *format, ...) {
    char request[sizeof e->message / 2];
    va_list args;
    va_start(args, format);
    vsnprintf(request, sizeof request, format, args);
    va_end(args);
    return too_large ? fail(e, CT_ERROR_LIMIT, "%s: a tensor holds at most 2^48 elements", request)
                     : fail(e, CT_ERROR_ARGUMENT, "%s", request);
}
