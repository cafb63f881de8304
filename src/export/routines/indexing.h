/* Positions that come from data. */

KERNEL void widen_T(i64 *to, const T *from, long count) {
    for (long i = 0; i < count; i++) to[i] = (i64)from[i];
}

KERNEL bool all_below(const i64 *indices, long count, i64 size) {
    for (long i = 0; i < count; i++)
        if (indices[i] < 0 || indices[i] >= size) return false;
    return true;
}

/* Pairs a whole[outer, length, inner] with a part[outer, count, inner], along the middle axis. */
typedef struct pairing {
    long outer, length, inner, count;
    const i64 *indices;
} pairing;

/* Where the part's run with this number lies in the whole. */
static inline long paired(const pairing *p, long run) {
    return (run / p->count * p->length + (long)p->indices[run % p->count]) * p->inner;
}

KERNEL void take_T(T *part, const T *whole, pairing p) {
    for (long run = 0; run < p.outer * p.count; run++)
        memcpy(part + run * p.inner, whole + paired(&p, run), (size_t)p.inner * sizeof(T));
}

KERNEL void put_T(T *whole, const T *part, pairing p) {
    for (long run = 0; run < p.outer * p.count; run++)
        memcpy(whole + paired(&p, run), part + run * p.inner, (size_t)p.inner * sizeof(T));
}

KERNEL void put_extremes_T(T *whole, const T *part, pairing p, bool highest) {
    for (long run = 0; run < p.outer * p.count; run++) {
        T *to = whole + paired(&p, run);
        for (long j = 0; j < p.inner; j++) {
            const T x = part[run * p.inner + j];
            if (is_nan_T(x) || (highest ? x > to[j] : x < to[j])) to[j] = x;
        }
    }
}

/* Pairwise, however often an index repeats. */
static T sum_listed_T(const T *x, long step, const long *listed, long count) {
    if (count > 32)
        return sum_listed_T(x, step, listed, count / 2) +
               sum_listed_T(x, step, listed + count / 2, count - count / 2);
    T sum = 0;
    for (long i = 0; i < count; i++) sum += x[listed[i] * step];
    return sum;
}

/* The end of the run of equal indices that starts at order[first]. */
static long end_of_equals(const i64 *indices, const long *order, long first, long count) {
    long end = first + 1;
    while (end < count && indices[order[end]] == indices[order[first]]) end++;
    return end;
}

KERNEL void scatter_T(T *whole, const T *part, pairing p, long *room) {
    const long *order = sorted_i64(room, p.indices, 1, p.count, false);
    for (long i = 0, end; i < p.count; i = end) {
        end = end_of_equals(p.indices, order, i, p.count);
        for (long o = 0; o < p.outer; o++) {
            T *to = whole + paired(&p, o * p.count + order[i]);
            for (long j = 0; j < p.inner; j++)
                to[j] +=
                    sum_listed_T(part + o * p.count * p.inner + j, p.inner, order + i, end - i);
        }
    }
}

KERNEL void wrapping_scatter_T(T *whole, const T *part, pairing p) {
    for (long run = 0; run < p.outer * p.count; run++) {
        T *to = whole + paired(&p, run);
        for (long j = 0; j < p.inner; j++) to[j] = (T)((u64)to[j] + (u64)part[run * p.inner + j]);
    }
}

/* For each id, the last position that holds the same. */
KERNEL void find_last_positions(i64 *last, const i64 *ids, long count, long *room) {
    const long *order = sorted_i64(room, ids, 1, count, false);
    for (long i = 0; i < count;)
        for (const long end = end_of_equals(ids, order, i, count); i < end; i++)
            last[order[i]] = order[end - 1];
}

/* Each row's element at its label, or 0 for a label out of range. */
KERNEL void pick_T(T *y, const T *x, const i64 *labels, long rows, long classes) {
    for (long i = 0; i < rows; i++)
        y[i] = labels[i] >= 0 && labels[i] < classes ? x[i * classes + labels[i]] : 0;
}

/* Each index stands for its own place in a strided array, moved along one axis. */
KERNEL void locate_elements(i64 *y, const i64 *indices, long count, long stride, int rank,
                            const long *sizes, const long *other_strides) {
    for (long i = 0; i < count; i++)
        y[i] = offset_of(i, rank, sizes, other_strides) + indices[i] * stride;
}

/* From points[batches, count, width], with coordinates below `sizes`, to row-major positions. */
KERNEL bool locate_points(i64 *y, const i64 *points, long batches, long count, int width,
                          const long *sizes) {
    for (long i = 0; i < batches * count; i++) {
        y[i] = i / count;
        for (int axis = 0; axis < width; axis++, points++) {
            if (*points < 0 || *points >= sizes[axis]) return false;
            y[i] = y[i] * sizes[axis] + *points;
        }
    }
    return true;
}

KERNEL void count_from(i64 *y, const i64 *start, long count) {
    for (long i = 0; i < count; i++) y[i] = *start + i;
}

/* From each bag's start, and the last one's end, to the bag of each position. */
KERNEL bool number_bags(i64 *y, long count, const i64 *offsets, long bags) {
    long done = 0;
    if (offsets[0]) return false;
    for (long i = 0; i < bags; i++) {
        if (offsets[i + 1] < done || offsets[i + 1] > count) return false;
        while (done < offsets[i + 1]) y[done++] = i;
    }
    while (done < count) y[done++] = bags;
    return true;
}
