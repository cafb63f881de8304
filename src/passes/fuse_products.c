/* Joins a matmul or conv with the bias, activation and residual after it. Reshapes in between only
 * rename the elements, so all of it is done in the product's own shape. */
#include "passes/pass.h"
#include "rewrite/rule.h"

static int64_t last_size(const ir_value *value) {
    const shape *s = &value->type.shape;
    return s->rank ? s->dims[s->rank - 1] : 1;
}

/* A value for each position along the last axis, which the sum shares with the product. */
static bool is_bias(const ir_value *bias, const ir_value *sum, const ir_value *product) {
    int64_t width = last_size(product);
    return type_count(&bias->type) == width && last_size(bias) == width && last_size(sum) == width;
}

/* One that a loop would compute on its way, and never store, is better left to that loop. */
static bool is_residual(const match *m, const ir_value *residual, const ir_value *product) {
    const op_def *op = residual->node ? residual->node->op : NULL;
    bool is_free = op && (op->view || (op->flags & OP_ELEMENTWISE && has_one_use(m, residual)));
    return type_count(&residual->type) == type_count(&product->type) && !is_free;
}

static bool fits(const match *m) {
    const ir_value *product = bound(m, "product"), *bias = bound(m, "bias"),
                   *residual = bound(m, "residual");
    return !dtype_is_half(product->type.dtype) && type_count(&bound(m, "a")->type) &&
           type_count(&bound(m, "b")->type) &&
           type_count(&m->root->outputs[0]->type) == type_count(&product->type) &&
           (!bias || is_bias(bias, bound(m, "biased"), product)) &&
           (!residual || is_residual(m, residual, product));
}

typedef struct fusion {
    ir_builder outside, inside;
    list inputs;
} fusion;

static ir_value *pass_in(fusion *f, ir_value *value) {
    ir_region *body = f->inside.region;
    return list_push(&body->module->arena, &f->inputs, value) ? ir_add_param(body, &value->type)
                                                              : NULL;
}

static ir_value *add_operand(fusion *f, ir_value *sum, ir_value *operand, shape s) {
    return operand
               ? ir_emit2(f->inside, &op_add, sum, pass_in(f, emit_reshape(f->outside, operand, s)))
               : sum;
}

static ir_value *fuse(match *m) {
    const ir_node *product = bound_node(m, "product"), *active = bound_node(m, "active");
    shape own = product->outputs[0]->type.shape;
    ir_region *body = ir_region_new(m->at.region->module);
    if (!body) return NULL;
    fusion f = {m->at, ir_end(body), {0}};
    ir_value *a = pass_in(&f, bound(m, "a")), *b = pass_in(&f, bound(m, "b"));
    ir_value *y = ir_emit(f.inside, product->op, (ir_value *[]){a, b}, product->attrs);
    y = add_operand(&f, y, bound(m, "bias"), (shape){1, {own.dims[own.rank - 1]}});

    bool residual_last = m->root->op == &op_add;
    if (!residual_last) y = add_operand(&f, y, bound(m, "residual"), own);
    if (active) y = ir_emit(f.inside, active->op, &y, NULL);
    if (residual_last) y = add_operand(&f, y, bound(m, "residual"), own);

    ir_node *fused = ir_add_result(body, y) ? ir_emit_declared(m->at, &op_fused_product, NULL,
                                                               &f.inputs, &body->results)
                                            : NULL;
    if (!fused || !ir_add_region(fused, body)) return NULL;
    return emit_reshape(m->at, fused->outputs[0], m->root->outputs[0]->type.shape);
}

#define PRODUCT "(reshape? product:(| (matmul a b) (packed_matmul a b) (conv a b)))"
#define WITH_BIAS "biased:(add " PRODUCT " bias)"
#define AFFINE "(| (reshape? " WITH_BIAS ") " PRODUCT ")"
#define WITH_RESIDUAL "(add " AFFINE " residual)"
#define ACTIVE(x) "active:(| (relu " x ") (tanh " x ") (gelu " x ") (gelu_tanh " x ") (silu " x "))"

static const rule product_rules[] = {
    {"product-activation-residual", "(add (reshape? " ACTIVE(AFFINE) ") residual)", NULL, fits,
     fuse},
    {"product-activation", ACTIVE("(| (reshape? " WITH_RESIDUAL ") " AFFINE ")"), NULL, fits, fuse},
    {"product-bias", WITH_BIAS, NULL, fits, fuse},
    {"product-residual", WITH_RESIDUAL, NULL, fits, fuse},
    {0},
};

static const rule_set rules = {.tables = (const rule *const[]){product_rules, NULL},
                               .consumes = true};

const pass pass_fuse_products = {.name = "fuse_products", .rules = &rules};
