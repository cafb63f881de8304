#include "driver/driver.h"

#include <string.h>

/* How many signatures a function keeps programs for. The one unused for longest goes first. */
enum { MAX_PROGRAMS = 32 };

typedef struct jit {
    function function;
    program *programs[MAX_PROGRAMS]; /* The most recently used comes first. */
    int count;
    struct jit *next, **link; /* In the driver's list. */
} jit;

static void put_first(jit *j, program *p, int vacant) {
    memmove(&j->programs[1], &j->programs[0], (size_t)vacant * sizeof(program *));
    j->programs[0] = p;
}

static program *find_program(ct_context *ct, jit *j, tuple *args) {
    for (int i = 0; i < j->count; i++) {
        if (!program_accepts(j->programs[i], args)) continue;
        put_first(j, j->programs[i], i);
        return j->programs[0];
    }
    program *p = program_new(ct, j->function.inner, args);
    if (!p) return NULL;
    if (j->count == MAX_PROGRAMS) release(j->programs[--j->count]);
    put_first(j, p, j->count++);
    return p;
}

static object *call_jit(ct_context *ct, function *f, tuple *args) {
    if (ct->trace) return function_call(ct, f->inner, args);
    const program *p = find_program(ct, (jit *)f, args);
    return p ? program_run(ct, p, args) : NULL;
}

static void forget_programs(jit *j) {
    while (j->count) release(j->programs[--j->count]);
}

static void destroy_jit(function *f) {
    jit *j = (jit *)f;
    *j->link = j->next;
    if (j->next) j->next->link = j->link;
    forget_programs(j);
}

static const function_kind jit_kind = {call_jit, destroy_jit};

ct_function ct_jit(ct_function handle) {
    ct_context *ct = handle.context;
    function *f = handle_get_as(ct, handle, &function_class, "jit");
    jit *j = f ? function_wrap(ct, &jit_kind, sizeof *j, f) : NULL;
    if (!j) return poison(ct);
    j->link = &ct->driver->jits;
    j->next = *j->link;
    if (j->next) j->next->link = &j->next;
    *j->link = j;
    return handle_new(ct, j);
}

/* A program holds its arguments' functions, which may hold this one. Here such cycles end. */
void jit_forget(ct_context *ct) {
    for (jit *j = retain(ct->driver->jits), *next; j; j = next) {
        forget_programs(j);
        next = retain(j->next);
        release(j);
    }
}
