/* Running a depthwise convolution. Each task takes a range of the chunks. */
#include "backends/cpu/kernels/depthwise.h"

/* The weight gradient adds this many chunks up before they join a task's total. */
enum { CHUNKS_IN_SUM = 8 };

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
    chunk_axis d = p->axes[DEPTH_AXIS], h = p->axes[HEIGHT_AXIS], w = p->axes[WIDTH_AXIS];
    int64_t front = c->place[DEPTH_AXIS] * d.step + d.first;
    int64_t top = c->place[HEIGHT_AXIS] * h.step + h.first;
    int64_t left = c->place[WIDTH_AXIS] * w.step + w.first, channels = p->problem.groups;
    int64_t first = max_i64(0, -left), end = min_i64(w.box, w.source - left);
    for (int64_t i = 0; i < d.box * h.box * w.box; i++) table[i] = p->zeros;
    for (int64_t z = 0; z < d.box; z++)
        for (int64_t y = 0; y < h.box; y++) {
            if (!is_inside(&d, front + z) || !is_inside(&h, top + y)) continue;
            int64_t start = ((c->image * d.source + front + z) * h.source + top + y) * w.source;
            const real **line = table + z * w.box * h.box + y;
            for (int64_t x = first; x < end; x++)
                line[x * h.box] = source + (start + left + x) * channels;
        }
}

/* A phase's pixels in a chunk, which is one deep. */
typedef struct rectangle {
    int64_t start; /* in the result's pixels */
    int64_t lines, columns;
} rectangle;

static rectangle find_rectangle(const depthwise_plan *p, const chunk *c, const phase *f) {
    int64_t count[SPATIAL_AXES], start = c->image;
    for (int i = 0; i < SPATIAL_AXES; i++) {
        const chunk_axis *x = &p->axes[i];
        int64_t first = c->place[i] * x->phases + f->remainder[i];
        start = start * x->result + first;
        count[i] = min_i64(x->span, ceil_div(x->result - first, x->phases));
    }
    return (rectangle){start, count[DEPTH_AXIS] ? count[HEIGHT_AXIS] : 0, count[WIDTH_AXIS]};
}

/* From `*line` on, which it moves: all the whole bands, or else the lines that are left. */
static sites list_bands(const depthwise_plan *p, rectangle r, int64_t *line, site *room) {
    chunk_axis h = p->axes[HEIGHT_AXIS], w = p->axes[WIDTH_AXIS];
    int64_t band = min_i64(p->band, r.lines - *line), channels = p->problem.groups;
    site *next = room;
    for (int64_t top = *line; top + band <= r.lines; *line = top += band)
        for (int64_t x = 0; x < r.columns; x++)
            for (int64_t y = top; y < top + band; y++)
                *next++ = (site){x * w.step * h.box + y * h.step,
                                 (r.start + (y * h.phases * w.result + x * w.phases)) * channels};
    return (sites){room, next - room, band};
}

static chunk open_chunk(const job *j, int task, int64_t index, channel_product *part) {
    const depthwise_plan *p = j->plan;
    const real **table = (const real **)j->launch->scratch + task * p->table_size;
    chunk c = find_chunk(p, index);
    fill_table(p, &c, j->launch->buffers[0], table);
    *part = (channel_product){.table = table, .b = j->launch->buffers[1]};
    return c;
}

static range slice_from(const depthwise_plan *p, int64_t channel) {
    return (range){channel, min_i64(p->slice, p->problem.groups - channel)};
}

static void convolve_phase(const job *j, const chunk *c, const phase *f, channel_product part) {
    const depthwise_plan *p = j->plan;
    void *const *buffers = j->launch->buffers;
    epilogue e = p->problem.epilogue;
    rectangle r = find_rectangle(p, c, f);
    site pixels[MOST_PLACES];
    int64_t channels = p->problem.groups;
    part.bias = e.bias ? buffers[2] : NULL;
    part.c = buffers[product_inputs(e)];
    part.depth = f->taps;
    for (int64_t line = 0; line < r.lines;) {
        part.rows = list_bands(p, r, &line, pixels);
        for (int64_t channel = 0; channel < channels; channel += p->slice) {
            part.channels = slice_from(p, channel);
            SYMBOL(multiply_channels)(&part);
        }
    }
    if (p->problem.kind != CONV_FORWARD) return;
    ending end = ending_of(e, buffers);
    for (int64_t y = 0; y < r.lines; y++) {
        real *first = part.c + (r.start + y * p->axes[WIDTH_AXIS].result) * channels;
        SYMBOL(finish)(first, r.columns * channels, &end);
    }
}

static void convolve_task(void *arg, int task) {
    const job *j = arg;
    const depthwise_plan *p = j->plan;
    range mine = split_range(p->chunk_count, 1, p->tasks, task);
    for (int64_t i = 0; i < mine.count; i++) {
        channel_product part;
        chunk c = open_chunk(j, task, mine.start + i, &part);
        for (int64_t n = 0; n < p->phase_count; n++) convolve_phase(j, &c, &p->phases[n], part);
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

/* A column or two at a time keeps the streams in order. A larger window can afford more. */
static void sum_over_pixels(sites pixels, channel_product part) {
    int64_t piece = max_i64(1, part.rows.run - 1) * pixels.run;
    for (int64_t k = 0; k < pixels.count; k += part.depth.count) {
        part.depth = some_sites(pixels, k, piece);
        SYMBOL(multiply_channels)(&part);
        part.accumulate = true;
    }
}

static void sum_over_chunk(const depthwise_plan *p, const chunk *c, channel_product part) {
    rectangle r = find_rectangle(p, c, p->phases);
    site room[MOST_PLACES];
    part.rows = p->phases->taps;
    for (int64_t line = 0; line < r.lines;) {
        sites pixels = list_bands(p, r, &line, room);
        for (int64_t channel = 0; channel < p->problem.groups; channel += p->slice) {
            part.channels = slice_from(p, channel);
            sum_over_pixels(pixels, part);
        }
        part.accumulate = true;
    }
}

static void weight_grad_task(void *arg, int task) {
    const job *j = arg;
    const depthwise_plan *p = j->plan;
    real *total = task ? weight_layer(j, p->tasks + task - 1) : j->launch->buffers[2];
    range mine = split_range(p->chunk_count, 1, p->tasks, task);
    for (int64_t i = 0; i < mine.count; i++) {
        channel_product part;
        chunk c = open_chunk(j, task, mine.start + i, &part);
        part.c = i < CHUNKS_IN_SUM ? total : weight_layer(j, task);
        part.accumulate = i % CHUNKS_IN_SUM > 0;
        sum_over_chunk(p, &c, part);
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
