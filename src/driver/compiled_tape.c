/* A whole backward pass as one plan: the tape's engine, run under the tracer.
 *
 * What the nodes have saved and the seeds are arguments, so the compiled function's own signature
 * covers their types. The key covers the rest: which backward functions run, and how they connect.
 */
#include "driver/driver.h"
#include "driver/recording.h"
#include "driver/region.h"

#include <string.h>

typedef struct key {
    uintptr_t *words;
    size_t count;
} key;

/* (each step's saved values, the slots) -> the slots */
typedef struct traced_tape {
    function function;
    backward_pass *pass; /* During a call. */
    tuple *data;         /* Of the nodes, so that no address in the key comes to mean another. */
    size_t key_count;
    uintptr_t key[];
} traced_tape;

static key key_of(backward_pass *p) {
    enum { WORDS_PER_STEP = 5 };
    size_t room = (size_t)p->slot_count;
    for (int i = 0; i < p->steps.count; i++)
        room +=
            WORDS_PER_STEP + (size_t)((backward_step *)p->steps.items[i])->node->form.input_count;
    key k = {ARENA_NEW(&p->arena, uintptr_t, room), 0};
    for (int i = 0; k.words && i < p->steps.count; i++) {
        const backward_step *step = p->steps.items[i];
        const node_form *form = &step->node->form;
        k.words[k.count++] = (uintptr_t)form->backward;
        k.words[k.count++] = (uintptr_t)form->data;
        k.words[k.count++] = step->is_awaited;
        k.words[k.count++] = (uintptr_t)form->output_count;
        k.words[k.count++] = (uintptr_t)form->input_count;
        for (int j = 0; j < form->input_count; j++)
            k.words[k.count++] = (uintptr_t)step->targets[j];
    }
    for (int i = 0; k.words && i < p->slot_count; i++) k.words[k.count++] = p->wanted[i];
    return k;
}

static bool has_key(const void *item, const void *wanted) {
    const traced_tape *t = (traced_tape *)((const function *)item)->inner;
    const key *k = wanted;
    return t->key_count == k->count && memcmp(t->key, k->words, k->count * sizeof *k->words) == 0;
}

static tuple *slots_of(const backward_pass *p) {
    return tuple_of(p->ct, p->slots, (size_t)p->slot_count);
}

static void set_slots(backward_pass *p, const tuple *values) {
    release_all(p->slots, values->count);
    for (size_t i = 0; i < values->count; i++)
        if (values->items[i] != p->ct->none) p->slots[i] = retain(values->items[i]);
}

static object *trace_tape(ct_context *ct, function *f, tuple *args) {
    (void)ct;
    backward_pass *p = ((traced_tape *)f)->pass;
    set_slots(p, (tuple *)args->items[1]);
    return backward_run(p, (tuple *)args->items[0], false) ? (object *)slots_of(p) : NULL;
}

static void destroy_tape(function *f) { release(((traced_tape *)f)->data); }

static const function_kind tape_kind = {trace_tape, destroy_tape};

static function *compiled_new(const backward_pass *p, key k) {
    ct_context *ct = p->ct;
    size_t key_bytes = k.count * sizeof *k.words;
    traced_tape *t = function_new(ct, &tape_kind, sizeof *t + key_bytes, "the backward pass", 2);
    if (!t) return NULL;
    t->key_count = k.count;
    memcpy(t->key, k.words, key_bytes);
    t->data = tuple_new(ct, (size_t)p->steps.count);
    for (int i = 0; i < p->steps.count; i++) {
        object *data = ((backward_step *)p->steps.items[i])->node->form.data;
        if (data) t->data = tuple_add(t->data, retain(data));
    }
    if (t->data) return jit_outside_traces(ct, &t->function);
    release(t);
    return NULL;
}

bool backward_run_compiled(backward_pass *p) {
    ct_context *ct = p->ct;
    recent *cache = &ct->driver->compiled_tapes;
    key k = key_of(p);
    if (!k.words) return false;
    function *compiled = recent_find(cache, has_key, &k);
    if (!compiled) compiled = recent_add(cache, compiled_new(p, k));
    if (!compiled) return false;

    tuple *saved = tuple_new(ct, (size_t)p->steps.count);
    for (int i = 0; i < p->steps.count; i++)
        saved = tuple_add(saved, backward_saved(p, p->steps.items[i]));
    ((traced_tape *)compiled->inner)->pass = p;
    tuple *slots = (tuple *)function_call_with(ct, compiled, tuple_pair(ct, saved, slots_of(p)));
    if (slots) set_slots(p, slots);
    release(slots);
    return context_ok(ct);
}
