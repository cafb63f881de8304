/* The operators that hold a region for the compiler: derivatives and fused kernels. */
#include "base/util.h"
#include "ir/validate.h"
#include "ops/ops.h"

#include <string.h>

/* The node's first inputs are its region's parameters, and its first outputs are the results. */
static bool verify_boundary(const ir_node *node) {
    const ir_region *r = ir_region_of(node, 0);
    if (r->params.count > node->input_count || r->results.count > node->output_count)
        return ir_malformed(node, "its region has too many parameters or results");
    for (int i = 0; i < r->params.count; i++)
        if (!ir_expect_type(node, "parameter", i, ir_param(r, i), &node->inputs[i]->type))
            return false;
    for (int i = 0; i < r->results.count; i++)
        if (!ir_expect_type(node, "output", i, node->outputs[i], &ir_result(r, i)->type))
            return false;
    return true;
}

static const attr_schema vjp_schema = {sizeof(vjp_attrs),
                                       {ATTR_FIELD(vjp_attrs, variables, ATTR_INT),
                                        ATTR_FIELD(vjp_attrs, effects, ATTR_INT),
                                        ATTR_FIELD(vjp_attrs, batched, ATTR_BOOL)}};

/* Whether `value` can be a cotangent or gradient for `of`. */
static bool is_derivative(const vjp_attrs *a, const ir_value *value, const ir_value *of) {
    if (value->type.kind != TYPE_TENSOR || (a->batched && !value->type.shape.rank)) return false;
    ir_type type = a->batched ? type_unstacked(&value->type) : value->type;
    return type.dtype == of->type.dtype && shape_equal(&type.shape, &of->type.shape);
}

static bool verify_vjp(const ir_node *node) {
    const ir_region *r = ir_region_of(node, 0);
    const vjp_attrs *a = node->attrs;
    if (!verify_boundary(node)) return false;
    int gradients = node->output_count - r->results.count,
        cotangents = node->input_count - 1 - gradients;
    if (!ir_has_token(node) || !r->params.count ||
        a->variables != gradients - (r->params.count - 1) || a->variables < 0 ||
        cotangents < a->batched || cotangents >= r->results.count ||
        ir_result(r, 0)->type.kind != TYPE_TOKEN)
        return ir_malformed(node, "its counts do not fit its inputs and outputs");

    for (int i = 1; i <= gradients; i++)
        if (node->inputs[i]->type.kind != (i < r->params.count ? TYPE_TENSOR : TYPE_VARIABLE) ||
            !is_derivative(a, node->outputs[r->results.count + i - 1], node->inputs[i]))
            return ir_malformed(node,
                                "it takes tensors, then variables, and gives a gradient like each");
    for (int i = 1; i <= cotangents; i++)
        if (!is_derivative(a, node->inputs[gradients + i], ir_result(r, i)))
            return ir_malformed(node, "a cotangent is not like its value");
    return true;
}

const op_def op_vjp = {.name = "vjp",
                       .has_regions = true,
                       .flags = OP_EFFECT,
                       .attrs = &vjp_schema,
                       .verify = verify_vjp};

static bool verify_fused(const ir_node *node) {
    const ir_region *r = ir_region_of(node, 0);
    if (r->params.count != node->input_count || r->results.count != node->output_count)
        return ir_malformed(node, "its region must have its inputs and outputs");
    IR_EACH_NODE (inner, r)
        if (inner->op->has_regions || inner->op->flags & (OP_EFFECT | OP_FALLIBLE))
            return fail(ir_error(node->parent->module), CT_ERROR_ARGUMENT, "%s: it cannot hold %s",
                        node->op->name, inner->op->name);
    return verify_boundary(node);
}

const op_def op_fused_loop = {.name = "fused_loop", .has_regions = true, .verify = verify_fused};
const op_def op_fused_product = {
    .name = "fused_product", .has_regions = true, .verify = verify_fused};
const op_def op_fused_attention = {
    .name = "fused_attention", .has_regions = true, .verify = verify_fused};

activation activation_of(const op_def *op) {
    static const char *const names[] = {[ACTIVATION_RELU] = "relu",
                                        [ACTIVATION_TANH] = "tanh",
                                        [ACTIVATION_GELU] = "gelu",
                                        [ACTIVATION_GELU_TANH] = "gelu_tanh",
                                        [ACTIVATION_SILU] = "silu"};
    for (activation a = ACTIVATION_RELU; a < COUNT_OF(names); a++)
        if (strcmp(op->name, names[a]) == 0) return a;
    return ACTIVATION_NONE;
}

epilogue epilogue_of(const ir_node *fused_product) {
    epilogue e = {0};
    for (const ir_node *node = ir_region_of(fused_product, 0)->first->next; node;
         node = node->next) {
        if (node->op == &op_mul_zero || node->op == &op_gate)
            e.residual = node->op == &op_gate ? RESIDUAL_GATES : RESIDUAL_SCALES;
        else if (fused_product->output_count > 1 && !node->next)
            e.slope = true;
        else if (node->op != &op_add)
            e.activation = activation_of(node->op);
        else if (node->inputs[1]->type.shape.rank == 1)
            e.bias = true;
        else
            e.residual = e.activation == ACTIVATION_NONE ? RESIDUAL_BEFORE : RESIDUAL_AFTER;
    }
    return e;
}

op_family region_ops = {&op_vjp, &op_fused_loop, &op_fused_product, &op_fused_attention, NULL};
