/* Matrix products. Each product of the batch is cut into parts, which the threads share out and
 * compute without waiting for each other: a thread packs what it needs in its own scratch memory.
 *
 * Within a part, a block of b is packed to stay in L2, and the rows of a stream past it. They are
 * read where they lie, unless a is transposed. */
#include "backends/cpu/kernels/dots.h"
#include "backends/cpu/kernels/finish.h"
#include "backends/cpu/kernels/pack.h"
#include "backends/cpu/kernels/variant.h"

/* Enough to pay for a call of the micro-kernel, and few enough for a packed a to stay in L2. */
enum { BLOCK_ROWS = 16 * TILE_ROWS };

typedef struct part {
    range rows, columns, depth;
    int layer; /* Which part of the depth this is. */
} part;

typedef struct plan {
    matmul_problem problem; /* as `normalise` leaves it */
    int tasks, layers, part_count;
    const part *parts;
    bool swapped, by_dots, pack_a;
    int64_t block_rows;
    right_blocks block;
    const int64_t *a_rows, *a_depth, *c_rows; /* for one block */
    /* In elements. Scratch memory holds each task's packed b and a, then the later layers of c. */
    int64_t task_size, layer_size;
} plan;

/* One part's operands, from its first row, column and depth. */
typedef struct operands {
    matrix a, b;
    panels packed_b; /* instead of b */
    real *c;
    const real *bias;
    ending ending;
} operands;

/* ---- Running ---- */

static void run_by_dots(const part *t, const operands *o, int64_t n) {
    vector_set rows = {o->a.data, t->rows.count, o->a.pitch, n};
    vector_set columns = {o->b.data, t->columns.count, o->b.pitch, 1};
    bool tall = rows.count >= columns.count;
    SYMBOL(dot_products)(o->c, tall ? rows : columns, tall ? columns : rows, t->depth.count);
    if (o->bias)
        for (int64_t j = 0; j < columns.count; j++)
            for (int64_t i = 0; i < rows.count; i++) o->c[i * n + j] += o->bias[j];
    if (columns.count == n)
        SYMBOL(finish)(o->c, rows.count * n, &o->ending);
    else
        for (int64_t i = 0; i < rows.count; i++)
            SYMBOL(finish)(o->c + i * n, columns.count, &o->ending);
}

/* All the rows by one block of b, which starts at (k, column). */
static void run_block(const plan *p, const part *t, const operands *o, int64_t k, int64_t column,
                      real *scratch) {
    product block = {
        .columns = min_i64(p->block.columns, t->columns.count - column),
        .depth = min_i64(p->block.depth, t->depth.count - k),
        .a_rows = p->a_rows,
        .a_depth = p->a_depth,
        .c_rows = p->c_rows,
        .accumulate = k > 0,
        .bias = o->bias ? o->bias + column : NULL,
        .ending = k + p->block.depth >= t->depth.count ? o->ending : (ending){0},
    };
    block.b = p->problem.packed_b ? panels_from(o->packed_b, k, column)
                                  : packed_panels(scratch, block.depth, block.columns);
    for (int64_t row = 0; row < t->rows.count; row += p->block_rows) {
        matrix a = matrix_from(o->a, row, k);
        block.rows = min_i64(p->block_rows, t->rows.count - row);
        block.a = a.data;
        block.c = o->c + row * p->problem.n + column;
        if (p->pack_a) {
            real *packed = scratch + p->block.scratch_size;
            SYMBOL(pack_tiles)(packed, p->block.depth, a, block.depth, block.rows);
            block.a = packed;
        }
        if (!p->problem.packed_b && (row == 0 || p->block.in_place))
            SYMBOL(multiply_matrix)
            (&block, matrix_from(o->b, k, column), p->block.in_place, scratch);
        else
            SYMBOL(multiply)(&block);
    }
}

static void run_by_blocks(const plan *p, const part *t, const operands *o, real *scratch) {
    for (int64_t column = 0; column < t->columns.count; column += p->block.columns)
        for (int64_t k = 0; k < t->depth.count; k += p->block.depth)
            run_block(p, t, o, k, column, scratch);
}

static matrix left_matrix(const matmul_problem *m, const real *data) {
    return (matrix){data, m->transpose_a ? m->m : m->k, m->transpose_a};
}

static real *result_layer(const plan *p, const launch *l, int layer) {
    if (layer == 0) return l->buffers[product_inputs(p->problem.epilogue)];
    return (real *)l->scratch + p->tasks * p->task_size + (layer - 1) * p->layer_size;
}

static operands find_operands(const plan *p, const launch *l, int64_t item, const part *t) {
    const matmul_problem *m = &p->problem;
    const real *a = l->buffers[p->swapped], *b = l->buffers[!p->swapped];
    bool biased = m->epilogue.bias && t->layer == 0;
    operands o = {
        .a = matrix_from(left_matrix(m, a + item * m->m * m->k), t->rows.start, t->depth.start),
        .c = result_layer(p, l, t->layer) + (item * m->m + t->rows.start) * m->n + t->columns.start,
        .bias = biased ? (const real *)l->buffers[2] + t->columns.start : NULL,
        .ending = p->layers == 1 ? ending_of(m->epilogue, l->buffers) : (ending){0},
    };
    if (m->packed_b)
        o.packed_b = panels_from(packed_panels(b + item * packed_size(m->k, m->n), m->k, m->n),
                                 t->depth.start, t->columns.start);
    else
        o.b =
            matrix_from(right_matrix(m, b + item * m->k * m->n), t->depth.start, t->columns.start);
    return o;
}

typedef struct job {
    const plan *plan;
    const launch *launch;
} job;

static void run_task(void *arg, int task) {
    const job *j = arg;
    const plan *p = j->plan;
    range mine = split_range(p->problem.batch * p->part_count, 1, p->tasks, task);
    for (int64_t i = mine.start; i < mine.start + mine.count; i++) {
        const part *t = &p->parts[i % p->part_count];
        operands o = find_operands(p, j->launch, i / p->part_count, t);
        if (p->by_dots)
            run_by_dots(t, &o, p->problem.n);
        else
            run_by_blocks(p, t, &o, (real *)j->launch->scratch + task * p->task_size);
    }
}

static void run(const void *params, const launch *l) {
    const plan *p = params;
    const matmul_problem *m = &p->problem;
    parallel_run(p->tasks, run_task, &(job){p, l});
    if (p->layers == 1) return;
    partial_sums sums = {
        .out = result_layer(p, l, 0),
        .others = result_layer(p, l, 1),
        .count = m->batch * m->m * m->n,
        .other_count = p->layers - 1,
        .step = p->layer_size,
        .ending = ending_of(m->epilogue, l->buffers),
    };
    SYMBOL(add_partial_sums)(&sums, p->tasks);
}

/* ---- Planning ---- */

/* A vector is the same in memory whether transposed or not, so take it the way that is quicker. A
 * transposed matrix by a vector becomes that vector by the matrix, which fills the lanes. */
static void normalise(plan *p, matmul_problem m) {
    if (m.m == 1 || m.k == 1) m.transpose_a = false;
    if (m.n == 1 || m.k == 1) m.transpose_b = false;
    p->swapped = m.n == 1 && m.transpose_a && !m.epilogue.bias && !m.packed_b;
    p->problem = m;
    if (!p->swapped) return;
    p->problem.m = 1;
    p->problem.n = m.m;
    p->problem.transpose_a = false;
}

/* Dot products need both operands dense along the depth. Each costs a sum across lanes. */
static bool suits_dots(const matmul_problem *m) {
    if (m->packed_b || m->transpose_a || !(m->transpose_b || m->n == 1)) return false;
    double dots = (double)m->m * (double)m->n * (double)(ceil_div(m->k, LANES) + 5);
    double packing = (double)ceil_div(m->n, LANES) * (double)m->k * 2;
    return dots < multiply_cycles(m->m, m->n, m->k) + packing;
}

/* A long batch is shared out whole. A short one is cut so that the tasks get equal shares. */
static bool plan_parts(plan *p, int threads, arena *a) {
    const matmul_problem *m = &p->problem;
    double cycles = multiply_cycles(m->m, m->n, m->k);
    int tasks = useful_threads((double)m->batch * cycles, threads);
    int wanted = m->batch / 8 >= tasks ? 1 : tasks / (int)common_divisor(m->batch, tasks);
    grid g = SYMBOL(choose_grid)((extent){m->m, m->n, m->k}, LINE_REALS, wanted);
    p->layers = g.depth;
    p->part_count = g.rows * g.columns * g.depth;
    p->tasks = (int)min_i64(tasks, m->batch * p->part_count);

    part *parts = ARENA_NEW(a, part, p->part_count);
    if (!parts) return false;
    for (int i = 0; i < p->part_count; i++) {
        int layer = i / (g.rows * g.columns);
        parts[i] = (part){
            .rows = split_range(m->m, TILE_ROWS, g.rows, i / g.columns % g.rows),
            .columns = split_range(m->n, PANEL, g.columns, i % g.columns),
            .depth = split_range(m->k, LINE_REALS, g.depth, layer),
            .layer = layer,
        };
    }
    p->parts = parts;
    p->layer_size = round_up(m->batch * m->m * m->n, LINE_REALS);
    return true;
}

static void plan_blocks(plan *p) {
    const matmul_problem *m = &p->problem;
    const part *largest = &p->parts[0];
    extent whole = {largest->rows.count, largest->columns.count, largest->depth.count};
    p->block = SYMBOL(plan_right_blocks)(whole, right_matrix(m, NULL));
    if (m->packed_b) {
        int64_t depth = depth_block(cpu_caches(), whole.depth);
        p->block = (right_blocks){depth, column_block(cpu_caches(), whole.columns, depth), true, 0};
    }
    p->block_rows = even_block(whole.rows, BLOCK_ROWS, TILE_ROWS);
    /* A transposed a gives a tile only a few elements of each cache line. Packing it pays when
     * those lines do not stay in L1 and many panels need them. */
    p->pack_a = m->transpose_a && p->block.columns / PANEL > 2 &&
                p->block.depth * m->m * REAL_SIZE > cpu_caches().l1;
    int64_t packed_a_size = p->pack_a ? round_up(p->block_rows, TILE_ROWS) * p->block.depth : 0;
    p->task_size = p->block.scratch_size + round_up(packed_a_size, LINE_REALS);
}

static bool plan_offsets(plan *p, arena *a) {
    const matmul_problem *m = &p->problem;
    int64_t rows = p->block_rows, depth = p->block.depth;
    int64_t *a_rows = ARENA_NEW(a, int64_t, 2 * rows + depth);
    if (!a_rows) return false;
    int64_t *c_rows = a_rows + rows, *a_depth = c_rows + rows;
    int64_t row_step = m->transpose_a ? 1 : m->k, depth_step = m->transpose_a ? m->m : 1;
    for (int64_t i = 0; i < rows; i++) {
        a_rows[i] = p->pack_a ? (i - i % TILE_ROWS) * depth + i % TILE_ROWS : i * row_step;
        c_rows[i] = i * m->n;
    }
    for (int64_t k = 0; k < depth; k++) a_depth[k] = k * (p->pack_a ? TILE_ROWS : depth_step);
    p->a_rows = a_rows;
    p->a_depth = a_depth;
    p->c_rows = c_rows;
    return true;
}

bool SYMBOL(prepare_matmul)(const matmul_problem *problem, int threads, arena *a, kernel *out) {
    plan *p = ARENA_NEW(a, plan, 1);
    if (!p) return false;
    normalise(p, *problem);
    p->by_dots = suits_dots(&p->problem);
    if (!plan_parts(p, threads, a)) return false;
    if (!p->by_dots) {
        plan_blocks(p);
        if (!plan_offsets(p, a)) return false;
    }
    int64_t scratch = p->tasks * p->task_size + (p->layers - 1) * p->layer_size;
    *out = (kernel){
        .name = "matmul", .run = run, .params = p, .scratch_bytes = (size_t)scratch * sizeof(real)};
    return true;
}
