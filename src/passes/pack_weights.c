/* Has the device pack a product's right operand once, where a loop or several products would each
 * do that again. The device may decline. */
#include "ops/blocks.h"
#include "passes/pass.h"

/* Outside loops, fewer products than this would not repay the trip through memory. */
enum { FEWEST_SHARERS = 4 };

/* Products that can share one packed copy, made before `first`. */
typedef struct sharers {
    ir_node *first;
    list products;
    int64_t size;
    bool repeated; /* One of them is in a loop that `first` is outside of. */
} sharers;

typedef struct packer {
    pass_state *p;
    map latest[2]; /* From an operand to its sharers, by whether it is transposed. */
    list all;
} packer;

/* The outermost of the loops around the product for which its right operand is fixed, or itself. */
static ir_node *outermost_user(ir_node *product) {
    ir_node *node = product;
    while (node->parent != ir_home(product->inputs[1]) && node->parent->owner &&
           (is_loop(node->parent->owner) || node->parent->owner->op == &op_blocks))
        node = node->parent->owner;
    return node;
}

static bool note(ir_node *node, void *user) {
    packer *k = user;
    device *d = k->p->ct->device;
    if (node->op != &op_matmul || node->outputs[0]->type.shape.rank != 2 ||
        !type_count(&node->inputs[0]->type) || !type_count(&node->inputs[1]->type))
        return true;
    int64_t size = d->packed_size(d, node);
    if (!size) return true;

    ir_node *outermost = outermost_user(node);
    map *latest = &k->latest[((const matmul_attrs *)node->attrs)->transpose_b];
    sharers *s = map_get(latest, node->inputs[1]);
    if (!s || s->first->parent != outermost->parent) {
        s = arena_copy(&k->p->scratch, &(sharers){outermost, .size = size}, 1, sizeof *s);
        if (!map_put(latest, node->inputs[1], s) || !list_push(&k->p->scratch, &k->all, s))
            return false;
    }
    s->repeated |= outermost != node;
    return list_push(&k->p->scratch, &s->products, node);
}

static bool pack(const sharers *s) {
    const ir_node *model = s->products.items[0];
    bool transposed = ((const matmul_attrs *)model->attrs)->transpose_b;
    ir_value *packed = ir_emit(ir_before(s->first), &op_pack_right, &model->inputs[1],
                               &(pack_right_attrs){s->size, transposed});
    for (int i = 0; i < s->products.count; i++) {
        ir_node *old = s->products.items[i];
        packed_matmul_attrs attrs = {old->outputs[0]->type.shape.dims[1],
                                     ((const matmul_attrs *)old->attrs)->transpose_a};
        ir_value *product = ir_emit(ir_before(old), &op_packed_matmul,
                                    (ir_value *[]){old->inputs[0], packed}, &attrs);
        if (!product) return false;
        ir_replace(old->outputs[0], product);
    }
    return true;
}

static bool is_worth_packing(const sharers *s) {
    return s->repeated || s->products.count >= FEWEST_SHARERS;
}

static void run(pass_state *p) {
    packer k = {p, .latest = {{.arena = &p->scratch}, {.arena = &p->scratch}}};
    if (!p->ct->device->packed_size || !ir_walk_module(p->module, note, &k)) return;
    for (int i = 0; i < k.all.count; i++) {
        const sharers *s = k.all.items[i];
        if (!is_worth_packing(s)) continue;
        if (!pack(s)) return;
        for (int j = 0; j < s->products.count; j++) ir_remove(s->products.items[j]);
        p->changed = true;
    }
}

const pass pass_pack_weights = {.name = "pack_weights", .run = run};
