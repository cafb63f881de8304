#include "backends/cpu/kernels/blocking.h"

/* The time that the largest part takes. It reads the left operand, reads and packs the right one,
 * and writes its result. */
static double grid_cycles(extent whole, int64_t depth_unit, grid g) {
    extent most = largest_part(whole, depth_unit, g);
    int64_t rows = most.rows, columns = most.columns, depth = most.depth;
    double result = (double)rows * (double)columns;
    double cycles = multiply_cycles(rows, columns, depth) +
                    move_cycles((double)(rows + 2 * columns) * (double)depth + result);
    /* Neighbours in a row of the result, or of b, prefetch each other's cache lines. */
    if (g.columns > 1) cycles += move_cycles((double)(rows + depth) * 4 * LINE_REALS);
    return g.depth > 1 ? cycles + move_cycles(2 * result) + FORK_CYCLES / 2.0 : cycles;
}

grid SYMBOL(choose_grid)(extent whole, int64_t depth_unit, int parts) {
    grid best = {1, 1, 1};
    if (parts == 1) return best;
    double least = INFINITY;
    int64_t tiles = ceil_div(whole.rows, TILE_ROWS), panel_count = ceil_div(whole.columns, PANEL);
    int64_t depth_units = ceil_div(whole.depth, depth_unit);
    for (int rows = 1; rows <= parts && rows <= tiles; rows++) {
        for (int columns = 1; rows * columns <= parts && columns <= panel_count; columns++) {
            grid g = {rows, columns, (int)min_i64(parts / (rows * columns), depth_units)};
            double cycles = grid_cycles(whole, depth_unit, g);
            if (cycles >= least) continue;
            best = g;
            least = cycles;
        }
    }
    return best;
}
