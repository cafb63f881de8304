/* The report as JSON. The page draws itself from this too. */
#include "explain/report.h"

/* It rises when a key goes or changes its meaning, and not when one is added. */
enum { REPORT_VERSION = 1 };

static void write_counts(json *j, const char *key, const list *counts) {
    json_open(j, key, '{');
    for (int i = 0; i < counts->count; i++) {
        const rule_count *each = counts->items[i];
        json_add_number(j, each->name, (double)each->count);
    }
    json_close(j, '}');
}

static void write_settings(json *j, const report *r) {
    json_add_string(j, "function", r->name);
    json_add_string(j, "device", r->device);
    json_add_bool(j, "compiled", r->was_compiled);
    json_open(j, "options", '{');
    json_add_bool(j, "optimize", !r->how.plain);
    json_add_string(j, "disable", r->how.disabled ? r->how.disabled : "");
    json_add_number(j, "memory_budget", (double)r->how.memory_budget);
    json_add_string(j, "precision", precision_name(r->how.precision));
    json_close(j, '}');
    json_add_number(j, "timed_runs", (double)r->timed_runs);
}

static void write_variables(json *j, const report *r) {
    json_open(j, "variables", '[');
    for (size_t i = 0; i < r->variables->count; i++) {
        const variable *v = (const variable *)r->variables->items[i];
        json_open(j, NULL, '{');
        json_add_string(j, "name", v->name);
        json_add_string(j, "type", type_name(&v->type).text);
        json_add_number(j, "value", variable_position(r, i));
        json_add_bool(j, "assigned", r->plan->assigns[variable_position(r, i)]);
        json_close(j, '}');
    }
    json_close(j, ']');
}

static void write_stages(json *j, const report *r) {
    json_open(j, "passes", '[');
    for (int i = 0; i < r->stages.count; i++) {
        const stage *s = r->stages.items[i];
        json_open(j, NULL, '{');
        json_add_string(j, "name", s->name);
        json_add_number(j, "ms", 1e3 * s->seconds);
        json_add_bool(j, "changed", s->changed);
        json_add_number(j, "nodes", s->node_count);
        write_counts(j, "rules", &s->rules);
        if (s->ir) json_add_string(j, "ir", s->ir);
        json_close(j, '}');
    }
    json_close(j, ']');
}

static void write_types(json *j, const char *key, ir_value *const *values, int count) {
    json_open(j, key, '[');
    for (int i = 0; i < count; i++)
        if (values[i]->type.kind != TYPE_TOKEN)
            json_add_string(j, NULL, type_name(&values[i]->type).text);
    json_close(j, ']');
}

static void write_step(json *j, const report *r, const procedure *p, const plan_step *s) {
    const ir_node *node = s->node;
    json_open(j, NULL, '{');
    json_add_string(j, "name", s->kernel.name);
    json_add_number(j, "procedure", procedure_number(r, p));
    json_add_number(j, "step", (double)(s - p->steps));
    if (node) json_add_number(j, "node", node->id);
    write_types(j, "inputs", node ? node->inputs : NULL, node ? node->input_count : 0);
    write_types(j, "outputs", node ? node->outputs : NULL, node ? node->output_count : 0);
    json_add_number(j, "live_bytes", (double)s->live_bytes);
    json_open(j, s->control ? "runs" : "fused", '[');
    for (int i = 0; i < callee_count(s); i++) json_add_number(j, NULL, callee_number(r, s, i));
    for (const ir_node *part = first_fused(s); part; part = part->next)
        json_add_string(j, NULL, part->op->name);
    json_close(j, ']');
    if (r->timed_runs && !s->control) {
        json_add_number(j, "calls", step_calls(r, s));
        json_add_number(j, "ms", 1e3 * step_seconds(r, s));
    }
    json_close(j, '}');
}

static void write_steps(json *j, const char *key, const report *r, bool controls) {
    json_open(j, key, '[');
    for (int i = 0; i < r->plan->procedures.count; i++) {
        const procedure *p = r->plan->procedures.items[i];
        for (const plan_step *s = p->steps; s < p->steps + p->step_count; s++)
            if ((s->control != NULL) == controls) write_step(j, r, p, s);
    }
    json_close(j, ']');
}

static void write_procedures(json *j, const report *r) {
    json_open(j, "procedures", '[');
    for (int i = 0; i < r->plan->procedures.count; i++) {
        const procedure *p = r->plan->procedures.items[i];
        json_open(j, NULL, '{');
        json_add_string(j, "name", body_name(p->region));
        json_add_number(j, "steps", p->step_count);
        json_add_number(j, "arena_bytes", (double)p->workspace_bytes);
        json_close(j, '}');
    }
    json_close(j, ']');
}

static void write_known_names(json *j) {
    map known = known_names(j->out->arena);
    json_open(j, "known_passes", '{');
    for (int i = 0; i < map_count(&known); i++) {
        const list *rules = map_value(&known, i);
        json_open(j, map_key(&known, i), '[');
        for (int k = 0; k < rules->count; k++) json_add_string(j, NULL, rules->items[k]);
        json_close(j, ']');
    }
    json_close(j, '}');
}

void write_json(text *out, const report *r) {
    json j = {.out = out};
    json_open(&j, NULL, '{');
    json_add_number(&j, "version", REPORT_VERSION);
    write_settings(&j, r);
    figure figures[MAX_FIGURES];
    int count = report_figures(r, figures);
    for (int i = 0; i < count; i++) json_add_number(&j, figures[i].name, figures[i].value);
    write_counts(&j, "rules", &r->rules);
    write_counts(&j, "fused_operators", &r->fused);
    write_steps(&j, "kernel_list", r, false);
    write_steps(&j, "controls", r, true);
    write_procedures(&j, r);
    write_variables(&j, r);
    write_known_names(&j);
    write_stages(&j, r);
    if (r->traced_graph) {
        json_add_raw(&j, "before", r->traced_graph);
        write_graph(&j, "after", r->plan->module);
    }
    json_close(&j, '}');
    text_add(out, "\n");
}
