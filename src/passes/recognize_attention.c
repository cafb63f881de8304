/* Attention: a product of queries and keys, perhaps scaled and masked, its softmax, and a product
 * with the values. The operator is told to keep the meaning of each part.
 *
 * A scale on the queries or keys stays where it is. Moved to the scores, it would come too late to
 * stop the product from overflowing. */
#include "base/util.h"
#include "ops/attention.h"
#include "passes/axis_order.h"
#include "passes/recognize.h"

#include <math.h>

/* clang-format off */
#define SCORES                                                                                     \
    "(reshape? (| (mul (reshape? x:(matmul q k)) #factor) (div (reshape? @x) #divisor) @x))"

#define HIDDEN "(| (where visible scores:" SCORES " #fill) (where hidden #fill @scores))"

#define ATTENTION(masked)                                                                          \
    "(matmul weights:(reshape? (| softmax:(softmax (reshape? masked:" masked "))"                  \
                                " cleared:(where (not_equal softmax softmax) 0 @softmax))) v)"
/* clang-format on */

static int64_t row_count(const ir_value *matrices) {
    const shape *s = &matrices->type.shape;
    return s->dims[s->rank - 2];
}

static const matmul_attrs *product_attrs(const ir_node *node) { return node->attrs; }

static double scale_of(const match *m) {
    if (bound(m, "divisor")) return 1 / bound_number(m, "divisor");
    return bound(m, "factor") ? bound_number(m, "factor") : 1;
}

/* Whether the value has the product's rows, however they are arranged. */
static bool has_rows_of_product(const match *m, const char *name) {
    const ir_value *value = bound(m, name), *product = bound(m, "x");
    return value->type.shape.rank >= 2 && last_size(value) == last_size(product) &&
           type_count(&value->type) == type_count(&product->type);
}

/* The operator takes the shape in which the scores are masked, [..., heads, queries, keys]. Each
 * matrix of the product may hold several of those heads, which then share their keys. This is how
 * many, or 0 if it holds no whole number. */
static int64_t heads_per_matrix(const match *m) {
    const ir_value *masked = bound(m, "masked");
    const shape *s = &masked->type.shape;
    int64_t rows = row_count(bound(m, "x")), queries = row_count(masked);
    int64_t heads = s->rank > 2 ? s->dims[s->rank - 3] : 1;
    return rows % queries == 0 && heads % (rows / queries) == 0 ? rows / queries : 0;
}

static bool is_attention(const match *m) {
    const ir_value *softmax = bound(m, "softmax");
    const softmax_attrs *attrs = softmax->node->attrs;
    return has_wide_floats(m) && isnormal((float)scale_of(m)) && !attrs->zero_if_masked &&
           !(attrs->spares_finite && bound(m, "cleared")) &&
           attrs->axis == softmax->type.shape.rank - 1 && !product_attrs(m->root)->transpose_a &&
           has_rows_of_product(m, "masked") && has_rows_of_product(m, "softmax") &&
           has_rows_of_product(m, "weights") &&
           row_count(bound(m, "weights")) == row_count(bound(m, "x")) && heads_per_matrix(m);
}

/* A condition that is a part of one constant matrix. Models slice a triangle of their greatest
 * length, which is too large to be folded. */
typedef struct excerpt {
    const literal *matrix; /* NULL if it is none. */
    int64_t width, first;
} excerpt;

static excerpt excerpt_of(const ir_value *condition) {
    int64_t starts[2] = {0, 0};
    for (const ir_node *node; (node = condition->node); condition = node->inputs[0]) {
        if (node->op == &op_cast && condition->type.dtype == CT_BOOL) continue;
        const slice_attrs *cut = node->op == &op_slice ? node->attrs : NULL;
        if (!cut || cut->axis < condition->type.shape.rank - 2) break;
        starts[cut->axis == condition->type.shape.rank - 1] += cut->start;
    }
    int64_t width = last_size(condition);
    bool is_matrix = type_count(&condition->type) == row_count(condition) * width;
    return (excerpt){is_matrix ? literal_of(condition) : NULL, width,
                     starts[0] * width + starts[1]};
}

static bool holds_at(excerpt e, int64_t row, int64_t column) {
    return load_real(e.matrix->type.dtype, e.matrix->data, e.first + row * e.width + column) != 0;
}

/* Whether a constant lets query i see just the keys up to i + *offset. */
static bool find_diagonal(const match *m, int64_t *offset) {
    bool seen = bound(m, "visible") != NULL;
    const ir_value *condition = bound(m, seen ? "visible" : "hidden"), *masked = bound(m, "masked");
    int64_t queries = row_count(masked), keys = last_size(masked);
    if (condition->type.shape.rank < 2 || row_count(condition) != queries ||
        last_size(condition) != keys)
        return false;
    excerpt e = excerpt_of(condition);
    if (!e.matrix) return false;
    *offset = -1;
    while (*offset + 1 < keys && holds_at(e, 0, *offset + 1) == seen) ++*offset;
    for (int64_t i = 0; i < queries; i++)
        for (int64_t j = 0; j < keys; j++)
            if ((holds_at(e, i, j) == seen) != (j <= i + *offset)) return false;
    return true;
}

static bool is_causal_attention(const match *m) {
    return is_attention(m) && find_diagonal(m, &(int64_t){0});
}

/* A swap goes under a scale, where it meets the transpose that the keys mostly have. */
static ir_value *swap_last_axes(const match *m, ir_value *x) {
    const ir_node *scaled = ir_made_by(x, &op_mul);
    for (int i = 0; scaled && i < 2; i++) {
        ir_value *turned = scaled->inputs[i], *scale = scaled->inputs[1 - i];
        if (ir_made_by(turned, &op_transpose) && type_count(&scale->type) == 1 &&
            type_equal(&turned->type, &x->type))
            return ir_emit2(m->at, &op_mul, swap_last_axes(m, turned), scale);
    }
    return ir_emit(m->at, &op_transpose, &x,
                   &(transpose_attrs){last_axes_swapped(x->type.shape.rank)});
}

/* A stack of matrices is `once`, with each matrix repeated and perhaps scaled and transposed. */
typedef struct repetition {
    int64_t times;
    ir_value *once, *scale;
    bool transposed;
} repetition;

static bool has_like_matrices(const ir_value *a, const ir_value *b) {
    return a->type.shape.rank >= 2 && row_count(a) == row_count(b) && last_size(a) == last_size(b);
}

/* Exporters repeat shared key heads by a broadcast along a new axis. */
static repetition repetition_of(ir_value *x, bool transposed) {
    repetition r = {1, .transposed = transposed};
    for (const ir_node *node; (node = x->node) && node->input_count; x = node->inputs[0]) {
        const ir_value *in = node->inputs[0];
        if (node->op == &op_transpose &&
            swaps_last_axes(&((const transpose_attrs *)node->attrs)->order))
            r.transposed ^= true;
        else if (node->op == &op_mul && !r.scale && !node->inputs[1]->type.shape.rank)
            r.scale = node->inputs[1];
        else if (node->op != &op_reshape || !has_like_matrices(in, x))
            break;
    }
    if (!ir_made_by(x, &op_broadcast)) return r;
    r.once = x->node->inputs[0];
    int64_t times = from_end(&x->type.shape, 3);
    if (has_like_matrices(r.once, x) && from_end(&r.once->type.shape, 3) == 1 &&
        type_count(&r.once->type) * times == type_count(&x->type))
        r.times = times;
    return r;
}

static ir_value *upright(const match *m, ir_value *x, bool transposed) {
    return transposed ? swap_last_axes(m, x) : x;
}

/* x as [..., heads / sharing, rows, depth], with the scores' leading axes. */
static ir_value *as_heads(const match *m, ir_value *x, int64_t sharing, int64_t rows) {
    if (!x) return NULL;
    shape s = bound(m, "masked")->type.shape;
    if (sharing > 1) s.dims[s.rank - 3] /= sharing;
    s.dims[s.rank - 2] = rows;
    s.dims[s.rank - 1] = last_size(x);
    return emit_reshape(m->at, x, s);
}

/* Makes the operator's keys and values, with no copies of the heads that are shared. */
static void share_heads(const match *m, ir_value **out) {
    ir_value *operands[] = {bound(m, "k"), bound(m, "v")};
    bool transposed[] = {!product_attrs(bound_node(m, "x"))->transpose_b,
                         product_attrs(m->root)->transpose_b};
    repetition r[] = {repetition_of(operands[0], transposed[0]),
                      repetition_of(operands[1], transposed[1])};
    const ir_value *masked = bound(m, "masked");
    int64_t sharing = heads_per_matrix(m), times = r[0].times;
    int64_t matrices = from_end(&masked->type.shape, 3) / max_i64(sharing, 1);
    if (times != r[1].times || matrices % times) times = 1;
    for (int i = 0; i < 2; i++) {
        if (times == 1) r[i] = (repetition){1, operands[i], NULL, transposed[i]};
        out[i] =
            as_heads(m, upright(m, r[i].once, r[i].transposed), sharing * times, last_size(masked));
        if (r[i].scale) out[i] = ir_emit2(m->at, &op_mul, out[i], r[i].scale);
    }
}

static attention_form form_of(const match *m) {
    const softmax_attrs *attrs = bound_node(m, "softmax")->attrs;
    if (bound(m, "cleared")) return ATTENTION_CLEARS_NANS;
    return attrs->spares_finite ? ATTENTION_SPARES_FINITE : ATTENTION_SOFTMAX;
}

/* `mask` may be NULL. Weights that have another user would be computed and differentiated twice. */
static ir_value *attend(match *m, ir_value *mask, attention_attrs attrs) {
    if (is_needed_elsewhere(m, "softmax")) return NULL;
    attrs.masked = mask != NULL;
    attrs.scale = scale_of(m);
    attrs.form = form_of(m);
    attrs.fill = bound(m, "fill") ? bound_number(m, "fill") : -INFINITY;
    ir_value *q = upright(m, bound(m, "q"), product_attrs(bound_node(m, "x"))->transpose_a);
    ir_value *in[ATTENTION_Y] = {as_heads(m, q, 1, row_count(bound(m, "masked")))};
    share_heads(m, in + ATTENTION_K);
    in[ATTENTION_DROPOUT_KEY] = emit_scalar(m->at, CT_BOOL, true);
    in[ATTENTION_MASK] = mask ? mask : in[ATTENTION_DROPOUT_KEY];
    return emit_reshape(m->at, ir_emit(m->at, &op_attention, in, &attrs),
                        m->root->outputs[0]->type.shape);
}

static ir_value *attention(match *m) {
    ir_value *mask = bound(m, bound(m, "visible") ? "visible" : "bias");
    if (bound(m, "hidden")) /* Only false is less than true. */
        mask = ir_emit2(m->at, &op_less, bound(m, "hidden"), emit_scalar(m->at, CT_BOOL, true));
    return attend(m, mask, (attention_attrs){0});
}

static ir_value *causal_attention(match *m) {
    attention_attrs attrs = {.causal = true};
    return find_diagonal(m, &attrs.query_offset) ? attend(m, bound(m, "bias"), attrs) : NULL;
}

const rule attention_rules[] = {
    {"attention", ATTENTION(SCORES), .guard = is_attention, .build = attention},
    {"attention-causal", ATTENTION("(| ordered:" HIDDEN " (add @ordered bias))"),
     .guard = is_causal_attention, .build = causal_attention},
    {"attention-masked", ATTENTION("(| " HIDDEN " (add @scores bias))"), .guard = is_attention,
     .build = attention},
    {0},
};
