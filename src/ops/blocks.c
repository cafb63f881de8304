/* The operator that runs a program over a batch, one block of rows at a time. */
#include "ops/blocks.h"

#include "ir/validate.h"

static const attr_schema blocks_schema = {
    sizeof(blocks_attrs),
    {ATTR_FIELD(blocks_attrs, rows, ATTR_INT), ATTR_FIELD(blocks_attrs, block_rows, ATTR_INT),
     ATTR_FIELD(blocks_attrs, parts, ATTR_INT), ATTR_FIELD(blocks_attrs, totals, ATTR_INT),
     ATTR_FIELD(blocks_attrs, cut, ATTR_INT)}};

int row_axes(const shape *s, int64_t rows) {
    for (int count = 1; count <= s->rank; count++)
        if (shape_product(s, 0, count) == rows) return count;
    return 0;
}

ir_type block_type(const ir_type *whole, int64_t rows, int64_t block_rows) {
    ir_type type = *whole;
    for (int i = 0, count = row_axes(&type.shape, rows); i < count; i++)
        type.shape.dims[i] = i == count - 1 ? block_rows : 1;
    return type;
}

ir_type totals_type(const ir_type *total, int64_t parts) {
    return tensor_type(total->dtype, (shape){2, {parts, type_count(total)}});
}

static bool verify_block(const ir_node *node, const ir_value *block, const ir_value *whole,
                         int64_t block_rows) {
    int64_t rows = blocks_of(node)->rows;
    ir_type type = block_type(&whole->type, rows, block_rows);
    return (type.kind == TYPE_TENSOR && row_axes(&whole->type.shape, rows) &&
            type_equal(&block->type, &type)) ||
           ir_malformed(node, "a block is not like the rows that it comes from or goes to");
}

static bool verify_total(const ir_node *node, const ir_region *r, int index) {
    const ir_type *total = &ir_param(r, index)->type;
    ir_type totals = totals_type(total, blocks_of(node)->parts);
    return ir_expect_type(node, "result", index, ir_result(r, index), total) &&
           ir_expect_type(node, "output", index, node->outputs[index], &totals);
}

static bool verify_region(const ir_node *node, const ir_region *r, int64_t block_rows) {
    int totals = (int)blocks_of(node)->totals;
    if (r->params.count != totals + node->input_count || r->results.count != node->output_count)
        return ir_malformed(node,
                            "its region must take its totals and inputs, and give its outputs");
    IR_EACH_NODE (inner, r)
        if (inner->op->flags & (OP_EFFECT | OP_FALLIBLE))
            return ir_malformed(node, "its region cannot hold what fails or has an effect");

    for (int i = 0; i < node->input_count; i++) {
        const ir_value *param = ir_param(r, totals + i), *in = node->inputs[i];
        if (i < blocks_of(node)->cut
                ? !verify_block(node, param, in, block_rows)
                : !ir_expect_type(node, "parameter", totals + i, param, &in->type))
            return false;
    }
    for (int i = 0; i < node->output_count; i++)
        if (i < totals ? !verify_total(node, r, i)
                       : !verify_block(node, ir_result(r, i), node->outputs[i], block_rows))
            return false;
    return true;
}

static bool verify_blocks(const ir_node *node) {
    const blocks_attrs *a = blocks_of(node);
    if (a->block_rows < 1 || a->block_rows >= a->rows || a->rows > MAX_ELEMENTS || a->parts < 1 ||
        a->parts > block_count(a) || a->cut < 0 || a->cut > node->input_count || a->totals < 0 ||
        a->totals > node->output_count || node->regions.count != 1 + (rows_left(a) > 0))
        return ir_malformed(node, "its counts do not fit its inputs, outputs and regions");
    return verify_region(node, ir_region_of(node, 0), a->block_rows) &&
           (!rows_left(a) || verify_region(node, ir_region_of(node, 1), rows_left(a)));
}

const op_def op_blocks = {
    .name = "blocks", .has_regions = true, .attrs = &blocks_schema, .verify = verify_blocks};

op_family blocks_ops = {&op_blocks, NULL};
