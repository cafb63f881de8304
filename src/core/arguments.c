#include "core/arguments.h"

#include <inttypes.h>
#include <string.h>

bool read_list(ct_context *ct, const char *who, ct_dims dims, shape *out) {
    *out = (shape){0};
    if (!context_ok(ct)) return false;
    if (dims.count < 0 || (dims.count && !dims.values))
        return fail(context_error(ct), CT_ERROR_ARGUMENT,
                    "%s: the list of sizes or axes is missing", who);
    if (dims.count > MAX_RANK)
        return fail(context_error(ct), CT_ERROR_LIMIT,
                    "%s: %" PRId64 " axes are too many: a tensor has at most %d", who, dims.count,
                    MAX_RANK);
    out->rank = (int)dims.count;
    for (int i = 0; i < out->rank; i++) out->dims[i] = dims.values[i];
    return true;
}

bool read_type(ct_context *ct, const char *who, ct_dtype dtype, ct_dims dims, ir_type *out) {
    *out = (ir_type){.kind = TYPE_TENSOR, .dtype = dtype};
    return read_list(ct, who, dims, &out->shape) && type_check(out, who, context_error(ct));
}

bool read_axis(ct_context *ct, const char *who, const ir_type *of, int64_t *axis) {
    int rank = of->shape.rank;
    if (*axis < -rank || *axis >= rank)
        return fail(context_error(ct), CT_ERROR_ARGUMENT, "%s: %s has no axis %" PRId64, who,
                    type_name(of).text, *axis);
    if (*axis < 0) *axis += rank;
    return true;
}

bool read_new_axis(ct_context *ct, const char *who, const ir_type *of, int64_t *axis) {
    int rank = of->shape.rank + 1;
    if (rank > MAX_RANK)
        return fail(context_error(ct), CT_ERROR_LIMIT, "%s: the result would have over %d axes",
                    who, MAX_RANK);
    if (*axis < -rank || *axis >= rank)
        return fail(context_error(ct), CT_ERROR_ARGUMENT,
                    "%s: %s has no place for a new axis %" PRId64, who, type_name(of).text, *axis);
    if (*axis < 0) *axis += rank;
    return true;
}

bool read_axes(ct_context *ct, const char *who, const ir_type *of, ct_dims axes, axis_set *out) {
    if (axes.count == CT_ALL_AXES.count) {
        *out = (1U << of->shape.rank) - 1;
        return true;
    }
    shape listed;
    if (!read_list(ct, who, axes, &listed)) return false;
    *out = 0;
    for (int i = 0; i < listed.rank; i++) {
        int64_t axis = listed.dims[i];
        if (!read_axis(ct, who, of, &axis)) return false;
        if (has_axis(*out, (int)axis))
            return fail(context_error(ct), CT_ERROR_ARGUMENT, "%s: %s lists axis %" PRId64 " twice",
                        who, shape_name(&listed).text, axis);
        *out |= 1U << axis;
    }
    return true;
}

bool write_sized(ct_context *ct, const char *who, void *given, const void *all) {
    size_t size = given ? *(size_t *)given : 0, known = *(const size_t *)all;
    if (size < sizeof size)
        return fail(context_error(ct), CT_ERROR_ARGUMENT,
                    "%s: start the struct that it fills in from its CT_*_DEFAULTS macro", who);
    memcpy((size_t *)given + 1, (const size_t *)all + 1,
           (size < known ? size : known) - sizeof size);
    return context_ok(ct);
}
