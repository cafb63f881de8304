/* Row-sparse gradients under ct_grad. Zeros are added to the rows that a lookup gives, and the
 * gradient for those zeros is the rows' own. The table's dense gradient is then dead code. */
#include "driver/vjp.h"

/* The uses of one table. */
typedef struct survey {
    const ir_region *body;
    const ir_value *table; /* The variable. */
    arena *arena;
    list lookups;
} survey;

static bool is_table(const survey *s, const ir_value *value) {
    const ir_node *read = ir_made_by(value, &op_read);
    return value == s->table || (read && value == read->outputs[1] && read->inputs[1] == s->table);
}

static bool keeps_table(const survey *s, const ir_region *r) {
    for (int i = 0; i < r->results.count; i++)
        if (is_table(s, ir_result(r, i))) return false;
    return true;
}

static bool only_looks_up(ir_node *node, void *user) {
    survey *s = user;
    for (int i = 0; i < node->regions.count; i++)
        if (!keeps_table(s, ir_region_of(node, i))) return false;
    if (ir_callee(node) && !keeps_table(s, ir_callee(node)->body)) return false;
    if (node->op == &op_read) return true;
    if (node->op == &op_lookup && node->parent == s->body && is_table(s, node->inputs[0]))
        return ir_home(node->inputs[0]) != s->body || list_push(s->arena, &s->lookups, node);
    for (int i = 0; i < node->input_count; i++)
        if (is_table(s, node->inputs[i])) return false;
    return true;
}

static bool is_only_looked_up(survey *s, ir_region *body) {
    map callees = {.arena = s->arena};
    bool only = keeps_table(s, body) && ir_walk(body, only_looks_up, s) && s->lookups.count &&
                ir_callees(body, &callees);
    for (int i = 0; only && i < map_count(&callees); i++)
        only = ir_walk(((ir_function *)map_key(&callees, i))->body, only_looks_up, s);
    return only;
}

/* The node itself becomes the sum, so that its uses need no change. */
static bool perturb(vjp *v, ir_node *lookup) {
    ct_context *ct = v->ct;
    ir_region *body = lookup->parent;
    const ir_type *type = &lookup->outputs[0]->type;
    ir_value *ids = lookup->inputs[1], *zero = emit_scalar(ct->trace->at, type->dtype, -0.0);
    ir_value *rows = ir_emit(ir_before(lookup), &op_lookup, lookup->inputs, NULL);
    ir_value *change = ir_add_param(body, type);
    if (!rows || !change) return false;
    lookup->op = &op_add;
    lookup->inputs[0] = rows;
    lookup->inputs[1] = change;
    return ir_add_result(body, ids) &&
           list_push(trace_arena(ct), &v->tensors,
                     ir_emit(ct->trace->at, &op_broadcast, &zero, &(shape_attrs){type->shape}));
}

static bool make_sparse(vjp *v, variable *looked_up) {
    arena *a = trace_arena(v->ct);
    ir_region *body = v->body.at.region;
    survey s = {body, trace_lift(v->ct, &looked_up->object, "grad"), a, {0}};
    if (!is_only_looked_up(&s, body)) return context_ok(v->ct);
    for (int i = 0; i < s.lookups.count; i++)
        if (!perturb(v, s.lookups.items[i])) return false;
    return map_put(&v->lookups, looked_up, arena_copy(a, &s.lookups, 1, sizeof s.lookups));
}

bool vjp_as_tape(vjp *v) {
    v->runs_hooks = true;
    if (!v->paired) return true;
    map tables = {.arena = v->lookups.arena = trace_arena(v->ct)};
    IR_EACH_NODE (node, v->body.at.region) {
        const ir_node *read = node->op == &op_lookup ? ir_made_by(node->inputs[0], &op_read) : NULL;
        if (read && !map_add(&tables, read->inputs[1])) return false;
    }
    for (int i = 0; map_count(&tables) && i < v->variables.count; i++) {
        variable *each = v->variables.items[i];
        if (map_get(&tables, trace_lift(v->ct, &each->object, "grad")) && !make_sparse(v, each))
            return false;
    }
    return context_ok(v->ct);
}
