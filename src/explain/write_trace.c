/* The report in Chrome's trace event format: one track for compiling, and one for the kernels,
 * which starts where the first ends. */
#include "base/util.h"
#include "explain/report.h"

enum { COMPILER = 1, KERNELS };

/* This and begin_span leave the event open. */
static void begin_event(json *j, const char *phase, const char *name, int track) {
    json_open(j, NULL, '{');
    json_add_string(j, "ph", phase);
    json_add_string(j, "name", name);
    json_add_number(j, "pid", 1);
    json_add_number(j, "tid", track);
}

static void write_label(json *j, const char *what, int track, const char *label) {
    begin_event(j, "M", what, track);
    json_open(j, "args", '{');
    json_add_string(j, "name", label);
    json_close(j, '}');
    json_close(j, '}');
}

static void begin_span(json *j, const char *name, int track, double start, double seconds) {
    begin_event(j, "X", name, track);
    json_add_string(j, "cat", track == COMPILER ? "compile" : "kernel");
    json_add_number(j, "ts", 1e6 * start);
    json_add_number(j, "dur", 1e6 * seconds);
}

static void write_compilation(json *j, const report *r) {
    for (int i = 0; i < r->stages.count; i++) {
        const stage *s = r->stages.items[i];
        begin_span(j, s->name, COMPILER, s->start, s->seconds);
        json_close(j, '}');
    }
    begin_span(j, "plan", COMPILER, r->seconds - r->plan_seconds, r->plan_seconds);
    json_close(j, '}');
}

static void write_call(json *j, const report *r, const profile_event *e, text *name) {
    const plan_step *s = e->step;
    name->length = 0;
    add_step_title(name, s);
    if (!name->length) return;
    begin_span(j, name->chars, KERNELS, r->seconds + (e->start - r->profile.events[0].start),
               e->end - e->start);
    json_open(j, "args", '{');
    if (s->node && s->node->output_count) {
        json_add_number(j, "node", s->node->id);
        json_add_string(j, "type",
                        type_name(&s->node->outputs[s->node->output_count - 1]->type).text);
    }
    json_add_number(j, "live_bytes", (double)s->live_bytes);
    json_close(j, '}');
    json_close(j, '}');
}

void write_trace(text *out, const report *r) {
    json j = {.out = out};
    int64_t kept = min_i64(r->profile.calls, r->profile.most_events);
    json_open(&j, NULL, '{');
    json_open(&j, "traceEvents", '[');
    write_label(&j, "process_name", COMPILER, r->name);
    write_label(&j, "thread_name", COMPILER, "compiler");
    write_label(&j, "thread_name", KERNELS, "kernels");
    write_compilation(&j, r);
    text name = {.arena = out->arena};
    for (int64_t i = 0; i < kept; i++) write_call(&j, r, &r->profile.events[i], &name);
    json_close(&j, ']');
    json_add_string(&j, "displayTimeUnit", "ns");
    json_open(&j, "otherData", '{');
    json_add_string(&j, "device", r->device);
    json_add_number(&j, "dropped_events", (double)(r->profile.calls - kept));
    json_close(&j, '}');
    json_close(&j, '}');
    text_add(out, "\n");
}
