/* Effects always form one chain. Letting some of them wait for less means moving them up that
 * chain, together with whatever they need, which also keeps the order the same from run to run. */
#include "passes/pass.h"

static void chain_tokens(ir_region *r) {
    ir_value *token = ir_param(r, 0);
    IR_EACH_NODE (node, r) {
        if (!ir_has_token(node)) continue;
        node->inputs[0] = token;
        token = node->outputs[0];
    }
    r->results.items[0] = token;
}

bool advance_effects(pass_state *p, ir_region *r, ir_node *first, ir_node *from, ir_node *end) {
    if (from == end || r->module->has_exchanges) return true;
    ir_refresh_all(r);
    map needed = {.arena = &p->scratch};
    list early = {0};
    ir_node *before = first->previous;
    /* An effect that is needed for its data brings along all the effects before it. */
    bool all_effects = true;
    for (ir_node *node = end ? end->previous : r->last; node != before; node = node->previous) {
        bool effect = has_effects(node, &p->scratch);
        if ((effect && all_effects) || ir_gives_any(node, &needed)) {
            all_effects |= effect;
            if (!ir_add_uses(node, &needed) || !list_push(&p->scratch, &early, node)) return false;
        }
        if (node == from) all_effects = false;
    }
    for (int i = 0; i < early.count; i++) {
        ir_remove(early.items[i]);
        ir_insert(early.items[i], (ir_builder){r, before ? before->next : r->first});
    }
    chain_tokens(r);
    return context_ok(p->ct);
}
