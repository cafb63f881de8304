#include "backends/cpu/rows.h"

#include "base/util.h"

static size_t origin_bytes(int64_t count) {
    return align_up((size_t)count * sizeof(int64_t), CACHE_LINE);
}

size_t ordered_terms_bytes(int64_t count, row_weighting weighting, ct_dtype dtype) {
    size_t weight = weighting == UNWEIGHTED ? 0 : ct_dtype_size(dtype);
    return origin_bytes(count) + align_up((size_t)count * weight, CACHE_LINE);
}

row_terms order_terms(row_terms all, ct_dtype dtype, ordering o, void *scratch) {
    int64_t *origins = scratch;
    void *weights = (char *)scratch + origin_bytes(all.count);
    for (int64_t i = o.from; i < o.to; i++) origins[i] = all.origins[o.positions[i]];
    if (all.weighting != UNWEIGHTED && dtype == CT_F32)
        for (int64_t i = o.from; i < o.to; i++)
            ((float *)weights)[i] = ((const float *)all.weights)[o.positions[i]];
    else if (all.weighting != UNWEIGHTED)
        for (int64_t i = o.from; i < o.to; i++)
            ((double *)weights)[i] = ((const double *)all.weights)[o.positions[i]];
    all.origins = origins;
    all.weights = weights;
    all.count = o.to;
    return all;
}
