/* Products of f32 matrices on bf16 instructions. As with the f32 ones, each is cut into parts, and
 * a thread packs what its parts need in its own scratch memory. It rounds as it packs.
 *
 * A block of b stays in L2 while the blocks of a pass by. A cell's sums start from 0 in each block
 * of the depth, which bounds their length. */
#include "backends/cpu/kernels/bf16/engine.h"

typedef struct plan {
    const engine *engine;
    matmul_problem problem;
    int tasks;
    grid grid;
    extent block;
    /* In elements. Scratch memory holds each task's packed b and a, then the later layers of c. */
    int64_t right_size, task_size, layer_size;
} plan;

/* A part or a block of the product. `a` is the transpose of the left operand. */
typedef struct piece {
    extent size;
    matrix a, b;
    real *c;
    const real *bias;
    bool accumulates;
    ending ending;
} piece;

/* ---- Running ---- */

/* The piece from a place on, cut to at most `size`. Only the first of the depth has the bias. */
static piece piece_of(const piece *whole, int64_t pitch, extent at, extent size) {
    bool ends = at.depth + size.depth >= whole->size.depth;
    return (piece){
        .size = {min_i64(size.rows, whole->size.rows - at.rows),
                 min_i64(size.columns, whole->size.columns - at.columns),
                 min_i64(size.depth, whole->size.depth - at.depth)},
        .a = matrix_from(whole->a, at.depth, at.rows),
        .b = matrix_from(whole->b, at.depth, at.columns),
        .c = whole->c + at.rows * pitch + at.columns,
        .bias = whole->bias && at.depth == 0 ? whole->bias + at.columns : NULL,
        .accumulates = at.depth > 0,
        .ending = ends ? whole->ending : (ending){0},
    };
}

ALWAYS_INLINE void store_vector(real *c, const real *sums, const real *start, int64_t count) {
    int lanes = (int)min_i64(LANES, count);
    vec_store_lanes(c, vec_load_lanes(start, lanes) + vec_load(sums), lanes);
}

/* For a constant width this is so few instructions that the next cell can start meanwhile. */
ALWAYS_INLINE void store_cell(const cell *from, const piece *block, int64_t pitch, range rows,
                              range columns) {
    static const real zeros[SIDE];
    real *c = block->c + rows.start * pitch + columns.start;
    const real *start = block->accumulates ? c : block->bias ? block->bias + columns.start : zeros;
    int64_t start_pitch = block->accumulates ? pitch : 0;
    for (int64_t i = 0; i < rows.count; i++)
        for (int64_t j = 0; j < columns.count; j += LANES)
            store_vector(c + i * pitch + j, from->sums[i] + j, start + i * start_pitch + j,
                         columns.count - j);
}

static void multiply_block(const plan *p, const piece *block, const real *left, const real *right) {
    int64_t depth = block->size.depth, width = block->size.columns, pitch = p->problem.n;
    for (int64_t row = 0; row < block->size.rows; row += SIDE) {
        range rows = {row, min_i64(SIDE, block->size.rows - row)};
        for (int64_t column = 0; column < width; column += SIDE) {
            cell sums;
            p->engine->multiply(&sums, left + strips_size(depth, row),
                                right + strips_size(depth, column), ceil_div(depth, SIDE));
            if (column + SIDE <= width)
                store_cell(&sums, block, pitch, rows, (range){column, SIDE});
            else
                store_cell(&sums, block, pitch, rows, (range){column, width - column});
        }
        for (int64_t i = row; i < row + rows.count; i++)
            SYMBOL(finish)(block->c + i * pitch, width, &block->ending);
    }
}

static void multiply_part(const plan *p, const piece *part, real *scratch) {
    real *right = scratch, *left = scratch + p->right_size;
    extent at;
    for (at.columns = 0; at.columns < part->size.columns; at.columns += p->block.columns) {
        for (at.depth = 0; at.depth < part->size.depth; at.depth += p->block.depth) {
            for (at.rows = 0; at.rows < part->size.rows; at.rows += p->block.rows) {
                piece b = piece_of(part, p->problem.n, at, p->block);
                if (at.rows == 0)
                    SYMBOL(pack_strips)(right, RIGHT_OPERAND, b.b, b.size.depth, b.size.columns);
                SYMBOL(pack_strips)(left, LEFT_OPERAND, b.a, b.size.depth, b.size.rows);
                multiply_block(p, &b, left, right);
            }
        }
    }
}

static real *later_layers(const plan *p, const launch *l) {
    return (real *)l->scratch + p->tasks * p->task_size;
}

static int64_t part_count(grid g) { return (int64_t)g.rows * g.columns * g.depth; }

/* The parts are numbered across the batch. */
static piece find_part(const plan *p, const launch *l, int64_t index) {
    const matmul_problem *m = &p->problem;
    grid g = p->grid;
    int64_t item = index / part_count(g), layer = index / g.columns / g.rows % g.depth;
    range rows = split_range(m->m, SIDE, g.rows, index / g.columns % g.rows);
    range columns = split_range(m->n, SIDE, g.columns, index % g.columns);
    range depth = split_range(m->k, SIDE, g.depth, layer);
    const real *a = l->buffers[0], *b = l->buffers[1];
    real *c = layer == 0 ? l->buffers[product_inputs(m->epilogue)]
                         : later_layers(p, l) + (layer - 1) * p->layer_size;
    piece whole = {
        .size = {m->m, m->n, m->k},
        .a = {a + item * m->m * m->k, m->transpose_a ? m->m : m->k, !m->transpose_a},
        .b = right_matrix(m, b + item * m->k * m->n),
        .c = c + item * m->m * m->n,
        .bias = m->epilogue.bias ? l->buffers[2] : NULL,
        .ending = g.depth == 1 ? ending_of(m->epilogue, l->buffers) : (ending){0},
    };
    return piece_of(&whole, m->n, (extent){rows.start, columns.start, depth.start},
                    (extent){rows.count, columns.count, depth.count});
}

typedef struct job {
    const plan *plan;
    const launch *launch;
} job;

static void run_task(void *arg, int task) {
    const plan *p = ((const job *)arg)->plan;
    const launch *l = ((const job *)arg)->launch;
    range mine = split_range(p->problem.batch * part_count(p->grid), 1, p->tasks, task);
    if (p->engine->open) p->engine->open();
    for (int64_t i = 0; i < mine.count; i++) {
        piece part = find_part(p, l, mine.start + i);
        multiply_part(p, &part, (real *)l->scratch + task * p->task_size);
    }
    if (p->engine->close) p->engine->close();
}

static void run(const void *params, const launch *l) {
    const plan *p = params;
    const matmul_problem *m = &p->problem;
    parallel_run(p->tasks, run_task, &(job){p, l});
    if (p->grid.depth == 1) return;
    partial_sums sums = {l->buffers[product_inputs(m->epilogue)],
                         later_layers(p, l),
                         m->batch * m->m * m->n,
                         p->grid.depth - 1,
                         p->layer_size,
                         ending_of(m->epilogue, l->buffers)};
    SYMBOL(add_partial_sums)(&sums, p->tasks);
}

/* ---- Planning ---- */

/* No other is larger. */
static extent first_part(const matmul_problem *m, grid g) {
    return (extent){split_range(m->m, SIDE, g.rows, 0).count,
                    split_range(m->n, SIDE, g.columns, 0).count,
                    split_range(m->k, SIDE, g.depth, 0).count};
}

/* A left strip takes two thirds of L1, the block of b half of L2, and that of a an eighth. */
static extent block_of(extent part, caches c) {
    int64_t depth = even_block(part.depth, c.l1 * 2 / 3 / SIDE / BF16_SIZE, SIDE);
    int64_t lines = c.l2 / BF16_SIZE / max_i64(round_up(depth, SIDE), SIDE);
    return (extent){even_block(part.rows, lines / 8, SIDE),
                    even_block(part.columns, lines / 2, SIDE), depth};
}

/* On tiles, fetching the operands takes as long as multiplying them, so it decides the grid. */
static double part_cycles(const plan *p, grid g, caches c) {
    extent part = first_part(&p->problem, g);
    double result = (double)round_up(part.rows, SIDE) * (double)round_up(part.columns, SIDE);
    int64_t passes = ceil_div(part.columns, max_i64(block_of(part, c).columns, 1));
    int64_t lines = part.rows * passes + part.columns;
    double cycles = result * (double)part.depth / p->engine->rate +
                    move_cycles((double)lines * (double)part.depth + result);
    return g.depth > 1 ? cycles + move_cycles(2 * result) + FORK_CYCLES : cycles;
}

/* Any task may take several parts, so a batch that does not divide evenly is cut finer. */
static void plan_grid(plan *p, int threads, caches c) {
    const matmul_problem *m = &p->problem;
    p->grid = (grid){1, 1, 1};
    double least = part_cycles(p, p->grid, c);
    int tasks = useful_threads((double)m->batch * least, threads);
    int wanted = m->batch / 8 >= tasks ? 1 : tasks / (int)common_divisor(m->batch, tasks);
    for (grid g = {1, 1, 1}; g.rows <= min_i64(wanted, ceil_div(m->m, SIDE)); g.rows++) {
        for (g.depth = 1; g.depth <= min_i64(wanted / g.rows, ceil_div(m->k, SIDE)); g.depth++) {
            g.columns = (int)min_i64(wanted / g.rows / g.depth, ceil_div(m->n, SIDE));
            double cycles = part_cycles(p, g, c);
            if (cycles >= least) continue;
            p->grid = g;
            least = cycles;
        }
    }
    p->tasks = (int)min_i64(tasks, m->batch * part_count(p->grid));
}

bool SYMBOL(prepare_bf16)(const engine *e, const matmul_problem *problem, int threads, arena *a,
                          kernel *out) {
    plan *p = ARENA_NEW(a, plan, 1);
    if (!p) return false;
    *p = (plan){.engine = e, .problem = *problem};
    caches c = cpu_caches();
    plan_grid(p, threads, c);
    p->block = block_of(first_part(problem, p->grid), c);
    p->right_size = strips_size(p->block.depth, p->block.columns);
    p->task_size = p->right_size + strips_size(p->block.depth, p->block.rows);
    p->layer_size = round_up(problem->batch * problem->m * problem->n, LINE_REALS);
    int64_t scratch = p->tasks * p->task_size + (p->grid.depth - 1) * p->layer_size;
    *out = (kernel){e->name, run, p, .scratch_bytes = (size_t)scratch * sizeof(real)};
    return true;
}
