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

/* A chunk is one band, unless the lines are so short that there is room for more. */
static void plan_chunks(depthwise_plan *p, int64_t most_places) {
    chunk_axis *h = &p->axes[HEIGHT_AXIS], *w = &p->axes[WIDTH_AXIS];
    int64_t band = min_i64(p->band, places_along(h));
    p->axes[DEPTH_AXIS].span = 1;
    w->span = even_block(places_along(w), most_places / band, 1);
    h->span = even_block(places_along(h), most_places / w->span, band);
    p->chunk_count = p->problem.window.batch;
    p->table_size = 1;
    for (chunk_axis *x = p->axes; x < p->axes + SPATIAL_AXES; x++) {
        x->chunks = ceil_div(places_along(x), x->span);
        x->box = (x->span - 1) * x->step + x->reach + 1;
        p->chunk_count *= x->chunks;
        p->table_size *= x->box;
    }
    p->table_size = round_up(p->table_size, CACHE_LINE / sizeof(real *));
    p->table_size += TASK_GAP / sizeof(real *);
}

/* The length of the runs that the taps come in. */
static int64_t tap_run(const window *w) {
    if (w->stride[HEIGHT_AXIS] > 1 || w->dilation[HEIGHT_AXIS] > 1) return 1;
    int64_t run = LONGEST_RUN;
    while (w->size[HEIGHT_AXIS] % run != 0) run -= 2;
    return run;
}

/* The site of the tap that is number `index` in the order of the table. Its entry is -1 if it does
 * not meet the phase. */
static site tap_site(const depthwise_plan *p, const phase *f, int64_t index) {
    static const int inside_out[] = {HEIGHT_AXIS, WIDTH_AXIS, DEPTH_AXIS};
    const window *w = &p->problem.window;
    int64_t entry = 0, pitch = 1, at[SPATIAL_AXES];
    for (int n = 0; n < SPATIAL_AXES; n++) {
        int i = inside_out[n];
        const chunk_axis *x = &p->axes[i];
        at[i] = index % w->size[i];
        int64_t shift = at[i] * w->dilation[i] - w->pad[i];
        if (p->problem.kind == CONV_INPUT_GRAD) shift = f->remainder[i] - shift;
        if (shift % x->phases != 0) return (site){-1, 0};
        entry += (shift / x->phases - x->first) * pitch;
        pitch *= x->box;
        index /= w->size[i];
    }
    int64_t tap = 0;
    for (int i = 0; i < SPATIAL_AXES; i++) tap = tap * w->size[i] + at[i];
    return (site){entry, tap * p->problem.groups};
}

/* In the order of the table. */
static sites list_taps(const depthwise_plan *p, const phase *f, int64_t taps, site *room) {
    sites s = {room, .run = tap_run(&p->problem.window)};
    for (int64_t i = 0; i < taps; i++) {
        site tap = tap_site(p, f, p->problem.kind == CONV_INPUT_GRAD ? taps - 1 - i : i);
        if (tap.entry >= 0) room[s.count++] = tap;
    }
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

/* The next tile to the right needs most of what one reads. Slices keep that in L1, but they break
 * the streams, so they pay only where it would be well over. */
static int64_t slice_of_channels(const depthwise_plan *p, int64_t taps) {
    const window *w = &p->problem.window;
    int64_t pixels = 2 * taps + (taps / w->size[HEIGHT_AXIS] + 1) * p->band;
    return even_block(p->problem.groups, 2 * cpu_caches().l1 / REAL_SIZE / pixels, 4L * LANES);
}

static void plan_tasks(depthwise_plan *p, int64_t taps, int threads) {
    int64_t places = p->problem.window.batch;
    for (int i = 0; i < SPATIAL_AXES; i++) places *= places_along(&p->axes[i]);
    threads = useful_threads(2 * multiply_cycles(places, p->problem.groups, taps), threads);
    /* Lines that share no source gain nothing from each other, and more streams are slower. */
    p->band =
        tap_run(&p->problem.window) > 1 || p->problem.kind == CONV_WEIGHT_GRAD ? TALLEST_BAND : 2;
    p->slice = slice_of_channels(p, taps);
    plan_chunks(p, min_i64(MOST_PLACES, ceil_div(places, threads)));
    p->tasks = (int)min_i64(threads, p->chunk_count);
}

static void swap_lines(int64_t axes[SPATIAL_AXES]) {
    int64_t height = axes[HEIGHT_AXIS];
    axes[HEIGHT_AXIS] = axes[WIDTH_AXIS];
    axes[WIDTH_AXIS] = height;
}

/* A single line is the same in memory as a single column, along which the taps can slide. */
static void stand_upright(window *w) {
    if (w->in[HEIGHT_AXIS] > 1 || w->out[HEIGHT_AXIS] > 1 || w->size[HEIGHT_AXIS] > 1) return;
    int64_t *const fields[] = {w->in, w->out, w->size, w->stride, w->dilation, w->pad};
    for (size_t i = 0; i < COUNT_OF(fields); i++) swap_lines(fields[i]);
}

bool SYMBOL(prepare_depthwise)(const conv_problem *problem, int threads, arena *a, kernel *out) {
    static const char *const names[] = {[CONV_FORWARD] = "depthwise",
                                        [CONV_INPUT_GRAD] = "depthwise_input_grad",
                                        [CONV_WEIGHT_GRAD] = "depthwise_weight_grad"};
    depthwise_plan *p = ARENA_NEW(a, depthwise_plan, 1);
    if (!p) return false;
    p->problem = *problem;
    stand_upright(&p->problem.window);
    int64_t taps = 1;
    for (int i = 0; i < SPATIAL_AXES; i++) {
        p->axes[i] = axis_of(&p->problem, i);
        taps *= problem->window.size[i];
    }
    plan_tasks(p, taps, threads);
    p->zeros = ARENA_NEW(a, real, problem->groups);
    if (!p->zeros || !plan_phases(p, taps, a)) return false;
    if (problem->kind == CONV_WEIGHT_GRAD)
        p->layer_size = round_up(taps * problem->groups, LINE_REALS) + GAP_REALS;
    size_t scratch = (size_t)(p->tasks * p->table_size) * sizeof(real *) +
                     (size_t)((2 * p->tasks - 1) * p->layer_size) * sizeof(real);
    *out = (kernel){names[problem->kind], SYMBOL(run_depthwise), p, .scratch_bytes = scratch};
    return true;
}
