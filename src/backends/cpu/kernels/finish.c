#include "backends/cpu/kernels/finish.h"

#include "backends/cpu/kernels/blocking.h"
#include "backends/cpu/kernels/simd_activations.h"
#include "base/parallel.h"

ALWAYS_INLINE void map(vec (*f)(vec), real *x, int64_t count) {
    for (; count >= LANES; count -= LANES, x += LANES) vec_store(x, f(vec_load(x)));
    if (count > 0) vec_store_part(x, f(vec_load_part(x, (int)count)), (int)count);
}

static void activate(real *x, int64_t count, activation f) {
    switch (f) {
    case ACTIVATION_NONE: break;
    case ACTIVATION_RELU: map(vec_relu, x, count); break;
    case ACTIVATION_TANH: map(vec_tanh, x, count); break;
    case ACTIVATION_GELU: map(vec_gelu, x, count); break;
    case ACTIVATION_GELU_TANH: map(vec_gelu_tanh, x, count); break;
    case ACTIVATION_SILU: map(vec_silu, x, count); break;
    }
}

static void add_into(real *restrict out, const real *restrict in, int64_t count) {
    for (int64_t i = 0; i < count; i++) out[i] += in[i];
}

void SYMBOL(finish)(real *x, int64_t count, const ending *e) {
    if (e->place == RESIDUAL_BEFORE) add_into(x, e->residual + (x - e->result), count);
    activate(x, count, e->activation);
    if (e->place == RESIDUAL_AFTER) add_into(x, e->residual + (x - e->result), count);
}

typedef struct job {
    const partial_sums *sums;
    int tasks;
} job;

static void add_task(void *arg, int task) {
    const job *j = arg;
    const partial_sums *s = j->sums;
    range part = split_range(s->count, LINE_REALS, j->tasks, task);
    for (int64_t other = 0; other < s->other_count; other++)
        add_into(s->out + part.start, s->others + other * s->step + part.start, part.count);
    SYMBOL(finish)(s->out + part.start, part.count, &s->ending);
}

void SYMBOL(add_partial_sums)(const partial_sums *s, int threads) {
    double cycles = move_cycles((double)s->count * (double)(s->other_count + 1));
    job j = {s, useful_threads(cycles, threads)};
    parallel_run(j.tasks, add_task, &j);
}
