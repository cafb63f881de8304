/* Joins a take with the sum over its bags, so that the taken rows are never stored. */
#include "passes/axis_order.h"
#include "passes/pass.h"
#include "passes/spread.h"
#include "rewrite/rule.h"

static int id_axes(const match *m) { return bound(m, "ids")->type.shape.rank; }

static bool has_terms(const match *m) {
    const ir_value *whole = bound(m, "whole"), *taken = bound(m, "taken");
    const ir_value *weights = bound(m, "weights");
    int64_t count = type_count(&bound(m, "ids")->type);
    return !((const index_attrs *)taken->node->attrs)->axis && can_be_terms(&whole->type) &&
           whole->type.shape.rank > 1 && count && count <= MOST_ROW_TERMS &&
           type_equal(&bound(m, "terms")->type, &taken->type) &&
           (!weights || is_one_for_each_row(weights, &taken->type.shape, id_axes(m)));
}

static bool sums_last_id_axes(const match *m) {
    axis_set axes = ((const reduce_attrs *)m->root->attrs)->axes;
    return are_last_axes(axes, id_axes(m)) && has_terms(m);
}

static bool sums_by_bag(const match *m) {
    const index_attrs *at = m->root->attrs;
    return !at->axis && at->size && bound(m, "bags")->type.shape.rank == id_axes(m) && has_terms(m);
}

static ir_value *as_positions(ir_builder at, ir_value *value) {
    shape flat = {1, {type_count(&value->type)}};
    if (value->type.dtype != CT_I64) value = ir_emit(at, &op_cast, &value, &(cast_attrs){CT_I64});
    return emit_reshape(at, value, flat);
}

static ir_value *fuse(match *m) {
    ir_value *bags = bound(m, "bags"), *weights = bound(m, "weights");
    const ir_value *taken = bound(m, "taken");
    const ir_type *result = &m->root->outputs[0]->type;
    spread terms = {bound(m, "whole"), as_positions(m->at, bound(m, "ids")),
                    .weighting = weighting_of(bound_node(m, "terms")->op)};
    int64_t count = type_count(result) / row_width(&terms.source->type);
    if (weights) terms.weights = emit_row_list(m->at, weights, &taken->type.shape, id_axes(m));
    if (bags) bags = emit_checked(m->at, as_positions(m->at, bags), count);
    ir_value *sums = emit_pooled_take(m->at, terms, bags, count);
    if (sums) sums->node->origin = taken->node->origin;
    return emit_reshape(m->at, sums, result->shape);
}

#define TAKEN "taken:(take whole ids)"
#define TERMS "terms:(| (mul " TAKEN " weights) (mul_zero " TAKEN " weights) " TAKEN ")"

static const rule lookup_rules[] = {
    {"fixed-bags", "(sum " TERMS ")", .guard = sums_last_id_axes, .build = fuse},
    {"ragged-bags", "(untake " TERMS " bags)", .guard = sums_by_bag, .build = fuse},
    {0},
};

static const rule_set rules = {.tables = (const rule *const[]){lookup_rules, NULL},
                               .consumes = true};

const pass pass_fuse_lookups = {.name = "fuse_lookups", .rules = &rules};
