/* The operands of a bf16 product, rounded and laid out as the instructions read them.
 *
 * A strip holds SIDE lines: rows of the left operand, or columns of the right one. For each step of
 * SIDE along the depth it has two squares of pairs, of LANES lines each. A left square is
 * [line, pair], and a right one [pair, line]. Zeros fill a last strip and a last step. */
#ifndef COTAN_BACKENDS_CPU_BF16_STRIPS_H
#define COTAN_BACKENDS_CPU_BF16_STRIPS_H

#include "backends/cpu/kernels/bf16/instructions.h"
#include "backends/cpu/kernels/pack.h"

enum { SIDE = 2 * LANES, STEP_SIZE = 2 * SQUARE, BF16_SIZE = sizeof(uint16_t) };

typedef enum operand_side { LEFT_OPERAND, RIGHT_OPERAND } operand_side;

/* In pairs. For a multiple of SIDE, it is also where that line's strip starts. */
static inline int64_t strips_size(int64_t depth, int64_t lines) {
    return ceil_div(lines, SIDE) * ceil_div(depth, SIDE) * STEP_SIZE;
}

/* The lines are the columns of `from`, so a left operand comes as its transpose. */
void SYMBOL(pack_strips)(real *to, operand_side side, matrix from, int64_t depth, int64_t lines);

#endif
