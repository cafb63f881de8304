/* Sums of rows that lie anywhere in a matrix, as kernels of any device take them. */
#ifndef COTAN_DEVICE_ROWS_H
#define COTAN_DEVICE_ROWS_H

#include <stdint.h>

enum {
    MOST_ROW_TERMS = 1 << 29, /* So that a position fits 32 bits, with room for hashing. */
    ROW_TERMS_IN_TURN = 128   /* A sum of more is the sum of its halves. */
};

/* What a row's weight does to it: nothing, as there is none, or what these two operators do. */
typedef enum row_weighting { UNWEIGHTED, WEIGHTED_BY_MUL, WEIGHTED_BY_MUL_ZERO } row_weighting;

/* The term at position p is row origins[p] of the source, times weights[p] and rounded. */
typedef struct row_terms {
    const void *source, *weights;
    const int64_t *origins;
    row_weighting weighting;
    int64_t width, count;
} row_terms;

#endif
