/* Running a depthwise convolution. Each task takes a range of the chunks. */
#include "backends/cpu/kernels/depthwise.h"

/* The weight gradient adds this many chunks up before they join a task's total. */
enum { CHUNKS_IN_SUM = 64 };

typedef struct job {
    const depthwise_plan *plan;
    const launch *launch;
} job;

typedef struct chunk {
    int64_t image, place[SPATIAL_AXES];
} chunk;

static chunk find_chunk(const depthwise_plan *p, int64_t index) {
    chunk c;
    for (int i = SPATIAL_AXES - 1; i >= 0; i--) {
        c.place[i] = index % p->axes[i].chunks * p->axes[i].span;
        index /= p->axes[i].chunks;
    }
    c.image = index;
    return c;
}

static bool is_inside(const chunk_axis *x, int64_t at) { return at >= 0 && at < x->source; }

static void fill_table(const depthwise_plan *p, const chunk *c, const real *source,
                       const real **table) {
    chunk_axis d = p->axes[0], h = p->axes[1], w = p->axes[2];
    int64_t front = c->place[0] * d.step + d.first, top = c->place[1] * h.step + h.first;
    int64_t left = c->place[2] * w.step + w.first, channels = p->problem.groups;
    for (int64_t z = front; z < front + d.box; z++)
        for (int64_t y = top; y < top + h.box; y++) {
            bool has_line = is_inside(&d, z) && is_inside(&h, y);
            int64_t line = ((c->image * d.source + z) * h.source + y) * w.source;
            for (int64_t x = left; x < left + w.box; x++)
                *table++ = has_line && is_inside(&w, x) ? source + (line + x) * channels : p->zeros;
        }
}

/* A phase's pixels in a chunk. The first in the list is the first in the result. */
static sites list_pixels(const depthwise_plan *p, const chunk *c, const phase *f, site *room) {
    int64_t count[SPATIAL_AXES], start = c->image, channels = p->problem.groups;
    for (int i = 0; i < SPATIAL_AXES; i++) {
        const chunk_axis *x = &p->axes[i];
        int64_t first = c->place[i] * x->phases + f->remainder[i];
        start = start * x->result + first;
        count[i] = min_i64(x->span, ceil_div(x->result - first, x->phases));
    }
    chunk_axis d = p->axes[0], h = p->axes[1], w = p->axes[2];
    int64_t lines = count[0] * count[1];
    int64_t in_runs = f->taps.in_runs ? count[2] / LONGEST_RUN * LONGEST_RUN : 0;
    site *run = room, *rest = room + lines * in_runs;
    for (int64_t z = 0; z < count[0]; z++)
        for (int64_t y = 0; y < count[1]; y++) {
            int64_t entry = (z * d.step * h.box + y * h.step) * w.box;
            int64_t pixel = start + (z * d.phases * h.result + y * h.phases) * w.result;
            for (int64_t x = 0; x < count[2]; x++)
                *(x < in_runs ? run++ : rest++) =
                    (site){entry + x * w.step, (pixel + x * w.phases) * channels};
        }
    return (sites){room, lines * count[2], lines * in_runs, LONGEST_RUN};
}

/* The last pixel that a chunk reads in the source, or that it has in the result. */
static int64_t last_pixel(const depthwise_plan *p, const chunk *c, bool of_source) {
    int64_t pixel = c->image;
    for (int i = 0; i < SPATIAL_AXES; i++) {
        const chunk_axis *x = &p->axes[i];
        int64_t length = of_source ? x->source : x->result;
        int64_t end = of_source ? c->place[i] * x->step + x->first + x->box
                                : (c->place[i] + x->span) * x->phases;
        pixel = pixel * length + max_i64(1, min_i64(end, length)) - 1;
    }
    return pixel;
}

/* The first phase's share of what the next chunk adds to this one's. */
static lookahead look_ahead(const depthwise_plan *p, const chunk both[2], bool of_source,
                            const real *data) {
    int64_t last = last_pixel(p, &both[0], of_source), channels = p->problem.groups;
    int64_t pixels = max_i64(0, last_pixel(p, &both[1], of_source) - last);
    return (lookahead){data + (last + 1) * channels, pixels * channels / p->phase_count};
}

/* `result` is y, dx or dy. */
static chunk open_chunk(const job *j, int task, int64_t index, const real *result,
                        channel_product *part) {
    const depthwise_plan *p = j->plan;
    const real *source = j->launch->buffers[0];
    const real **table = (const real **)j->launch->scratch + task * p->table_size;
    chunk both[] = {find_chunk(p, index), find_chunk(p, min_i64(index + 1, p->chunk_count - 1))};
    fill_table(p, both, source, table);
    *part = (channel_product){
        .table = table,
        .channels = p->problem.groups,
        .b = j->launch->buffers[1],
        .ahead = {look_ahead(p, both, true, source), look_ahead(p, both, false, result)},
    };
    return both[0];
}

static void convolve_task(void *arg, int task) {
    const job *j = arg;
    const depthwise_plan *p = j->plan;
    void *const *buffers = j->launch->buffers;
    epilogue e = p->problem.epilogue;
    ending end = ending_of(e, buffers);
    real *result = buffers[product_inputs(e)];
    range mine = split_range(p->chunk_count, 1, p->tasks, task);
    for (int64_t i = 0; i < mine.count; i++) {
        channel_product part;
        site pixels[LONGEST_CHAIN];
        chunk c = open_chunk(j, task, mine.start + i, result, &part);
        part.bias = e.bias ? buffers[2] : NULL;
        part.c = result;
        for (const phase *f = p->phases; f < p->phases + p->phase_count; f++) {
            part.rows = list_pixels(p, &c, f, pixels);
            part.depth = f->taps;
            SYMBOL(multiply_channels)(&part);
            for (int n = 0; n < 2; n++) part.ahead[n].data += part.ahead[n].count;
        }
        if (p->problem.kind == CONV_FORWARD)
            SYMBOL(finish)(result + pixels->offset, part.rows.count * part.channels, &end);
    }
}

static real *weight_layer(const job *j, int index) {
    const depthwise_plan *p = j->plan;
    void *layers = (const real **)j->launch->scratch + p->tasks * p->table_size;
    return (real *)layers + index * p->layer_size;
}

static void add_layers(const job *j, real *out, const real *others, int count, int threads) {
    const depthwise_plan *p = j->plan;
    partial_sums sums = {.others = others, .other_count = count, .step = p->layer_size};
    sums.out = out;
    sums.count = p->phases->taps.count * p->problem.groups;
    SYMBOL(add_partial_sums)(&sums, threads);
}

static void weight_grad_task(void *arg, int task) {
    const job *j = arg;
    const depthwise_plan *p = j->plan;
    real *total = task ? weight_layer(j, p->tasks + task - 1) : j->launch->buffers[2];
    range mine = split_range(p->chunk_count, 1, p->tasks, task);
    for (int64_t i = 0; i < mine.count; i++) {
        channel_product part;
        site pixels[LONGEST_CHAIN];
        chunk c = open_chunk(j, task, mine.start + i, j->launch->buffers[1], &part);
        part.rows = p->phases->taps;
        part.depth = list_pixels(p, &c, p->phases, pixels);
        part.c = i < CHUNKS_IN_SUM ? total : weight_layer(j, task);
        part.accumulate = i % CHUNKS_IN_SUM > 0;
        SYMBOL(multiply_channels)(&part);
        bool ends_sum = (i + 1) % CHUNKS_IN_SUM == 0 || i + 1 == mine.count;
        if (ends_sum && part.c != total) add_layers(j, total, part.c, 1, 1);
    }
}

void SYMBOL(run_depthwise)(const void *params, const launch *l) {
    job j = {params, l};
    int tasks = j.plan->tasks;
    bool of_weights = j.plan->problem.kind == CONV_WEIGHT_GRAD;
    parallel_run(tasks, of_weights ? weight_grad_task : convolve_task, &j);
    if (of_weights) add_layers(&j, l->buffers[2], weight_layer(&j, tasks), tasks - 1, tasks);
}
