/* Plans a pass of attention: its split over threads, its blocks and its scratch memory. */
#include "backends/cpu/kernels/attention.h"

#include "backends/cpu/kernels/variant.h"

static double cycles_of(const attention_problem *p) {
    int64_t depth = p->backward ? 3 * p->depth + 2 * p->value_depth : p->depth + p->value_depth;
    return (double)p->head_count * multiply_cycles(p->queries, p->keys, depth);
}

/* The fewest parts that keep the threads busy, or else those that come closest. */
static int64_t choose_parts(int64_t units, int64_t length, int threads) {
    enum { SHORTEST_PART = 4 * STRIP };
    static const double good_enough = 0.85;
    int64_t best = 1;
    double best_use = 0;
    for (int64_t parts = 1; parts <= length / SHORTEST_PART && best_use < good_enough; parts++) {
        double use = (double)(units * parts) / (double)round_up(units * parts, threads);
        if (use <= best_use) continue;
        best = parts;
        best_use = use;
    }
    return best;
}

/* Several parts get an even number of blocks each. */
static int64_t choose_block(int64_t length, int64_t limit, int64_t parts) {
    return round_up(even_block(ceil_div(length, parts > 1 ? 2 * parts : 1), limit, STRIP), STRIP);
}

static void split(attention_plan *plan, int threads) {
    const attention_problem *p = &plan->p;
    threads = useful_threads(cycles_of(p), threads);
    plan->units = p->head_count / (p->backward ? p->group : 1);
    plan->parts =
        choose_parts(plan->units, p->backward ? min_i64(p->queries, p->keys) : p->queries, threads);
    plan->tasks = (int)min_i64(threads, plan->units * plan->parts);
    /* The backward pass has twice as much to keep in L2. */
    plan->query_block = choose_block(p->queries, MOST_QUERIES / (1 + p->backward), plan->parts);
    plan->key_block = choose_block(p->keys, MOST_KEYS, p->backward ? plan->parts : 1);
}

static void lay_out_scratch(attention_plan *plan) {
    const attention_problem *p = &plan->p;
    int64_t queries = plan->query_block, keys = plan->key_block;
    int64_t depth = round_up(p->depth, PANEL), value_depth = round_up(p->value_depth, PANEL);
    int64_t sizes[AREAS] = {
        [AREA_Q] = queries * depth,
        [AREA_K] = p->backward ? keys * depth : 0,
        [AREA_K_TRANSPOSED] = round_up(keys, PANEL) * p->depth,
        [AREA_V] = round_up(keys, PANEL) * value_depth,
        [AREA_Y] = queries * value_depth,
        [AREA_SCORES] = (p->backward ? queries : MOST_STEP_ROWS) * SCORE_PITCH,
        [AREA_DSCORES] = p->backward ? queries * SCORE_PITCH : 0,
    };
    for (int i = 0; i < AREAS; i++)
        plan->areas[i + 1] = plan->areas[i] + round_up(sizes[i], LINE_REALS);
}

static const int64_t *multiples(arena *a, int64_t count, int64_t stride) {
    int64_t *offsets = ARENA_NEW(a, int64_t, count);
    for (int64_t i = 0; offsets && i < count; i++) offsets[i] = i * stride;
    return offsets;
}

static bool make_tables(attention_plan *plan, arena *a) {
    const attention_problem *p = &plan->p;
    int64_t rows = max_i64(plan->query_block, plan->key_block);
    if (!p->backward)
        plan->written_rows[ATTENTION_Y] = multiples(a, rows, round_up(p->value_depth, LANES));
    for (int i = ATTENTION_DQ; p->backward && i <= ATTENTION_DV; i++)
        plan->written_rows[i] = multiples(a, rows, plan->p.operands[i].pitch);
    plan->score_rows = multiples(a, plan->query_block, SCORE_PITCH);
    plan->score_columns = multiples(a, plan->key_block, 1);
    plan->packed_rows = multiples(a, plan->query_block, PANEL);

    int64_t depth = max_i64(p->depth, p->value_depth), *columns = ARENA_NEW(a, int64_t, depth);
    for (int64_t j = 0; columns && j < depth; j++)
        columns[j] = j / PANEL * PANEL * plan->query_block + j % PANEL;
    plan->packed_columns = columns;
    return !failed(&a->env->error);
}

bool SYMBOL(prepare_attention)(const attention_problem *p, int threads, arena *a, kernel *out) {
    attention_plan *plan = ARENA_NEW(a, attention_plan, 1);
    if (!plan) return false;
    plan->p = *p;
    plan->p.attrs.query_offset = max_i64(-p->queries, min_i64(p->attrs.query_offset, p->keys));
    if (p->attrs.form == ATTENTION_OWN) plan->p.attrs.fill = -INFINITY;
    split(plan, threads);
    lay_out_scratch(plan);

    size_t means = p->backward ? (size_t)(p->head_count * p->queries) : 0;
    *out = (kernel){.name = p->backward ? "attention_grad" : "attention",
                    .run = p->backward ? SYMBOL(attend_backward) : SYMBOL(attend),
                    .params = plan,
                    .scratch_bytes = (size_t)(plan->tasks * plan->areas[AREAS]) * sizeof(real) +
                                     means * sizeof(row_mean)};
    return make_tables(plan, a);
}
