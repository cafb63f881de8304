/* The gradient of a pooled lookup has a row for each id, but those are copies of a few. Seeing that
 * lets a kernel read the few, so that the many are never made. */
#ifndef COTAN_PASSES_SPREAD_H
#define COTAN_PASSES_SPREAD_H

#include "ops/row_fusions.h"

/* Rows as the terms of device/rows.h. A NULL source is a failure. */
typedef struct spread {
    ir_value *source, *origins, *weights;
    row_weighting weighting;
} spread;

/* For rows that can be terms. What it adds at `at` may partly be dead. */
spread spread_of(ir_builder at, ir_value *rows);
/* An op_pooled_take of this many sums. `bags` is NULL unless they are ragged. */
ir_value *emit_pooled_take(ir_builder at, spread terms, ir_value *bags, int64_t sums);

/* UNWEIGHTED for an operator that is no product. */
row_weighting weighting_of(const op_def *op);
/* Whether, broadcast against `s`, the value is the same along each row, whose axes start at `axis`.
 */
bool is_one_for_each_row(const ir_value *value, const shape *s, int axis);
/* Such a value as a vector, with an element for each row. */
ir_value *emit_row_list(ir_builder at, ir_value *value, const shape *s, int axis);

#endif
