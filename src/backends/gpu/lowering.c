/* The steps of a lowered node, and running them. */
#include "backends/gpu/lowering.h"

place scratch_place(lowering *l, size_t bytes) {
    place p = {IN_SCRATCH, l->scratch_bytes};
    l->scratch_bytes += align_up(max_size(bytes, 1), CACHE_LINE);
    return p;
}

void allow_overwriting(lowering *l, int input, int output) {
    int inputs = l->node->input_count;
    if (!l->overwrites) l->overwrites = ARENA_NEW(l->kept, bool, inputs * l->node->output_count);
    if (l->overwrites) l->overwrites[output * inputs + input] = true;
}

void add_lowered_step(lowering *l, lowered_step step) {
    step.places = arena_copy(l->kept, step.places, (size_t)step.place_count, sizeof(place));
    if (step.places) list_push(l->kept, &l->steps, arena_copy(l->kept, &step, 1, sizeof step));
}

void add_copy(lowering *l, place to, place from, size_t bytes) {
    add_lowered_step(l, (lowered_step){STEP_COPY, (place[]){to, from}, 2, .size = (int64_t)bytes});
}

void add_clear(lowering *l, place to, size_t bytes) {
    add_lowered_step(l, (lowered_step){STEP_CLEAR, &to, 1, .size = (int64_t)bytes});
}

void add_library_call(lowering *l, library_call *call, void *params, const place *places,
                      int count) {
    l->flags |= KERNEL_UNGUARDED;
    add_lowered_step(l,
                     (lowered_step){STEP_LIBRARY, places, count, .call = call, .params = params});
}

const char *spelt(lowering *l, const char *format, ...) {
    va_list args;
    va_start(args, format);
    const char *string = formatted_va(&l->scratch, format, args);
    va_end(args);
    return string;
}

/* ---- Running ---- */

typedef struct lowered {
    gpu *gpu;
    list steps;
    const bool *overwrites;
    int input_count;
    kernel on_host; /* If it checks its data. */
} lowered;

static char *mirror_at(const launch *l, place p) {
    return (char *)(p.buffer == IN_SCRATCH ? l->scratch : l->buffers[p.buffer]) + p.offset;
}

/* A kernel's first buffer is the word that guards it. */
static void queue_step(gpu *g, const lowered_step *s, const launch *l) {
    gpu_address addresses[1 + MOST_PLACES];
    addresses[0] = address_of_mirror(g, g->rejected);
    for (int i = 0; i < s->place_count; i++) {
        addresses[1 + i] = address_of_mirror(g, mirror_at(l, s->places[i]));
        /* Only a buffer without elements can be past the end of its region. */
        if (!addresses[1 + i].memory) addresses[1 + i] = addresses[0];
    }
    if (s->kind == STEP_LIBRARY)
        s->call(g->runtime, s->params, addresses + 1);
    else
        g->runtime->launch(g->runtime,
                           &(gpu_launch){s->function->function, s->size, addresses, s->numbers,
                                         1 + s->place_count, s->number_count});
}

static void run_step(gpu *g, const lowered_step *s, const launch *l) {
    if (s->kind == STEP_CLEAR)
        gpu_clear(&g->device, mirror_at(l, s->places[0]), (size_t)s->size);
    else if (s->kind == STEP_COPY)
        gpu_copy(&g->device, mirror_at(l, s->places[0]), mirror_at(l, s->places[1]),
                 (size_t)s->size);
    else
        queue_step(g, s, l);
}

static void run_lowered(const void *params, const launch *l) {
    const lowered *k = params;
    gpu *g = k->gpu;
    if (gpu_enter(g))
        for (int i = 0; i < k->steps.count && !failed(&g->fault); i++)
            run_step(g, k->steps.items[i], l);
    if (gpu_leave(g) && k->on_host.run && !l->unattended &&
        g->device.queue->has_rejected(&g->device))
        k->on_host.run(k->on_host.params, l);
}

static bool may_overwrite(const void *params, int input, int output) {
    const lowered *k = params;
    return k->overwrites[output * k->input_count + input];
}

bool lowering_end(lowering *l, kernel *out) {
    lowered k = {l->gpu, l->steps, l->overwrites, .input_count = l->node->input_count};
    if (l->flags & KERNEL_CHECKS && !lower_on_host(l->gpu, l->node, l->kept, &k.on_host))
        return false;
    *out = (kernel){l->name,
                    run_lowered,
                    arena_copy(l->kept, &k, 1, sizeof k),
                    max_size(l->scratch_bytes, k.on_host.scratch_bytes),
                    l->overwrites ? may_overwrite : NULL,
                    l->flags | KERNEL_QUEUED};
    return !failed(&l->kept->env->error);
}
