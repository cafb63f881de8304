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

/* The two share their exponential. */
ALWAYS_INLINE void map_both(vec (*f)(vec), vec (*slope_of)(vec), real *x, real *slope,
                            int64_t count) {
    for (int64_t i = 0; i < count; i += LANES) {
        int lanes = (int)min_i64(LANES, count - i);
        vec v = vec_load_lanes(x + i, lanes), value = f(v), rate = slope_of(v);
        vec_store_lanes(x + i, value, lanes);
        vec_store_lanes(slope + i, rate, lanes);
    }
}

static void activate_with_slope(real *x, real *slope, int64_t count, activation f) {
    if (f == ACTIVATION_GELU) map_both(vec_gelu, vec_gelu_slope, x, slope, count);
    if (f == ACTIVATION_GELU_TANH) map_both(vec_gelu_tanh, vec_gelu_tanh_slope, x, slope, count);
    if (f == ACTIVATION_SILU) map_both(vec_silu, vec_silu_slope, x, slope, count);
}

ALWAYS_INLINE void combine(vec (*f)(vec, vec), real *x, const real *other, int64_t count) {
    for (; count >= LANES; count -= LANES, x += LANES, other += LANES)
        vec_store(x, f(vec_load(x), vec_load(other)));
    int rest = (int)count;
    if (rest) vec_store_part(x, f(vec_load_part(x, rest), vec_load_part(other, rest)), rest);
}

static void add_into(real *out, const real *in, int64_t count) { combine(vec_add, out, in, count); }

void SYMBOL(finish)(real *x, int64_t count, const ending *e) {
    const real *residual = e->place == NO_RESIDUAL ? NULL : e->residual + (x - e->result);
    if (e->place == RESIDUAL_BEFORE) add_into(x, residual, count);
    if (e->slope)
        activate_with_slope(x, e->slope + (x - e->result), count, e->activation);
    else
        activate(x, count, e->activation);
    if (e->place == RESIDUAL_AFTER) add_into(x, residual, count);
    if (e->place == RESIDUAL_SCALES) combine(vec_mul_zero, x, residual, count);
    if (e->place == RESIDUAL_GATES) combine(vec_gated, x, residual, count);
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
