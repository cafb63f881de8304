/* Updates of the Adam family, as kernels of any device take them. One update is
 *
 *     g = gradient / CLIP_DIVISOR * CLIP_FACTOR + p * PENALTY
 *     M = m * MEAN_KEPT + g * MEAN_ADDED
 *     V = v * SQUARE_KEPT + g * HALF_ADDED * g * SQUARE_ADDED
 *     spread = sqrt(V * SQUARE_FACTOR / SQUARE_DIVISOR) * ROOT_FACTOR / ROOT_DIVISOR + EPSILON
 *     change = (M / MEAN_DIVISOR * MEAN_FACTOR * EARLY_RATE / spread + p * DECAY) * RATE
 *     P = p * KEPT - p * LOST + change
 *
 * with each operation rounded, from left to right. A form has only some of the coefficients. One
 * that it lacks goes with its operation, and PENALTY, DECAY and LOST with their whole terms.
 * Several coefficients could be multiplied into one, but that would move the point of overflow. */
#ifndef COTAN_DEVICE_ADAM_H
#define COTAN_DEVICE_ADAM_H

#include <stdbool.h>
#include <stdint.h>

typedef enum adam_coefficient {
    ADAM_MEAN_KEPT,
    ADAM_MEAN_ADDED,
    ADAM_SQUARE_KEPT,
    ADAM_SQUARE_ADDED,
    ADAM_EPSILON,
    ADAM_RATE,
    ADAM_ROOT_FACTOR,
    ADAM_KEPT,
    ADAM_CLIP_DIVISOR,
    ADAM_CLIP_FACTOR,
    ADAM_PENALTY,
    ADAM_HALF_ADDED,
    ADAM_MEAN_DIVISOR,
    ADAM_MEAN_FACTOR,
    ADAM_EARLY_RATE,
    ADAM_SQUARE_DIVISOR,
    ADAM_SQUARE_FACTOR,
    ADAM_ROOT_DIVISOR,
    ADAM_DECAY,
    ADAM_LOST,
    ADAM_COEFFICIENTS
} adam_coefficient;

/* An update's inputs are these arrays, and then the form's coefficients in the order above. Its
 * outputs are the new values of the first three. */
enum { ADAM_PARAMETER, ADAM_MEAN, ADAM_SQUARE, ADAM_GRADIENT, ADAM_ARRAYS, ADAM_OUTPUTS = 3 };

typedef struct adam_attrs {
    int64_t updates; /* All of one form and type. Their inputs follow one another, as do outputs. */
    int64_t form;    /* Bit i is set if it has coefficient i. */
    bool subtracts;  /* The change, in place of adding it. */
} adam_attrs;

static inline bool adam_has(int64_t form, int coefficient) { return form >> coefficient & 1; }
static inline int adam_input_count(int64_t form) {
    return ADAM_ARRAYS + __builtin_popcountll((unsigned long long)form);
}

typedef struct adam_problem {
    adam_attrs attrs;
    const int64_t *lengths; /* Of each update's arrays. They last as long as the kernel. */
} adam_problem;

#endif
