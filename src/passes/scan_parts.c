#include "passes/scan_parts.h"

/* How much larger than all the others together a new stack may be. */
enum { MOST_GROWTH = 8 };

static bool is_among(const list *values, int from, int to, const ir_value *value) {
    for (int i = from; i < to; i++)
        if (values->items[i] == value) return true;
    return false;
}

bool is_sliced(const ir_node *scan, const ir_value *value) {
    int first = carries_of(scan);
    return is_among(&ir_region_of(scan, 0)->params, first, first + (int)loop_of(scan)->sliced,
                    value);
}

bool has_stack(const ir_node *scan, const ir_value *value) {
    return is_sliced(scan, value) ||
           is_among(&ir_region_of(scan, 0)->results, carries_of(scan), scan->output_count, value);
}

bool can_afford_stack(const ir_node *scan, const ir_type *type) {
    const ir_region *body = ir_region_of(scan, 0);
    int first = carries_of(scan);
    size_t wanted = type_bytes(type), allowed = 0;
    for (int i = first; i < first + loop_of(scan)->sliced && allowed < wanted; i++)
        allowed += MOST_GROWTH * type_bytes(&ir_param(body, i)->type);
    for (int i = first; i < scan->output_count && allowed < wanted; i++)
        allowed += MOST_GROWTH * type_bytes(&ir_result(body, i)->type);
    return wanted <= allowed;
}

ir_value *rows_of_steps(ir_builder at, ir_node *scan, ir_value *matrix) {
    const int64_t *dims = matrix->type.shape.dims;
    return emit_reshape(at, stack_of(scan, matrix),
                        (shape){2, {loop_of(scan)->length * dims[0], dims[1]}});
}
