/* New nodes go just before the root, where all that the match has bound is defined, and so the
 * root's users can always have the new value. A value inside the match may have users before that
 * point. Those move down behind the new nodes, unless one has an effect or the new nodes need it.
 * Then the old value stays, for all its users. */
#include "rewrite/replace.h"

static const void *attrs_for(const match *m, const op_def *op) {
    for (int i = 0; op->attrs && i < m->node_count; i++)
        if (m->nodes[i]->op->attrs == op->attrs) return m->nodes[i]->attrs;
    return NULL;
}

static ir_value *build_term(const match *m, const term *t) {
    if (t->kind == TERM_NUMBER)
        return emit_scalar(m->at, m->root->outputs[0]->type.dtype, t->number);
    if (t->kind != TERM_APPLY) return m->values[t->name];
    ir_value *inputs[OP_MAX_INPUTS];
    for (int i = 0; i < t->parts.count; i++) inputs[i] = build_term(m, t->parts.items[i]);
    const void *attrs = attrs_for(m, t->op);
    if (t->op->attrs && !attrs) {
        fail(ir_error(m->at.region->module), CT_ERROR_INTERNAL,
             "the rule %s matches no attributes for %s", m->pattern->rule->name, t->op->name);
        return NULL;
    }
    const ir_node *node = ir_emit_node(m->at, t->op, inputs, attrs);
    return node ? node->outputs[t->output] : NULL;
}

/* NULL if the value cannot stand for one of that type. */
static ir_value *fitted(ir_builder at, ir_value *value, const ir_type *type) {
    if (!value || type_equal(&value->type, type)) return value;
    if (value->type.dtype != type->dtype || !shape_broadcasts_to(&value->type.shape, &type->shape))
        return NULL;
    return ir_emit(at, &op_broadcast, &value, &(shape_attrs){type->shape});
}

static bool is_not_in(ir_value *value, void *set) { return !map_get(set, ir_resolve(value)); }

static bool uses_any(const ir_node *node, map *values) {
    for (int i = 0; i < node->input_count; i++)
        if (!is_not_in(node->inputs[i], values)) return true;
    for (int i = 0; i < node->regions.count; i++) {
        ir_refresh_all(ir_region_of(node, i));
        if (!ir_each_capture(ir_region_of(node, i), is_not_in, values)) return true;
    }
    return false;
}

/* The nodes that a rule has made: from `first` up to `end`. */
typedef struct fresh_nodes {
    ir_node *first, *end;
} fresh_nodes;

/* Lists the nodes between the definition of `old` and the fresh ones that depend on it. Returns
 * whether they can move behind those. It is false too if the definition has moved there itself. */
static bool find_early_users(ir_value *old, fresh_nodes fresh, list *users, arena *scratch) {
    map dependent = {.arena = scratch};
    if (!map_add(&dependent, old)) return false;
    for (ir_node *node = old->node->next; node != fresh.first; node = node->next) {
        if (!node) return false;
        if (!uses_any(node, &dependent)) continue;
        if (ir_has_token(node) || node->op->flags & OP_COLLECTIVE ||
            !list_push(scratch, users, node))
            return false;
        for (int i = 0; i < node->output_count; i++)
            if (!map_add(&dependent, node->outputs[i])) return false;
    }
    for (const ir_node *node = fresh.first; node != fresh.end; node = node->next)
        if (uses_any(node, &dependent)) return false;
    return true;
}

/* Its node stays, with a new result that nothing uses. Were that the replaced value, a later merge
 * of an equal node into it could close a cycle of replacements. */
static void detach(ir_value *old) {
    ir_node *node = old->node;
    ir_value *unused = ir_value_new(node->parent->module, &old->type);
    if (!unused) return;
    unused->node = node;
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i] == old) node->outputs[i] = unused;
}

/* Users go in front of those that have moved before, none of which they can depend on. */
static void rewire(struct replacement r, fresh_nodes *fresh, arena *scratch) {
    list users = {0};
    if (!r.old->node || r.old->node->parent != fresh->first->parent || r.old->replacement ||
        !type_equal(&r.old->type, &r.value->type) ||
        !find_early_users(r.old, *fresh, &users, scratch))
        return;
    for (int i = users.count - 1; i >= 0; i--) {
        ir_move(users.items[i], ir_before(fresh->end));
        fresh->end = users.items[i];
    }
    ir_replace(r.old, r.value);
    detach(r.old);
}

bool replace_match(match *m, arena *scratch) {
    const pattern *p = m->pattern;
    ir_node *root = m->root, *previous = root->previous;
    m->at = ir_before(root);
    m->replaced_count = 0;
    ir_value *value = p->result ? build_term(m, p->result) : p->rule->build(m);
    value = fitted(m->at, value, &root->outputs[0]->type);
    if (!value) {
        while (root->previous != previous) ir_remove(root->previous);
        return false;
    }

    fresh_nodes fresh = {previous ? previous->next : root->parent->first, root};
    for (int i = 0; fresh.first != root && i < m->replaced_count; i++)
        rewire(m->replaced[i], &fresh, scratch);
    int *uses = map_get(&m->shared, root->outputs[0]);
    if (uses) map_put(&m->shared, value, uses);
    ir_replace(root->outputs[0], value);
    ir_remove(root);
    m->at = (ir_builder){root->parent, fresh.first != root ? fresh.first : root->next};
    return true;
}
