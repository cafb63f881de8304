/* Row-sparse gradients under ct_grad. Zeros are added to the rows that a lookup gives, and the
 * gradient for those zeros is the rows' own. The table's dense gradient is then dead code.
 *
 * The zeros go into a scan as a sliced input, and the ids come out stacked. A call gives way to its
 * callee first. The number of ids must be known ahead, which rules out other control flow. */
#include "base/util.h"
#include "driver/vjp.h"
#include "ops/indexing.h"

typedef struct finder {
    vjp *v;
    ir_region *body;
    arena *arena;
    map cached; /* The set of such variables, as values. */
} finder;

/* The variable that a value is or was read from, or NULL. */
static ir_value *variable_behind(ir_value *value) {
    value = ir_resolve(value);
    if (value->type.kind == TYPE_VARIABLE) return value;
    const ir_node *read = ir_made_by(value, &op_read);
    return read && value == read->outputs[1] ? read->inputs[1] : NULL;
}

static bool passes_lookups(const ir_node *node) {
    return node->op == &op_scan || node->op == &op_recompute;
}

/* ---- Bringing lookups out of calls ---- */

static bool needs_no_table(ir_node *node, void *user) {
    const finder *f = user;
    for (int i = 0; i < node->input_count; i++)
        if (map_get(&f->cached, variable_behind(node->inputs[i]))) return false;
    return node->op != &op_lookup || !f->v->paired;
}

static bool should_inline(finder *f, ir_node *call) {
    const ir_function *callee = ir_callee(call);
    map reached = {.arena = f->arena};
    if (ir_walk_reached(callee->body, &reached, needs_no_table, f) && needs_no_table(call, f))
        return false;
    bool traced_whole = callee->body->results.count;
    for (int i = 0; i < map_count(&reached); i++)
        traced_whole &= ((ir_function *)map_key(&reached, i))->body->results.count > 0;
    return traced_whole && !map_get(&reached, callee) && context_ok(f->v->ct);
}

static bool inline_lookups(finder *f, ir_region *r) {
    for (ir_node *node = r->first; node;) {
        if (passes_lookups(node) && !inline_lookups(f, ir_region_of(node, 0))) return false;
        const ir_node *last_done = node;
        if (ir_callee(node) && should_inline(f, node)) {
            last_done = node->previous;
            if (!inline_call(node)) return false;
        }
        node = last_done ? last_done->next : r->first;
    }
    return true;
}

static bool bring_out_lookups(finder *f) {
    const ir_module *m = f->body->module;
    int nodes = m->node_count, values = m->value_count;
    if (!inline_lookups(f, f->body)) return false;
    if (m->node_count == nodes && m->value_count == values) return true;
    ir_refresh_all(f->body);
    for (int i = 1; i < ir_body_count(m); i++) ir_refresh_all(ir_body(m, i));
    return true;
}

/* ---- The uses of one table ---- */

typedef struct survey {
    const finder *f;
    const ir_value *table; /* The variable. */
    list lookups;
    /* If its gradient must be dense, the reason, in two parts. */
    const char *reason, *culprit;
} survey;

static bool obstruct(survey *s, const char *reason, const char *culprit) {
    s->reason = reason;
    s->culprit = culprit;
    return false;
}

static bool keeps_table(survey *s, const ir_region *r) {
    for (int i = 0; i < r->results.count; i++)
        if (variable_behind(ir_result(r, i)) == s->table)
            return obstruct(s, "all of it is returned from ", "a function");
    return true;
}

static bool is_lookup(const finder *f, const ir_node *node) {
    bool takes_rows = node->op == &op_take && row_access_of(node, 0).by_rows;
    return node->op == &op_lookup ||
           (takes_rows && map_get(&f->cached, variable_behind(node->inputs[0])));
}

/* A NULL owner stands for a function that was not inlined. */
static const char *place_name(const ir_node *owner) {
    if (!owner) return "a function that is recursive, or is called in a branch or a while loop";
    if (owner->op == &op_while) return "a while loop; a scan would do";
    if (owner->op == &op_switch) return "a branch; look it up before that";
    return owner->op == &op_vjp ? "an inner derivative" : "a function with a gradient rule";
}

static bool note_lookup(survey *s, ir_node *lookup) {
    const ir_region *body = s->f->body;
    /* No gradient reaches a value that was read before. */
    const ir_value *whole = lookup->inputs[0];
    bool read_before = false;
    for (const trace *t = s->f->v->ct->trace; t; t = t->outer)
        read_before |= ir_home(whole) == t->at.region;
    if (read_before) return true;

    int rank =
        (int)max_i64(lookup->outputs[0]->type.shape.rank, lookup->inputs[1]->type.shape.rank);
    for (const ir_region *r = lookup->parent; r != body; r = r->owner->parent) {
        if (!r->owner || !passes_lookups(r->owner))
            return obstruct(s, "it is looked up in ", place_name(r->owner));
        if (r->owner->op == &op_scan && ++rank > MAX_RANK)
            return obstruct(s, "its rows have too many axes to be stacked by ", "a scan");
    }
    return list_push(s->f->arena, &s->lookups, lookup);
}

static bool only_looks_up(ir_node *node, void *user) {
    survey *s = user;
    for (int i = 0; i < node->regions.count; i++)
        if (!keeps_table(s, ir_region_of(node, i))) return false;
    if (ir_callee(node) && !keeps_table(s, ir_callee(node)->body)) return false;
    if (node->op == &op_read || node->op == &op_stop_gradient) return true;
    if (is_lookup(s->f, node) && variable_behind(node->inputs[0]) == s->table)
        return note_lookup(s, node);
    for (int i = 0; i < node->input_count; i++)
        if (variable_behind(node->inputs[i]) == s->table)
            return obstruct(s, "all of it is used by ", node->op->name);
    return true;
}

static bool is_only_looked_up(survey *s) {
    ir_region *body = s->f->body;
    return keeps_table(s, body) &&
           ir_walk_reached(body, &(map){.arena = s->f->arena}, only_looks_up, s) &&
           (s->lookups.count || obstruct(s, "no gradient reaches it; ", "freeze it"));
}

/* ---- Adding the zeros ---- */

/* Gives them as the region sees them. They are a new last tensor to differentiate by. */
static ir_value *add_zeros(const finder *f, ir_region *r, const ir_type *type) {
    if (r == f->body) {
        ir_builder outside = f->v->ct->trace->at;
        ir_value *zero = emit_scalar(outside, type->dtype, -0.0);
        ir_value *zeros = ir_emit(outside, &op_broadcast, &zero, &(shape_attrs){type->shape});
        return list_push(trace_arena(f->v->ct), &f->v->tensors, zeros) ? ir_add_param(r, type)
                                                                       : NULL;
    }
    if (r->owner->op != &op_scan) return add_zeros(f, r->owner->parent, type);
    ir_type stack = type_stacked(type, loop_of(r->owner)->length);
    ir_value *stacked = add_zeros(f, r->owner->parent, &stack);
    return stacked ? add_sliced(r->owner, stacked) : NULL;
}

/* Makes them the body's last result. */
static bool return_ids(const finder *f, ir_region *r, ir_value *ids) {
    for (; ids && r != f->body; r = r->owner->parent) {
        if (r->owner->op == &op_scan)
            ids = stack_of(r->owner, ids);
        else if (ir_is_inside(ids, r))
            ids = ir_add_result(r, ids) ? ir_add_output(r->owner, &ids->type) : NULL;
    }
    return ir_add_result(r, ids);
}

/* The node itself becomes the sum, so that its uses need no change. */
static vjp_lookup *perturb(const finder *f, ir_node *lookup) {
    vjp_lookup place = {f->body->results.count, f->v->tensors.count};
    const ir_node *rows = ir_clone_node(lookup, ir_before(lookup), &(map){.arena = f->arena});
    ir_value *zeros = rows ? add_zeros(f, lookup->parent, &rows->outputs[0]->type) : NULL;
    if (!zeros || !return_ids(f, lookup->parent, rows->inputs[1])) return NULL;
    lookup->op = &op_add;
    lookup->inputs[0] = rows->outputs[0];
    lookup->inputs[1] = zeros;
    return arena_copy(trace_arena(f->v->ct), &place, 1, sizeof place);
}

static bool make_sparse(const finder *f, variable *looked_up, const ir_value *value) {
    ct_context *ct = f->v->ct;
    survey s = {f, value, {0}, NULL, NULL};
    if (!is_only_looked_up(&s)) {
        if (s.reason && variable_is_cached(looked_up))
            ct_fail(ct, CT_ERROR_UNSUPPORTED,
                    "grad: \"%s\" is cached, so its gradient must be row-sparse, but %s%s",
                    looked_up->name, s.reason, s.culprit);
        return context_ok(ct);
    }
    list *places = ARENA_NEW(trace_arena(ct), list, 1);
    for (int i = 0; places && i < s.lookups.count; i++)
        if (!list_push(trace_arena(ct), places, perturb(f, s.lookups.items[i]))) return false;
    return map_put(&f->v->lookups, looked_up, places);
}

static bool note_table(ir_node *node, void *tables) {
    ir_value *read = node->op == &op_lookup ? variable_behind(node->inputs[0]) : NULL;
    return !read || map_add(tables, read);
}

static bool make_all_sparse(finder *f) {
    vjp *v = f->v;
    for (int i = 0; i < v->variables.count; i++) {
        variable *each = v->variables.items[i];
        if (variable_is_cached(each)) map_add(&f->cached, trace_lift(v->ct, &each->object, "grad"));
    }
    if (!v->paired && !map_count(&f->cached)) return context_ok(v->ct);

    map asking = {.arena = f->arena};
    if (!bring_out_lookups(f) || (v->paired && !ir_walk(f->body, note_table, &asking)))
        return false;
    for (int i = 0; i < v->variables.count; i++) {
        variable *each = v->variables.items[i];
        const ir_value *value = trace_lift(v->ct, &each->object, "grad");
        bool wanted = map_get(&asking, value) || map_get(&f->cached, value);
        if (wanted && !map_get(&v->lookups, each) && !make_sparse(f, each, value)) return false;
    }
    return context_ok(v->ct);
}

bool vjp_as_tape(vjp *v) {
    v->runs_hooks = true;
    v->lookups.arena = trace_arena(v->ct);
    arena scratch = {.env = &v->ct->env};
    bool ok = make_all_sparse(&(finder){v, v->body.at.region, &scratch, {.arena = &scratch}});
    arena_free(&scratch);
    return ok;
}
