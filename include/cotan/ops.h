/* Operators. Each returns a new handle in the innermost scope, or poison.
 *
 * Operands must have the same element type: nothing is promoted. Elementwise operators broadcast as
 * NumPy's do. Integer arithmetic wraps. An axis comes before the numbers that apply along it. */
#ifndef COTAN_OPS_H
#define COTAN_OPS_H

#include <cotan/ops/elementwise.h>
#include <cotan/ops/image.h>
#include <cotan/ops/index.h>
#include <cotan/ops/linalg.h>
#include <cotan/ops/neural.h>
#include <cotan/ops/random.h>
#include <cotan/ops/reduce.h>
#include <cotan/ops/shape.h>
#include <cotan/ops/sparse.h>

#endif
