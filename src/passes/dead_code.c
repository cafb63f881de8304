/* Removes what no result of main depends on: nodes, functions, and the carries, parameters and
 * results of what is left. Effects stay, since their token is a result, and so do exchanges. */
#include "passes/pass.h"

typedef struct pruner {
    pass_state *p;
    flow_set live;
    map wanted; /* For each function that a live node calls, which results some call uses. */
} pruner;

static bool is_live(const pruner *pr, const ir_value *value) { return flow_has(pr->live, value); }

static bool remove_if_dead(ir_node *node, void *user) {
    pruner *pr = user;
    bool any = false;
    for (int i = 0; i < node->output_count; i++) any |= is_live(pr, node->outputs[i]);
    if (!any) {
        ir_remove(node);
        pr->p->changed = true;
    }
    if (!any || !ir_callee(node)) return true;

    bool *wanted = map_get(&pr->wanted, ir_callee(node));
    if (!wanted) wanted = ARENA_NEW(&pr->p->scratch, bool, node->output_count);
    for (int i = 0; wanted && i < node->output_count; i++)
        wanted[i] |= is_live(pr, node->outputs[i]);
    return map_put(&pr->wanted, ir_callee(node), wanted);
}

static bool is_used(const pruner *pr, const ir_node *node, int input) {
    if (ir_callee(node)) return is_live(pr, ir_param(ir_callee(node)->body, input));
    for (int i = 0; i < node->regions.count; i++)
        if (is_live(pr, ir_param(ir_region_of(node, i), input))) return true;
    return false;
}

static bool prune_node(ir_node *node, void *user) {
    pruner *pr = user;
    if (!ir_callee(node) && !is_control(node)) return true;
    const bool *wanted = map_get(&pr->wanted, ir_callee(node));
    int before = node->input_count + node->output_count;
    for (int i = node->output_count - 1; i >= carries_of(node); i--) {
        if (wanted ? wanted[i] : is_live(pr, node->outputs[i])) continue;
        ir_remove_output(node, i);
        for (int j = 0; j < node->regions.count; j++)
            list_remove(&ir_region_of(node, j)->results, i);
    }
    for (int i = node->input_count - 1; i >= 0; i--)
        if (!is_used(pr, node, i)) remove_operand(node, i);
    pr->p->changed |= node->input_count + node->output_count < before;
    return true;
}

static void prune_function(const pruner *pr, ir_function *f) {
    const bool *wanted = map_get(&pr->wanted, f);
    ir_region *body = f->body;
    for (int i = body->results.count - 1; i >= 0; i--)
        if (!wanted[i]) list_remove(&body->results, i);
    for (int i = body->params.count - 1; i >= 0; i--)
        if (!is_live(pr, ir_param(body, i))) list_remove(&body->params, i);
    f->extends = NULL;
}

static void keep_called(ir_module *m, const map *called) {
    int kept = 0;
    for (int i = 0; i < m->functions.count; i++)
        if (map_get(called, m->functions.items[i]))
            m->functions.items[kept++] = m->functions.items[i];
    m->functions.count = kept;
}

static void run(pass_state *p) {
    ir_module *m = p->module;
    pruner pr = {p, flow_start(m, FLOW_LIVE), {.arena = &p->scratch}};
    map reachable = {.arena = &p->scratch};
    if (!ir_callees(m->main, &reachable)) return;
    keep_called(m, &reachable);
    for (int i = 0; i < m->main->results.count; i++) flow_add(pr.live, ir_result(m->main, i));
    propagate(pr.live, m->main, &reachable);

    if (!ir_walk_module(m, remove_if_dead, &pr)) return;
    keep_called(m, &pr.wanted);
    ir_walk_module(m, prune_node, &pr);
    for (int i = 0; i < m->functions.count; i++) prune_function(&pr, m->functions.items[i]);
}

void remove_replaced(pass_state *p) {
    if (!p->changed || ct_failed(p->ct)) return;
    follow_replacements(p);
    run(p);
}

const pass pass_dead_code = {.name = "dead_code", .run = run};
