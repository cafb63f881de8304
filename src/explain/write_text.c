/* The report for a terminal. The short sections come first. */
#include "explain/report.h"

#include <inttypes.h>

static void write_summary(text *out, const report *r) {
    add_quoted(out, r->name);
    text_add(out, " on %s\n", r->device);
    if (!r->was_compiled) text_add(out, "It is not compiled. This is what ct_jit makes of it.\n");
    if (r->how.plain) text_add(out, "It is not optimized.\n");
    if (r->how.disabled) text_add(out, "Switched off: %s\n", r->how.disabled);
    if (r->how.precision) text_add(out, "Precision: %s\n", precision_name(r->how.precision));
    if (r->how.memory_budget) text_add(out, "Memory budget: %zu bytes\n", r->how.memory_budget);
    figure figures[MAX_FIGURES];
    int count = report_figures(r, figures);
    for (int i = 0; i < count; i++) {
        int decimals = figures[i].value == (double)(int64_t)figures[i].value ? 0 : 3;
        text_add(out, "  %-12s %14.*f\n", figures[i].name, decimals, figures[i].value);
    }
}

static void write_counts(text *out, const char *heading, const list *counts) {
    text_add(out, "\n%s%s\n", heading, counts->count ? "" : ": none");
    for (int i = 0; i < counts->count; i++) {
        const rule_count *each = counts->items[i];
        text_add(out, "  %8" PRId64 "  %s\n", each->count, each->name);
    }
}

static void write_stages(text *out, const report *r) {
    text_add(out, "\nPasses\n  %8s %8s\n", "ms", "nodes");
    for (int i = 0; i < r->stages.count; i++) {
        const stage *s = r->stages.items[i];
        text_add(out, "  %8.3f %8d  %s%s\n", 1e3 * s->seconds, s->node_count, s->name,
                 s->changed ? "" : " (no change)");
    }
}

static void write_types(text *out, const char *before, ir_value *const *values, int count) {
    for (int i = 0; i < count; i++) {
        if (values[i]->type.kind == TYPE_TOKEN) continue;
        text_add(out, "%s%s", before, type_name(&values[i]->type).text);
        before = ", ";
    }
}

static void write_step(text *out, const report *r, const plan_step *s) {
    text_add(out, " %12zu", s->live_bytes);
    if (r->timed_runs && s->control)
        text_add(out, " %9s %7s", "", "");
    else if (r->timed_runs)
        text_add(out, " %9.3f %7.10g", 1e3 * step_seconds(r, s), step_calls(r, s));
    text_add(out, "  ");
    add_step_title(out, s);
    for (int i = 0; i < callee_count(s); i++)
        text_add(out, "%s %d", i ? " or" : " of procedure", callee_number(r, s, i));
    if (s->node) {
        write_types(out, ": ", s->node->inputs, s->node->input_count);
        write_types(out, " -> ", s->node->outputs, s->node->output_count);
    }
    text_add(out, "\n");
}

static void write_procedure(text *out, const report *r, int number) {
    const procedure *p = r->plan->procedures.items[number];
    text_add(out, "\nProcedure %d, ", number);
    add_quoted(out, body_name(p->region));
    text_add(out, ", in %zu bytes\n  %6s %12s", p->workspace_bytes, "step", "live bytes");
    if (r->timed_runs) text_add(out, " %9s %7s", "ms", "calls");
    text_add(out, "\n");
    for (int i = 0; i < p->step_count; i++) {
        text_add(out, "  %6d", i);
        write_step(out, r, &p->steps[i]);
    }
}

static void write_variables(text *out, const report *r) {
    if (r->variables->count) text_add(out, "\nVariables\n");
    for (size_t i = 0; i < r->variables->count; i++) {
        const variable *v = (const variable *)r->variables->items[i];
        int position = variable_position(r, i);
        text_add(out, "  %%%d: %s ", position, type_name(&v->type).text);
        add_quoted(out, v->name);
        text_add(out, "%s\n", r->plan->assigns[position] ? ", assigned" : "");
    }
}

static void write_known_names(text *out) {
    map known = known_names(out->arena);
    text_add(out, "\nAll passes, and their rules\n");
    for (int i = 0; i < map_count(&known); i++) {
        const list *rules = map_value(&known, i);
        text_add(out, "  %s", (const char *)map_key(&known, i));
        for (int k = 0; k < rules->count; k++)
            text_add(out, "%s %s", k ? "," : ":", (const char *)rules->items[k]);
        text_add(out, "\n");
    }
}

void write_text(text *out, const report *r) {
    write_summary(out, r);
    if (r->fused.count) write_counts(out, "Fused operators, written or recognised", &r->fused);
    write_counts(out, "Rules that fired", &r->rules);
    write_stages(out, r);
    for (int i = 0; i < r->plan->procedures.count; i++) write_procedure(out, r, i);
    write_variables(out, r);
    write_known_names(out);
    for (int i = 0; i < r->stages.count; i++) {
        const stage *s = r->stages.items[i];
        if (s->ir) text_add(out, "\n# after %s\n%s", s->name, s->ir);
    }
}
