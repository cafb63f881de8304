#ifndef COTAN_OPS_CUMSUM_H
#define COTAN_OPS_CUMSUM_H

#include "ir/op.h"

typedef struct cumsum_attrs {
    int64_t axis;
    bool reverse, exclusive;
} cumsum_attrs;

extern const op_def op_cumsum;

#endif
