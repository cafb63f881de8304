/* From a function and its global arguments to a strategy, and to this rank's program. */
#include "driver/parallel.h"
#include "parallel/emit.h"
#include "parallel/prepare.h"

#include <string.h>

/* What a search has found, for all calls that differ only along the dynamic axes. */
typedef struct past_search {
    object object;
    uint64_t signature;
    char strategy[];
} past_search;

static const object_class search_class = {"a strategy", NULL};

static uint64_t signature_of(const distribution *d, const snapshot *s) {
    uint64_t hash = 0;
    for (int i = 0; i < s->module->main->params.count; i++) {
        ir_type type = ir_param(s->module->main, i)->type;
        for (int axis = 0; type.kind == TYPE_TENSOR && axis < type.shape.rank; axis++)
            if (has_axis(d->dynamic_axes, axis)) type.shape.dims[axis] = 0;
        hash = type_hash(hash, &type);
    }
    for (int i = 0; i < s->captures.in_order.count; i++) {
        const variable *v = ((const capture *)s->captures.in_order.items[i])->variable;
        hash = hash_word(hash_bytes(hash, v->name, strlen(v->name)), v->trainable);
    }
    return hash;
}

static bool has_signature(const void *search, const void *signature) {
    return ((const past_search *)search)->signature == *(const uint64_t *)signature;
}

typedef struct planning {
    arena arena;
    snapshot *snapshot;
    uint64_t signature;
    ct_parallel_options options;
    strategy strategy;
} planning;

static bool plan_call(planning *p, ct_context *ct, function *f, tuple *args,
                      const compilation *how) {
    distribution *d = how->distribution;
    trace t;
    snapshot *s = trace_program(ct, &t, f, args, how);
    if (s) prepare_module(ct, s->module, how, d->options.micro_batches > 1);
    s = p->snapshot = snapshot_end(ct, &t, s, NULL, NULL);
    if (!s) return false;
    p->options = d->options;
    p->signature = signature_of(d, s);
    const past_search *past = recent_find(&d->searches, has_signature, &p->signature);
    if (past) p->options.strategy = past->strategy;
    return strategy_find(&p->strategy, &p->arena, d->mesh, &p->options, s->module, &s->captures);
}

/* Only for a call. One rank alone may ask for a report or a description, and must not then differ
 * from the others. */
static bool remember(planning *p, distribution *d) {
    const char *found = strategy_print(&p->strategy);
    size_t size = found ? strlen(found) + 1 : 0;
    past_search *past = found ? object_new(p->arena.env, &search_class, sizeof *past + size) : NULL;
    if (!past) return false;
    past->signature = p->signature;
    memcpy(past->strategy, found, size);
    return recent_add(&d->searches, past);
}

static const rank_part *part_of(const strategy *s) {
    const unit_graph *g = &s->graph;
    rank_part part = {strategy_fingerprint(s),
                      ARENA_NEW(&g->module->arena, residence, g->variables.count)};
    if (!part.homes) return NULL;
    for (int i = 0; i < g->variables.count; i++)
        part.homes[i] = residence_of(g, unit_at(&g->variables, i));
    return arena_copy(&g->module->arena, &part, 1, sizeof part);
}

snapshot *distribute(ct_context *ct, function *f, tuple *args, const compilation *how,
                     const rank_part **out) {
    planning p = {.arena = {.env = &ct->env}};
    bool ok = plan_call(&p, ct, f, args, how) &&
              (!p.strategy.searched || how->observe || remember(&p, how->distribution));
    *out = ok ? part_of(&p.strategy) : NULL;
    ok = *out && emit_rank(&p.strategy) && finish_module(ct, p.snapshot->module, how);
    arena_free(&p.arena);
    if (ok) return p.snapshot;
    release(p.snapshot);
    return NULL;
}

const char *describe_strategy(ct_context *ct, function *f, tuple *args, const compilation *how,
                              arena *a, ct_prediction *prediction) {
    planning p = {.arena = {.env = &ct->env}};
    const char *found = plan_call(&p, ct, f, args, how) ? strategy_print(&p.strategy) : NULL;
    if (found) *prediction = p.strategy.prediction;
    found = found ? arena_copy(a, found, strlen(found) + 1, 1) : NULL;
    arena_free(&p.arena);
    release(p.snapshot);
    return found;
}
