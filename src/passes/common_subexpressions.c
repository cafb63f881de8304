/* Merges nodes of one region that compute the same thing. Effects never merge, since no two share a
 * token. */
#include "base/table.h"
#include "passes/pass.h"

static uint64_t hash_node(const ir_node *node) {
    uint64_t hash = attrs_hash(hash_pointer(0, node->op), node->op->attrs, node->attrs);
    if (node->op->flags & OP_COMMUTATIVE)
        return hash_word(hash, hash_pointer(0, node->inputs[0]) + hash_pointer(0, node->inputs[1]));
    for (int i = 0; i < node->input_count; i++) hash = hash_pointer(hash, node->inputs[i]);
    return hash;
}

static bool same_node(const void *item, const void *key) {
    const ir_node *a = item, *b = key;
    if (a->op != b->op || !attrs_equal(a->op->attrs, a->attrs, b->attrs)) return false;
    if (a->op->flags & OP_COMMUTATIVE && a->inputs[0] == b->inputs[1] &&
        a->inputs[1] == b->inputs[0])
        return true;
    for (int i = 0; i < a->input_count; i++)
        if (a->inputs[i] != b->inputs[i]) return false;
    return true;
}

static void merge(pass_state *p, ir_region *r) {
    table seen = {0};
    IR_EACH_NODE (node, r) {
        ir_refresh(node);
        for (int i = 0; i < node->op->regions; i++) merge(p, node->regions[i]);
        if (!node->op->infer) continue;

        uint64_t hash = hash_node(node);
        ir_node *earlier = table_find(&seen, hash, same_node, node);
        if (!earlier) {
            if (!table_add(&p->scratch, &seen, hash, node)) return;
            continue;
        }
        for (int i = 0; i < node->output_count; i++)
            ir_replace(node->outputs[i], earlier->outputs[i]);
        ir_remove(node);
        p->changed = true;
    }
}

static void run(pass_state *p) { merge(p, p->module->main); }

const pass pass_common_subexpressions = {.name = "common_subexpressions", .run = run};
