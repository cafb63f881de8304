/* Turns spelled-out mathematics into fused operators. It runs before differentiation, so that each
 * is differentiated by its own rule. The walk is in program order: a spelled-out softmax is one
 * node by the time that attention or cross entropy looks for it. */
#include "passes/recognize.h"

bool has_wide_floats(const match *m) {
    const ir_type *x = &bound(m, "x")->type;
    return type_is_float(x) && !dtype_is_half(x->dtype) && type_count(x);
}

axis_set reduced_axes(const match *m, const char *name) {
    return ((const reduce_attrs *)bound_node(m, name)->attrs)->axes;
}

bool lines_up(const match *m, const char *operand, axis_set axes) {
    const shape *x = &bound(m, "x")->type.shape, *s = &bound(m, operand)->type.shape;
    int missing = x->rank - s->rank;
    for (int i = 0; missing >= 0 && i < x->rank; i++)
        if ((i < missing ? 1 : s->dims[i - missing]) != (has_axis(axes, i) ? 1 : x->dims[i]))
            return false;
    return missing >= 0;
}

static const rule_set rules = {
    .tables = (const rule *const[]){norm_rules, activation_rules, softmax_rules,
                                    cross_entropy_rules, attention_rules, NULL},
    .spans_calls = true,
};

const pass pass_recognize = {.name = "recognize", .rules = &rules};
