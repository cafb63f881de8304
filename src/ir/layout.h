/* Strided views of dense arrays. */
#ifndef COTAN_IR_LAYOUT_H
#define COTAN_IR_LAYOUT_H

#include "ir/type.h"

/* Element (i, j, ...) is at offset + i * strides[0] + j * strides[1] + ..., in elements. */
typedef struct layout {
    int64_t offset;
    int64_t strides[MAX_RANK];
} layout;

/* A dense array as `outer` blocks, each of `inner` interleaved lines that run along one axis. */
typedef struct lines {
    int64_t outer, length, inner;
} lines;

static inline lines lines_along(const shape *s, int64_t axis) {
    return (lines){shape_product(s, 0, (int)axis), s->dims[axis],
                   shape_product(s, (int)axis + 1, s->rank)};
}

layout layout_dense(const shape *s);
/* A layout of shape `from`, seen as one of the shape `to` that it broadcasts to. */
layout layout_broadcast(const layout *l, const shape *from, const shape *to);
/* Where the element with row-major number `position` is. */
static inline int64_t layout_offset(const layout *l, const shape *s, int64_t position) {
    int64_t offset = l->offset;
    for (int i = s->rank - 1; i > 0; i--) {
        offset += position % s->dims[i] * l->strides[i];
        position /= s->dims[i];
    }
    return s->rank ? offset + position * l->strides[0] : offset;
}

#endif
