/* The tile interpreter. It runs a fused loop a few thousand bytes at a time, each instruction as
 * one call of a vector loop, so that the values in between stay in the first-level cache. It needs
 * no compiler and no writable code.
 *
 * A tile is either part of one row, or several whole rows. So in a dense array it is one run of
 * memory, and instructions read and write it there without a copy. */
#ifndef COTAN_BACKENDS_CPU_TILE_H
#define COTAN_BACKENDS_CPU_TILE_H

#include "backends/cpu/cpu.h"
#include "backends/cpu/move.h"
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
    TILE_COMPOUND,   /* Calls `compound`. */
    TILE_ELEMENTS,   /* Calls the operator's plain function on each element. */
    TILE_SAME,       /* Is args[0]. */
    TILE_SPREAD,     /* Repeats args[0] along each row. */
    TILE_REDUCE,     /* Reduces rows that the tile holds whole. */
    TILE_ACCUMULATE, /* Adds the tile into totals, which are stored when they are complete. */
} tile_code;

/* What every tile reads comes first, so that it takes few cache lines. */
typedef struct tile_step {
    tile_code code;
    /* Where the value goes: to `access` in the launch's buffer, or if that is -1, to a register. */
    int buffer;
    size_t size;   /* Of an element. */
    int64_t start; /* The offset of `access`, and its innermost strides. */
    block_steps steps;
    size_t register_offset;

    bool reduced;
    uint8_t arg_count;
    uint8_t args[COMPOUND_MAX_ARGS];
    unsigned uniform; /* Which arguments are one element that stands for the whole tile. */
    vector_loop loop; /* For a reduction, the one that converts its totals. */
    compound_loop compound;

    loop_access access;
    bool hoisted; /* It is the same for all tiles, so a task runs it once, before them. */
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

/* Steps to run, in order. */
typedef struct step_list {
    int count;
    uint8_t steps[MAX_TILE_STEPS];
} step_list;

typedef struct tile_program {
    tile_axis rows, columns;
    loop_direction direction;
    bool accumulates;
    tile_step *steps;
    int count;
    int input_count;
    step_list per_task, per_tile; /* The first are the same for all tiles. */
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
void tile_join_compounds(tile_program *p, const cpu_level *level);
void tile_run(const void *params, const launch *l);

#endif
