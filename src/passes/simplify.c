/* Constant folding and algebra. x * 0 stays, and so does x + 0, which turns -0 into 0 and with it
 * the sign of 1 / x. */
#include "core/reference.h"
#include "ops/indexing.h"
#include "passes/axis_order.h"
#include "passes/pass.h"
#include "rewrite/rule.h"

#include <math.h>

static ir_value *fold_constants(match *m) {
    const ir_node *node = m->root;
    const op_def *op = node->op;
    const ir_type *types[OP_MAX_INPUTS], *type = &node->outputs[0]->type;
    array in[OP_MAX_INPUTS];
    in[0] = (array){0};
    for (int i = 0; i < node->input_count; i++) {
        const literal *l = literal_of(node->inputs[i]);
        if (!l) return NULL;
        types[i] = &l->type;
        in[i] = (array){&l->type, (void *)l->data};
    }
    if (op == &op_reshape) return emit_constant(m->at, type, in[0].data);
    if (op == &op_broadcast && type_count(type) != type_count(&node->inputs[0]->type)) return NULL;
    if (!worth_folding(op, types, type)) return NULL;

    array out = {type, arena_alloc(&m->at.region->module->arena, type_bytes(type), 1)};
    if (!out.data) return NULL;
    error rejected = {0}; /* Left for the run to report. */
    run_reference(&(kernel_args){op, node->attrs, in, &out, &rejected, NULL});
    return failed(&rejected) ? NULL : emit_constant(m->at, type, out.data);
}

/* An elementwise operator broadcasts by itself, and may then have less to compute. */
static ir_value *sink_broadcast(match *m) {
    const ir_node *node = m->root;
    if (!(node->op->flags & OP_ELEMENTWISE)) return NULL;
    ir_value *inputs[OP_MAX_INPUTS];
    bool found = false;
    for (int i = 0; i < node->input_count; i++) {
        const ir_node *broadcast = ir_made_by(node->inputs[i], &op_broadcast);
        inputs[i] = broadcast ? broadcast->inputs[0] : node->inputs[i];
        found |= broadcast != NULL;
    }
    return found ? ir_emit(m->at, node->op, inputs, node->attrs) : NULL;
}

/* Leaving out axes of size 1 lets reductions that mean the same look the same. */
static ir_value *drop_unit_axes(match *m) {
    const ir_node *node = m->root;
    if (!(node->op->flags & OP_REDUCTION)) return NULL;
    const shape *s = &node->inputs[0]->type.shape;
    reduce_attrs attrs = *(const reduce_attrs *)node->attrs;
    for (int i = 0; i < s->rank; i++)
        if (s->dims[i] == 1) attrs.axes &= ~(1U << i);
    if (!attrs.axes) return node->inputs[0];
    if (attrs_equal(node->op->attrs, &attrs, node->attrs)) return NULL;
    return ir_emit(m->at, node->op, node->inputs, &attrs);
}

static const rule any_operator_rules[] = {
    {"fold-constants", NULL, .build = fold_constants},
    {"sink-broadcast", NULL, .build = sink_broadcast},
    {"drop-unit-axes", NULL, .build = drop_unit_axes},
    {0},
};

static bool keeps_type(const match *m) {
    return type_equal(&bound(m, "x")->type, &m->root->outputs[0]->type);
}

/* A half comes back from f32 as it was. No other pair of casts is dropped. */
static bool is_half_round_trip(const match *m) {
    return keeps_type(m) && dtype_is_half(bound(m, "x")->type.dtype) &&
           bound(m, "wide")->type.dtype == CT_F32;
}

static ir_value *as_scalar(match *m) {
    return ir_emit(m->at, &op_reshape, (ir_value *[]){bound(m, "x")}, &(shape_attrs){{0}});
}

static const shape *order_of(const ir_node *transpose) {
    return &((const transpose_attrs *)transpose->attrs)->order;
}

static bool keeps_order(const match *m) { return is_natural(order_of(m->root)); }

static ir_value *merge_transposes(match *m) {
    transpose_attrs both = {permuted(order_of(bound_node(m, "inner")), order_of(m->root))};
    return ir_emit(m->at, &op_transpose, (ir_value *[]){bound(m, "x")}, &both);
}

static ir_value *transpose_into_matmul(match *m) {
    const ir_node *node = m->root, *t = bound_node(m, "t");
    bool second = bound(m, "a");
    if (!swaps_last_axes(order_of(t))) return NULL;
    ir_value *inputs[] = {node->inputs[0], node->inputs[1]};
    matmul_attrs attrs = *(const matmul_attrs *)node->attrs;
    inputs[second] = bound(m, "x");
    *(second ? &attrs.transpose_b : &attrs.transpose_a) ^= true;
    return ir_emit(m->at, &op_matmul, inputs, &attrs);
}

/* A stack of products that all have the same matrix is one product, if the other operands' rows
 * follow one another. A vmap leaves these where each sample has a gradient for shared weights. */
static ir_value *share_matrix(match *m) {
    const ir_node *node = m->root;
    const matmul_attrs *attrs = node->attrs;
    matmul_problem p = matmul_problem_of(&node->inputs[0]->type, &node->inputs[1]->type, attrs);
    ir_value *shared = bound(m, "w");
    bool is_right = bound(m, "a");
    const shape *whole = &node->inputs[is_right]->type.shape;
    shape matrix = {2, {whole->dims[whole->rank - 2], whole->dims[whole->rank - 1]}};
    if (!shape_equal(&shared->type.shape, &matrix) ||
        (is_right ? p.transpose_a && p.m > 1 : p.n > 1))
        return NULL;
    shape rows = {2, {p.batch * (is_right ? p.m : p.n), p.k}};
    ir_value *inputs[] = {emit_reshape(m->at, node->inputs[!is_right], rows), shared};
    matmul_attrs one = {false, is_right ? p.transpose_b : !p.transpose_a, attrs->bf16};
    return emit_reshape(m->at, ir_emit(m->at, &op_matmul, inputs, &one),
                        node->outputs[0]->type.shape);
}

/* Constant indices that count up within their axis are a view, which fuses and cannot fail. */
static ir_value *take_as_slice(match *m) {
    const index_attrs *at = m->root->attrs;
    const literal *l = literal_of(bound(m, "indices"));
    int64_t count = l ? type_count(&l->type) : 0;
    if (!count || (m->at.region->module->has_cached_tables && !at->axis)) return NULL;
    int64_t start = load_index(l->type.dtype, l->data, 0);
    if (start < 0 || start > at->size - count) return NULL;
    for (int64_t i = 1; i < count; i++)
        if (load_index(l->type.dtype, l->data, i) != start + i) return NULL;
    ir_value *part = ir_emit(m->at, &op_slice, (ir_value *[]){bound(m, "x")},
                             &(slice_attrs){at->axis, start, start + count});
    return ir_emit(m->at, &op_reshape, &part, &(shape_attrs){m->root->outputs[0]->type.shape});
}

/* Exporters flatten a stack of matrices to transpose them, which the rules above would miss. */
static ir_value *transpose_in_place(match *m) {
    ir_value *x = bound(m, "x");
    const ir_node *t = bound_node(m, "t");
    const shape *from = &x->type.shape, *flat = &t->inputs[0]->type.shape;
    int last = from->rank - 1, rank = flat->rank;
    if (last < 1 || !swaps_last_axes(order_of(t)) || flat->dims[rank - 1] != from->dims[last] ||
        flat->dims[rank - 2] != from->dims[last - 1])
        return NULL;
    transpose_attrs swap = {last_axes_swapped(from->rank)};
    shape to = permuted(from, &swap.order);
    if (!shape_equal(&to, &m->root->outputs[0]->type.shape)) return NULL;
    return ir_emit(m->at, &op_transpose, &x, &swap);
}

/* A loop fuses a slice with a transpose, but not across a reshape. So attention's heads are split
 * before its queries, keys and values are cut apart, and each is copied once. */
static ir_value *reshape_before_slice(match *m) {
    ir_value *x = bound(m, "x");
    slice_attrs cut = *(const slice_attrs *)bound_node(m, "cut")->attrs;
    const shape *whole = &x->type.shape;
    shape_attrs split = {bound(m, "split")->type.shape};
    shape *s = &split.shape;
    if (cut.axis != whole->rank - 1 || s->rank <= whole->rank ||
        !type_count(&bound(m, "cut")->type))
        return NULL;
    for (int i = 0; i < cut.axis; i++)
        if (s->dims[i] != whole->dims[i]) return NULL;
    int64_t depth = (cut.stop - cut.start) / s->dims[cut.axis];
    if (cut.start % depth || whole->dims[cut.axis] % depth) return NULL;
    s->dims[cut.axis] = whole->dims[cut.axis] / depth;
    x = ir_emit(m->at, &op_reshape, &x, &split);
    x = ir_emit(m->at, &op_slice, &x,
                &(slice_attrs){cut.axis, cut.start / depth, cut.stop / depth});
    return ir_emit(m->at, &op_transpose, &x, m->root->attrs);
}

/* Exporters spell out the zero of a padding, but only a pad can join a convolution. */
static ir_value *zeros_as_padding(match *m) {
    ir_value *x = bound(m, "x");
    int64_t axis = ((const concat_attrs *)m->root->attrs)->axis;
    int64_t count = m->root->outputs[0]->type.shape.dims[axis] - x->type.shape.dims[axis];
    if (ir_made_by(x, &op_concat)) return NULL; /* fuse_joins copies all of those at once. */
    return ir_emit(m->at, &op_pad, &x,
                   bound(m, "before") ? &(pad_attrs){axis, count, 0}
                                      : &(pad_attrs){axis, 0, count});
}

static ir_value *merge_paddings(match *m) {
    const pad_attrs *outer = m->root->attrs, *inner = bound_node(m, "inner")->attrs;
    if (outer->axis != inner->axis) return NULL;
    pad_attrs both = {outer->axis, outer->before + inner->before, outer->after + inner->after};
    return ir_emit(m->at, &op_pad, (ir_value *[]){bound(m, "x")}, &both);
}

static const rule view_rules[] = {
    {"same-dtype", "(cast x)", "x", .guard = keeps_type},
    {"half-round-trip", "(cast wide:(cast x))", "x", .guard = is_half_round_trip},
    {"whole-slice", "(slice x)", "x", .guard = keeps_type},
    {"take-of-run", "(take x indices)", .build = take_as_slice},
    {"empty-padding", "(pad x)", "x", .guard = keeps_type},
    {"zeros-as-padding", "(| (concat before:(broadcast 0) x) (concat x (broadcast 0)))",
     .build = zeros_as_padding},
    {"pad-twice", "(pad inner:(pad x))", .build = merge_paddings},
    {"same-shape", "(reshape x)", "x", .guard = keeps_type},
    {"reshape-twice", "(reshape (reshape x))", .result = "(reshape x)"},
    {"reshape-of-splat", "(reshape (broadcast $x))", .build = as_scalar},
    {"no-broadcast", "(broadcast x)", "x", .guard = keeps_type},
    {"broadcast-twice", "(broadcast (broadcast x))", .result = "(broadcast x)"},
    {"no-transpose", "(transpose x)", "x", .guard = keeps_order},
    {"merge-transposes", "(transpose inner:(transpose x))", .build = merge_transposes},
    {"transpose-into-matmul", "(| (matmul t:(transpose x) b) (matmul a t:(transpose x)))",
     .build = transpose_into_matmul},
    {"shared-matrix", "(| (matmul a (broadcast w)) (matmul (broadcast w) b))",
     .build = share_matrix},
    {"flattened-transpose", "(reshape t:(transpose (reshape x)))", .build = transpose_in_place},
    {"reshape-before-slice", "(transpose split:(reshape cut:(slice x)))",
     .build = reshape_before_slice},
    {0},
};

/* The special case of mul_zero needs a zero on the left and something not finite on the right. */
static bool is_plain_product(const match *m) {
    double left = bound_number(m, "x");
    return left < 0 || left > 0 || isfinite(bound_number(m, "y"));
}

/* Exact, as long as the reciprocal is a normal number in every float type that computes. */
static ir_value *times_reciprocal(match *m) {
    enum { LARGEST_EXPONENT = 100 };
    ct_dtype dtype = m->root->outputs[0]->type.dtype;
    double divisor = bound_number(m, "divisor");
    int exponent = 0;
    if (!ct_dtype_is_float(dtype) || dtype_is_half(dtype) ||
        fabs(frexp(divisor, &exponent)) != 0.5 || exponent < -LARGEST_EXPONENT ||
        exponent > LARGEST_EXPONENT)
        return NULL;
    return ir_emit2(m->at, &op_mul, bound(m, "x"), emit_scalar(m->at, dtype, 1 / divisor));
}

static const rule algebra_rules[] = {
    {"times-one", "(mul x 1)", .result = "x"},
    {"exact-zero", "(| (add x -0) (sub x 0))", .result = "x"},
    {"times-itself", "(mul x x)", .result = "(square x)"},
    {"second-power", "(pow x 2)", .result = "(square x)"},
    {"plain-product", "(mul_zero x y)", "(mul x y)", .guard = is_plain_product},
    {"over-power-of-two", "(div x #divisor)", .build = times_reciprocal},
    {"double-negation", "(neg (neg x))", .result = "x"},
    {"add-negation", "(add x (neg y))", .result = "(sub x y)"},
    {0},
};

static bool comes_from(const ir_value *value, const ir_value *source, int *budget) {
    if (value == source) return true;
    const ir_node *node = value->node;
    for (int i = 0; node && node->op->infer && i < node->input_count && --*budget > 0; i++)
        if (comes_from(ir_resolve(node->inputs[i]), source, budget)) return true;
    return false;
}

/* What is waited for needs no kernel, or comes first anyway. A parameter of a function or a branch
 * may still turn out to be something to wait for, once that is inlined. */
static ir_value *drop_idle_ordering(match *m) {
    enum { LONGEST_SEARCH = 64 };
    ir_value *x = bound(m, "x"), *other = bound(m, "other");
    bool is_there = literal_of(other) || other->param_of == m->at.region->module->main;
    return is_there || comes_from(x, other, &(int){LONGEST_SEARCH}) ? x : NULL;
}

static const rule ordering_rules[] = {
    {"idle-ordering", "(depend x other)", .build = drop_idle_ordering},
    {0},
};

static const rule_set rules = {
    .tables =
        (const rule *const[]){any_operator_rules, view_rules, algebra_rules, ordering_rules, NULL}};

const pass pass_simplify = {.name = "simplify", .rules = &rules};
