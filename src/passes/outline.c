#include "passes/outline.h"

/* What stands for an outer value inside `region`. */
typedef struct inner_value {
    const ir_region *region;
    ir_value *value;
} inner_value;

typedef struct outlining {
    outliner *o;
    ir_builder inside;
    bool copies; /* It has only views. */
    list inputs;
} outlining;

/* A longer chain of views is cut by a copy. */
enum { LONGEST_VIEW_CHAIN = 4 };

bool outliner_init(outliner *o, pass_state *p) {
    *o = (outliner){p, ir_count_uses(p->module, &p->scratch),
                    ARENA_NEW(&p->scratch, inner_value, p->module->value_count)};
    return o->uses && o->inner;
}

bool is_addressing(const ir_node *node) { return node->op->view || node->op == &op_iota; }

/* Whether a loop that read through it would fetch a cache line for each element. It is then better
 * left as a loop of its own, which a back end copies in squares. */
static bool is_wide_transpose(const ir_node *node) {
    enum { LEAST_ELEMENTS = 1 << 15, LEAST_STRIDE = 8 };
    if (node->op != &op_transpose || type_count(&node->outputs[0]->type) < LEAST_ELEMENTS)
        return false;
    const shape *in = &node->inputs[0]->type.shape;
    const shape *order = &((const transpose_attrs *)node->attrs)->order;
    int last = order->rank - 1;
    while (in->dims[order->dims[last]] == 1) last--;
    return shape_product(in, (int)order->dims[last] + 1, in->rank) >= LEAST_STRIDE;
}

static ir_value *clone(outlining *g, const ir_node *node, int views);

/* `views` is how many more addressing nodes may be copied in along this chain. */
static ir_value *bring_in(outlining *g, ir_value *outer, int views) {
    inner_value *inner = &g->o->inner[outer->id];
    if (inner->region == g->inside.region) return inner->value;
    if (views && outer->node && is_addressing(outer->node) &&
        (g->copies || !is_wide_transpose(outer->node)))
        return clone(g, outer->node, views - 1);

    g->o->uses[outer->id]++;
    *inner = (inner_value){g->inside.region, ir_add_param(g->inside.region, &outer->type)};
    return list_push(&g->o->p->scratch, &g->inputs, outer) ? inner->value : NULL;
}

static ir_value *clone(outlining *g, const ir_node *node, int views) {
    ir_value *inputs[OP_MAX_INPUTS];
    for (int i = 0; i < node->input_count; i++) inputs[i] = bring_in(g, node->inputs[i], views);
    ir_value *copy = ir_emit(g->inside, node->op, inputs, node->attrs);
    g->o->inner[node->outputs[0]->id] = (inner_value){g->inside.region, copy};
    return copy;
}

bool outline(outliner *o, ir_node *const *members, int count) {
    ir_region *body = ir_region_new(o->p->module);
    if (!body) return false;
    outlining g = {o, {body, NULL}, is_addressing(members[0]), {0}};
    for (int i = 0; i < count; i++) {
        if (!clone(&g, members[i], LONGEST_VIEW_CHAIN)) return false;
        for (int j = 0; j < members[i]->input_count; j++) o->uses[members[i]->inputs[j]->id]--;
    }
    /* The uses that are left are outside the group. */
    for (int i = 0; i < count; i++) {
        int id = members[i]->outputs[0]->id;
        if (o->uses[id] && !ir_add_result(body, o->inner[id].value)) return false;
    }

    ir_node *fused = ir_add_node(ir_before(members[count - 1]), &op_fused_loop, NULL,
                                 g.inputs.count, body->results.count);
    if (!fused || !ir_add_region(fused, body)) return false;
    for (int i = 0; i < g.inputs.count; i++) fused->inputs[i] = g.inputs.items[i];
    ir_value **output = fused->outputs;
    for (int i = 0; i < count; i++) {
        ir_remove(members[i]);
        if (!o->uses[members[i]->outputs[0]->id]) continue;
        (*output)->type = members[i]->outputs[0]->type;
        ir_replace(members[i]->outputs[0], *output++);
    }
    o->p->changed = true;
    return true;
}
