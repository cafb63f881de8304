/* Where a tile program keeps its values: in registers, which are tiles of scratch memory, and over
 * the inputs that it is done with. */
#include "backends/cpu/tile.h"
#include "base/parallel.h"
#include "base/util.h"

#include <string.h>

static void find_last_uses(tile_program *p) {
    for (int i = 0; i < p->count; i++)
        for (int j = 0; j < p->steps[i].arg_count; j++) p->steps[p->steps[i].args[j]].last_use = i;
}

static bool needs_register(const tile_step *s) {
    switch (s->code) {
    case TILE_GATHER: return true;
    case TILE_SKIP:
    case TILE_ACCUMULATE: return false;
    default: return s->buffer < 0;
    }
}

/* Whether step `index` can write to the register that `holder` has. */
static bool can_reuse(const tile_program *p, int holder, int index) {
    const tile_step *old = &p->steps[holder], *s = &p->steps[index];
    if (old->hoisted || s->hoisted) return false;
    if (old->last_use != index) return old->last_use < index;
    /* These loops work in place, unless they are still reading that register as a uniform. */
    bool in_place = s->code == TILE_VECTOR || s->code == TILE_COMPOUND;
    return in_place && old->size == s->size && old->reduced == s->reduced;
}

/* Returns how many bytes they take. */
static size_t assign_registers(tile_program *p) {
    size_t widest = 0;
    for (int i = 0; i < p->count; i++) widest = max_size(widest, p->steps[i].size);
    size_t bytes = align_up((size_t)(p->rows.tile * p->columns.tile) * widest, CACHE_LINE);
    /* A load waits for an earlier store that is a multiple of 4 KB away, as if they overlapped. */
    if (bytes % 2048 == 0) bytes += 4 * (size_t)CACHE_LINE;

    int holders[MAX_TILE_STEPS], count = 0;
    for (int i = 0; i < p->count; i++) {
        if (!needs_register(&p->steps[i])) continue;
        int chosen = 0;
        while (chosen < count && !can_reuse(p, holders[chosen], i)) chosen++;
        if (chosen == count) count++;
        holders[chosen] = i;
        p->steps[i].register_offset = (size_t)chosen * bytes;
    }
    return (size_t)count * bytes;
}

size_t tile_lay_out_scratch(tile_program *p) {
    const tile_axis *outer = outer_axis(p), *inner = inner_axis(p);
    size_t shared = 0;
    find_last_uses(p);
    p->task_bytes = assign_registers(p);
    for (tile_step *s = p->steps; s < p->steps + p->count; s++) {
        if (!s->fold) continue;
        s->totals_offset = p->task_bytes;
        p->task_bytes += align_up(2 * (size_t)outer->tile * sizeof(double), CACHE_LINE);
        s->partials_offset = shared;
        if (inner->parts > 1) shared += (size_t)(inner->parts * outer->length) * sizeof(double);
    }
    if (outer->parts * inner->parts > 1) p->task_bytes += TASK_GAP;
    return (size_t)(outer->parts * inner->parts) * p->task_bytes + shared;
}

/* Each tile must read the very elements that it writes, and be done with them by then. */
bool tile_may_overwrite(const void *params, int input, int output) {
    const tile_program *p = params;
    int writer = 0;
    while (p->steps[writer].buffer != p->input_count + output) writer++;
    const tile_step *out = &p->steps[writer];
    if (out->reduced) return false;
    for (int i = 0; i < p->count; i++) {
        const tile_step *s = &p->steps[i];
        if (s->buffer != input) continue;
        int done = s->code == TILE_GATHER ? i : s->last_use;
        if (s->size != out->size || !same_access(&s->access, &out->access) || done > writer ||
            (done == writer && out->code == TILE_SCATTER))
            return false;
    }
    return true;
}
