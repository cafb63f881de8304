/* Sorting, and finding extremes. A NaN counts as the largest number. */

static inline bool is_below_T(T a, T b) { return a < b || (is_nan_T(b) && !is_nan_T(a)); }

/* The positions of x[0], x[step], ... in a stable order. `room` holds twice as many. */
static const long *sorted_T(long *room, const T *x, long step, long count, bool descending) {
    long *from = room, *to = room + count;
    for (long i = 0; i < count; i++) from[i] = i;
    for (long run = 1; run < count; run *= 2) {
        for (long start = 0; start < count; start += 2 * run) {
            const long middle = MIN(start + run, count), end = MIN(middle + run, count);
            long left = start, right = middle, at = start;
            while (left < middle && right < end) {
                const T a = x[from[left] * step], b = x[from[right] * step];
                to[at++] =
                    from[(descending ? is_below_T(a, b) : is_below_T(b, a)) ? right++ : left++];
            }
            while (at < end) to[at++] = from[left < middle ? left++ : right++];
        }
        long *merged = to;
        to = from;
        from = merged;
    }
    return from;
}

/* The first `kept` positions along the middle axis of x[outer, length, inner]. */
KERNEL void argsort_T(i64 *y, const T *x, long outer, long length, long inner, long kept,
                      bool descending, long *room) {
    for (long o = 0; o < outer; o++) {
        for (long j = 0; j < inner; j++) {
            const long *order =
                sorted_T(room, x + o * length * inner + j, inner, length, descending);
            for (long i = 0; i < kept; i++) y[(o * kept + i) * inner + j] = order[i];
        }
    }
}

/* The first NaN wins in either direction. */
KERNEL void find_extremes_T(i64 *y, const T *x, long outer, long length, long inner, bool highest) {
    for (long at = 0; at < outer * inner; at++) {
        const T *line = x + at / inner * length * inner + at % inner;
        long best = 0;
        for (long i = 1; i < length && !is_nan_T(line[best * inner]); i++) {
            const T now = line[i * inner], before = line[best * inner];
            if (is_nan_T(now) || (highest ? now > before : now < before)) best = i;
        }
        y[at] = best;
    }
}

/* Fisher and Yates's shuffle, inside out. */
KERNEL void shuffle(i64 *order, const i64 *key, long count) {
    for (long i = 0; i < count; i++) {
        const long j = (long)(philox((u64)*key, (u64)i, STREAM_SHUFFLE) % (u64)(i + 1));
        if (j != i) order[i] = order[j];
        order[j] = i;
    }
}
