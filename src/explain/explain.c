/* The public functions. */
#include "base/float_mode.h"
#include "explain/report.h"

#include <math.h>
#include <string.h>

/* Their trace is already over a gigabyte. */
enum { MOST_EVENTS = 10000000 };

static void destroy_report(object *o) {
    report *r = (report *)o;
    release(r->variables);
    release(r->program);
    arena_free(&r->arena);
}

static const object_class report_class = {"a report", destroy_report};

static const char *copy_of(report *r, const char *string) {
    return string ? arena_copy(&r->arena, string, strlen(string) + 1, 1) : NULL;
}

/* What a call of `f` would compile. A closure over a compiled function passes it what it has bound.
 */
static function *source_of(report *r, function *f) {
    function *source = jit_source(closure_arguments(&f->object) ? f->inner : f, &r->how);
    r->was_compiled = source;
    r->how.disabled = copy_of(r, r->how.disabled);
    r->how.dumped = NULL;
    return source ? source : f;
}

static tuple *arguments_for(ct_context *ct, const report *r, const function *f, tuple *owned) {
    const tuple *bound = closure_arguments(&f->object);
    if (!r->was_compiled || !bound) return owned;
    tuple *all = tuple_joined(ct, bound, owned);
    release(owned);
    return all;
}

static bool check_request(ct_context *ct, const function *f, size_t count,
                          const ct_explain_options *o) {
    if (ct->trace) ct_fail(ct, CT_ERROR_ARGUMENT, "explain: it cannot be called while tracing");
    if (count != f->arity)
        ct_fail(ct, CT_ERROR_ARGUMENT, "explain: %s takes %zu argument%s, but got %zu", f->name,
                f->arity, f->arity == 1 ? "" : "s", count);
    if (o->profile_runs < 0) ct_fail(ct, CT_ERROR_ARGUMENT, "explain: profile_runs is negative");
    if (o->max_events < 0 || o->max_events > MOST_EVENTS)
        ct_fail(ct, CT_ERROR_ARGUMENT, "explain: max_events must be from 0 to %d", MOST_EVENTS);
    return context_ok(ct);
}

ct_report ct_explain(ct_function handle, const ct_value *args, size_t count,
                     const ct_explain_options *options) {
    QUIET_FLOATS();
    ct_context *ct = handle.context;
    ct_explain_options o = CT_EXPLAIN_DEFAULTS;
    function *f = handle_get_as(ct, handle, &function_class, "explain");
    if (!f || !cti_read_options(ct, "explain", options, &o) || !check_request(ct, f, count, &o))
        return poison(ct);
    report *r = object_new(&ct->env, &report_class, sizeof *r);
    if (!r) return poison(ct);
    r->arena.env = &ct->env;
    r->name = copy_of(r, f->name);
    r->device = ct_device_name(ct);

    retain(f); /* Its body may drop the caller's handle. */
    function *source = source_of(r, f);
    if (r->how.distribution && o.profile_runs)
        ct_fail(ct, CT_ERROR_UNSUPPORTED, "explain: a parallel function cannot be profiled");
    tuple *packed = arguments_for(ct, r, f, tuple_of_handles(ct, args, count, "explain"));
    if (context_ok(ct) && report_compile(ct, r, source, packed, o.ir) && o.profile_runs)
        report_measure(ct, r, packed, &o);
    release(packed);
    release(f);
    return handle_new(ct, r);
}

double ct_report_figure(ct_report handle, const char *name) {
    QUIET_FLOATS();
    const report *r = handle_get_as(handle.context, handle, &report_class, "report_figure");
    if (!r) return NAN;
    figure figures[MAX_FIGURES];
    int count = report_figures(r, figures);
    for (int i = 0; name && i < count; i++)
        if (!strcmp(figures[i].name, name)) return figures[i].value;

    arena scratch = {.env = r->arena.env};
    text names = {.arena = &scratch};
    for (int i = 0; i < count; i++) text_add(&names, "%s%s", i ? ", " : "", figures[i].name);
    ct_fail(handle.context, CT_ERROR_ARGUMENT, "report_figure: there is no \"%.100s\", only %s%s",
            name ? name : "", text_chars(&names),
            r->timed_runs ? "" : " and, with a profile, run_ms");
    arena_free(&scratch);
    return NAN;
}

const char *ct_report_text(ct_report handle, ct_report_format format) {
    QUIET_FLOATS();
    static void (*const writers[])(text *, const report *) = {
        [CT_REPORT_TEXT] = write_text,
        [CT_REPORT_JSON] = write_json,
        [CT_REPORT_HTML] = write_page,
        [CT_REPORT_TRACE] = write_trace,
    };
    ct_context *ct = handle.context;
    report *r = handle_get_as(ct, handle, &report_class, "report_text");
    if (!r) return "";
    if ((unsigned)format > CT_REPORT_TRACE) {
        ct_fail(ct, CT_ERROR_ARGUMENT, "report_text: there is no format %d", (int)format);
        return "";
    }
    if (!r->forms[format]) {
        arena scratch = {.env = &ct->env};
        text out = {.arena = &scratch};
        writers[format](&out, r);
        if (context_ok(ct)) r->forms[format] = copy_of(r, out.chars);
        arena_free(&scratch);
    }
    return r->forms[format] ? r->forms[format] : "";
}
