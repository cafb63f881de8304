/* Matrix products. Each product of the batch is cut into shares for the threads, and those into
 * parts. A task packs what it needs in its own scratch memory, so none waits for another, and one
 * that is done early takes parts from its neighbours. No bit depends on who computes a part. */
#include "backends/cpu/kernels/matmul.h"

#include "backends/cpu/kernels/dots.h"
#include "backends/cpu/kernels/variant.h"

#include <stdatomic.h>

/* How one side of a product is cut: into shares, and each of those into pieces. */
typedef struct cuts {
    int shares;
    int64_t pieces;
    const range *ranges;
} cuts;

typedef struct plan {
    matmul_problem problem; /* as `normalise` leaves it */
    bool swapped, by_dots;
    int tasks, neighbours; /* The second is how many others a task helps. */
    cuts rows, columns, depth;
    int64_t part_count; /* over the whole batch */
    block_plan blocks;
    /* In elements. Scratch memory holds each task's own, then a layer like the result for each
     * later share of the depth. */
    int64_t task_size, layer_size;
} plan;

/* ---- Running ---- */

static void run_by_dots(const part *t, int64_t n) {
    vector_set rows = {t->a.data, t->size.rows, t->a.pitch, n};
    vector_set columns = {t->b.data, t->size.columns, t->b.pitch, 1};
    bool tall = rows.count >= columns.count;
    SYMBOL(dot_products)(t->c, tall ? rows : columns, tall ? columns : rows, t->size.depth);
    if (t->bias)
        for (int64_t j = 0; j < columns.count; j++)
            for (int64_t i = 0; i < rows.count; i++) t->c[i * n + j] += t->bias[j];
    if (columns.count == n)
        SYMBOL(finish)(t->c, rows.count * n, &t->ending);
    else
        for (int64_t i = 0; i < rows.count; i++)
            SYMBOL(finish)(t->c + i * n, columns.count, &t->ending);
}

static real *result_layer(const plan *p, const launch *l, int64_t layer) {
    if (layer == 0) return l->buffers[product_inputs(p->problem.epilogue)];
    return (real *)l->scratch + p->tasks * p->task_size + (layer - 1) * p->layer_size;
}

/* Takes the last digit off a number in mixed radix, and spares small products a division. */
static int64_t pop_digit(int64_t *number, int64_t radix) {
    if (radix == 1) return 0;
    int64_t digit = *number % radix;
    *number /= radix;
    return digit;
}

/* The parts of a share follow each other, and among them those of the same columns. */
static void find_part(const plan *p, const launch *l, int64_t index, part *t) {
    const matmul_problem *m = &p->problem;
    int64_t piece = pop_digit(&index, p->rows.pieces);
    range columns = p->columns.ranges[pop_digit(&index, p->columns.shares * p->columns.pieces)];
    range rows = p->rows.ranges[pop_digit(&index, p->rows.shares) * p->rows.pieces + piece];
    int64_t layer = pop_digit(&index, p->depth.shares), item = index;
    range depth = p->depth.ranges[layer];

    const real *a = l->buffers[p->swapped], *b = l->buffers[!p->swapped];
    matrix left = {a + item * m->m * m->k, m->transpose_a ? m->m : m->k, m->transpose_a};
    t->size = (extent){rows.count, columns.count, depth.count};
    t->a = matrix_from(left, rows.start, depth.start);
    if (m->packed_b)
        t->packed_b = panels_from(packed_panels(b + item * packed_size(m->k, m->n), m->k, m->n),
                                  depth.start, columns.start);
    else
        t->b = matrix_from(right_matrix(m, b + item * m->k * m->n), depth.start, columns.start);
    t->c = result_layer(p, l, layer) + (item * m->m + rows.start) * m->n + columns.start;
    t->bias = m->epilogue.bias && layer == 0 ? (const real *)l->buffers[2] + columns.start : NULL;
    t->ending = p->depth.shares == 1 ? ending_of(m->epilogue, l->buffers) : (ending){0};
}

typedef struct job {
    const plan *plan;
    const launch *launch;
} job;

static real *task_scratch(const job *j, int task) {
    return (real *)j->launch->scratch + task * j->plan->task_size;
}

/* How many of a task's parts have been taken, in a cache line after its scratch memory. */
static atomic_llong *taken_from(const job *j, int task) {
    return (atomic_llong *)(void *)(task_scratch(j, task) + j->plan->blocks.scratch_size);
}

static int64_t take_part(const job *j, int owner, int64_t last) {
    if (!j->plan->neighbours) return last + 1;
    return atomic_fetch_add_explicit(taken_from(j, owner), 1, memory_order_relaxed);
}

static void run_parts_of(const job *j, int owner, workspace *w) {
    const plan *p = j->plan;
    range all =
        p->tasks == 1 ? (range){0, p->part_count} : split_range(p->part_count, 1, p->tasks, owner);
    part t = {0};
    for (int64_t i = take_part(j, owner, -1); i < all.count; i = take_part(j, owner, i)) {
        find_part(p, j->launch, all.start + i, &t);
        if (p->by_dots)
            run_by_dots(&t, p->problem.n);
        else
            SYMBOL(multiply_part)(&p->blocks, &t, w);
    }
}

static void run_task(void *arg, int task) {
    const job *j = arg;
    workspace w = {task_scratch(j, task), NULL};
    run_parts_of(j, task, &w);
    for (int i = 1; i <= j->plan->neighbours; i++) run_parts_of(j, (task + i) % j->plan->tasks, &w);
}

static void run(const void *params, const launch *l) {
    const plan *p = params;
    const matmul_problem *m = &p->problem;
    job j = {p, l};
    for (int task = 0; p->neighbours && task < p->tasks; task++)
        atomic_init(taken_from(&j, task), 0);
    parallel_run(p->tasks, run_task, &j);
    if (p->depth.shares == 1) return;
    partial_sums sums = {
        .out = result_layer(p, l, 0),
        .others = result_layer(p, l, 1),
        .count = m->batch * m->m * m->n,
        .other_count = p->depth.shares - 1,
        .step = p->layer_size,
        .ending = ending_of(m->epilogue, l->buffers),
    };
    SYMBOL(add_partial_sums)(&sums, p->tasks);
}

/* Where the result is written only once, a tile has read its own residual just before. */
static bool overwrites_residual(const void *params, int input, int output) {
    const plan *p = params;
    epilogue e = p->problem.epilogue;
    return e.residual != NO_RESIDUAL && input == product_inputs(e) - 1 && output == 0 &&
           !p->by_dots && p->depth.shares == 1 && works_in_registers(e.activation);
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

/* Dot products read along the depth, and short runs of memory are slow. */
static int64_t depth_unit(const plan *p) { return p->by_dots ? 64 * LINE_REALS : LINE_REALS; }

/* A long batch is shared out whole. A short one is cut so that the tasks get equal shares. */
static grid plan_shares(plan *p, int threads) {
    const matmul_problem *m = &p->problem;
    double cycles = multiply_cycles(m->m, m->n, m->k) + move_cycles((double)m->m * (double)m->n);
    int tasks = useful_threads((double)m->batch * cycles, threads);
    int wanted = m->batch / 8 >= tasks ? 1 : tasks / (int)common_divisor(m->batch, tasks);
    grid g = SYMBOL(choose_grid)((extent){m->m, m->n, m->k}, depth_unit(p), wanted);
    p->tasks = (int)min_i64(tasks, m->batch * g.rows * g.columns * g.depth);
    return g;
}

/* No piece is longer than `limit`, which is a multiple of `unit` or else a whole share. */
static bool cut(cuts *c, int64_t count, int64_t unit, int shares, int64_t limit, arena *a) {
    int64_t pieces = ceil_div(split_range(count, unit, shares, 0).count, limit);
    range *ranges = ARENA_NEW(a, range, shares * pieces);
    for (int64_t i = 0; ranges && i < shares * pieces; i++) {
        range share = split_range(count, unit, shares, i / pieces);
        ranges[i] = split_range(share.count, unit, pieces, i % pieces);
        ranges[i].start += share.start;
    }
    *c = (cuts){shares, pieces, ranges};
    return ranges;
}

static bool plan_parts(plan *p, grid g, arena *a) {
    enum { NEIGHBOURS = 3, WORTH_TAKING = 8 * FORK_CYCLES };
    const matmul_problem *m = &p->problem;
    extent most = largest_part((extent){m->m, m->n, m->k}, depth_unit(p), g);
    if (!p->by_dots) {
        if (!SYMBOL(plan_blocks)(&p->blocks, m, most, a)) return false;
        most = p->blocks.part;
    }
    if (!cut(&p->rows, m->m, TILE_ROWS, g.rows, most.rows, a) ||
        !cut(&p->columns, m->n, PANEL, g.columns, most.columns, a) ||
        !cut(&p->depth, m->k, depth_unit(p), g.depth, most.depth, a))
        return false;
    p->part_count = m->batch * g.rows * p->rows.pieces * g.columns * p->columns.pieces * g.depth;
    if (p->part_count > p->tasks &&
        multiply_cycles(most.rows, most.columns, most.depth) >= WORTH_TAKING)
        p->neighbours = (int)min_i64(NEIGHBOURS, p->tasks - 1);
    p->task_size = p->blocks.scratch_size + (p->neighbours ? LINE_REALS : 0);
    p->layer_size = round_up(m->batch * m->m * m->n, LINE_REALS);
    return true;
}

bool SYMBOL(prepare_matmul)(const matmul_problem *problem, int threads, arena *a, kernel *out) {
    plan *p = ARENA_NEW(a, plan, 1);
    if (!p) return false;
    normalise(p, *problem);
    p->by_dots = suits_dots(&p->problem);
    if (!plan_parts(p, plan_shares(p, threads), a)) return false;
    int64_t scratch = p->tasks * p->task_size + (p->depth.shares - 1) * p->layer_size;
    *out = (kernel){.name = "matmul",
                    .run = run,
                    .params = p,
                    .scratch_bytes = (size_t)scratch * sizeof(real),
                    .may_overwrite = overwrites_residual};
    return true;
}
