/* Once a term is prepared, only the order of its elements matters, which its labels give. The
 * shape that its value happens to have is replaced at each use. */
#include "ops/contract.h"

#include <float.h>
#include <math.h>

/* ---- Lists of labels ---- */

static label_set set_of(const shape *labels) {
    label_set set = 0;
    for (int i = 0; i < labels->rank; i++) set |= label_bit(labels->dims[i]);
    return set;
}

static shape only(const shape *labels, label_set wanted) {
    shape left = {0};
    for (int i = 0; i < labels->rank; i++)
        if (wanted & label_bit(labels->dims[i])) left.dims[left.rank++] = labels->dims[i];
    return left;
}

static shape joined(shape first, shape second) {
    for (int i = 0; i < second.rank; i++) first.dims[first.rank++] = second.dims[i];
    return first;
}

/* The last place of a label that the list has. */
static int place_of(const shape *labels, int64_t label) {
    int i = labels->rank - 1;
    while (i > 0 && labels->dims[i] != label) i--;
    return i;
}

/* The size of each label, or 1 for those that are not `present`. */
static shape sizes_of(const contraction *c, shape labels, label_set present) {
    for (int i = 0; i < labels.rank; i++)
        labels.dims[i] = present & label_bit(labels.dims[i]) ? c->sizes[labels.dims[i]] : 1;
    return labels;
}

/* A double, since a product that is only being considered may be vast. */
static double volume(const contraction *c, label_set set) {
    double product = 1;
    for (; set; set &= set - 1) product *= (double)c->sizes[__builtin_ctzll(set)];
    return product;
}

static int64_t length(const contraction *c, const shape *labels) {
    return (int64_t)volume(c, set_of(labels));
}

/* ---- One term ---- */

/* The value, with an axis for each label of `order`. Those that the term lacks get size 1. */
static ct_tensor arranged(const contraction *c, const term *t, const shape *order) {
    label_set present = set_of(&t->labels);
    shape own = only(order, present), to = sizes_of(c, *order, present);
    ct_tensor x = t->value;
    if (!shape_equal(&own, &t->labels)) {
        shape from = sizes_of(c, t->labels, present);
        for (int i = 0; i < own.rank; i++) own.dims[i] = place_of(&t->labels, own.dims[i]);
        x = ct_transpose(ct_reshape(x, dims_of(&from)), dims_of(&own));
    }
    return ct_reshape(x, dims_of(&to));
}

/* An axis of size 1 says nothing about the order, and is how a term broadcasts. */
static void drop_unit_axes(term *t) {
    ct_dims sizes = ct_shape(t->value);
    shape labels = t->labels;
    t->labels.rank = 0;
    for (int i = 0; i < sizes.count; i++)
        if (sizes.values[i] != 1) t->labels.dims[t->labels.rank++] = labels.dims[i];
}

/* Where axes i and j have one label, keeps their diagonal in the place of axis i. */
static void take_diagonal(const contraction *c, term *t, int i, int j) {
    shape s = sizes_of(c, t->labels, UINT64_MAX);
    int64_t n = s.dims[i], between = shape_product(&s, i + 1, j);
    ct_tensor x = ct_reshape(t->value, CT_DIMS(shape_product(&s, 0, i), n * between * n,
                                               shape_product(&s, j + 1, s.rank)));
    /* Element (d, e, d) of those axes is number (d * between + e) * n + d. */
    ct_context *ct = x.context;
    ct_tensor rows = ct_mul(ct_iota(ct, CT_DIMS(n, between)), ct_scalar(ct, CT_I64, (double)n));
    t->value = ct_take(x, ct_add(rows, ct_iota(ct, CT_DIMS(n, 1))), 1);
    for (t->labels.rank--; j < t->labels.rank; j++) t->labels.dims[j] = t->labels.dims[j + 1];
}

static void prepare(const contraction *c, term *t) {
    drop_unit_axes(t);
    for (int i = 0; i < t->labels.rank; i++)
        while (place_of(&t->labels, t->labels.dims[i]) != i)
            take_diagonal(c, t, i, place_of(&t->labels, t->labels.dims[i]));
}

static void sum_away(const contraction *c, term *t, label_set kept) {
    shape axes = only(&t->labels, ~kept);
    if (!axes.rank) return;
    for (int i = 0; i < axes.rank; i++) axes.dims[i] = place_of(&t->labels, axes.dims[i]);
    *t = (term){ct_sum(arranged(c, t, &t->labels), dims_of(&axes), true), only(&t->labels, kept)};
}

/* ---- Two terms ---- */

/* The term as matrices [batch, rows, columns], with the last two swapped if it saves a copy. */
static ct_tensor as_matrices(const contraction *c, const term *t, shape batch, shape rows,
                             shape columns, bool *swapped) {
    shape order = joined(joined(batch, rows), columns),
          other = joined(joined(batch, columns), rows);
    *swapped = !shape_equal(&order, &t->labels) && shape_equal(&other, &t->labels);
    int64_t sizes[] = {length(c, &batch), length(c, *swapped ? &columns : &rows),
                       length(c, *swapped ? &rows : &columns)};
    return ct_reshape(arranged(c, t, *swapped ? &other : &order),
                      batch.rank ? (ct_dims){sizes, 3} : (ct_dims){sizes + 1, 2});
}

/* The `width` bits of each integer from bit `from` up, as doubles. */
static ct_tensor digits(ct_tensor x, int from, int width) {
    ct_tensor shifted = ct_bit_shift_right(ct_cast(x, CT_I64), ct_scalar(x.context, CT_I64, from));
    return ct_cast(ct_and(shifted, ct_scalar_like(shifted, ldexp(1, width) - 1)), CT_F64);
}

/* Long multiplication, in digits so short that a double holds any sum of `depth` products. */
static ct_tensor integer_product(ct_tensor a, ct_tensor b, const matmul_attrs *attrs,
                                 int64_t depth) {
    int bits = 8 * (int)ct_dtype_size(ct_dtype_of(a));
    int width = (int)fmax((DBL_MANT_DIG - log2((double)depth + 1)) / 2, 1);
    ct_tensor sum = ct_scalar(a.context, CT_I64, 0);
    for (int i = 0; i < bits; i += width) {
        ct_tensor left = digits(a, i, width);
        for (int j = 0; i + j < bits; j += width) {
            ct_tensor part = ct_cast(apply2(&op_matmul, left, digits(b, j, width), attrs), CT_I64);
            sum = ct_add(sum, ct_bit_shift_left(part, ct_scalar_like(part, i + j)));
        }
    }
    return ct_cast(sum, ct_dtype_of(a));
}

static term multiply(const contraction *c, const term *a, const term *b, label_set kept) {
    label_set in_a = set_of(&a->labels), in_b = set_of(&b->labels), shared = in_a & in_b;
    /* If the two disagree on an order, it is the smaller that gets copied. */
    const shape *larger = volume(c, in_a) >= volume(c, in_b) ? &a->labels : &b->labels;
    shape batch = only(larger, shared & kept), inner = only(larger, shared & ~kept);
    shape rows = only(&a->labels, ~shared), columns = only(&b->labels, ~shared);
    if (!inner.rank) {
        shape order = joined(*larger, larger == &a->labels ? columns : rows);
        if (c->count == 2) order = only(&c->output, kept);
        ct_tensor left = arranged(c, a, &order);
        return (term){ct_mul(left, arranged(c, b, &order)), order};
    }
    matmul_attrs attrs = {0};
    ct_tensor left = as_matrices(c, a, batch, rows, inner, &attrs.transpose_a);
    ct_tensor right = as_matrices(c, b, batch, inner, columns, &attrs.transpose_b);
    ct_tensor product = ct_dtype_is_float(ct_dtype_of(left))
                            ? apply2(&op_matmul, left, right, &attrs)
                            : integer_product(left, right, &attrs, length(c, &inner));
    return (term){product, joined(joined(batch, rows), columns)};
}

/* Whether the output meets a label that only `a` has before one that only `b` has. */
static bool comes_first(const contraction *c, const term *a, const term *b) {
    shape unshared = only(&c->output, set_of(&a->labels) ^ set_of(&b->labels));
    return !unshared.rank || set_of(&a->labels) & label_bit(unshared.dims[0]);
}

/* ---- All terms ---- */

/* The labels that occur at least twice and three times, among the terms and the output. */
typedef struct census {
    label_set twice, thrice;
} census;

static census take_census(const contraction *c) {
    census n = {0};
    label_set once = set_of(&c->output);
    for (size_t i = 0; i < c->count; i++) {
        label_set own = set_of(&c->terms[i].labels);
        n.thrice |= n.twice & own;
        n.twice |= once & own;
        once |= own;
    }
    return n;
}

typedef struct pairing {
    size_t first, second;
    label_set kept;
    double size, work;
} pairing;

/* The two terms with the smallest product, and of those, the ones with the least to compute. Its
 * size is infinite if every product has too many axes. */
static pairing best_pairing(const contraction *c) {
    label_set needed_later = take_census(c).thrice;
    pairing best = {.size = INFINITY};
    for (size_t j = 1; j < c->count; j++)
        for (size_t i = 0; i < j; i++) {
            label_set a = set_of(&c->terms[i].labels), b = set_of(&c->terms[j].labels);
            label_set kept = (a ^ b) | (a & b & needed_later);
            pairing p = {i, j, kept, volume(c, kept), volume(c, a | b)};
            if (__builtin_popcountll(kept) > MAX_RANK) continue;
            if (p.size < best.size || (p.size == best.size && p.work < best.work)) best = p;
        }
    return best;
}

ct_tensor contract(contraction *c) {
    ct_context *ct = c->terms->value.context;
    for (size_t i = 0; i < c->count; i++) prepare(c, &c->terms[i]);
    label_set needed = take_census(c).twice;
    for (size_t i = 0; i < c->count; i++) sum_away(c, &c->terms[i], needed);

    while (c->count > 1 && context_ok(ct)) {
        pairing p = best_pairing(c);
        if (isinf(p.size))
            return ct_fail(ct, CT_ERROR_LIMIT, "the product of any two operands has over %d axes",
                           MAX_RANK);
        term *a = &c->terms[p.first], *b = &c->terms[p.second];
        *a = comes_first(c, a, b) ? multiply(c, a, b, p.kept) : multiply(c, b, a, p.kept);
        *b = c->terms[--c->count];
    }
    return arranged(c, c->terms, &c->output);
}
