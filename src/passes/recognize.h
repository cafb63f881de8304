/* The rule tables of pass_recognize, and what they share. docs/recognition.md lists what they
 * match, and docs/numerics.md the few that turn an overflow or underflow into the right value. */
#ifndef COTAN_PASSES_RECOGNIZE_H
#define COTAN_PASSES_RECOGNIZE_H

#include "ops/neural.h"
#include "passes/pass.h"
#include "rewrite/rule.h"

extern const rule norm_rules[], activation_rules[], softmax_rules[], cross_entropy_rules[],
    attention_rules[];

/* Whether "x" is f32 or f64, and not empty. A chain of halves rounds after every operator, and a
 * fused operator would not. */
bool has_wide_floats(const match *m);

/* The axes of the reduction with this name. */
axis_set reduced_axes(const match *m, const char *name);

/* Whether the value named `operand` has one element for each row of "x" along `axes`, and
 * broadcasts onto that row. A reshape after a reduction may have put it elsewhere. */
bool lines_up(const match *m, const char *operand, axis_set axes);

#endif
