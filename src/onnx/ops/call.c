#include "onnx/run.h"

#include <inttypes.h>
#include <stdarg.h>
#include <string.h>

/* Inputs and outputs. */

ct_value input(const onnx_call *c, size_t index) {
    return index < c->input_count ? c->in[index] : CT_NONE;
}

bool has_input(const onnx_call *c, size_t index) { return input(c, index).context; }

bool wants_output(const onnx_call *c, size_t index) {
    return index < c->output_count && c->node->outputs[index];
}

int64_t rank_of(ct_tensor x) { return ct_shape(x).count; }

CT_PRINTF(3, 0)
static ct_value fail_with(const onnx_call *c, ct_status code, const char *format, va_list args) {
    char cause[512];
    vsnprintf(cause, sizeof cause, format, args);
    return ct_fail(c->ct, code, "%s", cause);
}

ct_value invalid(const onnx_call *c, const char *format, ...) {
    va_list args;
    va_start(args, format);
    ct_value poison = fail_with(c, CT_ERROR_ARGUMENT, format, args);
    va_end(args);
    return poison;
}

ct_value unsupported(const onnx_call *c, const char *format, ...) {
    va_list args;
    va_start(args, format);
    ct_value poison = fail_with(c, CT_ERROR_UNSUPPORTED, format, args);
    va_end(args);
    return poison;
}

void *call_alloc(const onnx_call *c, size_t count, size_t size) {
    return onnx_arena_alloc(c->ct, &c->run->scratch, count, size);
}

/* What many families need. */

int64_t checked_axis(const onnx_call *c, int64_t axis, int64_t rank) {
    if (axis >= -rank && axis < rank) return axis < 0 ? axis + rank : axis;
    invalid(c, "axis %" PRId64 " is out of range for %" PRId64 " axes", axis, rank);
    return 0;
}

bool has_rank(const onnx_call *c, ct_tensor x, int64_t rank, const char *what) {
    char type[128];
    if (!x.context)
        invalid(c, "it lacks %s", what);
    else if (rank_of(x) != rank)
        invalid(c, "%s is %s, but must have %" PRId64 " axes", what,
                ct_type_text(x, type, sizeof type), rank);
    return !ct_failed(c->ct);
}

ct_tensor move_axis(ct_tensor x, int64_t from, int64_t to) {
    int64_t rank = rank_of(x), order[CT_MAX_RANK];
    if (from < -rank || from >= rank || to < -rank || to >= rank)
        return ct_fail(x.context, CT_ERROR_ARGUMENT,
                       "cannot move axis %" PRId64 " to %" PRId64 " among %" PRId64, from, to,
                       rank);
    from += from < 0 ? rank : 0;
    to += to < 0 ? rank : 0;
    if (from == to) return x;
    for (int64_t i = 0, next = 0; i < rank; i++) {
        next += next == from;
        order[i] = i == to ? from : next++;
    }
    return ct_transpose(x, (ct_dims){order, rank});
}

ct_tensor ints_tensor(ct_context *ct, ct_dims values) {
    return ct_tensor_new(ct, CT_I64, CT_DIMS(values.count), values.values);
}

ct_tensor next_key(const onnx_call *c) {
    /* Dropout's seed is an integer, and the others' a float. */
    const onnx_attribute *a = find_attribute(c->node, "seed");
    uint32_t bits = 0;
    if (a) memcpy(&bits, &a->proto->f, sizeof bits);
    ct_tensor key = ct_key(c->ct, a ? (uint64_t)a->proto->i ^ bits : 0);
    ct_tensor draws = ct_read(c->model->draws);
    ct_assign(c->model->draws, ct_shift(draws, 1));
    return ct_key_fold(key, draws);
}
