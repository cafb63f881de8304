/* Turns variables into values. What is left between the reads and the assignments is pure, so it
 * can be differentiated, fused and reordered, and a plan can hold its writes back until nothing can
 * fail any more.
 *
 * A variable that is assigned in a loop becomes a carry, and in a branch a result. A function gets
 * a copy that takes the variables that it uses, and returns those that it assigns. */
#include "passes/pass.h"

typedef struct usage {
    map used, assigned; /* Sets of variables. */
    map seen;           /* The functions that have been looked into. */
    ir_function *copy;
} usage;

static usage no_usage(arena *a) { return (usage){{.arena = a}, {.arena = a}, {.arena = a}, NULL}; }

static bool note_usage(ir_node *node, void *user) {
    usage *u = user;
    ir_function *callee = ir_callee(node);
    if (callee && !map_get(&u->seen, callee))
        return map_add(&u->seen, callee) && ir_walk(callee->body, note_usage, u);
    if (node->op != &op_read && node->op != &op_assign) return true;
    return map_add(&u->used, node->inputs[1]) &&
           (node->op == &op_read || map_add(&u->assigned, node->inputs[1]));
}

/* `state` has the present value of each variable that the region uses. */
static bool promote_region(pass_state *p, ir_region *r, map *state);

static bool fill_copy(pass_state *p, const usage *u) {
    ir_region *body = u->copy->body;
    map state = {.arena = &p->scratch};
    for (int i = 0; i < map_count(&u->used); i++) {
        const ir_value *v = map_key(&u->used, i);
        ir_type content = tensor_type(v->type.dtype, v->type.shape);
        if (!map_put(&state, v, ir_add_param(body, &content))) return false;
    }
    if (!promote_region(p, body, &state)) return false;
    for (int i = 0; i < map_count(&u->assigned); i++)
        if (!ir_add_result(body, map_get(&state, map_key(&u->assigned, i)))) return false;
    return true;
}

static const usage *usage_of(pass_state *p, ir_function *f) {
    usage *u = map_get(&p->promoted, f);
    if (u) return u;
    usage none = no_usage(&p->module->arena);
    u = arena_copy(&p->module->arena, &none, 1, sizeof none);
    if (!map_put(&p->promoted, f, u) || !ir_walk(f->body, note_usage, u)) return NULL;
    if (!map_count(&u->used)) return u;
    u->copy = ir_function_new(ir_clone_region(f->body, &(map){.arena = &p->scratch}), f->name);
    return u->copy && fill_copy(p, u) ? u : NULL;
}

/* The variables' new values become the node's last outputs. */
static bool add_outputs(ir_node *node, const usage *u, map *state) {
    for (int i = 0; i < map_count(&u->assigned); i++) {
        const ir_value *v = map_key(&u->assigned, i), *old = map_get(state, v);
        if (!map_put(state, v, ir_add_output(node, &old->type))) return false;
    }
    return true;
}

static bool promote_call(pass_state *p, ir_node *node, map *state) {
    const usage *u = usage_of(p, ir_callee(node));
    if (!u || !u->copy) return u;
    ((call_attrs *)node->attrs)->callee = u->copy;
    for (int i = 0; i < map_count(&u->used); i++)
        if (!ir_add_input(node, map_get(state, map_key(&u->used, i)))) return false;
    return add_outputs(node, u, state);
}

static map part_of(pass_state *p, const map *state, const usage *u) {
    map part = {.arena = &p->scratch};
    for (int i = 0; i < map_count(&u->used); i++)
        map_put(&part, map_key(&u->used, i), map_get(state, map_key(&u->used, i)));
    return part;
}

static bool promote_loop(pass_state *p, ir_node *node, const usage *u, map *state) {
    ir_region *body = ir_region_of(node, 0);
    map inner = part_of(p, state, u);
    int first = carries_of(node);
    for (int i = 0; i < map_count(&u->assigned); i++) {
        const ir_value *v = map_key(&u->assigned, i);
        int at = add_carry(node, map_get(state, v));
        if (at < 0 || !map_put(&inner, v, ir_param(body, at)) ||
            !map_put(state, v, node->outputs[at]))
            return false;
    }
    if (!promote_region(p, body, &inner)) return false;
    for (int i = 0; i < map_count(&u->assigned); i++)
        body->results.items[first + i] = map_get(&inner, map_key(&u->assigned, i));
    return true;
}

static bool promote_nested(pass_state *p, ir_node *node, map *state) {
    usage u = no_usage(&p->scratch);
    for (int i = 0; i < node->regions.count; i++)
        if (!ir_walk(ir_region_of(node, i), note_usage, &u)) return false;
    if (!map_count(&u.used)) return true;
    if (is_loop(node)) return promote_loop(p, node, &u, state);

    for (int i = 0; i < node->regions.count; i++) {
        ir_region *r = ir_region_of(node, i);
        map inner = part_of(p, state, &u);
        if (!promote_region(p, r, &inner)) return false;
        for (int j = 0; j < map_count(&u.assigned); j++)
            if (!ir_add_result(r, map_get(&inner, map_key(&u.assigned, j)))) return false;
    }
    return add_outputs(node, &u, state);
}

static bool promote_node(pass_state *p, ir_node *node, map *state) {
    if (ir_callee(node)) return promote_call(p, node, state);
    if (node->op != &op_read && node->op != &op_assign)
        return !node->regions.count || promote_nested(p, node, state);
    ir_refresh(node);
    ir_replace(node->outputs[0], node->inputs[0]);
    ir_remove(node);
    if (node->op == &op_assign) return map_put(state, node->inputs[1], node->inputs[2]);
    ir_replace(node->outputs[1], map_get(state, node->inputs[1]));
    return true;
}

static bool promote_region(pass_state *p, ir_region *r, map *state) {
    IR_EACH_NODE (node, r)
        if (ct_failed(p->ct) || !promote_node(p, node, state)) return false;
    ir_refresh_all(r);
    return context_ok(p->ct);
}

/* The reads wait in a region of their own while the others are removed. */
bool promote_variables(pass_state *p, ir_region *r, map *reads) {
    usage u = no_usage(&p->scratch);
    if (!ir_walk(r, note_usage, &u)) return false;
    if (!map_count(&u.used)) return true;
    ir_region *prologue = ir_region_new(p->module);
    if (!prologue) return false;

    ir_value *old_token = ir_param(r, 0), *token = ir_insert_param(r, 0, &old_token->type);
    if (!token) return false;
    list_remove(&r->params, 1);
    for (int i = 0; i < map_count(&u.used); i++) {
        ir_node *read = ir_emit_node(ir_end(prologue), &op_read,
                                     (ir_value *[]){token, map_key(&u.used, i)}, NULL);
        if (!read || !map_put(reads, read->inputs[1], read->outputs[1])) return false;
        token = read->outputs[0];
    }
    ir_replace(old_token, token);
    map state = part_of(p, reads, &u);
    if (!promote_region(p, r, &state)) return false;
    IR_EACH_NODE_BACKWARD (read, prologue) ir_move(read, ir_start(r));

    for (int i = 0; i < map_count(&u.assigned); i++) {
        ir_value *v = map_key(&u.assigned, i), *latest = map_get(&state, v);
        if (latest == map_get(reads, v)) continue;
        token = ir_emit(ir_end(r), &op_assign, (ir_value *[]){ir_result(r, 0), v, latest}, NULL);
        if (!token) return false;
        r->results.items[0] = token;
    }
    p->changed = true;
    return true;
}

static void run(pass_state *p) {
    promote_variables(p, p->module->main, &(map){.arena = &p->scratch});
}

const pass pass_promote_variables = {.name = "promote_variables", .run = run, .lowers = true};
