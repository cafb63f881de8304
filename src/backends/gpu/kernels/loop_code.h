/* A loop's instructions as statements, for the two kinds of kernel that run them. Instruction i
 * gives the value v<i>. The code expects the Index values `row` and `column`. */
#ifndef COTAN_BACKENDS_GPU_KERNELS_LOOP_CODE_H
#define COTAN_BACKENDS_GPU_KERNELS_LOOP_CODE_H

#include "backends/gpu/lowering.h"
#include "codegen/loop.h"

typedef struct loop_writer {
    lowering *lowering;
    const loop *loop;
    const place *inputs, *outputs; /* By an instruction's `buffer`. */
    source *source;
    const char **offsets; /* For each instruction that has an access, once it is needed. */
    int numbers;
    bool lacks_formula;
} loop_writer;

static inline int64_t position_count(const loop *l) {
    return shape_count(&l->rows) * shape_count(&l->columns);
}

/* Begins the source, and declares the buffers. False if memory is short. */
bool writer_begin(loop_writer *w, const char *stem);
/* The element that a load or a store has at this position. */
const char *element_at(loop_writer *w, int instr);
/* Declares an instruction's value, or does its store. Not for a reduction. */
void write_instr(loop_writer *w, int instr);

/* reduce.c: adds the launches of a loop that has reductions. False as for `lacks_formula`. */
bool add_reducing_loop(lowering *l, const loop *code, const place *inputs, const place *outputs);

#endif
