/* Whether a convolution takes Winograd's method, and in what parts and blocks. */
#include "backends/cpu/kernels/conv.h"
#include "backends/cpu/kernels/winograd.h"

/* ---- Geometry ---- */

static bool suits_winograd(const conv_problem *c) {
    const window *w = &c->window;
    bool suits = c->winograd && c->groups == 1 && split_conv(c).form == PRODUCT_PLAIN &&
                 w->size[0] == 1 && w->in[0] == w->out[0] && w->pad[0] == 0;
    for (int i = 0; i < SPATIAL_AXES; i++)
        suits &= w->stride[i] == 1 && (i == 0 || (w->size[i] == 3 && w->dilation[i] == 1));
    return suits;
}

static tiled_axis tile_axis(const conv_problem *c, int i) {
    const window *w = &c->window;
    if (c->kind == CONV_INPUT_GRAD)
        return (tiled_axis){w->out[i], w->in[i], 2 - w->pad[i], ceil_div(w->in[i], 2)};
    return (tiled_axis){w->in[i], w->out[i], w->pad[i], ceil_div(w->out[i], 2)};
}

static winograd tile_problem(const conv_problem *c) {
    bool backward = c->kind == CONV_INPUT_GRAD;
    tiling t = {tile_axis(c, 1), tile_axis(c, 2), backward ? c->out_channels : c->in_channels,
                backward ? c->in_channels : c->out_channels};
    int64_t tiles = c->window.batch * c->window.in[0] * t.down.tiles * t.across.tiles;
    return (winograd){.kind = c->kind,
                      .epilogue = c->kind == CONV_FORWARD ? c->epilogue : (epilogue){0},
                      .tiling = t,
                      .whole = {tiles, t.inputs, t.outputs}};
}

/* ---- Parts and blocks ---- */

static tile_extent first_part(const winograd *p) {
    tile_box part = winograd_part(p, 0);
    return (tile_extent){part.tiles.count, part.inputs.count, part.outputs.count};
}

/* A block's tiles take a third of L2. But each block passes over all the weights that the task
 * holds, to read them or to add to them, and needs tiles enough to repay that. */
static tile_extent block_of(conv_kind kind, tile_extent part, caches c) {
    enum { MOST_CHANNELS = 128, FEWEST_TILES = 4 * TILE_ROWS };
    bool weight_grad = kind == CONV_WEIGHT_GRAD;
    int64_t l2 = c.l2 / REAL_SIZE / POINTS;
    tile_extent b = {.inputs = even_block(part.inputs, MOST_CHANNELS, LANES)};
    int64_t held = max_i64(weight_grad ? b.inputs : part.inputs, 1);
    b.outputs = even_block(part.outputs, min_i64(MOST_CHANNELS, 4 * l2 / held), PANEL);
    int64_t fewest = (int64_t)FEWEST_TILES << (weight_grad + (held * b.outputs > l2 / 2));
    b.tiles = even_block(part.tiles, max_i64(fewest, l2 / 3 / (b.inputs + b.outputs)), TILE_ROWS);
    return b;
}

static double vectors_in(int64_t channels) { return (double)ceil_div(channels, LANES); }

/* The time that the largest part takes. */
static double part_cycles(const winograd *p) {
    /* For a vector of channels. */
    enum { SPREAD_CYCLES = 70, GATHER_CYCLES = 50, WEIGHT_CYCLES = 70 };
    tile_extent part = first_part(p);
    bool weight_grad = p->kind == CONV_WEIGHT_GRAD;
    double weights = (double)part.inputs * vectors_in(part.outputs);
    double spread = vectors_in(part.inputs) * (double)ceil_div(part.outputs, p->block.outputs);
    double gathered = vectors_in(part.outputs) * (double)ceil_div(part.inputs, p->block.inputs);
    double cycles = POINTS * multiply_cycles(part.tiles, part.outputs, part.inputs) +
                    (double)part.tiles * (spread * SPREAD_CYCLES + gathered * GATHER_CYCLES) +
                    weights * WEIGHT_CYCLES;
    if (weight_grad && p->parts.tiles > 1)
        cycles += move_cycles(2 * 9 * (double)(part.inputs * round_up(part.outputs, LANES))) +
                  FORK_CYCLES / 2.0;
    return cycles;
}

/* Only the weight gradient can share out the input channels, since the others sum over them. */
static double choose_parts(winograd *p, int tasks, caches c) {
    int64_t most_inputs = p->kind == CONV_WEIGHT_GRAD ? ceil_div(p->whole.inputs, LANES) : 1;
    int64_t most_outputs = ceil_div(p->whole.outputs, PANEL);
    double least = INFINITY;
    winograd tried = *p;
    for (int64_t in = 1; in <= tasks && in <= most_inputs; in++) {
        for (int64_t out = 1; in * out <= tasks && out <= most_outputs; out++) {
            tried.parts = (tile_extent){min_i64(tasks / (in * out), p->whole.tiles), in, out};
            tried.tasks = (int)(tried.parts.tiles * in * out);
            tried.block = block_of(p->kind, first_part(&tried), c);
            double cycles = part_cycles(&tried);
            if (cycles >= least) continue;
            *p = tried;
            least = cycles;
        }
    }
    return least;
}

static double direct_cycles(const winograd *p, int tasks) {
    const tiling *t = &p->tiling;
    int64_t images = p->whole.tiles / t->down.tiles / t->across.tiles;
    return (multiply_cycles(images * t->down.out * t->across.out, t->outputs, 9 * t->inputs) +
            move_cycles(9.0 * (double)(t->inputs * t->outputs))) /
           tasks;
}

/* ---- Scratch memory ---- */

static planes row_planes(int64_t rows, int64_t columns) {
    int64_t pitch = columns > 4L * LINE_REALS ? odd_lines(columns) : round_up(columns, LANES);
    return (planes){NULL, odd_lines(rows * pitch), pitch, PANEL};
}

static planes panel_planes(int64_t rows, int64_t columns) {
    panels layout = packed_panels(NULL, rows, columns);
    int64_t next = odd_lines(layout.next);
    return (planes){NULL, odd_lines(next * ceil_div(columns, PANEL)), layout.pitch, next};
}

static const int64_t *multiples(int64_t count, int64_t step, arena *a) {
    return SYMBOL(box_offsets)((int64_t[AXES]){1, 1, 1, count}, (int64_t[AXES]){0, 0, 0, step}, a);
}

static bool plan_planes(winograd *p, arena *a) {
    tile_extent b = p->block;
    bool weight_grad = p->kind == CONV_WEIGHT_GRAD;
    p->inputs = row_planes(b.tiles, b.inputs);
    p->outputs = (weight_grad ? panel_planes : row_planes)(b.tiles, b.outputs);
    p->weights = (weight_grad ? row_planes : panel_planes)(b.inputs, b.outputs);
    bool reused = !weight_grad && first_part(p).tiles > b.tiles;
    p->weight_blocks = reused ? ceil_div(p->whole.inputs, b.inputs) : 1;
    p->task_size =
        POINTS * (p->inputs.step + p->outputs.step + p->weight_blocks * p->weights.step) +
        GAP_REALS;
    if (weight_grad) p->layer_size = round_up(9 * p->whole.inputs * p->whole.outputs, LINE_REALS);

    const int64_t *by_tile = multiples(b.tiles, p->inputs.pitch, a);
    const int64_t *by_input = multiples(b.inputs, 1, a);
    p->a_rows = weight_grad ? by_input : by_tile;
    p->a_depth = weight_grad ? by_tile : by_input;
    p->c_rows = weight_grad ? multiples(b.inputs, p->weights.pitch, a)
                            : multiples(b.tiles, p->outputs.pitch, a);
    p->zeros = ARENA_NEW(a, real, max_i64(b.inputs, b.outputs));
    return by_tile && by_input && p->c_rows && p->zeros;
}

bool SYMBOL(prefer_winograd)(const conv_problem *problem, int threads, arena *a, kernel *k) {
    static const char *const names[] = {"winograd_conv", "winograd_input_grad",
                                        "winograd_weight_grad"};
    if (!suits_winograd(problem)) return true;
    winograd chosen = tile_problem(problem);
    int tasks = conv_tasks(problem, threads);
    if (choose_parts(&chosen, tasks, cpu_caches()) >= direct_cycles(&chosen, tasks)) return true;

    winograd *p = ARENA_NEW(a, winograd, 1);
    if (!p || !plan_planes(&chosen, a)) return false;
    *p = chosen;
    p->direct = *k;
    int64_t scratch = p->tasks * p->task_size + (p->parts.tiles - 1) * p->layer_size;
    k->name = names[p->kind];
    k->run = SYMBOL(run_winograd);
    k->params = p;
    k->scratch_bytes = max_size(k->scratch_bytes, (size_t)scratch * sizeof(real));
    return true;
}
