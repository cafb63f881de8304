/* The backward pass of attention. Each tile computes its weights again from the notes, and adds to
 * the gradients of its queries and its keys.
 *
 * A unit that is cut into parts takes as many rounds. In each, a part of the keys meets another
 * part of the queries, so no two tasks write the same rows and none needs sums of its own. */
#include "backends/cpu/kernels/attention.h"

typedef struct job {
    const attention_plan *plan;
    const launch *launch;
    int64_t round;
} job;

typedef struct backward {
    tile t;
    row_mean *all_means;
    panels q, dy, k, k_transposed, v_transposed;
} backward;

static row_mean *means_of(const backward *b) {
    return b->all_means + b->t.head * b->t.plan->p.queries + b->t.queries.start;
}

/* Then a row's mean is found on the way. */
static bool has_whole_rows(const attention_plan *plan) { return plan->key_block >= plan->p.keys; }

static void pack_queries(backward *b) {
    const tile *t = &b->t;
    b->q = SYMBOL(pack_block)(t, ATTENTION_Q, t->queries, false, area_of(t, AREA_Q));
    b->dy = SYMBOL(pack_block)(t, ATTENTION_DY, t->queries, false, area_of(t, AREA_Y));
}

static void pack_keys(backward *b) {
    const tile *t = &b->t;
    b->k = SYMBOL(pack_block)(t, ATTENTION_K, t->keys, false, area_of(t, AREA_K));
    b->k_transposed =
        SYMBOL(pack_block)(t, ATTENTION_K, t->keys, true, area_of(t, AREA_K_TRANSPOSED));
    b->v_transposed = SYMBOL(pack_block)(t, ATTENTION_V, t->keys, true, area_of(t, AREA_V));
}

static real *scores_at(const tile *t, area a, int64_t row) {
    return area_of(t, a) + row * SCORE_PITCH;
}

static void multiply_scores(const backward *b, step s) {
    const tile *t = &b->t;
    const attention_problem *p = &t->plan->p;
    real *scores = scores_at(t, AREA_SCORES, s.row), *dscores = scores_at(t, AREA_DSCORES, s.row);
    SYMBOL(multiply_step)(t, s, AREA_Q, p->depth, b->k_transposed, scores);
    SYMBOL(multiply_step)(t, s, AREA_Y, p->value_depth, b->v_transposed, dscores);
}

/* Turns a row of each of those products into the softmax and its cotangent. */
static void weigh_row(const score_row *r, real *x, real *dx, real *factors) {
    const note *n = (const note *)r->tile->starts[ATTENTION_NOTES] + r->query;
    SYMBOL(score)(r, x);
    SYMBOL(weigh)(r, n, x);
    fill_row(dx, n->inverse == 0 ? 0 : r->keys.count, r->keys.count, 0);
    if (r->tile->plan->p.attrs.dropout == 0) return;
    SYMBOL(draw_dropout)(r, factors);
    SYMBOL(apply_dropout)(r, factors, dx);
}

static real weighted_sum(const real *x, const real *dx, int64_t count) {
    vec sum = vec_zero();
    for (int64_t j = 0; j < count; j += LANES)
        sum += vec_mul_zero(vec_load(dx + j), vec_load(x + j));
    return vec_sum(sum);
}

/* Leaves the weights, and the cotangents of the products of the query and the keys. */
static void pull_back_row(const score_row *r, real *x, real *dx, real mean) {
    const tile *t = r->tile;
    const attention_attrs *attrs = &t->plan->p.attrs;
    int64_t count = r->keys.count;
    real factors[MOST_KEYS];
    weigh_row(r, x, dx, factors);
    if (has_whole_rows(t->plan)) mean = weighted_sum(x, dx, count);
    for (int64_t j = 0; j < count; j += LANES)
        vec_store(dx + j, vec_mul_zero(vec_load(dx + j) - mean, vec_load(x + j)));
    if (t->starts[ATTENTION_DSCORES])
        memcpy(row_of(t, ATTENTION_DSCORES, r->query) + r->keys.start, dx,
               (size_t)count * sizeof *dx);
    if (attrs->form != ATTENTION_OWN) SYMBOL(hide)(r, dx, 0);
    if (attrs->scale != 1) scale_row(dx, count, (real)attrs->scale);
    if (attrs->dropout > 0) SYMBOL(apply_dropout)(r, factors, x);
}

/* Adds a block of the scores' area, or its transpose, times `right` to rows of a gradient. */
static void add_product(const tile *t, attention_operand gradient, area left, range queries,
                        range keys, panels right) {
    if (!t->starts[gradient] || !keys.count) return;
    const attention_plan *plan = t->plan;
    bool per_key = is_per_key(gradient);
    right.data += (per_key ? queries.start : keys.start) * right.pitch;
    int64_t first = per_key ? t->keys.start + keys.start : t->queries.start + queries.start;
    product p = {.rows = per_key ? keys.count : queries.count,
                 .columns = width_of(&plan->p, gradient),
                 .depth = per_key ? queries.count : keys.count,
                 .a = scores_at(t, left, queries.start) + keys.start,
                 .a_rows = per_key ? plan->score_columns : plan->score_rows,
                 .a_depth = per_key ? plan->score_rows : plan->score_columns,
                 .b = right,
                 .c = row_of(t, gradient, first),
                 .c_rows = plan->written_rows[gradient],
                 .accumulate = true};
    SYMBOL(multiply)(&p);
}

static void pull_back_tile(const backward *b) {
    const tile *t = &b->t;
    for (step s = {0}; SYMBOL(next_step)(t, &s);) {
        multiply_scores(b, s);
        for (int64_t i = 0, row = s.row; i < s.rows; i++, row++) {
            score_row r = row_in(t, s, i);
            pull_back_row(&r, scores_at(t, AREA_SCORES, row), scores_at(t, AREA_DSCORES, row),
                          means_of(b)[row].value);
        }
        add_product(t, ATTENTION_DQ, AREA_DSCORES, (range){s.row, s.rows}, (range){0, s.keys},
                    b->k);
    }
    /* The keys that a step is the first to take are taken by all rows from there on. */
    int64_t done = 0;
    for (step s = {0}; done < t->keys.count && SYMBOL(next_step)(t, &s); done = s.keys) {
        range queries = {s.row, t->queries.count - s.row}, keys = {done, s.keys - done};
        add_product(t, ATTENTION_DV, AREA_SCORES, queries, keys, b->dy);
        add_product(t, ATTENTION_DK, AREA_DSCORES, queries, keys, b->q);
    }
}

/* A row's mean is also dy times y. Taken from the diagonal of a product, that is rounded as the
 * cotangents are, so a key with all the weight cancels exactly. */
static void find_means_from_y(const backward *b) {
    const tile *t = &b->t;
    real *products = area_of(t, AREA_SCORES);
    SYMBOL(pack_block)(t, ATTENTION_DY, t->queries, false, area_of(t, AREA_Y));
    for (int64_t row = 0; row < t->queries.count; row += STRIP) {
        int64_t rows = min_i64(STRIP, t->queries.count - row);
        panels y = SYMBOL(pack_block)(t, ATTENTION_Y, (range){t->queries.start + row, rows}, true,
                                      area_of(t, AREA_V));
        step square = {row, rows, rows};
        SYMBOL(multiply_step)(t, square, AREA_Y, t->plan->p.value_depth, y, products);
        for (int64_t i = 0; i < rows; i++)
            means_of(b)[row + i].value = products[i * SCORE_PITCH + i];
    }
}

static void find_means_by_a_sweep(backward *b) {
    tile *t = &b->t;
    int64_t keys = t->plan->p.keys, block = t->plan->key_block;
    step all = {0, t->queries.count, 0};
    real factors[MOST_KEYS];
    pack_queries(b);
    for (int64_t start = 0; start < keys; start += block) {
        all.keys = min_i64(block, keys - start);
        t->keys = (range){start, all.keys};
        pack_keys(b);
        multiply_scores(b, all);
        for (int64_t i = 0; i < all.rows; i++) {
            score_row r = row_in(t, all, i);
            real *x = scores_at(t, AREA_SCORES, i), *dx = scores_at(t, AREA_DSCORES, i);
            weigh_row(&r, x, dx, factors);
            means_of(b)[i].value += weighted_sum(x, dx, all.keys);
        }
    }
}

static void find_means(backward *b) {
    tile *t = &b->t;
    bool wild = !SYMBOL(is_tame)(t, ATTENTION_DY, t->queries);
    for (int64_t i = 0; i < t->queries.count; i++)
        wild |= notes_of(t)[i].reach > (real)t->plan->p.keys;
    for (int64_t i = 0; i < t->queries.count; i++) means_of(b)[i] = (row_mean){0, wild};
    if (has_whole_rows(t->plan)) return;
    if (wild)
        find_means_by_a_sweep(b);
    else
        find_means_from_y(b);
}

static void clear_rows(const tile *t, attention_operand gradient, range rows) {
    const attention_problem *p = &t->plan->p;
    int64_t width = gradient == ATTENTION_DSCORES ? p->keys : width_of(p, gradient);
    for (int64_t i = 0; t->starts[gradient] && i < rows.count; i++)
        memset(row_of(t, gradient, rows.start + i), 0, (size_t)width * sizeof(real));
}

static void apply_factor(const tile *t, attention_operand gradient, range rows) {
    real factor = (real)t->plan->p.operands[gradient].factor;
    int64_t width = width_of(&t->plan->p, gradient);
    for (int64_t i = 0; t->starts[gradient] && factor != 1 && i < rows.count; i++) {
        real *x = row_of(t, gradient, rows.start + i);
        for (int64_t j = 0; j < width; j++) x[j] *= factor;
    }
}

/* Visits the blocks of a part of the queries, in each head of a unit. */
static void each_query_block(backward *b, int64_t unit, int64_t part, void (*visit)(backward *)) {
    tile *t = &b->t;
    for (int64_t head = unit * t->plan->p.group; head < (unit + 1) * t->plan->p.group; head++) {
        if (t->head != head) SYMBOL(turn_to_head)(t, head);
        for (int64_t n = 0; (t->queries = block_of(t->plan, false, part, n)).count; n++) visit(b);
    }
}

static void start_queries(backward *b) {
    find_means(b);
    clear_rows(&b->t, ATTENTION_DQ, b->t.queries);
    clear_rows(&b->t, ATTENTION_DSCORES, b->t.queries);
}

static void meet_keys(backward *b) {
    b->t.wild = means_of(b)->wild;
    if (!SYMBOL(next_step)(&b->t, &(step){0})) return;
    if (!b->k.data) pack_keys(b);
    pack_queries(b);
    pull_back_tile(b);
}

static void finish_queries(backward *b) { apply_factor(&b->t, ATTENTION_DQ, b->t.queries); }

static void run_part(backward *b, int64_t unit, int64_t part, int64_t round) {
    tile *t = &b->t;
    int64_t parts = t->plan->parts, query_part = (part + round) % parts;
    if (!round) each_query_block(b, unit, query_part, start_queries);
    for (int64_t n = 0; (t->keys = block_of(t->plan, true, part, n)).count; n++) {
        if (t->head / t->plan->p.group != unit) SYMBOL(turn_to_head)(t, unit * t->plan->p.group);
        for (attention_operand i = ATTENTION_DK; !round && i <= ATTENTION_DV; i++)
            clear_rows(t, i, t->keys);
        b->k.data = NULL;
        each_query_block(b, unit, query_part, meet_keys);
        for (attention_operand i = ATTENTION_DK; round == parts - 1 && i <= ATTENTION_DV; i++)
            apply_factor(t, i, t->keys);
    }
    if (round == parts - 1) each_query_block(b, unit, query_part, finish_queries);
}

static void run_task(void *arg, int task) {
    const job *j = arg;
    const attention_plan *plan = j->plan;
    real *scratch = j->launch->scratch;
    backward b = {{plan, j->launch->buffers, scratch + task * plan->areas[AREAS], .head = 0},
                  .all_means = (row_mean *)(scratch + plan->tasks * plan->areas[AREAS])};
    SYMBOL(turn_to_head)(&b.t, 0);
    range items = split_range(plan->units * plan->parts, 1, plan->tasks, task);
    for (int64_t item = items.start; item < items.start + items.count; item++)
        run_part(&b, item / plan->parts, item % plan->parts, j->round);
}

void SYMBOL(attend_backward)(const void *plan, const launch *l) {
    job j = {plan, l, 0};
    for (; j.round < j.plan->parts; j.round++) parallel_run(j.plan->tasks, run_task, &j);
}
