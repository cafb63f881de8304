/* The backward pass of a switch is a switch on the same index. Each forward branch packs its own
 * residuals into one further result. */
#include "autodiff/sweep.h"

static ir_region *reverse_branch(const sweep *outer, const ir_node *node, ir_region *forward,
                                 const map *targets, ir_value *box) {
    ir_region *backward = ir_region_new(forward->module);
    if (!backward || !ir_add_param(backward, &node->inputs[0]->type) ||
        !ir_add_param(backward, &node->inputs[1]->type))
        return NULL;
    sweep s = sweep_into(outer->r, backward);
    for (int i = 0; i < forward->results.count; i++)
        add_cotangent(&s, ir_result(forward, i), cotangent_of(outer, node->outputs[i]));
    if (!sweep_from(&s, forward->last) || !ir_add_result(backward, s.token)) return NULL;
    for (int i = 0; i < map_count(targets); i++)
        if (!ir_add_result(backward, cotangent_or_zero(&s, map_key(targets, i)))) return NULL;

    list residuals = find_residuals(s.r, forward, backward);
    bool ok = ir_add_result(forward, emit_pack(ir_end(forward), &residuals)) &&
              unpack_residuals(s.r, backward, box, &residuals);
    return ok ? backward : NULL;
}

/* Until the last pass, a switch takes only a token and an index, and captures the rest. */
void pull_back_switch(sweep *s, ir_node *node) {
    map targets = needed_captures(s->r, node);
    if (!map_count(&targets) && !exchanges_floats(node)) return;
    ir_type box_kind = box_type();
    ir_value *box = ir_add_output(node, &box_kind);
    ir_node *back = ir_add_node(s->at, &op_switch, NULL, 0, 0);
    if (!box || !back || !ir_add_input(back, s->token) || !ir_add_input(back, node->inputs[1]))
        return;
    for (int i = 0; i < node->regions.count; i++)
        if (!ir_add_region(back, reverse_branch(s, node, ir_region_of(node, i), &targets, box)))
            return;

    s->token = ir_add_output(back, &s->token->type);
    for (int i = 0; i < map_count(&targets); i++) {
        ir_value *target = map_key(&targets, i);
        add_cotangent(s, target, ir_add_output(back, &target->type));
    }
}
