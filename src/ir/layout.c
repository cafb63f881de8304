#include "ir/layout.h"

layout layout_dense(const shape *s) {
    layout l = {0};
    int64_t stride = 1;
    for (int i = s->rank - 1; i >= 0; i--) {
        l.strides[i] = stride;
        stride *= s->dims[i];
    }
    return l;
}

layout layout_broadcast(const layout *l, const shape *from, const shape *to) {
    layout wide = {.offset = l->offset};
    int added = to->rank - from->rank;
    for (int i = 0; i < from->rank; i++)
        wide.strides[added + i] = from->dims[i] == 1 ? 0 : l->strides[i];
    return wide;
}
