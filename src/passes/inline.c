/* Inlines a function that has one call, or that is small and calls nothing. Neither can unroll a
 * recursion. It runs after differentiation, which so sees each function once. */
#include "passes/pass.h"

enum { SMALL_FUNCTION = 24 }; /* In nodes. */

typedef struct inliner {
    pass_state *p;
    map calls; /* For each function, a list of them. */
} inliner;

static bool note_call(ir_node *node, void *user) {
    inliner *in = user;
    if (!ir_callee(node)) return true;
    list *calls = map_get(&in->calls, ir_callee(node));
    if (!calls) calls = ARENA_NEW(&in->p->scratch, list, 1);
    return map_put(&in->calls, ir_callee(node), calls) && list_push(&in->p->scratch, calls, node);
}

static bool inline_calls(inliner *in, ir_function *f, const list *calls) {
    for (int i = 0; i < calls->count; i++) {
        bool last = i == calls->count - 1;
        ir_region *body =
            last ? f->body : ir_clone_region(f->body, &(map){.arena = &in->p->scratch});
        if (!body) return false;
        ir_splice(calls->items[i], body);
    }
    in->p->changed = true;
    return true;
}

static void run(pass_state *p) {
    inliner in = {p, {.arena = &p->scratch}};
    list *functions = &p->module->functions;
    if (!functions->count || !ir_walk_module(p->module, note_call, &in)) return;
    for (int i = functions->count - 1; i >= 0; i--) {
        ir_function *f = functions->items[i];
        const list *calls = map_get(&in.calls, f);
        if (!calls) continue;
        const ir_node *first = calls->items[0];
        bool only =
            calls->count == 1 && first->output_count && !ir_is_inside(first->outputs[0], f->body);
        if (!only && !ir_is_small_leaf(f, SMALL_FUNCTION)) continue;
        if (!inline_calls(&in, f, calls)) return;
        list_remove(functions, i);
    }
}

const pass pass_inline = {.name = "inline", .run = run};
