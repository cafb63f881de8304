/* Runs a report's program for its profile. */
#include "explain/report.h"

#include <string.h>

static object *value_to_restore(ct_context *ct, const report *r, size_t index) {
    variable *v = (variable *)r->variables->items[index];
    if (!variable_is_cached(v)) return variable_is_whole(ct, v) ? retain(v->value) : NULL;
    if (!r->plan->assigns[variable_position(r, index)]) return retain(ct->none);
    ct_fail(ct, CT_ERROR_UNSUPPORTED,
            "explain: a profile would change \"%s\", which is cached and cannot be put back; set "
            "profile_runs to 0, or profile a smaller table that is not cached",
            v->name);
    return NULL;
}

/* A value that has a second holder is copied before a plan writes to it, outside the timing. So
 * holding each is enough to put it back. */
static bool run_and_restore(ct_context *ct, report *r, tuple *args) {
    size_t count = r->variables->count;
    tuple *values = tuple_new(ct, count);
    for (size_t i = 0; i < count; i++) values = tuple_add(values, value_to_restore(ct, r, i));
    if (!values) return false;
    release(program_run(ct, r->program, args, &r->profile));
    for (size_t i = 0; i < count; i++)
        if (values->items[i] != ct->none)
            variable_set((variable *)r->variables->items[i], retain(values->items[i]));
    release(values);
    return context_ok(ct);
}

bool report_measure(ct_context *ct, report *r, tuple *args, const ct_explain_options *o) {
    step_time *steps = ARENA_NEW(&r->arena, step_time, r->plan->step_count);
    profile_event *events = ARENA_NEW(&r->arena, profile_event, o->max_events);
    if (!steps || !events) return false;
    const profile empty = {steps, events, .most_events = o->max_events};
    r->profile = empty;
    r->timed_runs = o->profile_runs;
    if (o->profile_runs > 1) {
        if (!run_and_restore(ct, r, args)) return false;
        memset(steps, 0, (size_t)r->plan->step_count * sizeof *steps);
        r->profile = empty;
        r->timed_runs--;
    }
    for (int64_t i = 0; i < r->timed_runs; i++)
        if (!run_and_restore(ct, r, args)) return false;
    return true;
}
