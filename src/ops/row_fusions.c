#include "ops/row_fusions.h"

#include "ir/validate.h"

int64_t row_width(const ir_type *type) { return shape_product(&type->shape, 1, type->shape.rank); }

size_t row_bytes(const ir_type *type) {
    return (size_t)row_width(type) * ct_dtype_size(type->dtype);
}

ir_type with_rows(const ir_type *type, int64_t rows) {
    ir_type result = *type;
    result.shape.dims[0] = rows;
    return result;
}

static bool has_rows(const ir_type *type) {
    return type->kind == TYPE_TENSOR && type->shape.rank && type_count(type);
}

bool can_be_terms(const ir_type *type) {
    return has_rows(type) && (type->dtype == CT_F32 || type->dtype == CT_F64);
}

/* It has one element for each id. */
static bool verify_list(const ir_node *node, int input, ct_dtype dtype) {
    ir_type type = tensor_type(dtype, (shape){1, {type_count(&node->inputs[1]->type)}});
    return ir_expect_type(node, "input", input, node->inputs[input], &type);
}

static bool verify_terms(const ir_node *node, int source, int64_t weighting, int weights) {
    const ir_type *type = &node->inputs[source]->type, *ids = &node->inputs[1]->type;
    if (!can_be_terms(type) || !has_rows(ids) || type_count(ids) > MOST_ROW_TERMS ||
        weighting < UNWEIGHTED || weighting > WEIGHTED_BY_MUL_ZERO)
        return ir_malformed(node, "it cannot add up such terms");
    return verify_list(node, 1, CT_I64) &&
           (weighting == UNWEIGHTED || verify_list(node, weights, type->dtype));
}

static bool verify_table(const ir_node *node, int input) {
    const index_attrs *at = node->attrs;
    const ir_type *type = &node->inputs[input]->type;
    return (has_rows(type) && !at->axis && type->shape.dims[0] == at->size) ||
           ir_malformed(node, "a table does not have the rows that it indexes");
}

static const attr_schema pooled_take_schema = {
    sizeof(pooled_take_attrs),
    {ATTR_FIELD(index_attrs, axis, ATTR_INT), ATTR_FIELD(index_attrs, size, ATTR_INT),
     ATTR_FIELD(pooled_take_attrs, weighting, ATTR_OFFSET),
     ATTR_FIELD(pooled_take_attrs, ragged, ATTR_FLAG)}};

static bool verify_pooled_take(const ir_node *node) {
    const pooled_take_attrs *a = node->attrs;
    if (node->input_count != 2 + a->ragged + (a->weighting != UNWEIGHTED) ||
        node->output_count != 1 || !has_rows(&node->outputs[0]->type))
        return ir_malformed(node, "its attributes do not fit its inputs and outputs");
    if (!verify_table(node, POOLED_TABLE) ||
        !verify_terms(node, POOLED_TABLE, a->weighting, node->input_count - 1))
        return false;
    int64_t bags = node->outputs[0]->type.shape.dims[0];
    ir_type sums = with_rows(&node->inputs[POOLED_TABLE]->type, bags);
    if (!ir_expect_type(node, "output", 0, node->outputs[0], &sums)) return false;
    if (a->ragged) return verify_list(node, POOLED_BAGS, CT_I64);
    return type_count(&node->inputs[POOLED_IDS]->type) % bags == 0 ||
           ir_malformed(node, "its bags cannot share the ids equally");
}

const op_def op_pooled_take = {.name = "pooled_take",
                               .flags = OP_FALLIBLE,
                               .attrs = &pooled_take_schema,
                               .verify = verify_pooled_take};

static const attr_schema row_update_schema = {sizeof(row_update_attrs),
                                              {ATTR_FIELD(index_attrs, axis, ATTR_INT),
                                               ATTR_FIELD(index_attrs, size, ATTR_INT),
                                               ATTR_FIELD(row_update_attrs, weighting, ATTR_OFFSET),
                                               ATTR_FIELD(row_update_attrs, tables, ATTR_INT),
                                               ATTR_FIELD(row_update_attrs, block_rows, ATTR_INT)}};

static bool verify_blocks_of(const ir_node *node, const ir_region *r, int number) {
    const ir_type *whole = &node->inputs[table_input(number)]->type;
    ir_type block = with_rows(whole, row_update_of(node)->block_rows);
    return ir_expect_type(node, "parameter", number, ir_param(r, number), &block) &&
           (number >= node->output_count ||
            (ir_expect_type(node, "result", number, ir_result(r, number), &block) &&
             ir_expect_type(node, "output", number, node->outputs[number], whole)));
}

static bool verify_formula(const ir_node *node, const ir_region *r) {
    const row_update_attrs *a = node->attrs;
    int gradient = (int)a->tables, captured = node->input_count - first_captured(a);
    if (r->params.count != gradient + 1 + captured || r->results.count != node->output_count)
        return ir_malformed(node, "its region does not fit its inputs and outputs");
    IR_EACH_NODE (inner, r)
        if (inner->op->flags & (OP_EFFECT | OP_FALLIBLE))
            return ir_malformed(node, "its region cannot hold what fails or has an effect");

    for (int i = 0; i < a->tables; i++)
        if (!verify_table(node, table_input(i)) || !verify_blocks_of(node, r, i)) return false;
    for (int i = 0, at = gradient + 1; i < captured; i++, at++)
        if (!ir_expect_type(node, "parameter", at, ir_param(r, at),
                            &node->inputs[first_captured(a) + i]->type))
            return false;
    ir_type block = with_rows(&node->inputs[term_input(a, UPDATE_SOURCE)]->type, a->block_rows);
    return ir_expect_type(node, "parameter", gradient, ir_param(r, gradient), &block);
}

static bool verify_row_update(const ir_node *node) {
    const row_update_attrs *a = node->attrs;
    if (node->output_count < 1 || a->tables < node->output_count || a->tables > node->input_count ||
        node->input_count < first_captured(a) || a->block_rows < 1 || node->regions.count != 1)
        return ir_malformed(node, "its attributes do not fit its inputs and outputs");
    return verify_terms(node, term_input(a, UPDATE_SOURCE), a->weighting,
                        term_input(a, UPDATE_WEIGHTS)) &&
           verify_list(node, term_input(a, UPDATE_ORIGINS), CT_I64) &&
           verify_formula(node, ir_region_of(node, 0));
}

const op_def op_row_update = {.name = "row_update",
                              .has_regions = true,
                              .attrs = &row_update_schema,
                              .verify = verify_row_update};

op_family row_fusion_ops = {&op_pooled_take, &op_row_update, NULL};
