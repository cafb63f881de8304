#include "passes/pass.h"

#include "ir/validate.h"

static const pass clean_up = {
    .name = "clean_up",
    .repeat =
        (const pass *const[]){&pass_dead_code, &pass_simplify, &pass_common_subexpressions, NULL},
};

const pass *const optimizing_passes[] = {
    &pass_expand_grad, &pass_promote_variables, &pass_strip_markers, &clean_up, NULL,
};

const pass *const fusing_passes[] = {&pass_fuse_products, &pass_fuse_loops, NULL};

#ifdef NDEBUG
static const bool validate_every_pass = false;
#else
static const bool validate_every_pass = true;
#endif

/* A round takes linear time, and programs settle in two or three. */
enum { MAX_ROUNDS = 8 };

static void validate(const pass_state *p, const char *after) {
    error *e = context_error(p->ct);
    if (failed(e) || ir_validate(p->module) || e->code == CT_ERROR_MEMORY) return;
    e->code = CT_ERROR_INTERNAL;
    error_prefix(e, "the IR is broken after %s", after);
}

static void run_one(pass_state *p, const pass *which) {
    which->run(p);
    arena_free(&p->scratch);
    if (ct_failed(p->ct)) return;
    ir_refresh_all(p->module->main);
    if (validate_every_pass) validate(p, which->name);
}

static void run_list(pass_state *p, const pass *const *passes);

static void run_until_settled(pass_state *p, const pass *const *passes) {
    bool changed = p->changed;
    for (int round = 0; round < MAX_ROUNDS; round++) {
        p->changed = false;
        run_list(p, passes);
        if (!p->changed) break;
        changed = true;
    }
    p->changed = changed;
}

static void run_list(pass_state *p, const pass *const *passes) {
    for (; *passes && context_ok(p->ct); passes++) {
        if ((*passes)->repeat)
            run_until_settled(p, (*passes)->repeat);
        else
            run_one(p, *passes);
    }
}

bool run_passes(ct_context *ct, ir_module *m, const pass *const *passes) {
    pass_state p = {ct, m, .scratch = {.env = &ct->env}};
    run_list(&p, passes);
    validate(&p, "the passes");
    return context_ok(ct);
}
