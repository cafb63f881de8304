/* Packs a whole right operand ahead, for products that then read it as it lies. Each matrix of the
 * batch becomes panels of its full depth, a layout that suits any blocking. */
#include "backends/cpu/kernels/pack.h"
#include "backends/cpu/kernels/variant.h"

/* Panels are packed a few at a time, so that a plain b is read in runs of whole cache lines. */
enum { STRIP = 4 * PANEL };

typedef struct plan {
    matmul_problem problem;
    int tasks;
} plan;

typedef struct job {
    const plan *plan;
    const real *from;
    real *to;
} job;

static void run_task(void *arg, int task) {
    const job *j = arg;
    const matmul_problem *m = &j->plan->problem;
    int64_t strips = ceil_div(m->n, STRIP);
    range mine = split_range(m->batch * strips, 1, j->plan->tasks, task);
    panels layout = packed_panels(NULL, m->k, m->n);
    for (int64_t i = mine.start; i < mine.start + mine.count; i++) {
        int64_t item = i / strips, column = i % strips * STRIP;
        matrix from = matrix_from(right_matrix(m, j->from + item * m->k * m->n), 0, column);
        real *to = j->to + item * packed_size(m->k, m->n) + column / PANEL * layout.next;
        SYMBOL(pack_panels)(to, layout, from, m->k, min_i64(STRIP, m->n - column));
    }
}

static void run(const void *params, const launch *l) {
    const plan *p = params;
    parallel_run(p->tasks, run_task, &(job){p, l->buffers[0], l->buffers[1]});
}

int64_t SYMBOL(packed_right_size)(const matmul_problem *p) {
    return p->batch * packed_size(p->k, p->n);
}

bool SYMBOL(prepare_pack_right)(const matmul_problem *problem, int threads, arena *a, kernel *out) {
    plan *p = ARENA_NEW(a, plan, 1);
    if (!p) return false;
    double cycles = move_cycles(2 * (double)SYMBOL(packed_right_size)(problem));
    *p = (plan){*problem, useful_threads(cycles, threads)};
    *out = (kernel){.name = "pack_right", .run = run, .params = p};
    return true;
}
