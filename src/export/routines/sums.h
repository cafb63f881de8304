/* Reductions, and adding one array to another. */

/* Pairwise, so that the error grows with the logarithm of the count. */
static T sum_T(const T *x, long count) {
    enum { WAYS = 16, IN_TURN = 32 * WAYS };
    if (count > IN_TURN) return sum_T(x, count / 2) + sum_T(x + count / 2, count - count / 2);
    T ways[WAYS] = {0}, sum = 0;
    for (long i = 0; i < count / WAYS; i++, x += WAYS)
        for (int j = 0; j < WAYS; j++) ways[j] += x[j];
    for (int j = 0; count >= WAYS && j < WAYS; j++) sum += ways[j];
    for (long j = 0; j < count % WAYS; j++) sum += x[j];
    return sum;
}

static T wrapping_sum_T(const T *x, long count) {
    u64 sum = 0;
    for (long i = 0; i < count; i++) sum += (u64)x[i];
    return (T)sum;
}

static T largest_T(const T *x, long count, T best) {
    for (long i = 0; i < count; i++)
        if (x[i] > best || is_nan_T(x[i])) best = x[i];
    return best;
}

static T smallest_T(const T *x, long count, T best) {
    for (long i = 0; i < count; i++)
        if (x[i] < best || is_nan_T(x[i])) best = x[i];
    return best;
}

/* Keeps a long sum accurate, by moving its recent terms into a double. */
static void set_aside_T(f64 *earlier, T *recent, long count) {
    for (long i = 0; i < count; i++) {
        earlier[i] += recent[i];
        recent[i] = 0;
    }
}

KERNEL void add_T(void *to, const void *from, size_t bytes) {
    for (size_t i = 0; i < bytes / sizeof(T); i++) ((T *)to)[i] += ((const T *)from)[i];
}

KERNEL void add_f16(void *to, const void *from, size_t bytes) {
    u16 *x = to;
    for (size_t i = 0; i < bytes / sizeof *x; i++)
        x[i] = float_to_f16(f16_to_float(x[i]) + f16_to_float(((const u16 *)from)[i]));
}

KERNEL void add_bf16(void *to, const void *from, size_t bytes) {
    u16 *x = to;
    for (size_t i = 0; i < bytes / sizeof *x; i++)
        x[i] = float_to_bf16(bf16_to_float(x[i]) + bf16_to_float(((const u16 *)from)[i]));
}

/* Along the middle axis of x[outer, length, inner]. */
KERNEL void cumsum_T(T *y, const T *x, long outer, long length, long inner, bool reverse,
                     bool exclusive) {
    for (long line = 0; line < outer * inner; line++) {
        f64 earlier = 0, recent = 0;
        for (long i = 0; i < length; i++) {
            long at =
                (line / inner * length + (reverse ? length - 1 - i : i)) * inner + line % inner;
            const f64 before = recent;
            recent += x[at];
            y[at] = (T)(earlier + (exclusive ? before : recent));
            if (i % 1024 < 1023) continue;
            earlier += recent;
            recent = 0;
        }
    }
}

KERNEL void wrapping_cumsum_T(T *y, const T *x, long outer, long length, long inner, bool reverse,
                              bool exclusive) {
    for (long line = 0; line < outer * inner; line++) {
        u64 sum = 0;
        for (long i = 0; i < length; i++) {
            long at =
                (line / inner * length + (reverse ? length - 1 - i : i)) * inner + line % inner;
            y[at] = (T)(exclusive ? sum : sum + (u64)x[at]);
            sum += (u64)x[at];
        }
    }
}

KERNEL bool has_no_nan_T(const T *x, long count) {
    for (long i = 0; i < count; i++)
        if (is_nan_T(x[i])) return false;
    return true;
}
