/* Planning a depthwise convolution: its chunks, and the taps of each phase. */
#include "backends/cpu/kernels/depthwise.h"
#include "backends/cpu/kernels/variant.h"

static chunk_axis axis_of(const conv_problem *c, int i) {
    const window *w = &c->window;
    int64_t reach = (w->size[i] - 1) * w->dilation[i], stride = w->stride[i], pad = w->pad[i];
    if (c->kind != CONV_INPUT_GRAD)
        return (chunk_axis){w->in[i], w->out[i], 1, stride, -pad, .reach = reach};
    int64_t first = (pad - reach) / stride, last = (pad + stride - 1) / stride;
    return (chunk_axis){w->out[i], w->in[i], stride, 1, first, .reach = last - first};
}

static int64_t places_along(const chunk_axis *x) { return ceil_div(x->result, x->phases); }

/* A chunk is whole along the inner axes and single along the outer ones, so the forward
 * convolution's is all in one piece. */
static void plan_chunks(depthwise_plan *p, int64_t most_places) {
    p->chunk_count = p->problem.window.batch;
    p->table_size = 1;
    for (int i = SPATIAL_AXES - 1; i >= 0; i--) {
        chunk_axis *x = &p->axes[i];
        x->span = even_block(places_along(x), most_places, i == SPATIAL_AXES - 1 ? LONGEST_RUN : 1);
        x->chunks = ceil_div(places_along(x), x->span);
        x->box = (x->span - 1) * x->step + x->reach + 1;
        most_places /= places_along(x);
        p->chunk_count *= x->chunks;
        p->table_size *= x->box;
    }
    p->table_size = round_up(p->table_size, CACHE_LINE / sizeof(real *));
}

/* The length of the runs that the taps come in. */
static int64_t tap_run(const window *w) {
    if (w->stride[2] > 1 || w->dilation[2] > 1) return 1;
    int64_t run = LONGEST_RUN;
    while (w->size[2] % run != 0) run -= 2;
    return run;
}

/* The tap's entry in the table, or -1 if it does not meet the phase. */
static int64_t tap_entry(const depthwise_plan *p, const phase *f, int64_t tap) {
    const window *w = &p->problem.window;
    int64_t entry = 0, pitch = 1;
    for (int i = SPATIAL_AXES - 1; i >= 0; i--) {
        const chunk_axis *x = &p->axes[i];
        int64_t shift = tap % w->size[i] * w->dilation[i] - w->pad[i];
        if (p->problem.kind == CONV_INPUT_GRAD) shift = f->remainder[i] - shift;
        if (shift % x->phases != 0) return -1;
        entry += (shift / x->phases - x->first) * pitch;
        pitch *= x->box;
        tap /= w->size[i];
    }
    return entry;
}

/* In the order of the table. */
static sites list_taps(const depthwise_plan *p, const phase *f, int64_t taps, site *room) {
    sites s = {room, .run = tap_run(&p->problem.window)};
    for (int64_t i = 0; i < taps; i++) {
        int64_t tap = p->problem.kind == CONV_INPUT_GRAD ? taps - 1 - i : i;
        int64_t entry = tap_entry(p, f, tap);
        if (entry >= 0) room[s.count++] = (site){entry, tap * p->problem.groups};
    }
    s.in_runs = s.run > 1 ? s.count : 0;
    return s;
}

static int64_t phases_along(const chunk_axis *x) { return min_i64(x->phases, x->result); }

/* No tap meets two phases, so they share one list. */
static bool plan_phases(depthwise_plan *p, int64_t taps, arena *a) {
    p->phase_count = 1;
    for (int i = 0; i < SPATIAL_AXES; i++) p->phase_count *= phases_along(&p->axes[i]);
    phase *phases = ARENA_NEW(a, phase, p->phase_count);
    site *room = ARENA_NEW(a, site, taps);
    if (!phases || !room) return false;
    for (phase *f = phases; f < phases + p->phase_count; f++) {
        for (int64_t i = SPATIAL_AXES - 1, rest = f - phases; i >= 0; i--) {
            f->remainder[i] = rest % phases_along(&p->axes[i]);
            rest /= phases_along(&p->axes[i]);
        }
        f->taps = list_taps(p, f, taps, room);
        room += f->taps.count;
    }
    p->phases = phases;
    return true;
}

static void plan_tasks(depthwise_plan *p, int64_t taps, int threads) {
    const window *w = &p->problem.window;
    int64_t channels = p->problem.groups, places = w->batch, cached = cpu_caches().l1;
    for (int i = 0; i < SPATIAL_AXES; i++) {
        places *= places_along(&p->axes[i]);
        cached /= w->stride[i];
    }
    threads = useful_threads(2 * multiply_cycles(places, channels, taps), threads);
    cached = min_i64(LONGEST_CHAIN, max_i64(cached / REAL_SIZE / channels, 4L * LONGEST_RUN));
    plan_chunks(p, min_i64(cached, ceil_div(places, threads)));
    p->tasks = (int)min_i64(threads, p->chunk_count);
}

bool SYMBOL(prepare_depthwise)(const conv_problem *problem, int threads, arena *a, kernel *out) {
    static const char *const names[] = {[CONV_FORWARD] = "depthwise",
                                        [CONV_INPUT_GRAD] = "depthwise_input_grad",
                                        [CONV_WEIGHT_GRAD] = "depthwise_weight_grad"};
    depthwise_plan *p = ARENA_NEW(a, depthwise_plan, 1);
    if (!p) return false;
    p->problem = *problem;
    int64_t taps = 1;
    for (int i = 0; i < SPATIAL_AXES; i++) {
        p->axes[i] = axis_of(problem, i);
        taps *= problem->window.size[i];
    }
    plan_tasks(p, taps, threads);
    p->zeros = ARENA_NEW(a, real, problem->groups);
    if (!p->zeros || !plan_phases(p, taps, a)) return false;
    if (problem->kind == CONV_WEIGHT_GRAD)
        p->layer_size = round_up(taps * problem->groups, LINE_REALS);
    size_t scratch = (size_t)(p->tasks * p->table_size) * sizeof(real *) +
                     (size_t)((2 * p->tasks - 1) * p->layer_size) * sizeof(real);
    *out = (kernel){names[problem->kind], SYMBOL(run_depthwise), p, .scratch_bytes = scratch};
    return true;
}
