/* Joins a matmul or conv with the bias, activation and residual after it, or a backward product
 * with an activation's slope. Reshapes in between only rename the elements, so all of it is done in
 * the product's own shape. */
#include "passes/fuse_products.h"

#include "rewrite/rule.h"

bool is_bias(const ir_value *bias, const ir_value *sum, const ir_value *product) {
    int64_t width = last_size(product);
    return type_count(&sum->type) == type_count(&product->type) &&
           type_count(&bias->type) == width && last_size(bias) == width && last_size(sum) == width;
}

/* One that a loop would compute on its way, and never store, is better left to that loop. */
static bool is_residual(const match *m, const ir_value *residual, const ir_value *product) {
    while (ir_made_by(residual, &op_reshape)) residual = residual->node->inputs[0];
    const op_def *op = residual->node ? residual->node->op : NULL;
    bool is_free = op && (op->view || (op->flags & OP_ELEMENTWISE && has_one_use(m, residual)));
    return type_count(&residual->type) == type_count(&product->type) && !is_free;
}

bool takes_epilogue(const ir_node *product) {
    return !dtype_is_half(product->outputs[0]->type.dtype) &&
           type_count(&product->inputs[0]->type) && type_count(&product->inputs[1]->type);
}

static bool fits(const match *m) {
    const ir_value *product = bound(m, "product"), *bias = bound(m, "bias"),
                   *residual = bound(m, "residual");
    return takes_epilogue(product->node) &&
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

/* A gate takes what it lets through second. */
static ir_value *bring_in(fusion *f, const op_def *op, ir_value *y, ir_value *operand, shape s) {
    if (!operand) return y;
    ir_value *inner = pass_in(f, emit_reshape(f->outside, operand, s));
    return op == &op_gate ? ir_emit2(f->inside, op, inner, y) : ir_emit2(f->inside, op, y, inner);
}

ir_node *emit_fused_product(ir_builder at, const product_chain *chain) {
    const ir_node *product = chain->product;
    shape own = product->outputs[0]->type.shape;
    ir_region *body = ir_region_new(at.region->module);
    if (!body) return NULL;
    fusion f = {at, ir_end(body), {0}};
    ir_value *a = pass_in(&f, product->inputs[0]), *b = pass_in(&f, product->inputs[1]);
    ir_value *z = ir_emit(f.inside, product->op, (ir_value *[]){a, b}, product->attrs);
    z = bring_in(&f, &op_add, z, chain->bias, (shape){1, {own.dims[own.rank - 1]}});
    if (!chain->last) z = bring_in(&f, &op_add, z, chain->residual, own);
    ir_value *y = chain->activation ? ir_emit(f.inside, chain->activation, &z, NULL) : z;
    if (chain->last) y = bring_in(&f, chain->last, y, chain->residual, own);
    if (!ir_add_result(body, y) ||
        (chain->slope && !ir_add_result(body, ir_emit(f.inside, chain->slope, &z, NULL))))
        return NULL;
    ir_node *fused = ir_emit_declared(at, &op_fused_product, NULL, &f.inputs, &body->results);
    return fused && ir_add_region(fused, body) ? fused : NULL;
}

static ir_value *fuse(match *m) {
    const ir_node *active = bound_node(m, "active");
    shape result = m->root->outputs[0]->type.shape;
    product_chain chain = {
        .product = bound_node(m, "product"),
        .bias = bound(m, "bias"),
        .residual = bound(m, "residual"),
        .activation = active ? active->op : NULL,
        .last = m->root == active ? NULL : m->root->op,
    };
    ir_node *fused = emit_fused_product(m->at, &chain);
    return fused ? emit_reshape(m->at, fused->outputs[0], result) : NULL;
}

#define MATMUL "(reshape? product:(| (matmul a b) (packed_matmul a b)))"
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
    {"product-slope", "(| (mul_zero " MATMUL " residual) (gate residual " MATMUL "))", NULL, fits,
     fuse},
    {0},
};

static const rule_set rules = {.tables = (const rule *const[]){product_rules, NULL},
                               .consumes = true};

const pass pass_fuse_products = {.name = "fuse_products", .rules = &rules};
