/* How a loop is split into tiles, and its tiles among tasks. */
#include "backends/cpu/tile.h"
#include "base/util.h"

enum {
    TILE_BYTES = 4096,
    /* A column's total is widened once for each tile, so tiles should have this many rows. */
    FOLDED_ROWS = 8,
    /* In elements times vector loops: a few times what it costs to start a thread's task. */
    WORK_PER_TASK = 1 << 15,
    /* An element through the operator's plain function, in the same unit. */
    PLAIN_COST = 32,
    /* A partial total, which is a double in another core's cache. */
    MERGE_COST = 8
};

static tile_axis make_axis(const shape *s, int64_t tile) {
    int64_t length = shape_count(s);
    tile = min_i64(length, max_i64(tile, 1));
    return (tile_axis){*s, length, tile, ceil_div(length, tile), 1};
}

/* A tile that divides the innermost of several axes has one stride in every array. This is the
 * largest such from `least` to `most`, or else `most`. */
static int64_t even_tile(const shape *s, int64_t least, int64_t most) {
    int64_t innermost = s->dims[s->rank - 1];
    for (int64_t tile = min_i64(most, innermost); s->rank > 1 && tile >= max_i64(least, 1); tile--)
        if (innermost % tile == 0) return tile;
    return most;
}

static int64_t columns_per_tile(const loop *l, int64_t positions) {
    enum { SHORTEST_RUN = 16 };
    if (l->uses_reductions) return INT64_MAX;
    int64_t longest = l->direction == REDUCE_EACH_COLUMN ? 4 * positions : 2 * positions;
    /* A row somewhat longer than a tile is better whole than with a small remainder. */
    int64_t most = shape_count(&l->columns) <= longest ? longest : positions;
    return even_tile(&l->columns, max_i64(SHORTEST_RUN, positions / 4 / shape_count(&l->rows)),
                     most);
}

static bool computes(const loop *l) {
    for (int i = 0; i < l->count; i++)
        if (l->instrs[i].code == LOOP_APPLY) return true;
    return false;
}

static int64_t rows_per_tile(const loop *l, const tile_axis *columns, int64_t positions) {
    /* The rows of a register are a whole tile's width apart. */
    if (columns->length % columns->tile) return 1;
    int64_t rows = positions / columns->tile;
    if (l->direction != REDUCE_EACH_COLUMN) return rows;
    int64_t room = computes(l) ? 4 * positions / columns->tile : FOLDED_ROWS;
    return max_i64(rows, min_i64(room, FOLDED_ROWS));
}

/* Whether lines of several rows would need a copy of some operand for each tile. */
static bool has_row_operands(const loop *l, const tile_axis *columns) {
    for (const loop_instr *instr = l->instrs; instr < l->instrs + l->count; instr++) {
        if (instr->code == LOOP_SPREAD) return true;
        if (instr->code != LOOP_LOAD || instr->reduced) continue;
        const layout *rows = &instr->access.rows;
        bool hoists =
            is_constant(rows) && (columns->tiles == 1 || is_constant(&instr->access.columns));
        if (!hoists && rows->strides[l->rows.rank - 1] != columns->tile) return true;
    }
    return false;
}

/* Lines are long, and whole vectors, unless that takes copies which cost more than short ones. */
static int64_t rows_per_line(const loop *l, const tile_axis *columns) {
    enum { SHORT_LINE = 32, LONG_LINE = 256 };
    int64_t rows = 1, width = columns->tile;
    if (width >= LONG_LINE || (width >= SHORT_LINE && has_row_operands(l, columns))) return 1;
    while (rows * width < LONG_LINE || rows * width % SHORT_LINE) rows *= 2;
    return rows;
}

void tile_choose_tiles(tile_program *p, const loop *l) {
    size_t widest = sizeof(float);
    for (int i = 0; i < l->count; i++) widest = max_size(widest, ct_dtype_size(l->instrs[i].dtype));
    int64_t positions = (int64_t)(TILE_BYTES / widest);
    p->columns = make_axis(&l->columns, columns_per_tile(l, positions));

    int64_t rows = rows_per_tile(l, &p->columns, positions);
    int64_t line = rows_per_line(l, &p->columns);
    if (rows > line) rows -= rows % line;
    p->rows = make_axis(&l->rows, even_tile(&l->rows, rows / 4 + 1, rows));
    p->line_rows = min_i64(line, p->rows.tile);
    p->direction = l->direction;
    p->accumulates = l->direction == REDUCE_EACH_COLUMN ||
                     (l->direction == REDUCE_EACH_ROW && p->columns.tiles > 1);
}

static int64_t step_cost(const tile_step *s) {
    switch (s->code) {
    case TILE_COMPOUND: return s->arg_count / 2;
    case TILE_ELEMENTS: return PLAIN_COST;
    default: return 1;
    }
}

static int tasks_for(int64_t work, int threads) {
    return (int)min_i64(threads, max_i64(work / WORK_PER_TASK, 1));
}

/* Splitting the outer axis is free. Splitting the inner one may leave partial totals to merge. */
void tile_choose_parts(tile_program *p, int threads) {
    int64_t cost = 0;
    for (int i = 0; i < p->per_tile.count; i++) cost += step_cost(&p->steps[p->per_tile.steps[i]]);
    int64_t tasks = tasks_for(p->rows.length * p->columns.length * cost, threads);
    bool by_column = p->direction == REDUCE_EACH_COLUMN;
    tile_axis *outer = by_column ? &p->columns : &p->rows,
              *inner = by_column ? &p->rows : &p->columns;
    if (outer->tiles >= 4 * tasks || outer->tiles >= inner->tiles)
        outer->parts = (int)min_i64(tasks, outer->tiles);
    inner->parts = (int)min_i64(tasks / outer->parts, inner->tiles);

    int64_t partials = inner->parts > 1 ? inner->parts * outer->length * p->totals.count : 0;
    if (partials)
        p->merge_tasks = (int)min_i64(tasks_for(partials * MERGE_COST, threads), outer->length);
}
