/* Matrix products: a library's if they are large and one takes them, and else generated. */
#include "backends/gpu/kernels/matmul.h"

#include "backends/gpu/kernels/kernels.h"
#include "backends/gpu/kernels/product.h"
#include "ops/ops.h"

/* A processor multiplies 64 to 128 numbers a cycle, and a generated kernel gets a quarter of that
 * or more. So this share takes it two or three microseconds, which is about what any launch costs.
 * A library could not win back the second launch that most epilogues would then need. */
bool repays_library(const lowering *l, double multiplications) {
    enum { SHARE_OF_A_PROCESSOR = 1 << 17 };
    return multiplications > (double)l->gpu->runtime->processors * SHARE_OF_A_PROCESSOR;
}

ct_precision permitted_precision(const lowering *l) {
    bool may_round = l->node->parent->module->tf32 && output_type(l, 0)->dtype == CT_F32;
    return may_round ? CT_PRECISION_TF32 : CT_PRECISION_FULL;
}

static bool offer_to_library(lowering *l, const matmul_problem *p, ct_precision precision,
                             ending end) {
    runtime *rt = l->gpu->runtime;
    product offer = {*p,
                     end.dtype,
                     precision,
                     input_place(l, 0),
                     input_place(l, 1),
                     end.result,
                     end.bias,
                     .residual = end.residual};
    offer.problem.epilogue = end.epilogue;
    if (!rt->product || !repays_library(l, (double)end.count * (double)p->k) ||
        !rt->product(rt, l, &offer))
        return false;
    if (offer.added_bias) end.epilogue.bias = false;
    if (offer.added_residual) end.epilogue.residual = NO_RESIDUAL;
    add_ending(l, &end);
    return true;
}

/* The steps are numbers, so that small products share a text however they are transposed. */
void add_matmul(lowering *l, const matmul_problem *p, ct_precision precision, const ending *end) {
    if (offer_to_library(l, p, precision, *end)) return;
    implicit_product c = {
        .matrices = p->batch,
        .rows = p->m,
        .columns = p->n,
        .terms = p->k,
        .a = {input_place(l, 0), "x = a[matrix * rows * terms + row * a_row + term * a_term];",
              !p->transpose_a},
        .b = {input_place(l, 1),
              "x = b[matrix * terms * columns + column * b_column + term * b_term];",
              p->transpose_b},
        .rounds = precision == CT_PRECISION_BF16,
        .position = "at = (matrix * rows + row) * columns + column;",
        .reach = max_i64(end->count, p->batch * p->k * max_i64(p->m, p->n)),
        .ending = *end,
    };
    name_number(&c.numbers, "a_row", p->transpose_a ? 1 : p->k);
    name_number(&c.numbers, "a_term", p->transpose_a ? p->m : 1);
    name_number(&c.numbers, "b_column", p->transpose_b ? p->k : 1);
    name_number(&c.numbers, "b_term", p->transpose_b ? 1 : p->n);
    add_implicit_product(l, &c);
}

bool lower_matmul(lowering *l) {
    const ir_node *node = product_node(l);
    if (node->op != &op_matmul || dtype_is_half(output_type(l, 0)->dtype)) return false;
    const matmul_attrs *attrs = node->attrs;
    matmul_problem problem = matmul_problem_of(input_type(l, 0), input_type(l, 1), attrs);
    ending end = ending_of_node(l);
    l->name = node->op->name;
    add_matmul(l, &problem, attrs->bf16 ? CT_PRECISION_BF16 : permitted_precision(l), &end);
    return true;
}
