#include "backends/cpu/kernels/dots.h"

#include "base/util.h"

/* GROUP dot products share the loads of one vector. A lane adds at most 256 terms before its sum
 * moves to a double. */
enum { GROUP = 4, BLOCK = 256 * LANES };

ALWAYS_INLINE void add_block(double *totals, const real *const *x, const real *y, int64_t k,
                             int64_t end) {
    vec sums[GROUP] = {{0}};
    for (; k + LANES <= end; k += LANES) {
        vec shared = vec_load(y + k);
        UNROLL
        for (int i = 0; i < GROUP; i++) sums[i] = vec_fma(vec_load(x[i] + k), shared, sums[i]);
    }
    if (k < end) {
        int lanes = (int)(end - k);
        vec shared = vec_load_part(y + k, lanes);
        UNROLL
        for (int i = 0; i < GROUP; i++)
            sums[i] = vec_fma(vec_load_part(x[i] + k, lanes), shared, sums[i]);
    }
    UNROLL
    for (int i = 0; i < GROUP; i++) totals[i] += vec_sum(sums[i]);
}

void SYMBOL(dot_products)(real *out, vector_set many, vector_set few, int64_t length) {
    /* A group takes a vector from each quarter, which makes four long streams to prefetch. */
    int64_t quarter = ceil_div(many.count, GROUP);
    for (int64_t first = 0; first < quarter; first++) {
        /* A short group repeats the last vector, and writes that result more than once. */
        const real *x[GROUP];
        real *to[GROUP];
        UNROLL
        for (int i = 0; i < GROUP; i++) {
            int64_t index = min_i64(first + i * quarter, many.count - 1);
            x[i] = many.data + index * many.pitch;
            to[i] = out + index * many.out_step;
        }
        for (int64_t j = 0; j < few.count; j++) {
            double totals[GROUP] = {0};
            for (int64_t k = 0; k < length; k += BLOCK)
                add_block(totals, x, few.data + j * few.pitch, k, min_i64(k + BLOCK, length));
            UNROLL
            for (int i = 0; i < GROUP; i++) to[i][j * few.out_step] = (real)totals[i];
        }
    }
}
