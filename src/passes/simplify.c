#include "passes/rules.h"

static ir_value *rewrite(ir_node *node) {
    if (node->output_count != 1 || !node->op->infer) return NULL;
    for (const rule *r = simplifying_rules; r->name; r++) {
        ir_value *value = !r->op || r->op == node->op ? r->rewrite(ir_before(node), node) : NULL;
        if (!value) continue;
        const shape *wanted = &node->outputs[0]->type.shape;
        if (shape_equal(&value->type.shape, wanted)) return value;
        return ir_emit(ir_before(node), &op_broadcast, &value, &(shape_attrs){*wanted});
    }
    return NULL;
}

static void simplify(pass_state *p, ir_region *r) {
    for (ir_node *node = r->first; node && context_ok(p->ct);) {
        ir_refresh(node);
        for (int i = 0; i < node->regions.count; i++) simplify(p, ir_region_of(node, i));

        ir_node *previous = node->previous;
        ir_value *value = rewrite(node);
        if (!value) {
            node = node->next;
            continue;
        }
        ir_replace(node->outputs[0], value);
        ir_remove(node);
        p->changed = true;
        /* What the rule added gets its turn too. */
        node = previous ? previous->next : r->first;
    }
}

static void run(pass_state *p) {
    for (int i = 0; i < ir_body_count(p->module); i++) simplify(p, ir_body(p->module, i));
}

const pass pass_simplify = {.name = "simplify", .run = run};
