#include "backends/cpu/kernels/finish.h"

#include "backends/cpu/kernels/blocking.h"
#include "backends/cpu/kernels/simd_math.h"
#include "base/parallel.h"

ALWAYS_INLINE vec apply(activation f, vec v) {
    return f == ACTIVATION_TANH ? vec_tanh(v) : vec_relu(v);
}

void SYMBOL(activate)(real *x, int64_t count, activation f) {
    if (f == ACTIVATION_NONE) return;
    for (; count >= LANES; count -= LANES, x += LANES) vec_store(x, apply(f, vec_load(x)));
    if (count > 0) vec_store_part(x, apply(f, vec_load_part(x, (int)count)), (int)count);
}

typedef struct job {
    const partial_sums *sums;
    int tasks;
} job;

static void add_task(void *arg, int task) {
    const job *j = arg;
    const partial_sums *s = j->sums;
    range part = split_range(s->count, LINE_REALS, j->tasks, task);
    real *restrict out = s->out + part.start;
    for (int64_t other = 0; other < s->other_count; other++) {
        const real *restrict in = s->others + other * s->step + part.start;
        for (int64_t i = 0; i < part.count; i++) out[i] += in[i];
    }
    SYMBOL(activate)(out, part.count, s->activation);
}

void SYMBOL(add_partial_sums)(const partial_sums *s, int threads) {
    double cycles = move_cycles((double)s->count * (double)(s->other_count + 1));
    job j = {s, useful_threads(cycles, threads)};
    parallel_run(j.tasks, add_task, &j);
}
