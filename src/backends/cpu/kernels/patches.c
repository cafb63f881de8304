#include "backends/cpu/kernels/patches.h"

/* A chunk has enough pixels to pay for bringing in the weights, and few enough for short tables. */
enum { FEWEST_PIXELS = 16 * TILE_ROWS, MOST_PIXELS = 1024 };

/* How much of the padded input `span` outputs cover. */
static int64_t reach(const axis *x, int64_t span) {
    return (span - 1) * x->stride + (x->size - 1) * x->dilation + 1;
}

/* ---- Planning ---- */

patches SYMBOL(input_patches)(const conv_problem *p) {
    const window *w = &p->window;
    patches x = {.channels = p->in_channels, .group_channels = p->in_channels / p->groups};
    x.axes[0] = (axis){.in = w->batch, .out = w->batch, .size = 1, .stride = 1, .dilation = 1};
    for (int i = 0; i < SPATIAL_AXES; i++)
        x.axes[i + 1] =
            (axis){w->in[i], w->out[i], w->size[i], w->stride[i], w->dilation[i], w->pad[i]};
    return x;
}

int64_t *SYMBOL(box_offsets)(const int64_t span[AXES], const int64_t pitch[AXES], arena *a) {
    int64_t count = 1;
    for (int i = 0; i < AXES; i++) count *= span[i];
    int64_t *offsets = ARENA_NEW(a, int64_t, count);
    if (!offsets || count == 0) return offsets;
    /* Each axis repeats the offsets of those after it. */
    int64_t inner = 1;
    for (int i = AXES - 1; i >= 0; inner *= span[i--])
        for (int64_t at = 1; at < span[i]; at++)
            for (int64_t j = 0; j < inner; j++)
                offsets[at * inner + j] = offsets[j] + at * pitch[i];
    return offsets;
}

/* The input under a chunk takes an eighth of L2, and each task gets several chunks. */
static int64_t pixel_limit(const patches *p, int tasks) {
    int64_t pixels = cpu_caches().l2 / 8 / REAL_SIZE / p->channels;
    for (int i = 0; i < AXES; i++) pixels /= p->axes[i].stride;
    if (tasks > 1) pixels = min_i64(pixels, p->pixel_count / tasks / 4);
    return max_i64(FEWEST_PIXELS, min_i64(pixels, MOST_PIXELS));
}

static void plan_chunks(patches *p, int64_t limit) {
    bool cut = false;
    p->chunk_pixels = p->chunk_count = 1;
    for (int i = AXES - 1; i >= 0; i--) {
        int64_t out = p->axes[i].out;
        p->span[i] = cut ? 1 : even_block(out, limit / p->chunk_pixels, 1);
        cut |= p->span[i] < out;
        p->chunk_pixels *= p->span[i];
        p->chunk_count *= ceil_div(out, p->span[i]);
    }
}

static void plan_stage(patches *p) {
    int64_t sizes[AXES], staged[AXES];
    bool padded = false;
    for (int i = 0; i < AXES; i++) {
        const axis *x = &p->axes[i];
        sizes[i] = x->in;
        staged[i] = reach(x, p->span[i]);
        padded |= x->pad > 0 || reach(x, x->out) - x->pad > x->in;
    }
    dense_pitches(p->image_pitch, sizes, p->channels);
    dense_pitches(p->pitch, padded ? staged : sizes, p->channels);
    if (padded) p->stage_size = round_up(staged[0] * p->pitch[0], LINE_REALS);
}

bool SYMBOL(plan_patches)(patches *p, int tasks, arena *a) {
    p->pixel_count = 1;
    p->patch_size = p->group_channels;
    for (int i = 0; i < AXES; i++) {
        p->pixel_count *= p->axes[i].out;
        p->patch_size *= p->axes[i].size;
    }
    plan_chunks(p, pixel_limit(p, tasks));
    /* Empty patches read nothing, so their pitches stay 0. */
    if (p->patch_size > 0) plan_stage(p);

    int64_t pixel_step[AXES], patch_span[AXES], patch_step[AXES];
    for (int i = 0; i < AXES; i++) pixel_step[i] = p->axes[i].stride * p->pitch[i];
    for (int i = 0; i < SPATIAL_AXES; i++) {
        patch_span[i] = p->axes[i + 1].size;
        patch_step[i] = p->axes[i + 1].dilation * p->pitch[i + 1];
    }
    patch_span[SPATIAL_AXES] = p->group_channels;
    patch_step[SPATIAL_AXES] = 1;
    p->pixel_offsets = SYMBOL(box_offsets)(p->span, pixel_step, a);
    p->patch_offsets = SYMBOL(box_offsets)(patch_span, patch_step, a);
    return p->pixel_offsets && p->patch_offsets;
}

/* ---- Running ---- */

chunk SYMBOL(find_chunk)(const patches *p, int64_t index) {
    chunk c = {.pixels = 1};
    for (int i = AXES - 1; i >= 0; i--) {
        int64_t along = ceil_div(p->axes[i].out, p->span[i]);
        c.start[i] = index % along * p->span[i];
        c.span[i] = min_i64(p->span[i], p->axes[i].out - c.start[i]);
        c.pixels *= c.span[i];
        index /= along;
    }
    return c;
}

static void clear(real *to, int64_t count) {
    if (count > 0) memset(to, 0, (size_t)count * sizeof(real));
}

/* Fills the stage along axis `i` and those after it. */
static void stage_axis(const patches *p, const chunk *c, int i, const real *from, real *to) {
    const axis *x = &p->axes[i];
    int64_t first = c->start[i] * x->stride - x->pad, count = reach(x, c->span[i]);
    int64_t begin = min_i64(count, max_i64(0, -first));
    int64_t end = max_i64(begin, min_i64(count, x->in - first));
    int64_t pitch = p->pitch[i];
    clear(to, begin * pitch);
    if (i < AXES - 1)
        for (int64_t at = begin; at < end; at++)
            stage_axis(p, c, i + 1, from + (first + at) * p->image_pitch[i], to + at * pitch);
    else if (begin < end)
        memcpy(to + begin * pitch, from + (first + begin) * pitch,
               (size_t)((end - begin) * pitch) * sizeof(real));
    clear(to + end * pitch, (count - end) * pitch);
}

const real *SYMBOL(open_chunk)(const patches *p, const chunk *c, const real *image, real *stage) {
    if (p->stage_size > 0) {
        stage_axis(p, c, 0, image, stage);
        return stage;
    }
    for (int i = 0; i < AXES; i++)
        image += (c->start[i] * p->axes[i].stride - p->axes[i].pad) * p->pitch[i];
    return image;
}
