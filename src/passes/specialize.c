/* Copies a constant into a function that gets it at every call, so that it folds there. The
 * parameter is then dead. A recursive call that passes the parameter on does not count against
 * that. */
#include "passes/pass.h"

/* What all the calls so far pass for one parameter. */
typedef struct argument {
    const ir_node *constant;
    bool varies;
} argument;

typedef struct specializer {
    pass_state *p;
    map arguments; /* For each function, an array of them. */
} specializer;

static bool note_call(ir_node *node, void *user) {
    specializer *s = user;
    const ir_function *f = ir_callee(node);
    if (!f) return true;
    argument *all = map_get(&s->arguments, f);
    if (!all) all = ARENA_NEW(&s->p->scratch, argument, node->input_count);
    for (int i = 0; all && i < node->input_count; i++) {
        if (node->inputs[i] == ir_param(f->body, i)) continue;
        const ir_node *constant = ir_made_by(node->inputs[i], &op_constant);
        if (!all[i].constant) all[i].constant = constant;
        all[i].varies |=
            !constant || !attrs_equal(op_constant.attrs, constant->attrs, all[i].constant->attrs);
    }
    return map_put(&s->arguments, f, all);
}

static void run(pass_state *p) {
    specializer s = {p, {.arena = &p->scratch}};
    if (!p->module->functions.count || !ir_walk_module(p->module, note_call, &s)) return;
    const int *uses = ir_count_uses(p->module, &p->scratch);
    for (int i = 0; uses && i < map_count(&s.arguments); i++) {
        ir_region *body = ((ir_function *)map_key(&s.arguments, i))->body;
        const argument *all = map_value(&s.arguments, i);
        map constants = {.arena = &p->scratch};
        for (int j = 0; j < body->params.count; j++)
            if (all[j].constant && !all[j].varies && uses[ir_param(body, j)->id])
                map_put(&constants, ir_param(body, j),
                        ir_emit(ir_start(body), &op_constant, NULL, all[j].constant->attrs));
        if (map_count(&constants)) ir_substitute(body, &constants);
        p->changed |= map_count(&constants) > 0;
    }
}

const pass pass_specialize = {.name = "specialize", .run = run};
