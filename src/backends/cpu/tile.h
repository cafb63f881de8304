/* The tile interpreter. It runs a fused loop a few thousand bytes at a time, each step as one call
 * of a compiled loop, so that the values in between stay in the first-level cache. It needs no
 * compiler and no writable code.
 *
 * A tile is some rows of the same columns. Steps go through it in lines: rows, or several at a time
 * if they are short. They read a value where it is if each line of it is one run of memory or one
 * element, and write to an output if the whole tile is one run there. */
#ifndef COTAN_BACKENDS_CPU_TILE_H
#define COTAN_BACKENDS_CPU_TILE_H

#include "backends/cpu/cpu.h"
#include "backends/cpu/move.h"
#include "codegen/loop.h"

enum { MAX_TILE_STEPS = UINT8_MAX + 1 };

typedef enum tile_code {
    TILE_SKIP,
    TILE_POINT,      /* Is read where it is in memory. */
    TILE_GATHER,     /* Copies the tile from there. */
    TILE_SCATTER,    /* Copies args[0] to there. */
    TILE_INDEX,      /* Lists its offsets. */
    TILE_VECTOR,     /* Calls `loop`. */
    TILE_COMPOUND,   /* Calls `compound`. */
    TILE_ELEMENTS,   /* Calls the operator's plain function on each element. */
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
    int64_t pitch; /* From one row of the value to the next, in elements. */

    bool reduced;
    bool by_lines; /* Some argument is not flat. */
    uint8_t arg_count;
    uint8_t args[COMPOUND_MAX_ARGS];
    unsigned uniform; /* Which arguments have one element for each line. */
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

/* Steps, in order. */
typedef struct step_list {
    int count;
    uint8_t steps[MAX_TILE_STEPS];
} step_list;

typedef struct tile_program {
    tile_axis rows, columns;
    int64_t line_rows;
    loop_direction direction;
    bool accumulates;
    tile_step *steps;
    int count;
    int input_count;
    step_list in_memory; /* The values that move with the tile. */
    step_list per_tile, totals;
    int merge_tasks;   /* For the partial totals, if there are any. */
    size_t task_bytes; /* The scratch holds this much for each task, then the shared part. */
} tile_program;

/* The axis along which totals accumulate, and the other one. */
static inline const tile_axis *inner_axis(const tile_program *p) {
    return p->direction == REDUCE_EACH_COLUMN ? &p->rows : &p->columns;
}
static inline const tile_axis *outer_axis(const tile_program *p) {
    return p->direction == REDUCE_EACH_COLUMN ? &p->columns : &p->rows;
}

static inline bool is_constant(const layout *l) {
    for (int i = 0; i < MAX_RANK; i++)
        if (l->strides[i]) return false;
    return true;
}

/* How many elements the step has in each row of a tile. */
static inline int64_t width_of(const tile_program *p, const tile_step *s) {
    return s->reduced ? 1 : p->columns.tile;
}

/* Whether an argument is one run of memory for the whole tile, or one element. */
static inline bool is_flat(const tile_program *p, const tile_step *s, int arg) {
    return p->rows.tile == 1 ||
           p->steps[s->args[arg]].pitch == (s->uniform >> arg & 1 ? 0 : s->pitch);
}

bool tile_lower(const cpu_device *cpu, const ir_node *node, arena *a, kernel *out);
void tile_run(const void *params, const launch *l);

/* tile_split.c */
void tile_choose_tiles(tile_program *p, const loop *l);
void tile_choose_parts(tile_program *p, int threads);

/* tile_compound.c */
void tile_join_compounds(tile_program *p, const cpu_level *level);

/* tile_memory.c */
/* Gives the steps their registers and totals, and returns the size of the whole scratch. */
size_t tile_lay_out_scratch(tile_program *p);
bool tile_may_overwrite(const void *params, int input, int output);

#endif
