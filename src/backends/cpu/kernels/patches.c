#include "backends/cpu/kernels/patches.h"

/* A chunk has enough pixels to pay for packing the weights, and few enough for short tables. */
enum { ENOUGH_PIXELS = 42 * TILE_ROWS, MOST_PIXELS = 1024 };

/* How much of the padded input `span` outputs cover. */
static int64_t reach(const axis *x, int64_t span) {
    return (span - 1) * x->stride + (x->size - 1) * x->dilation + 1;
}

/* The stage leaves out the pixels that a single tap steps over. */
static int64_t stage_step(const axis *x) { return x->size == 1 ? x->stride : 1; }

static int64_t staged_reach(const axis *x, int64_t span) {
    return x->size == 1 ? span : reach(x, span);
}

/* ---- Planning ---- */

patches SYMBOL(input_patches)(const conv_problem *p) {
    const window *w = &p->window;
    patches x = {.channels = p->in_channels,
                 .staged_channels = p->in_channels,
                 .group_channels = p->in_channels / p->groups,
                 .enough_pixels = ENOUGH_PIXELS};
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

/* The input under a chunk takes an eighth of L2, and each task gets several chunks. They are made
 * small only once their pieces too are not enough to go round. */
static int64_t pixel_limit(const patches *p, int tasks, int64_t pieces) {
    int64_t pixels = cpu_caches().l2 / 8 / REAL_SIZE / p->channels;
    for (int i = 0; i < AXES; i++) pixels /= p->axes[i].stride / stage_step(&p->axes[i]);
    pixels = min_i64(pixels, MOST_PIXELS);
    if (tasks == 1) return max_i64(p->enough_pixels, pixels);
    int64_t share = ceil_div(p->pixel_count, 4 * (int64_t)tasks);
    int64_t fewest = min_i64(p->enough_pixels, round_up(share * pieces, 4L * TILE_ROWS));
    return max_i64(fewest, min_i64(pixels, share));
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
    bool padded = p->staged_channels > p->channels;
    for (int i = 0; i < AXES; i++) {
        const axis *x = &p->axes[i];
        sizes[i] = x->in;
        staged[i] = staged_reach(x, p->span[i]);
        padded |= x->pad > 0 || reach(x, x->out) - x->pad > x->in;
    }
    dense_pitches(p->image_pitch, sizes, p->channels);
    dense_pitches(p->pitch, padded ? staged : sizes, p->staged_channels);
    if (padded) p->stage_size = round_up(staged[0] * p->pitch[0], LINE_REALS);
}

bool SYMBOL(plan_patches)(patches *p, int tasks, int64_t pieces, arena *a) {
    p->pixel_count = 1;
    p->patch_size = p->group_channels;
    for (int i = 0; i < AXES; i++) {
        p->pixel_count *= p->axes[i].out;
        p->patch_size *= p->axes[i].size;
    }
    plan_chunks(p, pixel_limit(p, tasks, pieces));
    /* Empty patches read nothing, so their pitches stay 0. */
    if (p->patch_size > 0) plan_stage(p);

    int64_t pixel_step[AXES], patch_span[AXES], patch_step[AXES];
    for (int i = 0; i < AXES; i++) {
        const axis *x = &p->axes[i];
        pixel_step[i] = x->stride / (p->stage_size > 0 ? stage_step(x) : 1) * p->pitch[i];
    }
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

/* `count` pixels, `step` apart in the image. */
static void stage_pixels(const patches *p, const real *from, int64_t step, int64_t count,
                         real *to) {
    int64_t channels = p->channels;
    if (step == 1 && p->staged_channels == channels) {
        memcpy(to, from, (size_t)(count * channels) * sizeof(real));
        return;
    }
    for (int64_t i = 0; i < count; i++, from += step * channels, to += p->staged_channels) {
        memcpy(to, from, (size_t)channels * sizeof(real));
        for (int64_t c = channels; c < p->staged_channels; c++) to[c] = 0;
    }
}

/* How many of `count` places lie before `limit`, if the first is at 0. */
static int64_t places_before(int64_t limit, int64_t step, int64_t count) {
    return min_i64(count, ceil_div(max_i64(0, limit), step));
}

/* Fills the stage along axis `i` and those after it. */
static void stage_axis(const patches *p, const chunk *c, int i, const real *from, real *to) {
    const axis *x = &p->axes[i];
    int64_t first = c->start[i] * x->stride - x->pad, count = staged_reach(x, c->span[i]);
    int64_t step = stage_step(x), pitch = p->pitch[i];
    int64_t begin = places_before(-first, step, count);
    int64_t end = places_before(x->in - first, step, count);
    clear(to, begin * pitch);
    if (i < AXES - 1)
        for (int64_t at = begin; at < end; at++)
            stage_axis(p, c, i + 1, from + (first + at * step) * p->image_pitch[i],
                       to + at * pitch);
    else if (begin < end)
        stage_pixels(p, from + (first + begin * step) * p->channels, step, end - begin,
                     to + begin * pitch);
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
