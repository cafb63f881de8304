#include "passes/pass.h"

#include "ir/validate.h"

static const pass clean_up = {
    .name = "clean_up",
    .repeat =
        (const pass *const[]){&pass_dead_code, &pass_inline, &pass_simplify_control, &pass_simplify,
                              &pass_common_subexpressions, &pass_loop_products, NULL},
};

/* Forward passes are shared before the clean-up, which prunes each in its own way. It ends
 * with dead code, in case it stopped before it had settled. */
const pass *const optimizing_passes[] = {
    &pass_expand_vjp,
    &pass_promote_variables,
    &pass_widen_halves,
    &pass_decompose,
    &pass_widen_halves, /* A decomposition may bring halves of its own. */
    &pass_strip_markers,
    &pass_drop_tokens,
    &pass_common_subexpressions,
    &pass_share_forward,
    &pass_common_subexpressions,
    &clean_up,
    &pass_transpose_products,
    &pass_dead_code,
    NULL,
};

const pass *const light_passes[] = {&pass_expand_vjp, &pass_dead_code,
                                    &pass_simplify,   &pass_common_subexpressions,
                                    &pass_dead_code,  NULL};
const pass *const expanding_passes[] = {&pass_expand_vjp, &pass_promote_variables, NULL};

const pass *const lowering_passes[] = {&pass_lift_captures, NULL};
const pass *const fusing_passes[] = {&pass_lift_captures, &pass_fuse_products, &pass_fuse_loops,
                                     NULL};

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
    for (int i = 0; i < ir_body_count(p->module); i++) ir_refresh_all(ir_body(p->module, i));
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
    pass_state p = {ct, m, .scratch = {.env = &ct->env}, .promoted = {.arena = &m->arena}};
    run_list(&p, passes);
    validate(&p, "the passes");
    return context_ok(ct);
}

typedef struct collector {
    arena *arena;
    list regions;
} collector;

static bool collect(ir_node *node, void *user) {
    collector *c = user;
    for (int i = 0; is_control(node) && i < node->regions.count; i++)
        if (!list_push(c->arena, &c->regions, ir_region_of(node, i))) return false;
    return true;
}

list procedures_of(pass_state *p) {
    collector c = {&p->scratch, {0}};
    for (int i = 0; i < ir_body_count(p->module); i++)
        list_push(c.arena, &c.regions, ir_body(p->module, i));
    ir_walk_module(p->module, collect, &c);
    return c.regions;
}
