/* Reports on what the compiler makes of a function. docs/explain.md describes their contents. */
#ifndef COTAN_EXPLAIN_H
#define COTAN_EXPLAIN_H

#include <cotan/types.h>

typedef ct_value ct_report;

typedef struct ct_explain_options {
    size_t size;
    /* Whether to keep the graphs, and the IR after each pass. For a large program they take several
     * times as long as compiling does. */
    bool ir;
    /* If not 0, the program also runs this many times, and each kernel is timed. The first of
     * several runs only warms up. Each run prints and calls the host as any call does, but the
     * program's variables are put back after it. */
    int64_t profile_runs;
    /* The most kernel calls to keep for CT_REPORT_TRACE, up to 10^7. The times count all calls. */
    int64_t max_events;
} ct_explain_options;

#define CT_EXPLAIN_DEFAULTS                                                                        \
    { sizeof(ct_explain_options), true, 0, 100000 }

/* Traces and compiles `f` afresh for these arguments, with the options that it has from
 * ct_jit_with, and reports on that. A function that is not compiled is taken as ct_jit would take
 * it. Without a profile nothing runs, though tracing makes state such as an optimizer's, as in
 * ct_compile. The report keeps the program's variables and constants alive. */
CT_API ct_report ct_explain(ct_function f, const ct_value *args, size_t count,
                            const ct_explain_options *options);

/* A number at the top level of the report's JSON: "kernels", "arena_bytes", "compile_ms",
 * "trace_ms", "passes_ms", "plan_ms" or, with a profile, "run_ms". NaN on failure. */
CT_API double ct_report_figure(ct_report report, const char *name);

typedef enum ct_report_format {
    CT_REPORT_TEXT,
    CT_REPORT_JSON,
    CT_REPORT_HTML, /* One page that needs no other file. */
    CT_REPORT_TRACE /* Chrome's trace event format. */
} ct_report_format;

/* The report in UTF-8, or "" on failure. It lives as long as the handle. */
CT_API const char *ct_report_text(ct_report report, ct_report_format format);

#endif
