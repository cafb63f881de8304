#include "ops/order.h"

#include <math.h>
#include <string.h>

enum { DIGIT_BITS = 8, DIGITS = 1 << DIGIT_BITS, LONGEST_INSERTION_SORT = 96 };

uint64_t order_key(const array *x, int64_t index) {
    const uint64_t middle = UINT64_C(1) << 63;
    ct_dtype dtype = x->type->dtype;
    if (!ct_dtype_is_float(dtype))
        return (uint64_t)load_integer(dtype, x->data, index) + (dtype == CT_U64 ? 0 : middle);
    double value = load_real(dtype, x->data, index), size = fabs(value);
    if (isnan(value)) return UINT64_MAX;
    uint64_t bits;
    memcpy(&bits, &size, sizeof bits);
    return value < 0 ? middle - bits : middle + bits;
}

static void insertion_sort(keyed *items, int64_t count) {
    for (int64_t i = 1; i < count; i++) {
        keyed item = items[i];
        int64_t j = i;
        for (; j && items[j - 1].key > item.key; j--) items[j] = items[j - 1];
        items[j] = item;
    }
}

static void sort_by_digit(keyed *to, const keyed *from, int64_t count, int shift) {
    int64_t starts[DIGITS + 1] = {0};
    for (int64_t i = 0; i < count; i++) starts[(from[i].key >> shift) % DIGITS + 1]++;
    for (int digit = 1; digit < DIGITS; digit++) starts[digit] += starts[digit - 1];
    for (int64_t i = 0; i < count; i++) to[starts[(from[i].key >> shift) % DIGITS]++] = from[i];
}

/* Least significant digit first. It skips those that all keys share, which for indices and narrow
 * types is most of them. */
static void radix_sort(keyed *items, int64_t count) {
    uint64_t varying = 0;
    for (int64_t i = 1; i < count; i++) varying |= items[i].key ^ items[0].key;
    keyed *from = items;
    for (int shift = 0; varying; shift += DIGIT_BITS, varying >>= DIGIT_BITS) {
        if (varying % DIGITS == 0) continue;
        keyed *to = from == items ? items + count : items;
        sort_by_digit(to, from, count, shift);
        from = to;
    }
    if (from != items) memcpy(items, from, (size_t)count * sizeof *items);
}

void sort_by_key(keyed *items, int64_t count) {
    if (count <= LONGEST_INSERTION_SORT)
        insertion_sort(items, count);
    else
        radix_sort(items, count);
}
