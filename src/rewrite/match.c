/* Matching with backtracking. What is left to match is a list on the C stack, so a failure
 * anywhere, in the guard too, returns to the latest choice. */
#include "rewrite/pattern.h"

#include <math.h>
#include <string.h>

typedef struct goal {
    const term *term;
    ir_value *value;
    const struct goal *next;
} goal;

typedef struct search {
    match *match;
    const ir_node *call;
    match_acceptor accept;
    void *user;
} search;

double number_in(const ir_value *value) {
    const literal *l = value ? literal_of(value) : NULL;
    return l && type_count(&l->type) == 1 ? load_real(l->type.dtype, l->data, 0) : NAN;
}

/* Two roundings are allowed for, since a constant is often computed in its own type. */
bool is_roughly(const ir_value *value, double number) {
    if (!type_is_float(&value->type)) return number_in(value) == number;
    return fabs(number_in(value) - number) <=
           ldexp(fabs(number), 2 - dtype_digits(value->type.dtype));
}

static bool is_number(const term *t, const ir_value *value) {
    if (t->rounded) return is_roughly(value, t->number);
    double got = number_in(value);
    return got == t->number && !signbit(got) == !signbit(t->number);
}

static const ir_region *callee_body(const search *s) { return ir_callee(s->call)->body; }

/* A parameter of the callee is the call's input. */
static ir_value *outward(const search *s, ir_value *value) {
    value = ir_resolve(value);
    if (!s->call || value->param_of != callee_body(s)) return value;
    int i = 0;
    while (ir_param(value->param_of, i) != value) i++;
    return ir_resolve(s->call->inputs[i]);
}

/* An output of the call is the callee's result. */
static ir_value *inward(const search *s, ir_value *value) {
    if (!s->call || value->node != s->call) return value;
    int i = 0;
    while (s->call->outputs[i] != value) i++;
    return outward(s, ir_result(callee_body(s), i));
}

static bool solve(const search *s, const goal *g);

static bool solve_arguments(const search *s, const goal *g, const ir_node *node, bool swapped) {
    goal goals[OP_MAX_INPUTS];
    const goal *next = g->next;
    for (int i = node->input_count - 1; i >= 0; i--) {
        goals[i] = (goal){g->term->parts.items[i], node->inputs[swapped ? 1 - i : i], next};
        next = &goals[i];
    }
    return solve(s, next);
}

static bool solve_application(const search *s, const goal *g, const ir_value *value) {
    match *m = s->match;
    const ir_node *node = ir_made_by(value, g->term->op);
    if (!node || node->outputs[g->term->output] != value || m->node_count == MAX_MATCHED_NODES)
        return false;
    if (m->uses && node != m->root && (node->parent != m->root->parent || !has_one_use(m, value)))
        return false;
    m->nodes[m->node_count++] = node;
    if (solve_arguments(s, g, node, false) ||
        (node->op->flags & OP_COMMUTATIVE && solve_arguments(s, g, node, true)))
        return true;
    m->node_count--;
    return false;
}

static bool solve_term(const search *s, const goal *g, ir_value *value) {
    const term *t = g->term;
    switch (t->kind) {
    case TERM_ANY: return solve(s, g->next);
    case TERM_SCALAR: return type_count(&value->type) == 1 && solve(s, g->next);
    case TERM_CONSTANT:
        return literal_of(value) && type_count(&value->type) == 1 && solve(s, g->next);
    case TERM_NUMBER: return is_number(t, value) && solve(s, g->next);
    case TERM_APPLY: return solve_application(s, g, value);
    case TERM_EITHER: break;
    }
    for (int i = 0; i < t->parts.count; i++)
        if (solve(s, &(goal){t->parts.items[i], value, g->next})) return true;
    return false;
}

static bool crosses_call(const search *s) {
    bool inside = false, outside = false;
    for (int i = 0; i < s->match->node_count; i++)
        *(s->match->nodes[i]->parent == callee_body(s) ? &inside : &outside) = true;
    return inside && outside;
}

static bool solve(const search *s, const goal *g) {
    match *m = s->match;
    if (!g) {
        const rule *r = m->pattern->rule;
        return (!s->call || crosses_call(s)) && (!r->guard || r->guard(m)) && s->accept(m, s->user);
    }
    ir_value *value = inward(s, outward(s, g->value));
    if (g->term->name < 0) return solve_term(s, g, value);
    ir_value **slot = &m->values[g->term->name];
    if (*slot) return *slot == value && solve_term(s, g, value);
    *slot = value;
    if (solve_term(s, g, value)) return true;
    *slot = NULL;
    return false;
}

bool match_search(match *m, const ir_node *call, match_acceptor accept, void *user) {
    const pattern *p = m->pattern;
    memset(m->values, 0, (size_t)p->name_count * sizeof(ir_value *));
    m->node_count = 0;
    search s = {m, call, accept, user};
    return solve(&s, p->root ? &(goal){p->root, m->root->outputs[0], NULL} : NULL);
}

ir_value *bound(const match *m, const char *name) {
    int position = pattern_name(m->pattern, name, strlen(name));
    return position < 0 ? NULL : m->values[position];
}

const ir_node *bound_node(const match *m, const char *name) {
    const ir_value *value = bound(m, name);
    return value ? value->node : NULL;
}

double bound_number(const match *m, const char *name) { return number_in(bound(m, name)); }

void also_replace(match *m, const char *name, ir_value *value) {
    ir_value *old = bound(m, name);
    if (old && value && m->replaced_count < MAX_REPLACED)
        m->replaced[m->replaced_count++] = (struct replacement){old, value};
}
