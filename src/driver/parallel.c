/* A call goes in three parts. Each rank finds its program. All then agree that they have the same
 * one, which is where an error that all have is only an error. After that, others may be waiting,
 * so any error ends the job. */
#include "driver/parallel.h"

#include "base/float_mode.h"
#include "base/text.h"
#include "cache/cache.h"

typedef struct parallel {
    function function;
    function *compiled; /* It keeps the programs. */
    distribution distribution;
    arena description; /* For ct_strategy's text. */
    bool has_started;
} parallel;

/* Ranks that start from different parameters would train on without a sign. */
static uint64_t hash_parameters(ct_context *ct, const tuple *variables) {
    uint64_t hash = 0;
    for (size_t i = 0; i < variables->count; i++) {
        variable *v = (variable *)variables->items[i];
        if (!(v->trainable || v->frozen) || v->residence.mesh) continue;
        if (v->first.compute && !variable_is_cached(v)) variable_fill(ct, v);
        const tensor *t = variable_is_cached(v) ? cache_of(v)->first.key : v->value;
        if (t) hash = hash_bytes(hash, tensor_elements(t), type_bytes(&t->type));
    }
    return hash | 1;
}

static accord accord_for(const parallel *p, const rank_part *part, const tuple *variables) {
    accord a = {p->function.name, part->fingerprint,
                p->has_started ? 0 : hash_parameters(p->distribution.mesh->ct, variables)};
    for (size_t i = 0; i < variables->count; i++) {
        const residence *now = &((const variable *)variables->items[i])->residence;
        if (now->mesh && !residence_equal(now, &part->homes[i]))
            a.program = hash_word(a.program, i);
    }
    return a;
}

static bool place_variables(ct_context *ct, const rank_part *part, const tuple *variables) {
    for (size_t i = 0; i < variables->count; i++)
        if (!move_variable(ct, (variable *)variables->items[i], &part->homes[i])) return false;
    return true;
}

/* Gives the result, or the program's variables if there is nothing to run it on. */
static object *run_together(ct_context *ct, parallel *p, tuple *global, tuple *local) {
    const ct_mesh *mesh = p->distribution.mesh;
    program *found = retain(jit_program(ct, p->compiled, global));
    tuple *variables = found ? program_variables(ct, found) : NULL;
    accord a = variables ? accord_for(p, program_part(found), variables)
                         : (accord){.what = p->function.name};
    object *result = NULL;
    if (mesh_agree(mesh, a) && variables) {
        p->has_started = true;
        if (place_variables(ct, program_part(found), variables))
            result = local ? program_run(ct, found, local, NULL) : retain(variables);
        if (!result) mesh_end_job(mesh);
    }
    release(variables);
    release(found);
    return result;
}

static object *take_part(ct_context *ct, parallel *p, tuple *args, bool runs) {
    const distribution *d = &p->distribution;
    if (!mesh_can_run(d->mesh, "parallel")) return NULL;
    if (!d->options.shares) return run_together(ct, p, args, runs ? args : NULL);
    shared_arguments shares;
    if (!gather_shares(ct, d->mesh, p->function.name, args, &shares)) return NULL;
    object *result = run_together(ct, p, shares.global, runs ? shares.local : NULL);
    release(shares.global);
    release(shares.local);
    return result;
}

/* Under a transform it would silently run on one rank, and with shares on the wrong batch. */
static object *call_parallel(ct_context *ct, function *f, tuple *args) {
    if (!ct->trace && !ct->recording) return take_part(ct, (parallel *)f, args, true);
    ct_fail(ct, CT_ERROR_UNSUPPORTED,
            "parallel: %s cannot be traced or recorded; apply ct_parallel last, to the whole step",
            f->name);
    return NULL;
}

static void destroy_parallel(function *f) {
    parallel *p = (parallel *)f;
    release(p->compiled);
    recent_clear(&p->distribution.searches);
    arena_free(&p->distribution.arena);
    arena_free(&p->description);
}

static const function_kind parallel_kind = {call_parallel, destroy_parallel};

function *parallel_inside(const function *f) {
    return f->kind == &parallel_kind ? ((const parallel *)f)->compiled : NULL;
}

tuple *parallel_compile(ct_context *ct, function *f, tuple *args) {
    return (tuple *)take_part(ct, (parallel *)f, args, false);
}

/* Blocks of rows would be gathered across micro-batches, and undo the schedule. */
static function *compiled_for(ct_context *ct, distribution *d, function *f) {
    compilation how = {0};
    if (closure_arguments(&f->object)) jit_source(f->inner, &how);
    function *source = jit_source(f, &how);
    how.distribution = d;
    if (d->options.micro_batches > 1) {
        text names = {.arena = &d->arena};
        text_add(&names, "%s %s", how.disabled ? how.disabled : "", pass_fuse_blocks.name);
        how.disabled = names.chars;
    }
    return context_ok(ct) ? jit_new(ct, source ? source : f, &how) : NULL;
}

ct_function ct_parallel(ct_function handle, const ct_mesh *mesh,
                        const ct_parallel_options *options) {
    ct_context *ct = handle.context;
    function *f = handle_get_as(ct, handle, &function_class, "parallel");
    parallel *p = f ? function_wrap(ct, &parallel_kind, sizeof *p, f) : NULL;
    if (!p) return poison(ct);
    p->description.env = p->distribution.arena.env = &ct->env;
    if (distribution_init(&p->distribution, ct, mesh, options))
        p->compiled = compiled_for(ct, &p->distribution, f);
    return handle_new(ct, p);
}

const char *ct_strategy(ct_function handle, const ct_value *args, size_t count,
                        ct_prediction *prediction) {
    QUIET_FLOATS();
    ct_context *ct = handle.context;
    function *f = handle_get_as(ct, handle, &function_class, "strategy");
    if (f && !parallel_inside(f))
        ct_fail(ct, CT_ERROR_ARGUMENT, "strategy: %s is not a function from ct_parallel", f->name);
    if (f && ct->trace)
        ct_fail(ct, CT_ERROR_ARGUMENT, "strategy: it cannot be called while tracing");
    tuple *packed = f && context_ok(ct) ? tuple_of_handles(ct, args, count, "strategy") : NULL;
    if (!packed) return "";

    parallel *p = (parallel *)f;
    compilation how;
    function *source = jit_source(f, &how);
    ct_prediction predicted;
    arena_free(&p->description);
    const char *found = describe_strategy(ct, source, packed, &how, &p->description, &predicted);
    release(packed);
    predicted.size = sizeof predicted;
    return found && (!prediction || write_sized(ct, "strategy", prediction, &predicted)) ? found
                                                                                         : "";
}
