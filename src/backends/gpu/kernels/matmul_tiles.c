/* Products by tiles. A group has a tile of the result, and each of its threads keeps a few rows by
 * a few columns of that in registers. A step passes some terms of both factors through shared
 * memory, and the next step's are loaded while those are multiplied. */
#include "backends/gpu/kernels/matmul.h"

enum {
    STEP_BYTES = 64,   /* Of the terms of a step. */
    BLOCK_TERMS = 256, /* Sums are blocked, and these are added up on their own. */
    FEWEST_TERMS_IF_CUT = 128,
    GROUPS_PER_PROCESSOR = 2
};

typedef struct tile {
    int rows, columns;
    int own_rows, own_columns; /* Of a thread. */
} tile;

static const tile tiles[] = {
    {128, 64, 8, 4}, {64, 64, 4, 4},  {128, 32, 4, 4},
    {128, 16, 4, 2}, {16, 128, 2, 4}, {32, 32, 2, 2},
};

typedef struct tiling {
    tile tile;
    int64_t groups, part_terms;
    double time;
} tiling;

static int terms_of_a_step(const implicit_product *c) {
    return STEP_BYTES / (int)ct_dtype_size(c->ending.dtype);
}

static int64_t parts_for(const implicit_product *c, int64_t groups, int64_t processors) {
    if (2 * groups > processors) return 1;
    int64_t to_fill = processors * GROUPS_PER_PROCESSOR / groups;
    return max_i64(1, min_i64(to_fill, c->terms / FEWEST_TERMS_IF_CUT));
}

/* Times are in multiplications by one processor. */
static tiling tiling_by(const implicit_product *c, tile t, int processors) {
    enum { TIME_OF_A_LOAD = 32, TIME_OF_A_LAUNCH = 1 << 18 };
    int64_t groups = c->matrices * ceil_div(c->rows, t.rows) * ceil_div(c->columns, t.columns);
    int64_t parts = parts_for(c, groups, processors), step = terms_of_a_step(c);
    int64_t part_terms = ceil_div(c->terms, parts * step) * step;
    int of_a_term = t.rows * t.columns + TIME_OF_A_LOAD * (t.rows + t.columns);
    double time = (double)ceil_div(groups * parts, processors) * (double)part_terms * of_a_term;
    return (tiling){t, groups, part_terms, time + (parts > 1 ? TIME_OF_A_LAUNCH : 0)};
}

static tiling choose_tiling(const implicit_product *c, int processors) {
    tiling best = tiling_by(c, tiles[0], processors);
    for (size_t i = 1; i < COUNT_OF(tiles); i++) {
        tiling other = tiling_by(c, tiles[i], processors);
        if (other.time < best.time) best = other;
    }
    return best;
}

static void declare_tiling(source *s, const implicit_product *c, const tiling *t) {
    int step = terms_of_a_step(c);
    source_constant(s, "STEP", step);
    source_constant(s, "BLOCK", BLOCK_TERMS);
    source_constant(s, "ROWS", t->tile.rows);
    source_constant(s, "COLUMNS", t->tile.columns);
    source_constant(s, "OWN_ROWS", t->tile.own_rows);
    source_constant(s, "OWN_COLUMNS", t->tile.own_columns);
    source_constant(s, "ACROSS", t->tile.columns / t->tile.own_columns);
    source_constant(s, "A_LOADS", (int)groups_for((int64_t)t->tile.rows * step));
    source_constant(s, "B_LOADS", (int)groups_for((int64_t)t->tile.columns * step));
    source_number(s, "tiles_down", ceil_div(c->rows, t->tile.rows));
    source_number(s, "tiles_across", ceil_div(c->columns, t->tile.columns));
    source_number(s, "a_along_terms", c->a.along_terms);
    source_number(s, "b_along_terms", c->b.along_terms);
}

/* clang-format off */

/* The padding spreads a panel's terms over the banks, and keeps them aligned for wide reads. */
static const char head[] = CODE(
    SHARED T a_panel[STEP][ROWS + 4];
    SHARED T b_panel[STEP][COLUMNS + 4];
    const Index strip = GROUP / tiles_across, sheet = strip / tiles_down;
    const Index first_column = GROUP % tiles_across * COLUMNS, first_row = strip % tiles_down * ROWS;
    const Index matrix = sheet % matrices, part = parts == 1 ? 0 : sheet / matrices;
    const Index first = part * part_terms, end = MIN(first + part_terms, terms);
    const int down = LANE / ACROSS, across = LANE % ACROSS;
    T sums[OWN_ROWS][OWN_COLUMNS], totals[OWN_ROWS][OWN_COLUMNS];
    UNROLL for (int i = 0; i < OWN_ROWS; i++)
        UNROLL for (int j = 0; j < OWN_COLUMNS; j++) sums[i][j] = totals[i][j] = 0;
);

static const char multiply[] = CODE(
    if (start > first) {
        UNROLL for (int t = 0; t < STEP; t++) {
            T left[OWN_ROWS], right[OWN_COLUMNS];
            UNROLL for (int i = 0; i < OWN_ROWS; i++) left[i] = a_panel[t][down * OWN_ROWS + i];
            UNROLL for (int j = 0; j < OWN_COLUMNS; j++) right[j] = b_panel[t][across * OWN_COLUMNS + j];
            UNROLL for (int i = 0; i < OWN_ROWS; i++)
                UNROLL for (int j = 0; j < OWN_COLUMNS; j++) sums[i][j] = fma(left[i], right[j], sums[i][j]);
        }
    }
    if ((start - first) % BLOCK == 0) {
        UNROLL for (int i = 0; i < OWN_ROWS; i++)
            UNROLL for (int j = 0; j < OWN_COLUMNS; j++) {
                totals[i][j] += sums[i][j];
                sums[i][j] = 0;
            }
    }
);

/* clang-format on */

/* Opens a loop over a thread's share of a panel, with the term t and the row or column `slot`.
 * Neighbouring threads take neighbours in memory. */
static void open_panel(source *s, bool of_a) {
    const char *side = of_a ? "ROWS" : "COLUMNS";
    const char *along_terms = of_a ? "a_along_terms" : "b_along_terms";
    source_format(s, "UNROLL for (int i = 0; i < %s; i++) {\n", of_a ? "A_LOADS" : "B_LOADS");
    source_format(s, "const int item = i * GROUP_SIZE + LANE; if (item >= %s * STEP) continue;\n",
                  side);
    source_format(s, "const int t = %s ? item %% STEP : item / %s;\n", along_terms, side);
    source_format(s, "const int slot = %s ? item / STEP : item %% %s;\n", along_terms, side);
}

static void write_loads(const parted *p) {
    source *s = p->source;
    source_add(s, "T a_next[A_LOADS], b_next[B_LOADS];");
    open_panel(s, true);
    source_add(s, "const Index row = first_row + slot, term = start + t;");
    write_factor(p, &p->whole->a, "row < rows && term < end", "a_next[i]");
    source_add(s, "}");
    open_panel(s, false);
    source_add(s, "const Index column = first_column + slot, term = start + t;");
    write_factor(p, &p->whole->b, "column < columns && term < end", "b_next[i]");
    source_add(s, "}");
}

/* A thread's columns are ACROSS apart, so that neighbouring threads store neighbouring results. In
 * the panel they are put side by side. */
static void write_sharing(source *s) {
    source_add(s, "BARRIER();");
    open_panel(s, true);
    source_add(s, "a_panel[t][slot] = a_next[i]; }");
    open_panel(s, false);
    source_add(s, "b_panel[t][slot % ACROSS * OWN_COLUMNS + slot / ACROSS] = b_next[i]; }");
    source_add(s, "BARRIER();");
}

static void write_results(const parted *p) {
    source *s = p->source;
    source_add(s, "UNROLL for (int i = 0; i < OWN_ROWS; i++)");
    source_add(s, "UNROLL for (int j = 0; j < OWN_COLUMNS; j++) {");
    source_add(s, "const Index row = first_row + down * OWN_ROWS + i;");
    source_add(s, "const Index column = first_column + j * ACROSS + across;");
    source_add(s, "if (row >= rows || column >= columns) continue;");
    source_add(s, "T value = totals[i][j] + sums[i][j];");
    write_result(p);
    source_add(s, "}");
}

void add_tiles(lowering *l, const implicit_product *c) {
    tiling t = choose_tiling(c, l->gpu->runtime->processors);
    parted p = parted_begin(l, "tiles", c, t.part_terms);
    source *s = p.source;
    declare_tiling(s, c, &t);
    source_add(s, head);
    source_add(s, "for (Index start = first; start < end + STEP; start += STEP) {");
    write_loads(&p);
    source_add(s, multiply);
    write_sharing(s);
    source_add(s, "}");
    write_results(&p);
    parted_launch(&p, t.groups);
}
