/* The tile interpreter. It runs a fused loop a few thousand bytes at a time, each instruction as
 * one call of a vector loop, so that the values in between stay in the first-level cache. It needs
 * no compiler and no writable code.
 *
 * A tile is either part of one row, or several whole rows. So in a dense array it is one run of
 * memory, and instructions read and write it there without a copy. */
#ifndef COTAN_BACKENDS_CPU_TILE_H
#define COTAN_BACKENDS_CPU_TILE_H

#include "backends/cpu/cpu.h"
#include "codegen/loop.h"

enum { MAX_TILE_STEPS = UINT8_MAX + 1 };

typedef enum tile_code {
    TILE_SKIP,
    TILE_SCALAR,     /* Finds one element in memory, which stands for the whole loop. */
    TILE_POINT,      /* Finds the tile in memory. */
    TILE_GATHER,     /* Copies it from there. */
    TILE_SCATTER,    /* Copies args[0] to there. */
    TILE_INDEX,      /* Lists its offsets. */
    TILE_VECTOR,     /* Calls `loop`. */
    TILE_ELEMENTS,   /* Calls the operator's plain function on each element. */
    TILE_SAME,       /* Is args[0]. */
    TILE_SPREAD,     /* Repeats args[0] along each row. */
    TILE_REDUCE,     /* Reduces rows that the tile holds whole. */
    TILE_ACCUMULATE, /* Adds the tile into totals, which are stored when they are complete. */
} tile_code;

typedef struct tile_step {
    tile_code code;
    bool reduced;
    int arg_count;
    int args[LOOP_MAX_INPUTS];
    unsigned uniform; /* Which arguments are one element that stands for the whole tile. */
    vector_loop loop; /* For a reduction, the one that converts its totals. */

    /* Where the value goes: to `access` in the launch's buffer, or if that is -1, to a register. */
    int buffer;
    size_t register_offset;
    size_t size; /* Of an element. */
    loop_access access;

    const op_def *op;
    ct_dtype dtype;
    reduce_loop fold, merge; /* Of a tile into totals, and of totals into others. */
    size_t totals_offset;    /* In a task's scratch. */
    size_t partials_offset;  /* In the shared scratch. */
    int last_use;
} tile_step;

/* One of the two directions of a loop. */
typedef struct tile_axis {
    shape shape;
    int64_t length, tile; /* In positions. */
    int64_t tiles;
    int parts; /* How many ways the tasks split it. */
} tile_axis;

typedef struct tile_program {
    tile_axis rows, columns;
    loop_direction direction;
    bool accumulates;
    tile_step *steps;
    int count;
    int input_count;
    /* The steps that a tile runs, in order. The others are skipped, or are the same for all tiles.
     */
    uint8_t active[MAX_TILE_STEPS];
    int active_count;
    size_t task_bytes; /* The scratch holds this much for each task, then the shared part. */
} tile_program;

/* The axis along which totals accumulate, and the other one. */
static inline const tile_axis *inner_axis(const tile_program *p) {
    return p->direction == REDUCE_EACH_COLUMN ? &p->rows : &p->columns;
}
static inline const tile_axis *outer_axis(const tile_program *p) {
    return p->direction == REDUCE_EACH_COLUMN ? &p->columns : &p->rows;
}

bool tile_lower(const cpu_device *cpu, const ir_node *node, arena *a, kernel *out);
void tile_run(const void *params, const launch *l);

#endif
