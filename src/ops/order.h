/* Putting elements in order. Every type maps to one unsigned key, so there is one sort. */
#ifndef COTAN_OPS_ORDER_H
#define COTAN_OPS_ORDER_H

#include "core/op.h"

/* Keys compare as their elements do. The two zeros are equal, and a NaN is above all else. */
uint64_t order_key(const array *x, int64_t index);

typedef struct keyed {
    uint64_t key;
    int64_t position;
} keyed;

/* Ascending and stable, in linear time. `items` must have room for as many again after them. */
void sort_by_key(keyed *items, int64_t count);

/* sort.c */
typedef struct argsort_attrs {
    int64_t axis;
    int64_t count; /* How many of the sorted positions to keep. */
    bool descending;
} argsort_attrs;

extern const op_def op_argsort;

/* reduce.c */
extern const op_def op_argmax, op_argmin;

#endif
