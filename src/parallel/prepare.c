#include "parallel/prepare.h"

#include "ops/indexing.h"

/* Each call of a function may want other layouts, or another stage. */
static bool inline_call(ir_node *node, void *user) {
    pass_state *p = user;
    const ir_function *f = ir_callee(node);
    if (!f) return true;
    map reached = {.arena = &p->scratch};
    if (!ir_callees(f->body, &reached)) return false;
    if (map_get(&reached, f)) return true;
    ir_region *body = ir_clone_region(f->body, &(map){.arena = &p->scratch});
    if (!body || !ir_walk(body, inline_call, p)) return false;
    ir_splice(node, body);
    return p->changed = true;
}

static void inline_all(pass_state *p) { ir_walk(p->module->main, inline_call, p); }

static const pass pass_inline_all = {.name = "inline_all", .run = inline_all};

/* With tied weights, each micro-batch's rows would wait for the whole of the other gradient. */
static bool separate_sum(ir_node *node, void *user) {
    if (node->op != &op_add_untaken) return true;
    ir_builder b = ir_before(node);
    ir_value *rows =
        ir_emit(b, &op_untake, (ir_value *[]){node->inputs[2], node->inputs[1]}, node->attrs);
    ir_value *sum = ir_emit2(b, &op_add, node->inputs[0], rows);
    if (!sum) return false;
    ir_replace(node->outputs[0], sum);
    ir_remove(node);
    return ((pass_state *)user)->changed = true;
}

static void separate_sums(pass_state *p) { ir_walk(p->module->main, separate_sum, p); }

static const pass pass_separate_sums = {.name = "separate_sums", .run = separate_sums};

/* Which products round must not depend on how small the shares are. */
static bool mix_precision(ct_context *ct, ir_module *m, compilation how) {
    static const pass *const passes[] = {&pass_mix_precision, NULL};
    how.distribution = NULL;
    return run_passes(ct, m, passes, &how);
}

/* A user's gradient rule may bring calls of its own. */
bool prepare_module(ct_context *ct, ir_module *m, const compilation *how, bool micro_batches) {
    static const pass *const before[] = {&pass_inline_all, NULL};
    const pass *const after[] = {&pass_inline_all, &pass_dead_code, &pass_lift_captures,
                                 micro_batches ? &pass_separate_sums : NULL, NULL};
    /* The functions that were inlined must go, even if dead_code is switched off. */
    compilation always = *how;
    always.disabled = NULL;
    return run_passes(ct, m, before, how) &&
           run_passes(ct, m, how->plain ? plain_passes : optimizing_passes, how) &&
           run_passes(ct, m, after, &always) && mix_precision(ct, m, *how);
}

bool finish_module(ct_context *ct, ir_module *m, const compilation *how) {
    static const pass *const passes[] = {&pass_drop_tokens, &pass_dead_code, &pass_simplify,
                                         &pass_dead_code, NULL};
    return run_passes(ct, m, passes, how);
}
