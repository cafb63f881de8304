/* A program is a snapshot and its plan. */
#include "base/clock.h"
#include "base/float_mode.h"
#include "cache/cache.h"
#include "core/tape.h"
#include "driver/parallel.h"

struct program {
    object object;
    snapshot *snapshot;
    plan *plan;
    /* If it is one rank's part of a parallel program. Its caller then places the variables. */
    const rank_part *part;
    int box_count; /* Among its results. Only a forward pass for the tape has any. */
    list cached;   /* Of variable. */
};

static void destroy_program(object *o) {
    program *p = (program *)o;
    release(p->plan);
    release(p->snapshot);
}

static const object_class program_class = {"a program", destroy_program};

snapshot *trace_program(ct_context *ct, trace *t, function *f, tuple *args,
                        const compilation *how) {
    double start = seconds_now();
    snapshot *s = snapshot_begin(ct, t, f, args, RECORDED_AS_CONSTANTS);
    if (s && how && how->observe)
        how->observe(how->user, NULL, s->module, true, seconds_now() - start);
    return s;
}

static snapshot *optimized(ct_context *ct, function *f, tuple *args, const compilation *how) {
    trace t;
    snapshot *s = trace_program(ct, &t, f, args, how);
    return snapshot_end(ct, &t, s, how && how->plain ? plain_passes : optimizing_passes, how);
}

static bool list_cached(program *p) {
    const list *all = &p->snapshot->captures.in_order;
    for (int i = 0; i < all->count; i++) {
        variable *v = ((const capture *)all->items[i])->variable;
        if (variable_is_cached(v) && !list_push(&p->snapshot->module->arena, &p->cached, v))
            return false;
    }
    return true;
}

program *program_new(ct_context *ct, function *f, tuple *args, const compilation *how) {
    QUIET_FLOATS();
    program *p = object_new(&ct->env, &program_class, sizeof *p);
    if (p)
        p->snapshot = how && how->distribution ? distribute(ct, f, args, how, &p->part)
                                               : optimized(ct, f, args, how);
    if (p && p->snapshot && list_cached(p)) {
        snapshot_settle(p->snapshot);
        compilation lowering = how ? *how : (compilation){0};
        lowering.captures = &p->snapshot->captures;
        p->plan = plan_module(ct, p->snapshot->module, &lowering);
    }
    if (!p || !p->plan) {
        release(p);
        return NULL;
    }
    const ir_region *main = p->plan->module->main;
    for (int i = 0; i < main->results.count; i++)
        p->box_count += ir_result(main, i)->type.kind == TYPE_BOX;
    return p;
}

const plan *program_plan(const program *p) { return p->plan; }
const snapshot *program_snapshot(const program *p) { return p->snapshot; }
const rank_part *program_part(const program *p) { return p->part; }

bool program_accepts(const program *p, const tuple *args) {
    return snapshot_accepts(p->snapshot, args);
}

tuple *program_variables(ct_context *ct, const program *p) {
    const list *all = &p->snapshot->captures.in_order;
    tuple *variables = tuple_new(ct, (size_t)all->count);
    for (int i = 0; i < all->count; i++)
        variables = tuple_add(variables, retain(((const capture *)all->items[i])->variable));
    return variables;
}

/* Owns the boxes that one run has returned. */
typedef struct box_store {
    object object;
    box_heap heap;
    int count;
    box *results[];
} box_store;

static void destroy_store(object *o) { box_heap_clear(&((box_store *)o)->heap); }

static const object_class store_class = {"boxes", destroy_store};

static box_store *store_new(ct_context *ct, int count) {
    box_store *s = object_new(&ct->env, &store_class, sizeof *s + (size_t)count * sizeof(box *));
    if (s) s->heap.device = ct->device;
    return s;
}

/* Fills in a frame's buffers, in order. */
typedef struct binder {
    ct_context *ct;
    void **buffers;
    int count;
    box_store *boxes;
} binder;

static bool bind_argument(object *leaf, void *user) {
    binder *b = user;
    if (is_a(leaf, &traced_class)) return trace_owns(b->ct, (traced *)leaf, "call");
    if (is_a(leaf, &tensor_class)) b->buffers[b->count++] = ((tensor *)leaf)->data;
    return true;
}

/* Lends what the plan works on for the variable that is its parameter number `index`. */
static tensor *contents_of(ct_context *ct, const program *p, variable *v, int index) {
    if (variable_is_cached(v)) return column_with(cache_of(v), v->mark)->rows;
    bool ready =
        p->part ? variable_is_free(ct, v) && variable_fill(ct, v) : variable_is_whole(ct, v);
    return ready && (!p->plan->assigns[index] || variable_unshare(ct, v)) ? v->value : NULL;
}

static bool bind_variables(binder *b, const program *p) {
    const list *all = &p->snapshot->captures.in_order;
    if (!cache_join(b->ct, &p->cached)) return false;
    for (int i = 0; i < all->count; i++) {
        const tensor *t =
            contents_of(b->ct, p, ((const capture *)all->items[i])->variable, b->count);
        if (!t) return false;
        b->buffers[b->count++] = t->data;
    }
    return true;
}

static object *bind_result(object *leaf, void *user) {
    binder *b = user;
    if (!is_a(leaf, &traced_class)) return retain(leaf);
    const ir_type *type = type_of(leaf);
    tensor *t = type->kind == TYPE_BOX ? tensor_within(b->ct, &b->boxes->object,
                                                       &b->boxes->results[b->boxes->count++], type)
                                       : tensor_new(b->ct, type);
    if (t) b->buffers[b->count++] = t->data;
    return (object *)t;
}

static void set_in_use(const program *p, bool in_use) {
    for (int i = 0; i < p->cached.count; i++) {
        row_cache *c = cache_of(p->cached.items[i]);
        if (in_use && !c->table->in_use) cache_start_run(c);
        c->table->in_use = in_use;
    }
    const list *all = &p->snapshot->captures.in_order;
    for (int i = 0; i < all->count; i++)
        ((const capture *)all->items[i])->variable->in_use = in_use;
}

/* A host call starts with recording off, whatever the caller does. Returns what that was. */
static bool begin_run(ct_context *ct, const program *p) {
    set_in_use(p, true);
    return set_recording(ct, false);
}

static void end_run(ct_context *ct, const program *p, bool recording) {
    set_recording(ct, recording);
    set_in_use(p, false);
}

static bool run_bound(const binder *b, const program *p, profile *times) {
    bool recording = begin_run(b->ct, p);
    bool ok = run_plan(b->ct, p->plan, b->buffers, b->boxes ? &b->boxes->heap : NULL, times);
    end_run(b->ct, p, recording);
    return ok;
}

bool program_run_in(ct_context *ct, const program *p, void **buffers, const frame *f) {
    int first = p->plan->module->main->params.count - p->snapshot->captures.in_order.count;
    if (!bind_variables(&(binder){ct, buffers, .count = first}, p)) return plan_abandon(p->plan);
    bool recording = begin_run(ct, p);
    bool ok = p->plan->replayer ? replayer_run(p->plan, f) : plan_run(p->plan, f);
    end_run(ct, p, recording);
    return ok;
}

/* Whatever needs memory comes before the run, which is the first to change a variable. */
object *program_run(ct_context *ct, const program *p, tuple *args, profile *times) {
    QUIET_FLOATS();
    const ir_region *main = p->plan->module->main;
    size_t bytes = (size_t)(main->params.count + main->results.count) * sizeof(void *);
    binder b = {ct, pool_alloc(&ct->env, bytes), .count = 0};
    if (!b.buffers) return NULL;
    if (p->box_count) b.boxes = store_new(ct, p->box_count);

    b.buffers[b.count++] = NULL;
    object *result = NULL;
    if (context_ok(ct) && tree_each(&args->object, bind_argument, &b) && bind_variables(&b, p)) {
        b.buffers[b.count++] = NULL;
        result = tree_map(ct, p->snapshot->result, bind_result, &b);
    }
    bool ok = result && run_bound(&b, p, times);
    pool_free(&ct->env, b.buffers, bytes);
    release(b.boxes);
    if (ok) return result;
    release(result);
    return NULL;
}
