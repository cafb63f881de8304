/* A log-softmax of which only the labels' elements are used. The rules stop at those elements, so
 * any negation, weighting or mean may follow. */
#include "ops/indexing.h"
#include "passes/recognize.h"

/* clang-format off */
#define LOG_P "(reshape? (neg? (reshape? log_p:(log_softmax x))))"

/* As ct_gather traces it. */
#define GATHERED "(take " LOG_P " positions:(locate_elements labels))"

/* ct_one_hot traces the comparison. */
#define ONE_HOT                                                                                    \
    "sum:(sum (neg? (| (mul (neg? (cast hot:(equal column:(reshape? labels:(check_labels _))"      \
                                                 " classes))) rows:" LOG_P ")"                     \
                     " (where @hot @rows 0))))"
/* clang-format on */

/* Whether `rows` holds the log-softmax's rows, and `column` has a label for each. */
static bool has_label_for_each_row(const match *m, const shape *rows, const shape *column) {
    const softmax_attrs *attrs = bound_node(m, "log_p")->attrs;
    const ir_value *x = bound(m, "x");
    if (!has_wide_floats(m) || attrs->spares_finite || attrs->axis != x->type.shape.rank - 1 ||
        !rows->rank)
        return false;
    shape one_each = with_last(*rows, 1);
    return rows->dims[rows->rank - 1] == last_size(x) &&
           shape_count(rows) == type_count(&x->type) && shape_equal(column, &one_each);
}

static bool gathers_labels(const match *m) {
    const locate_attrs *at = bound_node(m, "positions")->attrs;
    return m->root->inputs[0]->type.shape.rank == 1 && at->axis == at->shape.rank - 1 &&
           has_label_for_each_row(m, &at->shape, &bound(m, "labels")->type.shape);
}

static bool counts_up_to(const ir_value *value, int64_t count) {
    const literal *l = literal_of(value);
    if (value->type.shape.rank != 1 || last_size(value) != count) return false;
    for (int64_t i = 0; l && i < count; i++)
        if (load_integer(l->type.dtype, l->data, i) != i) return false;
    return l || ir_made_by(value, &op_iota);
}

static bool sums_one_hot(const match *m) {
    const shape *rows = &bound(m, "rows")->type.shape;
    int64_t classes = last_size(bound(m, "x"));
    return has_label_for_each_row(m, rows, &bound(m, "column")->type.shape) &&
           has_axis(reduced_axes(m, "sum"), rows->rank - 1) &&
           shape_equal(&m->root->inputs[0]->type.shape, rows) &&
           counts_up_to(bound(m, "classes"), classes) &&
           ((const label_attrs *)bound_node(m, "labels")->attrs)->classes == classes;
}

/* The labels' elements, with the match's sign. No label is ignored, since all have been checked. */
static ir_value *picked(match *m, ir_value *checked_labels, const shape *column) {
    ir_value *x = bound(m, "x");
    shape samples = x->type.shape;
    samples.rank--;
    ir_value *in[] = {x, emit_reshape(m->at, checked_labels, samples),
                      emit_scalar(m->at, x->type.dtype, 1)};
    ir_value *loss = ir_emit(m->at, &op_cross_entropy, in, &(cross_entropy_attrs){-1, 0});
    /* A negation would give -0 for a probability of 1. */
    ir_value *value = ir_emit2(m->at, &op_sub, emit_scalar(m->at, x->type.dtype, 0), loss);
    for (int i = 0; i < m->node_count; i++)
        if (m->nodes[i]->op == &op_neg) value = ir_emit(m->at, &op_neg, &value, NULL);
    return emit_reshape(m->at, value, *column);
}

static ir_value *from_gather(match *m) {
    if (is_needed_elsewhere(m, "log_p")) return NULL;
    ir_value *labels = bound(m, "labels");
    label_attrs attrs = {last_size(bound(m, "x"))};
    return picked(m, ir_emit(m->at, &op_check_labels, &labels, &attrs), &labels->type.shape);
}

static ir_value *from_one_hot(match *m) {
    if (is_needed_elsewhere(m, "log_p")) return NULL;
    const shape *column = &bound(m, "column")->type.shape;
    ir_value *each = picked(m, bound(m, "labels"), column);
    reduce_attrs others = {reduced_axes(m, "sum") & ~(1U << (column->rank - 1))};
    return others.axes ? ir_emit(m->at, &op_sum, &each, &others) : each;
}

const rule cross_entropy_rules[] = {
    {"cross-entropy", GATHERED, .guard = gathers_labels, .build = from_gather},
    {"cross-entropy-one-hot", ONE_HOT, .guard = sums_one_hot, .build = from_one_hot},
    {0},
};
