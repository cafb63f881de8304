#include "backends/gpu/kernels/epilogue.h"

#include "ops/ops.h"

const ir_node *product_node(const lowering *l) {
    return l->node->op == &op_fused_product ? ir_region_of(l->node, 0)->first : l->node;
}

ending ending_of_node(const lowering *l) {
    epilogue e = l->node->op == &op_fused_product ? epilogue_of(l->node) : (epilogue){0};
    const ir_type *type = output_type(l, 0);
    return (ending){
        .epilogue = e,
        .dtype = type->dtype,
        .count = type_count(type),
        .width = type->shape.dims[type->shape.rank - 1],
        .result = output_place(l, 0),
        .bias = e.bias ? input_place(l, 2) : (place){0},
        .residual = e.residual ? input_place(l, 2 + e.bias) : (place){0},
        .slope = e.slope ? output_place(l, 1) : (place){0},
    };
}

void declare_ending(source *s, const ending *e) {
    source_type(s, "T", e->dtype);
    source_number(s, "count", e->count);
    source_writes(s, "results", e->dtype, e->result);
    if (e->epilogue.slope) source_writes(s, "slopes", e->dtype, e->slope);
    if (e->epilogue.residual) source_reads(s, "residuals", e->dtype, e->residual);
    if (!e->epilogue.bias) return;
    source_reads(s, "biases", e->dtype, e->bias);
    source_number(s, "width", e->width);
}

static const char *applied(lowering *l, const ending *e, const char *op, const char *first,
                           const char *second) {
    const char *code =
        formula_of(language_of(l), op, e->dtype, e->dtype, (const char *[]){first, second});
    return code ? code : "";
}

static void write_activation(lowering *l, source *s, const ending *e) {
    static const char *const names[] = {[ACTIVATION_RELU] = "relu",
                                        [ACTIVATION_TANH] = "tanh",
                                        [ACTIVATION_GELU] = "gelu",
                                        [ACTIVATION_GELU_TANH] = "gelu_tanh",
                                        [ACTIVATION_SILU] = "silu"};
    const char *name = names[e->epilogue.activation];
    if (e->epilogue.slope)
        source_format(s, "slopes[at] = %s;\n",
                      applied(l, e, spelt(l, "%s_slope", name), "value", NULL));
    source_format(s, "value = %s;\n", applied(l, e, name, "value", NULL));
}

void write_ending(lowering *l, source *s, const ending *e) {
    residual_place where = e->epilogue.residual;
    if (where) source_add(s, "const T residual = residuals[at];");
    if (e->epilogue.bias) source_add(s, "value += biases[at % width];");
    if (where == RESIDUAL_BEFORE) source_add(s, "value += residual;");
    if (e->epilogue.activation) write_activation(l, s, e);
    if (where == RESIDUAL_AFTER) source_add(s, "value += residual;");
    if (where == RESIDUAL_SCALES)
        source_format(s, "value = %s;\n", applied(l, e, "mul_zero", "value", "residual"));
    if (where == RESIDUAL_GATES)
        source_format(s, "value = %s;\n", applied(l, e, "gate", "residual", "value"));
    source_add(s, "results[at] = value;");
}

/* A thread loads a few elements before it stores any, as in loop.c. */
void add_ending(lowering *l, const ending *e) {
    enum { ITEMS = 4 };
    if (!e->epilogue.bias && !e->epilogue.activation && !e->epilogue.residual) return;
    source *s = source_begin(l, "epilogue", e->count);
    declare_ending(s, e);
    source_constant(s, "ITEMS", ITEMS);
    /* clang-format off */
    source_add(s, CODE(
        const Index first = GROUP * ITEMS * GROUP_SIZE + LANE;
        T loaded[ITEMS];
        UNROLL for (int item = 0; item < ITEMS; item++)
            loaded[item] = first + item * GROUP_SIZE < count ? results[first + item * GROUP_SIZE] : 0;
    ));
    /* clang-format on */
    source_add(s, "UNROLL for (int item = 0; item < ITEMS; item++) {");
    source_add(s, "const Index at = first + item * GROUP_SIZE; T value = loaded[item];");
    source_add(s, "if (at >= count) continue;");
    write_ending(l, s, e);
    source_add(s, "}");
    source_launch(s, groups_for(ceil_div(e->count, ITEMS)));
}
