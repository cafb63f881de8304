#include "driver/recording.h"
#include "driver/region.h"
#include "driver/snapshot.h"

#include <string.h>

static void destroy_derivative(object *o) {
    derivative *d = (derivative *)o;
    recent_clear(&d->compiled);
    release(d->backward);
    release(d->recomputing);
    release(d->example);
}

static const object_class derivative_class = {"a derivative", destroy_derivative};

derivative *derivative_new(ct_context *ct, function *backward, tuple *example, int input_count) {
    derivative *d = backward && example ? object_new(&ct->env, &derivative_class, sizeof *d) : NULL;
    if (!d) {
        release(backward);
        release(example);
        return NULL;
    }
    d->backward = backward;
    d->example = example;
    d->input_count = input_count;
    return d;
}

/* A backward function that gives only some gradients, so that the work for the others is dead. */
typedef struct pruned {
    function function;
    bool *reads; /* NULL until it is asked for. Its room follows `needs`. */
    bool needs[];
} pruned;

static object *call_pruned(ct_context *ct, function *f, tuple *args) {
    tuple *all = (tuple *)function_call(ct, f->inner, args);
    tuple *kept = all ? tuple_new(ct, all->count) : NULL;
    for (size_t i = 0; kept && i < all->count; i++)
        kept = tuple_add(kept, retain(((pruned *)f)->needs[i] ? all->items[i] : ct->none));
    release(all);
    return (object *)kept;
}

static const function_kind pruned_kind = {call_pruned, NULL};

typedef struct request {
    function *backward;
    const bool *needs;
    size_t count;
} request;

static bool serves(const void *item, const void *key) {
    const pruned *p = (pruned *)((const function *)item)->inner;
    const request *r = key;
    return p->function.inner == r->backward && memcmp(p->needs, r->needs, r->count) == 0;
}

static function *compiled_for(ct_context *ct, derivative *d, function *backward,
                              const bool *needs) {
    request r = {backward, needs, (size_t)d->input_count};
    function *known = recent_find(&d->compiled, serves, &r);
    if (known) return known;
    pruned *p = function_wrap(ct, &pruned_kind, sizeof *p + r.count + backward->arity, backward);
    if (!p) return NULL;
    memcpy(p->needs, needs, r.count);
    return recent_add(&d->compiled, jit_outside_traces(ct, &p->function));
}

static bool find_reads(ct_context *ct, const derivative *d, pruned *p) {
    snapshot *s = snapshot_take(ct, &p->function, d->example, light_passes);
    const int *uses = s ? ir_count_uses(s->module, &s->module->arena) : NULL;
    if (uses) p->reads = p->needs + d->input_count;
    for (int i = 0; uses && i < (int)d->example->count; i++)
        p->reads[i] = uses[ir_param(s->module->main, 1 + i)->id];
    release(s);
    return p->reads;
}

const bool *derivative_reads(ct_context *ct, derivative *d, const bool *needs) {
    const function *compiled = compiled_for(ct, d, d->backward, needs);
    pruned *p = compiled ? (pruned *)compiled->inner : NULL;
    return p && (p->reads || find_reads(ct, d, p)) ? p->reads : NULL;
}

bool derivative_run(ct_context *ct, const tape_node *node, tuple *args, const bool *needs,
                    object **gradients) {
    derivative *d = (derivative *)node->form.data;
    bool recomputes = d->recomputing && ct->recording && !ct->trace;
    function *f = compiled_for(ct, d, recomputes ? d->recomputing : d->backward, needs);
    tuple *all = f ? (tuple *)function_call(ct, f, args) : NULL;
    for (size_t i = 0; all && i < all->count; i++)
        if (all->items[i] != ct->none) gradients[i] = retain(all->items[i]);
    release(all);
    return context_ok(ct);
}
