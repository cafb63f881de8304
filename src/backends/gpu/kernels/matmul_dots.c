/* Products that are small or narrow, straight from memory. As in reduce.c, each result has some of
 * a group's threads, its lanes, which stride over its terms and then add their totals as a tree. */
#include "backends/gpu/kernels/matmul.h"

enum {
    AHEAD = 8, /* The terms that a thread loads before it uses any. */
    MOST_TERMS = 256,
    MOST_TERMS_IF_IDLE = 64, /* Halving fewer would not repay a second launch. */
    SECTOR = 8,              /* So many floats come from memory together. */
    GROUPS_PER_PROCESSOR = 4
};

typedef struct dots {
    int64_t results, lanes, groups, part_terms;
    bool along_terms; /* Neighbouring threads are lanes of one result. */
} dots;

/* More lanes fill the device and keep sums short, but leave less of a group to read neighbours. */
static int64_t choose_lanes(const dots *d, int64_t terms, int64_t enough_groups) {
    int64_t lanes = 1;
    for (; lanes < GROUP_SIZE && lanes < terms; lanes *= 2) {
        int64_t abreast = GROUP_SIZE / lanes;
        bool is_idle = 2 * ceil_div(d->results, abreast) <= enough_groups && terms > lanes * AHEAD;
        bool helps = is_idle || terms > lanes * MOST_TERMS;
        bool coalesces = d->along_terms && lanes < (terms > lanes * AHEAD ? WARP : SECTOR);
        bool has_room = d->along_terms || abreast / 2 >= min_i64(d->results, SECTOR);
        if (!coalesces && !(helps && has_room)) break;
    }
    return lanes;
}

static dots plan_dots(const implicit_product *c, int processors) {
    int64_t enough_groups = (int64_t)processors * GROUPS_PER_PROCESSOR;
    /* Neighbouring results share the other factor. */
    const factor *varying = c->columns > 1 ? &c->b : &c->a;
    dots d = {c->matrices * c->rows * c->columns, .along_terms = varying->along_terms};
    d.lanes = choose_lanes(&d, c->terms, enough_groups);
    d.groups = ceil_div(d.results, GROUP_SIZE / d.lanes);
    int64_t each = ceil_div(c->terms, d.lanes);
    int64_t parts = max_i64(ceil_div(each, MOST_TERMS),
                            min_i64(enough_groups / d.groups, ceil_div(each, MOST_TERMS_IF_IDLE)));
    d.part_terms = ceil_div(each, parts) * d.lanes;
    return d;
}

/* A thread past the last result takes no terms, but keeps the others company at the barriers. */
static void write_head(source *s, const implicit_product *c, const dots *d) {
    source_constant(s, "AHEAD", AHEAD);
    source_number(s, "lanes", d->lanes);
    source_number(s, "apart", d->along_terms ? 1 : GROUP_SIZE / d->lanes);
    source_number(s, "groups", d->groups);
    /* clang-format off */
    source_add(s, CODE(
        SHARED T tree[GROUP_SIZE];
        const Index part = parts == 1 ? 0 : GROUP / groups, first = part * part_terms;
        const Index lane = LANE / apart % lanes, own = apart == 1 ? LANE / lanes : LANE % apart;
        const Index result = (GROUP - part * groups) * (GROUP_SIZE / lanes) + own;
        const Index line = result / columns, column = result % columns;
        const Index end = line < matrices * rows ? MIN(first + part_terms, terms) : 0;
        T value = 0;
    ));
    /* clang-format on */
    source_add(s, c->interleaves ? "const Index row = line / matrices, matrix = line % matrices;"
                                 : "const Index matrix = line / rows, row = line % rows;");
}

static void write_sum(const parted *p) {
    source *s = p->source;
    source_add(s, "for (Index start = 0; start < part_terms; start += AHEAD * lanes) {");
    source_add(s, "T left[AHEAD], right[AHEAD]; UNROLL for (int i = 0; i < AHEAD; i++) {");
    source_add(s, "const Index term = first + start + i * lanes + lane;");
    write_factor(p, &p->whole->a, "term < end", "left[i]");
    write_factor(p, &p->whole->b, "term < end", "right[i]");
    source_add(s,
               "} UNROLL for (int i = 0; i < AHEAD; i++) value = fma(left[i], right[i], value); }");
}

void add_dots(lowering *l, const implicit_product *c) {
    dots d = plan_dots(c, l->gpu->runtime->processors);
    parted p = parted_begin(l, "dots", c, d.part_terms);
    write_head(p.source, c, &d);
    write_sum(&p);
    /* clang-format off */
    source_add(p.source, CODE(
        for (Index span = lanes / 2; span; span /= 2) {
            if (lane >= span && lane < 2 * span) tree[LANE] = value;
            BARRIER();
            if (lane < span) value += tree[LANE + span * apart];
        }
    ));
    /* clang-format on */
    source_add(p.source, "if (!lane && end) {");
    write_result(&p);
    source_add(p.source, "}");
    parted_launch(&p, d.groups);
}
