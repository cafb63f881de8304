#include "base/float_mode.h"
#include "base/map.h"
#include "base/text.h"
#include "base/util.h"
#include "driver/parallel.h"
#include "driver/recording.h"
#include "driver/region.h"

#include <string.h>

typedef struct jit {
    function function;
    recent programs, recordables; /* By signature. The second are for calls under the tape. */
    bool in_place;                /* Inside a trace it is no function of the module. */
    bool only_options;            /* It is never compiled for its own calls. */
    object *declaration;          /* Of its result, if it is recursive. */
    struct jit *next, **link;     /* In the driver's list. */
    compilation how;
    char names[]; /* Those that it points to. */
} jit;

/* A recursive function's main only calls it, so that there is one copy of its body. */
static function *main_of(jit *j) { return j->declaration ? &j->function : j->function.inner; }

static bool program_fits(const void *p, const void *args) { return program_accepts(p, args); }
static bool recordable_fits(const void *r, const void *args) { return recordable_accepts(r, args); }

static program *find_program(ct_context *ct, jit *j, tuple *args) {
    program *p = recent_find(&j->programs, program_fits, args);
    return p ? p : recent_add(&j->programs, program_new(ct, main_of(j), args, &j->how));
}

/* This and the next hold what they run, since a host call may clear the caches. */
static object *run_recorded(ct_context *ct, jit *j, tuple *args) {
    recordable *r = recent_find(&j->recordables, recordable_fits, args);
    if (!r)
        r = recent_add(&j->recordables, recordable_new(ct, main_of(j), args, RECORDED_AS_PARAMS));
    retain(r);
    object *result = NULL;
    /* Lookups are recorded one by one, and a step that updates a cached table not at all. */
    if (r && recordable_goes_by_rows(r) && !j->in_place && !j->declaration)
        result = call_and_read(ct, j->function.inner, retain(args));
    else if (r && !recordable_updates_cache(r))
        result = record_call(ct, r, args);
    release(r);
    return result;
}

static object *run_plain(ct_context *ct, jit *j, tuple *args) {
    program *p = retain(find_program(ct, j, args));
    object *result = p ? program_run(ct, p, args, NULL) : NULL;
    release(p);
    return result;
}

static object *call_jit(ct_context *ct, function *f, tuple *args) {
    jit *j = (jit *)f;
    if (j->only_options) return function_call(ct, f->inner, args);
    if (ct->trace)
        return j->in_place ? function_call(ct, f->inner, args)
                           : trace_call(ct, f->inner, j->declaration, args);
    object *result = ct->recording ? run_recorded(ct, j, args) : NULL;
    return result || ct_failed(ct) ? result : run_plain(ct, j, args);
}

static void forget_programs(jit *j) {
    recent_clear(&j->programs);
    recent_clear(&j->recordables);
}

static void destroy_jit(function *f) {
    jit *j = (jit *)f;
    *j->link = j->next;
    if (j->next) j->next->link = j->link;
    forget_programs(j);
    release(j->declaration);
}

static const function_kind jit_kind = {call_jit, destroy_jit};

static jit *new_jit(ct_context *ct, function *f, size_t name_bytes) {
    jit *j = f ? function_wrap(ct, &jit_kind, sizeof *j + name_bytes, f) : NULL;
    if (!j) return NULL;
    j->link = &ct->driver->jits;
    j->next = *j->link;
    if (j->next) j->next->link = &j->next;
    *j->link = j;
    return j;
}

function *jit_new(ct_context *ct, function *f, const compilation *how) {
    jit *j = new_jit(ct, f, 0);
    if (j) j->how = *how;
    return (function *)j;
}

program *jit_program(ct_context *ct, function *compiled, tuple *args) {
    return find_program(ct, (jit *)compiled, args);
}

function *jit_source(function *f, compilation *how) {
    if (parallel_inside(f)) f = parallel_inside(f);
    if (f->kind != &jit_kind) return NULL;
    *how = ((jit *)f)->how;
    return main_of((jit *)f);
}

static bool check_names(ct_context *ct, const char *names, bool takes_all) {
    for (size_t length; (length = next_listed(&names)); names += length)
        if (!is_pass_or_rule(names, length) &&
            !(takes_all && length == 3 && !strncmp(names, "all", 3)))
            return fail(context_error(ct), CT_ERROR_ARGUMENT,
                        "jit: there is no pass or rule \"%.*s\"; ct_explain lists them",
                        (int)min_i64((int64_t)length, 100), names);
    return true;
}

static bool check_options(ct_context *ct, const ct_jit_options *o) {
    error *e = context_error(ct);
    if (*o->dump && !o->dump_stream)
        return fail(e, CT_ERROR_ARGUMENT, "jit: a dump needs a stream");
    if (o->memory_budget < 0)
        return fail(e, CT_ERROR_ARGUMENT, "jit: the memory budget is negative");
    if ((unsigned)o->precision > CT_PRECISION_TF32)
        return fail(e, CT_ERROR_ARGUMENT,
                    "jit: the precision must be CT_PRECISION_FULL, _BF16 or _TF32");
    return check_names(ct, o->disable, false) && check_names(ct, o->dump, true);
}

static jit *new_jit_with(ct_function handle, const ct_jit_options *options) {
    ct_context *ct = handle.context;
    ct_jit_options o = CT_JIT_DEFAULTS;
    function *f = handle_get_as(ct, handle, &function_class, "jit");
    if (!f || !cti_read_options(ct, "jit", options, &o)) return NULL;
    if (!o.disable) o.disable = "";
    if (!o.dump) o.dump = "";
    size_t first = strlen(o.disable) + 1, second = strlen(o.dump) + 1;
    jit *j = check_options(ct, &o) ? new_jit(ct, f, first + second) : NULL;
    if (!j) return NULL;
    j->how = (compilation){!o.optimize, .dump_stream = o.dump_stream,
                           .memory_budget = (size_t)o.memory_budget,
                           .precision = (ct_precision)o.precision, .flushes = o.flush_subnormals};
    if (*o.disable) j->how.disabled = memcpy(j->names, o.disable, first);
    if (*o.dump) j->how.dumped = memcpy(j->names + first, o.dump, second);
    return j;
}

ct_function ct_jit_with(ct_function f, const ct_jit_options *options) {
    return handle_new(f.context, new_jit_with(f, options));
}

ct_function cti_with_jit_options(ct_function f, const ct_jit_options *options) {
    jit *j = new_jit_with(f, options);
    if (j) j->only_options = true;
    return handle_new(f.context, j);
}

ct_function ct_jit(ct_function f) { return ct_jit_with(f, NULL); }

static tuple *compile(ct_context *ct, function *f, tuple *args) {
    jit *j = f->kind == &jit_kind ? retain(f) : new_jit(ct, f, 0);
    const program *p = j ? find_program(ct, j, args) : NULL;
    tuple *variables = p ? program_variables(ct, p) : NULL;
    release(j);
    return variables;
}

ct_value ct_compile(ct_function handle, const ct_value *args, size_t count) {
    QUIET_FLOATS();
    ct_context *ct = handle.context;
    function *f = handle_get_as(ct, handle, &function_class, "compile");
    if (!f) return poison(ct);
    if (ct->trace)
        return ct_fail(ct, CT_ERROR_ARGUMENT, "compile: it cannot be called while tracing");
    tuple *packed = tuple_of_handles(ct, args, count, "compile");
    tuple *variables =
        packed ? (parallel_inside(f) ? parallel_compile : compile)(ct, f, packed) : NULL;
    release(packed);
    return handle_new(ct, variables);
}

ct_value cti_variables_read(ct_context *ct) {
    if (ct_failed(ct) || !ct->trace)
        return ct_fail(ct, CT_ERROR_ARGUMENT, "variables_read: no function is being traced");
    const list *reads = &ct->trace->captures->reads;
    map seen = {.arena = trace_arena(ct)};
    for (int i = ct->trace->first_read; i < reads->count; i++)
        map_add(&seen, ((const capture *)reads->items[i])->variable);
    tuple *variables = tuple_new(ct, (size_t)map_count(&seen));
    for (int i = 0; i < map_count(&seen); i++)
        variables = tuple_add(variables, retain(map_key(&seen, i)));
    return handle_new(ct, variables);
}

ct_function ct_recursive(ct_function f, ct_value declaration) {
    ct_context *ct = context_of(f, declaration);
    object *declared = handle_get(ct, declaration, "recursive");
    jit *j = new_jit(ct, handle_get_as(ct, f, &function_class, "recursive"), 0);
    if (j) j->declaration = retain(declared);
    return handle_new(ct, j);
}

function *jit_outside_traces(ct_context *ct, function *owned) {
    jit *j = new_jit(ct, owned, 0);
    if (j) {
        j->in_place = true;
        j->function.depth = owned->depth; /* The two count as one transform. */
    }
    release(owned);
    return (function *)j;
}

/* A program holds its arguments' functions, which may hold this one. Here such cycles end. */
void jit_forget(ct_context *ct) {
    for (jit *j = retain(ct->driver->jits), *next; j; j = next) {
        forget_programs(j);
        next = retain(j->next);
        release(j);
    }
}
