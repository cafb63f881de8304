/* Products whose right operand a device has packed ahead. Only that device knows the layout, so
 * these have no plain kernels, and they come after differentiation. */
#include "ops/ops.h"

static const attr_schema pack_schema = {sizeof(pack_right_attrs),
                                        {ATTR_FIELD(pack_right_attrs, size, ATTR_INT),
                                         ATTR_FIELD(pack_right_attrs, transposed, ATTR_BOOL)}};

static bool infer_matrix(const infer_args *a) {
    return infer_floats(a) && (a->in[0]->shape.rank == 2 ||
                               infer_fail(a, "%s is not a matrix", type_name(a->in[0]).text));
}

static bool infer_pack(const infer_args *a, ir_type *out) {
    *out = tensor_type(a->in[0]->dtype, (shape){1, {((const pack_right_attrs *)a->attrs)->size}});
    return infer_matrix(a);
}

const op_def op_pack_right = {
    .name = "pack_right", .inputs = 1, .attrs = &pack_schema, .infer = infer_pack};

static const attr_schema product_schema = {
    sizeof(packed_matmul_attrs),
    {ATTR_FIELD(packed_matmul_attrs, columns, ATTR_INT),
     ATTR_FIELD(packed_matmul_attrs, transpose_a, ATTR_BOOL)}};

static bool infer_product(const infer_args *a, ir_type *out) {
    const packed_matmul_attrs *attrs = a->attrs;
    *out = tensor_type(a->in[0]->dtype,
                       (shape){2, {a->in[0]->shape.dims[attrs->transpose_a], attrs->columns}});
    return infer_matrix(a);
}

const op_def op_packed_matmul = {
    .name = "packed_matmul", .inputs = 2, .attrs = &product_schema, .infer = infer_product};

op_family packed_ops = {&op_pack_right, &op_packed_matmul, NULL};

matmul_problem packed_problem_of(const ir_node *node) {
    const int64_t *dims = node->inputs[0]->type.shape.dims;
    if (node->op == &op_pack_right) {
        bool t = ((const pack_right_attrs *)node->attrs)->transposed;
        return (matmul_problem){.batch = 1, .m = 1, .n = dims[!t], .k = dims[t], .transpose_b = t};
    }
    const packed_matmul_attrs *attrs = node->attrs;
    bool t = attrs->transpose_a;
    return (matmul_problem){.batch = 1,
                            .m = dims[t],
                            .n = attrs->columns,
                            .k = dims[!t],
                            .transpose_a = t,
                            .packed_b = true};
}
