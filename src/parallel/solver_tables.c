/* The passes of an elimination: they fill the tables, and read answers from them. */
#include "parallel/solver_parts.h"

#include <math.h>

static double lesser(double a, double b) { return b < a ? b : a; }

/* Where a term's values begin, for these options of its first `fixed` sites. */
static const double *values_at(const site_graph *g, const cost_term *t, const uint8_t *options,
                               int fixed) {
    int at = 0;
    for (int i = 0; i < t->width; i++)
        at = at * g->sites[t->scope[i]].options + (i < fixed ? options[t->scope[i]] : 0);
    return t->values + at;
}

/* A walk over all options of a part's sites. */
typedef struct part_walk {
    const elimination *el;
    const bucket_part *part;
    int options; /* Of the bucket's site. */
    /* If there is no next entry of the output, the walk finds each option's least sum instead. */
    double *entry, least[MOST_OPTIONS];
} part_walk;

/* Sets `rows` to `row` plus the inputs whose last site but one is `last`, or that have no such site
 * if it is -1. Each input is thus added as early as it can be, and from one run of memory. */
static void add_inputs(const part_walk *w, int last, int count, const double *row, double *rows) {
    int size = count * w->options;
    for (int i = 0; i < size; i++) rows[i] = i < w->options ? row[i] : rows[i - w->options];
    for (const cost_term *t = w->part->inputs; t; t = t->next) {
        if ((t->width > 1 ? t->scope[t->width - 2] : -1) != last) continue;
        const double *values = values_at(w->el->graph, t, w->el->scratch, t->width - 2);
        for (int i = 0; i < size; i++) rows[i] += values[i];
    }
}

static void finish_row(part_walk *w, const double *row) {
    if (!w->entry) {
        for (int o = 0; o < w->options; o++) w->least[o] = lesser(w->least[o], row[o]);
        return;
    }
    double least = INFINITY;
    for (int o = 0; o < w->options; o++) least = lesser(least, row[o]);
    *w->entry++ = least;
}

/* `row` has the sums so far, for each option of the bucket's site. */
static void walk_from(part_walk *w, int depth, const double *row) {
    int at = w->part->output.scope[depth], count = w->el->graph->sites[at].options;
    bool deepest = depth + 1 == w->part->output.width;
    double rows[MOST_OPTIONS * MOST_OPTIONS], *next = rows;
    add_inputs(w, at, count, row, rows);
    for (int o = 0; o < count; o++, next += w->options) {
        w->el->scratch[at] = (uint8_t)o;
        if (deepest)
            finish_row(w, next);
        else
            walk_from(w, depth + 1, next);
    }
}

static void walk_part(part_walk *w, const double *own) {
    double row[MOST_OPTIONS];
    add_inputs(w, -1, 1, own, row);
    if (w->part->output.width)
        walk_from(w, 0, row);
    else
        finish_row(w, row);
}

static void fill_part(const elimination *el, const bucket_part *part, int at, const double *own) {
    walk_part(&(part_walk){el, part, el->graph->sites[at].options, part->output.values, {0}}, own);
}

/* The parts of a split bucket each choose an option for its site. They disagree less, and the bound
 * is tighter, if costs first move among them until all have the same least sum for each option. */
static void fill_split(const elimination *el, int at) {
    const site_bucket *b = &el->buckets[at];
    int options = el->graph->sites[at].options, parts = 0;
    double total[MOST_OPTIONS] = {0}, own[MOST_OPTIONS] = {0};
    for (bucket_part *part = b->parts; part; part = part->next, parts++) {
        part_walk w = {el, part, options, NULL, {0}};
        for (int o = 0; o < options; o++) w.least[o] = INFINITY;
        walk_part(&w, own);
        for (int o = 0; o < options; o++) total[o] += part->least[o] = w.least[o];
    }
    for (const bucket_part *part = b->parts; part; part = part->next) {
        for (int o = 0; o < options; o++) own[o] = (b->own[o] + total[o]) / parts - part->least[o];
        fill_part(el, part, at, own);
    }
}

static void fill_held(const elimination *el, int at, int option) {
    double own[MOST_OPTIONS];
    for (int o = 0; o < MOST_OPTIONS; o++) own[o] = o == option ? 0 : INFINITY;
    for (const bucket_part *part = el->buckets[at].parts; part; part = part->next)
        fill_part(el, part, at, own);
}

/* The sum of a bucket's terms for each option, given the options of the sites that go later. */
static void bucket_sums(const elimination *el, int at, const uint8_t *options, double *out) {
    const site_bucket *b = &el->buckets[at];
    int count = el->graph->sites[at].options;
    for (int o = 0; o < MOST_OPTIONS; o++) out[o] = b->own[o];
    for (const bucket_part *part = b->parts; part; part = part->next)
        for (const cost_term *t = part->inputs; t; t = t->next) {
            const double *values = values_at(el->graph, t, options, t->width - 1);
            for (int o = 0; o < count; o++) out[o] += values[o];
        }
}

static void choose_option(const elimination *el, int at, uint8_t *options) {
    const site *s = &el->graph->sites[at];
    double sums[MOST_OPTIONS];
    bucket_sums(el, at, options, sums);
    int best = s->guess;
    for (int o = 0; o < s->options; o++)
        if (clearly_less(sums[o], sums[best])) best = o;
    options[at] = (uint8_t)best;
}

static bool is_split(const elimination *el, int at) { return el->buckets[at].parts->next != NULL; }

void elimination_price(elimination *el, double price, const answer *ceiling) {
    for (int i = 0; i < el->graph->count; i++) {
        const site *s = &el->graph->sites[i];
        double most = ceiling ? s->memory[ceiling->options[i]] : INFINITY;
        for (int o = 0; o < s->options; o++)
            el->buckets[i].own[o] =
                s->memory[o] > most ? FORBIDDEN : s->cost[o] + price * s->memory[o];
    }
}

double eliminate_freely(elimination *el, answer *out) {
    double bound = 0;
    for (int i = 0; i < el->graph->count; i++) {
        int at = el->order[i];
        const site_bucket *b = &el->buckets[at];
        if (is_split(el, at))
            fill_split(el, at);
        else
            fill_part(el, b->parts, at, b->own);
        for (const bucket_part *part = b->parts; part; part = part->next)
            if (!part->output.width) bound += part->output.values[0];
    }
    for (int i = el->graph->count - 1; i >= 0; i--) choose_option(el, el->order[i], out->options);
    answer_add_up(el->graph, out);
    return bound;
}

void eliminate_around(elimination *el, answer *x) {
    for (int i = 0; i < el->graph->count; i++) {
        int at = el->order[i];
        if (is_split(el, at))
            fill_held(el, at, x->options[at]);
        else
            fill_part(el, el->buckets[at].parts, at, el->buckets[at].own);
    }
    for (int i = el->graph->count - 1; i >= 0; i--)
        if (!is_split(el, el->order[i])) choose_option(el, el->order[i], x->options);
    answer_add_up(el->graph, x);
}

void elimination_regrets(const elimination *el, int at, const uint8_t *options, double *out) {
    double promised = 0;
    for (const bucket_part *part = el->buckets[at].parts; part; part = part->next)
        promised += *values_at(el->graph, &part->output, options, part->output.width);
    bucket_sums(el, at, options, out);
    for (int o = 0; o < el->graph->sites[at].options; o++) out[o] -= promised;
}
