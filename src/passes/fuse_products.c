#include "passes/outline.h"

/* The node behind a value that has no other use, so that fusing need not store it. */
static ir_node *private_producer(const outliner *o, const ir_value *value, const ir_node *user) {
    ir_node *node = value->node;
    return node && node->parent == user->parent && o->uses[value->id] == 1 ? node : NULL;
}

static bool is_product(const ir_node *node) {
    return node && (node->op == &op_matmul || node->op == &op_conv) &&
           !dtype_is_half(node->inputs[0]->type.dtype) && node->inputs[0] != node->inputs[1] &&
           type_count(&node->inputs[0]->type) && type_count(&node->inputs[1]->type);
}

/* A value for each position along the product's last axis. It must not be an operand as well, since
 * the fused node has one parameter for each distinct value. */
static bool is_bias(const ir_value *value, const ir_node *product) {
    const shape *bias = &value->type.shape, *out = &product->outputs[0]->type.shape;
    int64_t width = out->dims[out->rank - 1];
    return shape_count(bias) == width && shape_broadcasts_to(bias, out) &&
           (width == 1 || bias->dims[bias->rank - 1] == width) && value != product->inputs[0] &&
           value != product->inputs[1];
}

/* Lists the product, and the addition if there is one, that end at `node`. Returns how many. */
static int match_affine(const outliner *o, ir_node *node, ir_node **members) {
    members[0] = node;
    if (is_product(node)) return 1;
    for (int i = 0; node && node->op == &op_add && i < 2; i++) {
        members[0] = private_producer(o, node->inputs[i], node);
        members[1] = node;
        if (is_product(members[0]) && is_bias(node->inputs[1 - i], members[0])) return 2;
    }
    return 0;
}

static int match(const outliner *o, ir_node *node, ir_node **members) {
    if (node->op != &op_relu && node->op != &op_tanh) return match_affine(o, node, members);
    int count = match_affine(o, private_producer(o, node->inputs[0], node), members);
    members[count] = node;
    return count + 1;
}

/* Backwards, so that the longest match is found first. */
static bool fuse(outliner *o, const ir_region *r) {
    for (ir_node *node = r->last; node; node = node->previous) {
        ir_node *members[3], *next = node->next;
        int count = match(o, node, members);
        if (count < 2) continue;
        if (!outline(o, &op_fused_product, members, count)) return false;
        node = next ? next->previous : r->last;
    }
    return true;
}

static void run(pass_state *p) {
    outliner o;
    list regions = procedures_of(p);
    bool ok = outliner_init(&o, p);
    for (int i = 0; ok && i < regions.count; i++) ok = fuse(&o, regions.items[i]);
}

const pass pass_fuse_products = {.name = "fuse_products", .run = run};
