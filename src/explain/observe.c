/* Compiles a report's program, and takes notes after each pass. */
#include "base/clock.h"
#include "explain/report.h"
#include "ir/syntax.h"
#include "ops/attention.h"
#include "passes/pass.h"
#include "rewrite/rule.h"

#include <string.h>

typedef struct observer {
    report *report;
    bool keeps_ir;
    map fired;        /* Since the last stage. */
    double origin;    /* It moves on while notes are taken, so that they do not count. */
    double last_done; /* From the origin. */
} observer;

/* Several rules may have one name. */
static void count_rule(arena *a, list *counts, const char *name, int64_t count) {
    for (int i = 0; i < counts->count; i++) {
        rule_count *known = counts->items[i];
        if (strcmp(known->name, name) != 0) continue;
        known->count += count;
        return;
    }
    list_push(a, counts, arena_copy(a, &(rule_count){name, count}, 1, sizeof(rule_count)));
}

static void collect_rules(observer *o, stage *s) {
    for (int i = 0; i < map_count(&o->fired); i++) {
        const char *name = ((const rule *)map_key(&o->fired, i))->name;
        int64_t *count = map_value(&o->fired, i);
        if (!*count) continue;
        count_rule(&o->report->arena, &s->rules, name, *count);
        count_rule(&o->report->arena, &o->report->rules, name, *count);
        *count = 0;
    }
}

static int count_nodes(const ir_region *r) {
    int count = 0;
    IR_EACH_NODE (node, r) {
        count++;
        for (int i = 0; i < node->regions.count; i++) count += count_nodes(ir_region_of(node, i));
    }
    return count;
}

/* NULL unless the operator is one that pass_recognize could have made. A softmax is left out, since
 * it is mostly a part of another. */
static const char *fused_name(const ir_node *node) {
    static const op_def *const others[] = {&op_attention, &op_cross_entropy, &op_gelu,
                                           &op_gelu_tanh, &op_silu,          NULL};
    if (node->op == &op_normalize)
        return ((const normalize_attrs *)node->attrs)->centred ? "layer_norm" : "rms_norm";
    for (const op_def *const *op = others; *op; op++)
        if (node->op == *op) return node->op->name;
    return NULL;
}

static void count_fused(report *r, const ir_region *region) {
    IR_EACH_NODE (node, region) {
        const char *name = fused_name(node);
        if (name) count_rule(&r->arena, &r->fused, name, 1);
        for (int i = 0; i < node->regions.count; i++) count_fused(r, ir_region_of(node, i));
    }
}

static const char *keep(report *r, const char *chars) {
    return failed(&r->arena.env->error) ? NULL : arena_copy(&r->arena, chars, strlen(chars) + 1, 1);
}

/* A growing text leaves its earlier copies behind, so it grows in an arena of its own. */
static void keep_ir(report *r, stage *s, const ir_module *m) {
    arena scratch = {.env = r->arena.env};
    s->ir = keep(r, ir_print_abridged(m, &scratch));
    if (!r->traced_graph) {
        text graph = {.arena = &scratch};
        write_graph(&(json){.out = &graph}, NULL, m);
        r->traced_graph = keep(r, graph.chars);
    }
    arena_free(&scratch);
}

static void observe(void *user, const pass *which, const ir_module *m, bool changed,
                    double seconds) {
    observer *o = user;
    report *r = o->report;
    o->last_done = seconds_now() - o->origin;
    stage *s = ARENA_NEW(&r->arena, stage, 1);
    if (!list_push(&r->arena, &r->stages, s)) return;
    *s =
        (stage){which ? which->name : "trace", o->last_done - seconds, seconds, .changed = changed};
    for (int i = 0; i < ir_body_count(m); i++) s->node_count += count_nodes(ir_body(m, i));
    collect_rules(o, s);
    if (!which || which == &pass_recognize) {
        r->fused = (list){0};
        for (int i = 0; i < ir_body_count(m); i++) count_fused(r, ir_body(m, i));
    }
    if (changed && o->keeps_ir) keep_ir(r, s, m);
    o->origin = seconds_now() - o->last_done;
}

bool report_compile(ct_context *ct, report *r, function *f, tuple *args, bool keeps_ir) {
    observer o = {r, keeps_ir, {.arena = &r->arena}, .origin = seconds_now()};
    compilation how = r->how;
    how.fired = &o.fired;
    how.observe = observe;
    how.user = &o;
    r->program = program_new(ct, f, args, &how);
    r->seconds = seconds_now() - o.origin;
    r->plan_seconds = r->seconds - o.last_done;
    if (!r->program) return false;
    r->plan = program_plan(r->program);
    r->variables = program_variables(ct, r->program);
    return context_ok(ct);
}
