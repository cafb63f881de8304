/* The forward pass of attention. A block of queries sweeps over the keys, and keeps a running peak
 * and total of each row's softmax. */
#include "backends/cpu/kernels/attention.h"
#include "backends/cpu/kernels/simd_math.h"

/* Until a sweep is over, a note holds the row's peak and total. */
static real peak_of(const real *x, int64_t count, real earlier) {
    vec peak = vec_splat(-INFINITY);
    mask nans = {0};
    for (int64_t j = 0; j < count; j += LANES) {
        vec v = vec_load(x + j);
        nans |= vec_is_nan(v);
        peak = vec_at_least(v, peak);
    }
    if (mask_any(nans)) return NAN;
    UNROLL
    for (int half = LANES / 2; half > 0; half /= 2)
        for (int i = 0; i < half; i++)
            peak[i] = peak[i] > peak[i + half] ? peak[i] : peak[i + half];
    return peak[0] > earlier ? peak[0] : earlier;
}

/* Turns scores into exponentials, and brings the row's sums so far to the same peak. */
static void exponentiate(const score_row *r, note *n, real *x, real *y) {
    int64_t count = r->keys.count;
    real peak = peak_of(x, count, n->shift), shift = peak == -INFINITY ? 0 : peak;
    if (r->keys.start && peak != n->shift) {
        real shrink = LIBM(exp)(n->shift - shift);
        n->inverse *= shrink;
        scale_row(y, r->tile->plan->p.value_depth, shrink);
    }
    vec total = vec_zero();
    for (int64_t j = 0; j < count; j += LANES) {
        vec e = vec_exp(vec_load(x + j) - shift);
        vec_store(x + j, e);
        total += e;
    }
    n->shift = peak;
    n->inverse += vec_sum(total);
}

static void attend_step(const tile *t, step s, panels keys, panels values, bool notes_are_final) {
    const attention_plan *plan = t->plan;
    const int64_t *y_rows = plan->written_rows[ATTENTION_Y] + s.row;
    real *scores = area_of(t, AREA_SCORES), *y = area_of(t, AREA_Y), factors[MOST_KEYS];
    note *notes = notes_of(t) + s.row;
    SYMBOL(multiply_step)(t, s, AREA_Q, plan->p.depth, keys, scores);
    for (int64_t i = 0; i < s.rows; i++) {
        score_row r = row_in(t, s, i);
        real *x = scores + i * SCORE_PITCH;
        SYMBOL(score)(&r, x);
        if (notes_are_final)
            SYMBOL(weigh)(&r, notes + i, x);
        else
            exponentiate(&r, notes + i, x, y + y_rows[i]);
        if (plan->p.attrs.dropout == 0) continue;
        SYMBOL(draw_dropout)(&r, factors);
        SYMBOL(apply_dropout)(&r, factors, x);
    }
    product p = {.rows = s.rows,
                 .columns = round_up(plan->p.value_depth, LANES),
                 .depth = s.keys,
                 .a = scores,
                 .a_rows = plan->score_rows,
                 .a_depth = plan->score_columns,
                 .b = values,
                 .c = y,
                 .c_rows = y_rows,
                 .accumulate = t->keys.start > 0};
    SYMBOL(multiply)(&p);
}

static void sweep(tile *t, int64_t reach, bool notes_are_final) {
    int64_t block = t->plan->key_block;
    for (int64_t start = 0; start < reach; start += block) {
        t->keys = (range){start, min_i64(block, reach - start)};
        panels keys =
            SYMBOL(pack_block)(t, ATTENTION_K, t->keys, true, area_of(t, AREA_K_TRANSPOSED));
        panels values = SYMBOL(pack_block)(t, ATTENTION_V, t->keys, false, area_of(t, AREA_V));
        for (step s = {0}; SYMBOL(next_step)(t, &s);)
            attend_step(t, s, keys, values, notes_are_final);
    }
}

/* Returns the block's longest reach. */
static int64_t start_notes(const tile *t) {
    const attention_plan *plan = t->plan;
    bool rows_differ = plan->p.attrs.causal || plan->p.operands[ATTENTION_MASK].pitch;
    int64_t reach = plan->p.keys, longest = 0;
    note *notes = notes_of(t);
    for (int64_t i = 0; i < t->queries.count; i++) {
        if (!t->wild && (!i || rows_differ)) reach = SYMBOL(find_reach)(t, t->queries.start + i);
        notes[i] = (note){-INFINITY, 0, (real)reach};
        longest = max_i64(longest, reach);
    }
    return longest;
}

/* Returns whether the sweep gave the row its due: a softmax, or zeros because it sees no key. */
static bool finish_note(note *n, attention_form form) {
    real peak = n->shift;
    if (isfinite(peak)) {
        n->inverse = 1 / n->inverse;
        return true;
    }
    bool is_zero = form == ATTENTION_CLEARS_NANS || (form == ATTENTION_OWN && peak < 0);
    bool spares = form == ATTENTION_SPARES_FINITE && peak > 0;
    n->shift = is_zero ? 0 : spares ? peak : NAN;
    n->inverse = form == ATTENTION_CLEARS_NANS ? 0 : 1;
    return is_zero && peak < 0;
}

static void write_rows(const tile *t) {
    int64_t width = t->plan->p.value_depth;
    for (int64_t i = 0; i < t->queries.count; i++) {
        const real *from = area_of(t, AREA_Y) + t->plan->written_rows[ATTENTION_Y][i];
        real *to = row_of(t, ATTENTION_Y, t->queries.start + i);
        real factor = t->wild ? 1 : notes_of(t)[i].inverse;
        for (int64_t j = 0; j < width; j += LANES)
            vec_store_lanes(to + j, vec_load(from + j) * factor, (int)min_i64(LANES, width - j));
    }
}

static void attend_block(tile *t, bool keys_are_tame) {
    const attention_problem *p = &t->plan->p;
    note *notes = notes_of(t);
    t->wild = !keys_are_tame || !SYMBOL(is_tame)(t, ATTENTION_Q, t->queries);
    SYMBOL(pack_block)(t, ATTENTION_Q, t->queries, false, area_of(t, AREA_Q));
    sweep(t, start_notes(t), false);
    for (int64_t i = 0; i < t->queries.count; i++)
        t->wild |= !finish_note(notes + i, (attention_form)p->attrs.form);
    if (t->wild) {
        for (int64_t i = 0; i < t->queries.count; i++) notes[i].reach = (real)(2 * p->keys);
        sweep(t, p->keys, true);
    }
    write_rows(t);
}

typedef struct job {
    const attention_plan *plan;
    const launch *launch;
} job;

static void run_task(void *arg, int task) {
    const job *j = arg;
    const attention_plan *plan = j->plan;
    tile t = {plan, j->launch->buffers, (real *)j->launch->scratch + task * plan->areas[AREAS],
              .head = -1};
    range items = split_range(plan->units * plan->parts, 1, plan->tasks, task);
    range keys = {0, plan->p.keys};
    bool tame = false;
    for (int64_t item = items.start; item < items.start + items.count; item++) {
        if (t.head != item / plan->parts) {
            SYMBOL(turn_to_head)(&t, item / plan->parts);
            tame = SYMBOL(is_tame)(&t, ATTENTION_K, keys) && SYMBOL(is_tame)(&t, ATTENTION_V, keys);
        }
        for (int64_t n = 0; (t.queries = block_of(plan, false, item % plan->parts, n)).count; n++)
            attend_block(&t, tame);
    }
}

void SYMBOL(attend)(const void *plan, const launch *l) {
    job j = {plan, l};
    parallel_run(j.plan->tasks, run_task, &j);
}
