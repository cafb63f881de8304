/* What several forms of a report say. */
#include "explain/report.h"
#include "rewrite/rule.h"

#include <string.h>

/* Of those that have all these flags. */
static int count_kernels(const plan *p, unsigned flags) {
    int count = 0;
    for (int i = 0; i < p->procedures.count; i++) {
        const procedure *each = p->procedures.items[i];
        for (const plan_step *s = each->steps; s < each->steps + each->step_count; s++)
            count += !s->control && (s->kernel.flags & flags) == flags;
    }
    return count;
}

int report_figures(const report *r, figure out[MAX_FIGURES]) {
    double tracing = ((const stage *)r->stages.items[0])->seconds;
    int count = 0;
    out[count++] = (figure){"kernels", count_kernels(r->plan, 0)};
    if (r->plan->device->queue) {
        out[count++] = (figure){"cpu_kernels", count_kernels(r->plan, KERNEL_ON_HOST)};
        out[count++] = (figure){"queued_whole", r->plan->replayer != NULL};
    }
    out[count++] = (figure){"arena_bytes", (double)r->plan->main->workspace_bytes};
    out[count++] = (figure){"compile_ms", 1e3 * r->seconds};
    out[count++] = (figure){"trace_ms", 1e3 * tracing};
    out[count++] = (figure){"passes_ms", 1e3 * (r->seconds - tracing - r->plan_seconds)};
    out[count++] = (figure){"plan_ms", 1e3 * r->plan_seconds};
    if (r->timed_runs)
        out[count++] = (figure){"run_ms", 1e3 * r->profile.seconds / (double)r->timed_runs};
    return count;
}

const char *precision_name(ct_precision precision) {
    return (const char *const[]){"full", "bf16", "tf32"}[precision];
}

double step_calls(const report *r, const plan_step *s) {
    return (double)r->profile.steps[s->number].calls / (double)r->timed_runs;
}

double step_seconds(const report *r, const plan_step *s) {
    return r->profile.steps[s->number].seconds / (double)r->timed_runs;
}

int variable_position(const report *r, size_t index) {
    return r->plan->module->main->params.count - (int)(r->variables->count - index);
}

int procedure_number(const report *r, const procedure *p) {
    int number = 0;
    while (r->plan->procedures.items[number] != p) number++;
    return number;
}

const char *body_name(const ir_region *r) {
    if (r->owner) return r->owner->op->name;
    for (int i = 0; i < r->module->functions.count; i++) {
        const ir_function *f = r->module->functions.items[i];
        if (f->body == r) return f->name;
    }
    return "main";
}

const char *called_name(const ir_node *node) {
    if (node->op == &op_host) return ((const host_attrs *)node->attrs)->routine->name;
    return ir_callee(node) ? ir_callee(node)->name : NULL;
}

int callee_count(const plan_step *s) {
    if (!s->control) return 0;
    return ir_callee(s->node) ? 1 : s->node->regions.count;
}

int callee_number(const report *r, const plan_step *s, int index) {
    return procedure_number(r, s->control->procedures[index]);
}

const ir_node *first_fused(const plan_step *s) {
    return s->node && !s->control && s->node->regions.count ? ir_region_of(s->node, 0)->first
                                                            : NULL;
}

void add_step_title(text *out, const plan_step *s) {
    text_add(out, "%s", s->kernel.name);
    for (const ir_node *node = first_fused(s); node; node = node->next)
        text_add(out, "%s%s%s", node->previous ? " " : " (", node->op->name, node->next ? "" : ")");
}

static bool is_among(const list *names, const char *name) {
    for (int i = 0; i < names->count; i++)
        if (!strcmp(names->items[i], name)) return true;
    return false;
}

static bool add_names(const pass *which, void *user) {
    map *known = user;
    list *names = ARENA_NEW(known->arena, list, 1);
    if (!map_put(known, which->name, names)) return false;
    if (!which->rules) return true;
    for (const rule *const *each = which->rules->tables; *each; each++)
        for (const rule *r = *each; r->name; r++)
            if (!is_among(names, r->name)) list_push(known->arena, names, (void *)r->name);
    return true;
}

map known_names(arena *a) {
    map known = {.arena = a};
    each_pass(add_names, &known);
    return known;
}
