/* The pass manager. */
#include "passes/pass.h"

#include "base/clock.h"
#include "ir/syntax.h"
#include "ir/validate.h"
#include "ops/blocks.h"
#include "rewrite/engine.h"

#ifdef NDEBUG
static const bool validate_every_pass = false;
#else
static const bool validate_every_pass = true;
#endif

/* A round takes linear time, and programs settle in two or three. The limit is for a recursion that
 * never stops giving. */
enum { MAX_ROUNDS = 32 };

static void validate(const pass_state *p, const char *after) {
    error *e = context_error(p->ct);
    if (failed(e) || ir_validate(p->module) || e->code == CT_ERROR_MEMORY) return;
    e->code = CT_ERROR_INTERNAL;
    error_prefix(e, "the IR is broken after %s", after);
}

bool is_switched_off(const pass_state *p, const pass *which) {
    return p->how->disabled && is_listed(p->how->disabled, which->name);
}

static void dump(pass_state *p, const pass *which) {
    const char *dumped = p->how->dumped;
    if (!dumped || (!is_listed(dumped, which->name) && !is_listed(dumped, "all"))) return;
    const char *ir = ir_print(p->module, &p->scratch);
    text out = {.arena = &p->scratch};
    if (ir) text_add(&out, "# after %s\n%s", which->name, ir);
    if (context_ok(p->ct) && fwrite(out.chars, 1, out.length, p->how->dump_stream) < out.length)
        ct_fail(p->ct, CT_ERROR_FILE, "cannot write the IR after %s to its stream", which->name);
}

void apply_rules(pass_state *p, const rule_set *rules) {
    rewriting r = {p->ct, &p->scratch, p->how->disabled, p->how->fired};
    p->changed |= rewrite_module(&r, rules, p->module);
}

void follow_replacements(const pass_state *p) {
    for (int i = 0; p->changed && i < ir_body_count(p->module); i++)
        ir_refresh_all(ir_body(p->module, i));
}

static void run_one(pass_state *p, const pass *which) {
    double start = p->how->observe ? seconds_now() : 0;
    if (which->run)
        which->run(p);
    else
        apply_rules(p, which->rules);
    if (p->changed && is_switched_off(p, which))
        ct_fail(p->ct, CT_ERROR_UNSUPPORTED,
                "this program cannot run with the pass %s switched off", which->name);
    if (ct_failed(p->ct)) return;
    follow_replacements(p);
    if (p->how->observe)
        p->how->observe(p->how->user, which, p->module, p->changed, seconds_now() - start);
    if (validate_every_pass) validate(p, which->name);
}

static bool run_until_settled(pass_state *p, const pass *const *passes);

/* Returns whether anything has changed. */
static bool run_unless_off(pass_state *p, const pass *which) {
    if (ct_failed(p->ct) || (is_switched_off(p, which) && !which->lowers)) return false;
    p->changed = false;
    if (which->repeat)
        p->changed = run_until_settled(p, which->repeat);
    else
        run_one(p, which);
    if (context_ok(p->ct)) dump(p, which);
    arena_free(&p->scratch);
    return p->changed;
}

/* It stops as soon as each pass in turn has found nothing, wherever in the list that is. */
static bool run_until_settled(pass_state *p, const pass *const *passes) {
    int count = 0;
    while (passes[count]) count++;
    bool changed = false;
    for (int i = 0, quiet = 0; quiet < count && i < MAX_ROUNDS * count; i++) {
        quiet = run_unless_off(p, passes[i % count]) ? 0 : quiet + 1;
        changed |= !quiet;
    }
    return changed;
}

bool run_passes(ct_context *ct, ir_module *m, const pass *const *passes, const compilation *how) {
    pass_state p = {ct, m, how ? how : &(compilation){0}, .scratch = {.env = &ct->env},
                    .promoted = {.arena = &m->arena}};
    for (; *passes; passes++) run_unless_off(&p, *passes);
    validate(&p, "the passes");
    return context_ok(ct);
}

typedef struct collector {
    arena *arena;
    list regions;
} collector;

static bool collect(ir_node *node, void *user) {
    collector *c = user;
    for (int i = 0; has_procedures(node) && i < node->regions.count; i++)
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
