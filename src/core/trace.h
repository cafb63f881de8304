/* The tracer. While a trace is open, operators add nodes to its region and do not run.
 *
 * A region's parameter 0 and result 0 are tokens. Variables become further parameters of the
 * module's main region as they are met, so the IR itself refers to nothing outside it. */
#ifndef COTAN_CORE_TRACE_H
#define COTAN_CORE_TRACE_H

#include "base/map.h"
#include "core/tensor.h"

/* A variable and the parameter that stands for it. The module holds the variable. */
typedef struct capture {
    variable *variable;
    ir_value *param;
    uint32_t revision;  /* The variable's, when it was met. */
    uint64_t listed_by; /* The serial of the last trace to list it in trace_parameters. */
} capture;

/* An argument of main, by its position among the tensors, whose elements the program relies on. */
typedef struct pinned_argument {
    int position;
    const tensor *elements; /* The module holds them. */
} pinned_argument;

typedef struct captures {
    list in_order; /* Of capture. */
    list reads;    /* Of capture, once for every read. */
    table by_variable;
    list held; /* Of object: what must last until the module is compiled, and no longer. */
    /* If it has an arena, a recorded tensor becomes a parameter of main, and not a constant. */
    map recorded;
    map evaluated; /* From values to the tensors that ct_evaluate has computed, which are held. */
    list pins;     /* Of pinned_argument. */
} captures;

/* Whether the variables are as the trace found them, but for their values. */
bool captures_hold(const captures *c);

typedef struct trace {
    ir_builder at;
    ir_value *token; /* The latest. */
    captures *captures;
    uint64_t serial;
    int depth;
    int first_read; /* In captures->reads. */
    list *callees;  /* The functions traced so far, which nested traces share. */
    list own_callees;
    struct trace *needs;     /* The innermost outer trace that this one has used a value of. */
    struct trace *outer;     /* The trace whose values this one may use too. */
    struct trace *suspended; /* The context's trace before this one. */
    bool was_recording;
    /* Of object, borrowed: what the region's parameters stand for, unless it runs on several. */
    list arguments;
    bool specialized; /* ct_evaluate has used the elements of one. */
    ir_origin origin; /* Of the operators that are added now. */
} trace;

/* Each of these opens a trace that trace_end must close, even if it fails. */

/* Traces into a new module's main region, and lists the variables that it meets in `c`. */
bool trace_begin_main(ct_context *ct, trace *t, ir_module *m, captures *c);
/* Traces into a new region for a node of the open trace, which keeps its mode of recording. */
bool trace_begin_nested(ct_context *ct, trace *t);
/* Lets a pass add nodes through ordinary operators, while main's trace is still open. */
void trace_resume(ct_context *ct, trace *t, ir_builder at, ir_value *token);

void trace_end(ct_context *ct, trace *t);

static inline arena *trace_arena(const ct_context *ct) {
    return &ct->trace->at.region->module->arena;
}
/* Takes over a reference until the module is compiled. Returns the object, or NULL on failure. */
void *trace_hold(ct_context *ct, void *owned);
/* Whether the trace with this serial is the open one or is around it. If so, those in between are
 * marked as needing it. */
bool trace_reach(ct_context *ct, uint64_t serial);
/* Whether the value can be used here. If not, that is an error. */
bool trace_owns(ct_context *ct, const traced *x, const char *who);
/* Whether the open trace takes the tensor for a constant. */
bool trace_folds(const ct_context *ct, const tensor *t);
/* A new `traced` for a value of the open trace, which has no gradient while recording is off. Takes
 * NULL as an earlier failure. */
object *trace_wrap(ct_context *ct, ir_value *value);
/* The IR value for a tensor, a traced value or a variable itself. */
ir_value *trace_lift(ct_context *ct, object *o, const char *who);

object *trace_read(ct_context *ct, variable *v);
void trace_assign(ct_context *ct, variable *v, object *value);
/* Counts a variable as read here, for trace_parameters. */
const capture *trace_note_read(ct_context *ct, variable *v);
/* Lists the trainable variables that `t` has read, in the order of first reads. */
bool trace_parameters(const trace *t, list *out);

#endif
