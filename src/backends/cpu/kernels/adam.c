/* Updates of the Adam family, in one pass over their arrays. The updates of a launch are laid end
 * to end in cache lines, and the tasks take equal shares of those. */
#include "backends/cpu/kernels/blocking.h"
#include "backends/cpu/kernels/variant.h"

enum {
    /* The root and the division, which all else overlaps with. */
    CYCLES_PER_VECTOR = 10,
    /* In elements. With four arrays at once, the processor's own prefetching falls behind. */
    PREFETCH_DISTANCE = 8 * LINE_REALS,
    /* The coefficients of ct_adamw. A loop that has just these keeps them in registers, and serves
     * any form with fewer too, since a factor of 1 changes nothing. */
    USUAL_FORM = 1 << ADAM_MEAN_KEPT | 1 << ADAM_MEAN_ADDED | 1 << ADAM_SQUARE_KEPT |
                 1 << ADAM_SQUARE_ADDED | 1 << ADAM_EPSILON | 1 << ADAM_RATE |
                 1 << ADAM_ROOT_FACTOR | 1 << ADAM_KEPT
};

typedef struct adam_params {
    adam_problem problem;
    int inputs; /* Of each update. */
    int tasks;
    int64_t lines; /* Of all updates. */
} adam_params;

typedef struct update {
    const real *in[ADAM_ARRAYS];
    real *out[ADAM_OUTPUTS];
    int64_t form;
    vec c[ADAM_COEFFICIENTS];
} update;

ALWAYS_INLINE vec times(const update *u, vec x, adam_coefficient c) {
    return adam_has(u->form, c) ? x * u->c[c] : x;
}

ALWAYS_INLINE vec over(const update *u, vec x, adam_coefficient c) {
    return adam_has(u->form, c) ? x / u->c[c] : x;
}

ALWAYS_INLINE vec plus_term(const update *u, vec x, vec p, adam_coefficient c) {
    return adam_has(u->form, c) ? x + p * u->c[c] : x;
}

/* All loads come before any store, so that any result may take the place of any array. */
ALWAYS_INLINE void update_lanes(const update *u, int64_t i, int lanes) {
    vec x[ADAM_ARRAYS];
    UNROLL
    for (int j = 0; j < ADAM_ARRAYS; j++) x[j] = vec_load_lanes(u->in[j] + i, lanes);
    vec p = x[ADAM_PARAMETER];
    vec g = times(u, over(u, x[ADAM_GRADIENT], ADAM_CLIP_DIVISOR), ADAM_CLIP_FACTOR);
    g = plus_term(u, g, p, ADAM_PENALTY);
    vec mean = times(u, x[ADAM_MEAN], ADAM_MEAN_KEPT) + times(u, g, ADAM_MEAN_ADDED);
    vec square = times(u, x[ADAM_SQUARE], ADAM_SQUARE_KEPT) +
                 times(u, times(u, g, ADAM_HALF_ADDED) * g, ADAM_SQUARE_ADDED);
    vec_store_lanes(u->out[ADAM_MEAN] + i, mean, lanes);
    vec_store_lanes(u->out[ADAM_SQUARE] + i, square, lanes);

    mean = times(u, times(u, over(u, mean, ADAM_MEAN_DIVISOR), ADAM_MEAN_FACTOR), ADAM_EARLY_RATE);
    vec root = vec_sqrt(over(u, times(u, square, ADAM_SQUARE_FACTOR), ADAM_SQUARE_DIVISOR));
    vec spread = over(u, times(u, root, ADAM_ROOT_FACTOR), ADAM_ROOT_DIVISOR) + u->c[ADAM_EPSILON];
    vec change = times(u, plus_term(u, mean / spread, p, ADAM_DECAY), ADAM_RATE);
    vec rest = plus_term(u, times(u, p, ADAM_KEPT), p, ADAM_LOST);
    vec_store_lanes(u->out[ADAM_PARAMETER] + i, rest + change, lanes);
}

/* `form` has at least the problem's coefficients. Subtractions become additions, which is exact. */
ALWAYS_INLINE void update_range(const adam_attrs *a, int64_t form, void *const *in,
                                void *const *out, range r) {
    update u;
    u.form = form;
    UNROLL
    for (int j = 0; j < ADAM_ARRAYS; j++) u.in[j] = *in++;
    UNROLL
    for (int j = 0; j < ADAM_OUTPUTS; j++) u.out[j] = out[j];
#pragma GCC unroll 32
    for (int j = 0; j < ADAM_COEFFICIENTS; j++)
        u.c[j] = vec_splat(adam_has(a->form & form, j) ? *(const real *)*in++ : 1);
    u.c[ADAM_LOST] = -u.c[ADAM_LOST];
    if (a->subtracts) u.c[ADAM_RATE] = -u.c[ADAM_RATE];

    int rest = (int)(r.count % LANES);
    int64_t end = r.start + r.count - rest;
    for (int64_t i = r.start; i < end; i += LANES) {
        UNROLL
        for (int j = 0; j < ADAM_ARRAYS; j++) __builtin_prefetch(u.in[j] + i + PREFETCH_DISTANCE);
        update_lanes(&u, i, LANES);
    }
    if (rest) update_lanes(&u, end, rest);
}

static void update_part(const adam_attrs *a, void *const *in, void *const *out, range r) {
    if (a->form & ~USUAL_FORM)
        update_range(a, a->form | USUAL_FORM, in, out, r);
    else
        update_range(a, USUAL_FORM, in, out, r);
}

typedef struct job {
    const adam_params *params;
    void *const *buffers;
} job;

static void run_task(void *arg, int index) {
    const job *j = arg;
    const adam_params *p = j->params;
    const adam_attrs *a = &p->problem.attrs;
    void *const *in = j->buffers, *const *out = in + a->updates * p->inputs;
    /* In lines, from the start of the present update. */
    int64_t from = part_start(p->lines, p->tasks, index),
            to = part_start(p->lines, p->tasks, index + 1);
    for (int64_t i = 0; to > 0; i++) {
        int64_t length = p->problem.lengths[i], start = max_i64(from, 0) * LINE_REALS;
        range r = {start, min_i64(length, to * LINE_REALS) - start};
        if (r.count > 0) update_part(a, in + i * p->inputs, out + i * ADAM_OUTPUTS, r);
        from -= ceil_div(length, LINE_REALS);
        to -= ceil_div(length, LINE_REALS);
    }
}

static void run(const void *params, const launch *l) {
    const adam_params *p = params;
    parallel_run(p->tasks, run_task, &(job){p, l->buffers});
}

/* Another update's arrays, or a coefficient, may be read at any time. */
static bool may_overwrite(const void *params, int input, int output) {
    int inputs = ((const adam_params *)params)->inputs;
    return input / inputs == output / ADAM_OUTPUTS && input % inputs < ADAM_ARRAYS;
}

bool SYMBOL(prepare_adam)(const adam_problem *problem, int threads, arena *a, kernel *out) {
    adam_params *p = ARENA_NEW(a, adam_params, 1);
    if (!p) return false;
    *p = (adam_params){*problem, .inputs = adam_input_count(problem->attrs.form)};
    for (int64_t i = 0; i < problem->attrs.updates; i++)
        p->lines += ceil_div(problem->lengths[i], LINE_REALS);
    int64_t vectors = p->lines * LINE_REALS / LANES;
    p->tasks = useful_threads((double)vectors * CYCLES_PER_VECTOR, threads);
    *out = (kernel){.name = "adam", .run = run, .params = p, .may_overwrite = may_overwrite};
    return true;
}
