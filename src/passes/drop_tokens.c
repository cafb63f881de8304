/* Takes the token from each branch, loop and function that turns out to have no effect, so that it
 * can be merged, moved and removed like any other computation. One that has a collective keeps
 * it, since all ranks must run those in one order. */
#include "passes/pass.h"

typedef struct dropper {
    pass_state *p;
    map impure; /* A set of functions. */
} dropper;

static bool is_pure(ir_node *node, void *user) {
    if (ir_callee(node)) return !map_get(&((dropper *)user)->impure, ir_callee(node));
    return is_control(node) || !(ir_has_token(node) || node->op->flags & OP_COLLECTIVE);
}

static bool find_impure(dropper *d) {
    const list *functions = &d->p->module->functions;
    for (int known = -1; known != map_count(&d->impure);) {
        known = map_count(&d->impure);
        for (int i = functions->count - 1; i >= 0; i--) {
            ir_function *f = functions->items[i];
            if (!ir_walk(f->body, is_pure, d) && !map_add(&d->impure, f)) return false;
        }
    }
    return true;
}

/* Inner nodes come first, so a region with no effects returns its own token by now. */
static bool drop(ir_node *node, void *user) {
    if (!ir_has_token(node) || !is_pure(node, user)) return true;
    for (int i = 0; i < node->regions.count; i++)
        if (ir_resolve(ir_result(ir_region_of(node, i), 0)) != ir_param(ir_region_of(node, i), 0) ||
            !ir_walk(ir_region_of(node, i), is_pure, user))
            return true;

    ir_replace(node->outputs[0], node->inputs[0]);
    if (!is_loop(node)) {
        ir_remove_output(node, 0);
        for (int i = 0; i < node->regions.count; i++)
            list_remove(&ir_region_of(node, i)->results, 0);
    }
    remove_operand(node, 0);
    if (!node->output_count) ir_remove(node);
    ((dropper *)user)->p->changed = true;
    return true;
}

static void run(pass_state *p) {
    dropper d = {p, {.arena = &p->scratch}};
    if (!find_impure(&d)) return;
    ir_walk_module(p->module, drop, &d);
    for (int i = 0; i < p->module->functions.count; i++) {
        ir_function *f = p->module->functions.items[i];
        const list *params = &f->body->params;
        if (map_get(&d.impure, f) || !params->count ||
            ir_param(f->body, 0)->type.kind != TYPE_TOKEN)
            continue;
        list_remove(&f->body->params, 0);
        list_remove(&f->body->results, 0);
    }
}

const pass pass_drop_tokens = {.name = "drop_tokens", .run = run};
