/* A report holds a program of its own, and notes on how that was made. Its forms are written from
 * those two when they are first asked for. */
#ifndef COTAN_EXPLAIN_REPORT_H
#define COTAN_EXPLAIN_REPORT_H

#include "driver/driver.h"
#include "explain/json.h"

#include <cotan/explain.h>

typedef struct rule_count {
    const char *name;
    int64_t count;
} rule_count;

/* One run of one pass, or the tracing before them. */
typedef struct stage {
    const char *name;
    double start, seconds;
    bool changed;
    int node_count;
    list rules;     /* Of rule_count. */
    const char *ir; /* NULL if it is unchanged, or not wanted. */
} stage;

typedef struct report {
    object object;
    arena arena;
    const char *name, *device;
    bool was_compiled; /* Otherwise the function is shown as ct_jit would compile it. */
    compilation how;   /* Only its settings. */

    list stages;
    list rules; /* Of rule_count, over all stages. */
    list fused; /* Of rule_count: the fused operators, whether written or recognised. */
    const char *traced_graph; /* As JSON. NULL if the IR is not wanted. */
    double seconds, plan_seconds;

    program *program;
    const plan *plan;
    tuple *variables; /* For the last of main's parameters. */

    profile profile;
    int64_t timed_runs;

    const char *forms[CT_REPORT_TRACE + 1];
} report;

/* observe.c: compiles the program, and fills in all that stands between `how` and `profile`. */
bool report_compile(ct_context *ct, report *r, function *f, tuple *args, bool keeps_ir);
/* measure.c: fills in the profile. */
bool report_measure(ct_context *ct, report *r, tuple *args, const ct_explain_options *o);

/* facts.c: what the forms share. */

typedef struct figure {
    const char *name;
    double value;
} figure;

enum { MAX_FIGURES = 9 };

/* Returns how many there are. */
int report_figures(const report *r, figure out[MAX_FIGURES]);
const char *precision_name(ct_precision precision);
/* Of one run. */
double step_calls(const report *r, const plan_step *s);
double step_seconds(const report *r, const plan_step *s);
/* Which of main's parameters stands for a variable. */
int variable_position(const report *r, size_t index);
/* The position among the plan's. */
int procedure_number(const report *r, const procedure *p);
/* "main", a function's name, or the operator that holds it. */
const char *body_name(const ir_region *r);
/* The function of the module or of the host that a node calls, or NULL. */
const char *called_name(const ir_node *node);
/* How many procedures the step may run, and the number of each. */
int callee_count(const plan_step *s);
int callee_number(const report *r, const plan_step *s, int index);
/* The first node that the step has fused, or NULL. */
const ir_node *first_fused(const plan_step *s);
/* The kernel's name, and what it has fused: "matmul (matmul add relu)". */
void add_step_title(text *out, const plan_step *s);
/* Maps each name that ct_jit_options takes for a pass to a list of the names of its rules. */
map known_names(arena *a);

/* One file each. */
void write_graph(json *j, const char *key, const ir_module *m);
void write_text(text *out, const report *r);
void write_json(text *out, const report *r);
void write_page(text *out, const report *r);
void write_trace(text *out, const report *r);

#endif
