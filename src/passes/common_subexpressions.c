/* Merges nodes of one region that compute the same thing. Effects never merge, since no two share a
 * token.
 *
 * A differentiated call is the plain call with more outputs. Those merge too, so a program that
 * calls a function and also takes its gradient runs the forward pass once. */
#include "passes/pass.h"

static const ir_function *plainest(const ir_function *f) {
    while (f->extends) f = f->extends;
    return f;
}

static uint64_t hash_node(const ir_node *node) {
    uint64_t hash = hash_pointer(0, node->op);
    hash = ir_callee(node) ? hash_pointer(hash, plainest(ir_callee(node)))
                           : attrs_hash(hash, node->op->attrs, node->attrs);
    if (node->op->flags & OP_COMMUTATIVE)
        return hash_word(hash, hash_pointer(0, node->inputs[0]) + hash_pointer(0, node->inputs[1]));
    for (int i = 0; i < node->input_count; i++) hash = hash_pointer(hash, node->inputs[i]);
    return hash;
}

static bool same_operator(const ir_node *a, const ir_node *b) {
    if (a->op != b->op || a->input_count != b->input_count) return false;
    if (ir_callee(a))
        return ir_extends(ir_callee(a), ir_callee(b)) || ir_extends(ir_callee(b), ir_callee(a));
    for (int i = 0; a->output_count == b->output_count && i < a->output_count; i++)
        if (!type_equal(&a->outputs[i]->type, &b->outputs[i]->type)) return false;
    return a->output_count == b->output_count && attrs_equal(a->op->attrs, a->attrs, b->attrs);
}

static bool same_node(const void *item, const void *key) {
    const ir_node *a = item, *b = key;
    if (!same_operator(a, b)) return false;
    if (a->op->flags & OP_COMMUTATIVE && a->inputs[0] == b->inputs[1] &&
        a->inputs[1] == b->inputs[0])
        return true;
    for (int i = 0; i < a->input_count; i++)
        if (a->inputs[i] != b->inputs[i]) return false;
    return true;
}

static bool merge_into(ir_node *earlier, ir_node *node) {
    if (node->output_count > earlier->output_count)
        ((call_attrs *)earlier->attrs)->callee = ir_callee(node);
    for (int i = 0; i < node->output_count; i++) {
        if (i == earlier->output_count && !ir_add_output(earlier, &node->outputs[i]->type))
            return false;
        ir_replace(node->outputs[i], earlier->outputs[i]);
    }
    ir_remove(node);
    return true;
}

static void merge(pass_state *p, ir_region *r) {
    table seen = {0};
    IR_EACH_NODE (node, r) {
        ir_refresh(node);
        for (int i = 0; i < node->regions.count; i++) merge(p, ir_region_of(node, i));
        /* Two collectives may have equal inputs on this rank alone. */
        if (node->regions.count || node->op == &op_barrier || node->op->flags & OP_COLLECTIVE)
            continue;

        uint64_t hash = hash_node(node);
        ir_node *earlier = table_find(&seen, hash, same_node, node);
        if (!(earlier ? merge_into(earlier, node) : table_add(&p->scratch, &seen, hash, node)))
            return;
        p->changed |= earlier != NULL;
    }
}

void merge_common_subexpressions(pass_state *p, ir_region *r) {
    if (p->how->plain || is_switched_off(p, &pass_common_subexpressions)) return;
    merge(p, r);
    ir_refresh_all(r);
}

static void run(pass_state *p) {
    for (int i = 0; i < ir_body_count(p->module); i++) merge(p, ir_body(p->module, i));
}

const pass pass_common_subexpressions = {.name = "common_subexpressions", .run = run};
