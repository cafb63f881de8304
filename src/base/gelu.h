/* The constants of the two GELUs, for their operators and their kernels. */
#ifndef COTAN_BASE_GELU_H
#define COTAN_BASE_GELU_H

#define ROOT_OF_HALF 0.70710678118654752
/* The normal density at 0, 1 / sqrt(2 pi). */
#define NORMAL_PEAK 0.39894228040143268

/* Since 1 + tanh(v) is 2 sigmoid(2 v), the tanh form is x sigmoid(LINEAR x + CUBIC x³). Written
 * that way, it has no cancellation in its lower tail. */
#define GELU_LINEAR (4 * NORMAL_PEAK)
#define GELU_CUBIC (0.044715 * GELU_LINEAR)

#endif
