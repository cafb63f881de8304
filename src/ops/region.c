/* Operators that hold a region. */
#include "ir/validate.h"
#include "ops/ops.h"

static bool malformed(const ir_node *node, error *e, const char *fault) {
    return fail(e, CT_ERROR_ARGUMENT, "%s: %s", node->op->name, fault);
}

/* The node's first inputs are its region's parameters, and its first outputs are the results. */
static bool verify_boundary(const ir_node *node, error *e) {
    const ir_region *r = node->regions[0];
    if (r->params.count > node->input_count || r->results.count > node->output_count)
        return malformed(node, e, "its region has too many parameters or results");
    for (int i = 0; i < r->params.count; i++)
        if (!ir_expect_type(node, "parameter", i, ir_param(r, i), &node->inputs[i]->type))
            return false;
    for (int i = 0; i < r->results.count; i++)
        if (!ir_expect_type(node, "output", i, node->outputs[i], &ir_result(r, i)->type))
            return false;
    return true;
}

static bool verify_grad(const ir_node *node, error *e) {
    const ir_region *r = node->regions[0];
    if (!verify_boundary(node, e)) return false;
    if (!r->params.count || r->results.count != 2 || node->output_count != node->input_count + 1 ||
        ir_param(r, 0)->type.kind != TYPE_TOKEN || ir_result(r, 0)->type.kind != TYPE_TOKEN)
        return malformed(node, e, "it must give a token, a value, and a gradient for each input");
    if (!type_is_float(&node->outputs[1]->type) || type_count(&node->outputs[1]->type) != 1)
        return malformed(node, e, "its value must be one float");

    for (int i = 1; i < node->input_count; i++) {
        const ir_type *in = &node->inputs[i]->type;
        ir_type gradient = tensor_type(in->dtype, in->shape);
        if (in->kind != (i < r->params.count ? TYPE_TENSOR : TYPE_VARIABLE))
            return malformed(node, e, "it takes a tensor for each parameter, then variables");
        if (!ir_expect_type(node, "output", i + 1, node->outputs[i + 1], &gradient)) return false;
    }
    return true;
}

const op_def op_grad = {.name = "grad", .regions = 1, .flags = OP_EFFECT, .verify = verify_grad};

static bool verify_fused(const ir_node *node, error *e) {
    const ir_region *r = node->regions[0];
    if (r->params.count != node->input_count || r->results.count != node->output_count)
        return malformed(node, e, "its region must have its inputs and outputs");
    IR_EACH_NODE (inner, r)
        if (inner->op->regions || inner->op->flags & (OP_EFFECT | OP_FALLIBLE))
            return fail(e, CT_ERROR_ARGUMENT, "%s: it cannot hold %s", node->op->name,
                        inner->op->name);
    return verify_boundary(node, e);
}

const op_def op_fused_loop = {.name = "fused_loop", .regions = 1, .verify = verify_fused};
const op_def op_fused_product = {.name = "fused_product", .regions = 1, .verify = verify_fused};

op_family region_ops = {&op_grad, &op_fused_loop, &op_fused_product, NULL};
