/* Steps that go along an axis in order. */
#include "ops/order.h"
#include "export/steps/step.h"
#include "ops/cumsum.h"

/* "TYPE(y, x, outer, length, inner" */
static const char *call_along(step_writer *s, int64_t axis) {
    lines l = lines_along(&in_type(s, 0)->shape, axis);
    return SPELT(s->exporter, "%s(%s, %s, %" PRId64 ", %" PRId64 ", %" PRId64,
                 ct_dtype_name(in_type(s, 0)->dtype), output(s, 0), input(s, 0), l.outer, l.length,
                 l.inner);
}

static void write_argsort(step_writer *s) {
    const argsort_attrs *a = s->node->attrs;
    size_t room = 2 * (size_t)in_type(s, 0)->shape.dims[a->axis] * sizeof(int64_t);
    statement(s, "argsort_%s, %" PRId64 ", %s, %s);", call_along(s, a->axis), a->count,
              truth(a->descending), scratch(s, room));
}

static void write_extremes(step_writer *s) {
    int axis = __builtin_ctz(((const reduce_attrs *)s->node->attrs)->axes);
    statement(s, "find_extremes_%s, %s);", call_along(s, axis), truth(s->node->op == &op_argmax));
}

static void write_cumsum(step_writer *s) {
    const cumsum_attrs *c = s->node->attrs;
    statement(s, "%scumsum_%s, %s, %s);", type_is_float(in_type(s, 0)) ? "" : "wrapping_",
              call_along(s, c->axis), truth(c->reverse), truth(c->exclusive));
}

static void write_permutation(step_writer *s) {
    statement(s, "shuffle(%s, %s, %" PRId64 ");", output(s, 0), input(s, 0),
              type_count(out_type(s, 0)));
}

const step_kind order_steps[] = {
    {"argsort", write_argsort},
    {"argmax argmin", write_extremes},
    {"cumsum", write_cumsum},
    {"random_permutation", write_permutation},
    {0},
};
