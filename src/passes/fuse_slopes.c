/* In training, what goes into SiLU or a GELU is needed twice: for the value, and later for the
 * slope. Where it comes from a product, that gives both, from one exponential. The slope is then
 * stored in place of the activation's input. */
#include "passes/fuse_products.h"

#include <string.h>

typedef struct state {
    pass_state *p;
    int counted;
    /* By id, for the first `counted` values. */
    const int *uses;
    ir_node **last_reader;
} state;

/* An activation's slope has its name, and an ending. */
static bool is_slope_of(const op_def *slope, const op_def *f) {
    size_t length = strlen(f->name);
    return activation_of(f) != ACTIVATION_NONE && strncmp(slope->name, f->name, length) == 0 &&
           strcmp(slope->name + length, "_slope") == 0;
}

/* The node of a value that has no user but `user`, or NULL. */
static ir_node *sole_source(const state *s, const ir_node *user, int input) {
    const ir_value *value = user->inputs[input];
    bool is_own = value->id < s->counted && s->uses[value->id] == 1;
    return is_own && value->node && value->node->parent == user->parent ? value->node : NULL;
}

/* At most a reshape, a sum, a reshape and the product, from the last to the first. */
typedef struct path {
    ir_node *nodes[4];
    int count;
} path;

static ir_node *past_reshape(const state *s, ir_node *node, path *to) {
    if (!node || node->op != &op_reshape) return node;
    to->nodes[to->count++] = node;
    return sole_source(s, node, 0);
}

static bool ends_in_product(const state *s, ir_node *node, path *to, product_chain *chain) {
    node = past_reshape(s, node, to);
    if (!node || node->op != &op_matmul || !takes_epilogue(node)) return false;
    chain->product = to->nodes[to->count++] = node;
    return true;
}

/* Whether `z` is a product, perhaps with a bias, and with no value on the way that others use. */
static bool is_affine(const state *s, const ir_value *z, path *to, product_chain *chain) {
    ir_node *sum = past_reshape(s, z->node, to);
    if (!sum || sum->op != &op_add) return ends_in_product(s, sum, to, chain);
    to->nodes[to->count++] = sum;
    for (int side = 0, count = to->count; side < 2; side++, to->count = count) {
        chain->bias = sum->inputs[!side];
        if (ends_in_product(s, sole_source(s, sum, side), to, chain) &&
            is_bias(chain->bias, sum->outputs[0], chain->product->outputs[0]))
            return true;
    }
    return false;
}

static bool fuse(state *s, ir_value *z, ir_node *active, ir_node *slope) {
    path before = {0};
    product_chain chain = {.activation = active->op, .slope = slope->op};
    if (!z->node || z->node->parent != active->parent || z->node->parent != slope->parent ||
        !is_affine(s, z, &before, &chain))
        return true;
    ir_builder at = ir_before(z->node);
    ir_node *fused = emit_fused_product(at, &chain), *const old[] = {active, slope};
    for (int i = 0; i < 2; i++) {
        ir_value *value = fused ? emit_reshape(at, fused->outputs[i], z->type.shape) : NULL;
        if (!value) return false;
        ir_replace(old[i]->outputs[0], value);
        ir_remove(old[i]);
    }
    for (int i = 0; i < before.count; i++) ir_remove(before.nodes[i]);
    s->p->changed = true;
    return true;
}

static bool visit(ir_node *node, void *user) {
    state *s = user;
    ir_value *z = node->input_count == 1 ? node->inputs[0] : NULL;
    if (!z || z->id >= s->counted || s->uses[z->id] != 2) return true;
    ir_node *first = s->last_reader[z->id];
    s->last_reader[z->id] = node;
    return first && is_slope_of(node->op, first->op) ? fuse(s, z, first, node) : true;
}

/* A memory budget is better served by the input, from which both are cheap to compute again. */
static void run(pass_state *p) {
    if (p->how->memory_budget) return;
    int count = p->module->value_count;
    state s = {p, count, ir_count_uses(p->module, &p->scratch),
               ARENA_NEW(&p->scratch, ir_node *, count)};
    if (s.uses && s.last_reader) ir_walk_module(p->module, visit, &s);
}

const pass pass_fuse_slopes = {.name = "fuse_slopes", .run = run};
