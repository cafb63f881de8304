/* Turns variables into values. What is left between the reads and the assignments is pure, so it
 * can be differentiated, fused and reordered, and a plan can hold its writes back until nothing can
 * fail any more. */
#include "passes/pass.h"

typedef struct state {
    ir_value *variable;
    ir_value *first;  /* What its read gives, if it has one. */
    ir_value *latest; /* What it holds at this point of the walk. */
} state;

typedef struct promoter {
    pass_state *p;
    state **states; /* By the variable's id. */
    list in_order;
} promoter;

static void remove_effect(promoter *pr, ir_node *node) {
    ir_replace(node->outputs[0], node->inputs[0]);
    ir_remove(node);
    pr->p->changed = true;
}

static bool visit(promoter *pr, ir_node *node) {
    ir_refresh(node);
    state **s = &pr->states[node->inputs[1]->id];
    if (!*s) {
        *s = ARENA_NEW(&pr->p->scratch, state, 1);
        if (!*s || !list_push(&pr->p->scratch, &pr->in_order, *s)) return false;
        (*s)->variable = node->inputs[1];
    }

    if (node->op == &op_assign) {
        (*s)->latest = node->inputs[2];
        remove_effect(pr, node);
    } else if ((*s)->latest) {
        ir_replace(node->outputs[1], (*s)->latest);
        remove_effect(pr, node);
    } else {
        (*s)->first = (*s)->latest = node->outputs[1];
    }
    return true;
}

void promote_variables(pass_state *p, ir_region *r) {
    promoter pr = {p, ARENA_NEW(&p->scratch, state *, p->module->value_count), {0}};
    if (!pr.states) return;
    IR_EACH_NODE (node, r)
        if ((node->op == &op_read || node->op == &op_assign) && !visit(&pr, node)) return;

    ir_refresh_results(r);
    for (int i = 0; i < pr.in_order.count; i++) {
        const state *s = pr.in_order.items[i];
        if (s->latest == s->first) continue;
        ir_value *inputs[] = {ir_result(r, 0), s->variable, s->latest};
        ir_value *token = ir_emit((ir_builder){r, NULL}, &op_assign, inputs, NULL);
        if (token) r->results.items[0] = token;
    }
}

static void run(pass_state *p) { promote_variables(p, p->module->main); }

const pass pass_promote_variables = {.name = "promote_variables", .run = run};
