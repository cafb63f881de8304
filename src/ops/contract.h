/* Products of tensors whose axes have labels: what an einsum comes to once it has been parsed. */
#ifndef COTAN_OPS_CONTRACT_H
#define COTAN_OPS_CONTRACT_H

#include "ops/ops.h"

enum { LABEL_COUNT = 64 };

/* Bit i stands for label i. */
typedef uint64_t label_set;

static inline label_set label_bit(int64_t label) { return UINT64_C(1) << label; }

typedef struct term {
    ct_tensor value;
    shape labels;
} term;

typedef struct contraction {
    term *terms; /* At least one. Each axis has its label's size, or else 1. */
    size_t count;
    shape output; /* Labels of the terms, none twice. */
    int64_t sizes[LABEL_COUNT];
} contraction;

/* The product of the terms, summed over the labels that the output lacks. It uses the terms up. */
ct_tensor contract(contraction *c);

#endif
