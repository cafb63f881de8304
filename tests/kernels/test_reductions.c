/* The row and column reductions against plain C, on every level and in both float types. */
#include "kernels/support.h"

typedef struct block {
    const variant *v;
    size_t rows, columns;
    buffer elements;
} block;

static long double step(const char *op, long double total, long double x) {
    if (strcmp(op, "sum") == 0) return total + x;
    if (isnan(total) || isnan(x)) return NAN;
    return strcmp(op, "max") == 0 ? fmaxl(total, x) : fminl(total, x);
}

/* No element of a sum goes through more than 40 roundings in its own type, of half an epsilon each.
 * Then come the totals' roundings, one for each run of 128 vectors at most. */
static double error_bound(const block *b, size_t length, long double magnitude) {
    return (double)magnitude * (20 * b->v->epsilon + (1 + (double)length / 128) * DBL_EPSILON);
}

static void check_direction(const block *b, const reduce_entry *e, bool each_row, double start) {
    size_t count = each_row ? b->rows : b->columns, length = each_row ? b->columns : b->rows;
    buffer out = buffer_new(count * sizeof(double));
    double *totals = out.data;
    for (size_t i = 0; i < count; i++) totals[i] = start;
    (each_row ? e->each_row : e->each_column)(totals, b->elements.data, b->rows, b->columns);

    for (size_t i = 0; i < count; i++) {
        long double want = start, magnitude = fabs(start);
        for (size_t k = 0; k < length; k++) {
            size_t at = each_row ? i * b->columns + k : k * b->columns + i;
            double x = get_real(b->v, b->elements.data, (int64_t)at);
            want = step(e->op, want, x);
            magnitude += fabs(x);
        }
        bool inexact = strcmp(e->op, "sum") == 0 && isfinite(want);
        if (isnan(want) ? isnan(totals[i]) : totals[i] == want) continue;
        if (inexact && fabsl(totals[i] - want) <= error_bound(b, length, magnitude)) continue;
        fail_msg("%s f%zu %s of [%zu,%zu], %s %zu: %.17g, not %.17Lg", b->v->level, 8 * b->v->size,
                 e->op, b->rows, b->columns, each_row ? "row" : "column", i, totals[i], want);
    }
    buffer_free(out);
}

static void check_block(const block *b, double start) {
    int entries = 0;
    for (const reduce_entry *e = b->v->kernels->reductions; e->op; e++, entries++) {
        check_direction(b, e, true, start);
        check_direction(b, e, false, start);
    }
    assert_int_equal(entries, 3);
}

/* Its elements are within 1 of `centre`. */
static block block_new(const variant *v, size_t rows, size_t columns, double centre, rng *r) {
    int64_t count = (int64_t)(rows * columns);
    block b = {v, rows, columns, buffer_new((size_t)count * v->size)};
    for (int64_t i = 0; i < count; i++) set_real(v, b.elements.data, i, centre + rng_real(r));
    return b;
}

/* Blocks of one sign show a tail that was padded with the wrong value. */
static void check_shapes(const variant *v) {
    static const size_t heights[] = {1, 2, 3, 4, 7, 9, 17};
    rng r = {1};
    for (size_t h = 0; h < COUNT_OF(heights); h++)
        for (size_t columns = 1; columns < 170; columns += columns < 34 ? 1 : 15)
            for (int side = -1; side <= 1; side += 2) {
                block b = block_new(v, heights[h], columns, 2.0 * side, &r);
                check_block(&b, 2.0 * side);
                buffer_free(b.elements);
            }
}

static void check_long(const variant *v) {
    static const size_t shapes[][2] = {{2, 4099}, {4099, 1}, {1031, 3}, {257, 19}, {1, 70001}};
    rng r = {2};
    for (size_t s = 0; s < COUNT_OF(shapes); s++) {
        block b = block_new(v, shapes[s][0], shapes[s][1], 1000, &r);
        check_block(&b, 1000);
        buffer_free(b.elements);
    }
}

/* Each special value in each place of a row and of a column, and then in the totals. */
static void check_specials(const variant *v) {
    static const double specials[] = {NAN, INFINITY, -INFINITY};
    static const size_t shapes[][2] = {{1, 83}, {5, 10}, {9, 1}, {2, 17}};
    rng r = {3};
    for (size_t s = 0; s < COUNT_OF(shapes); s++)
        for (size_t k = 0; k < COUNT_OF(specials); k++) {
            block b = block_new(v, shapes[s][0], shapes[s][1], 0, &r);
            for (int64_t i = 0; i < (int64_t)(b.rows * b.columns); i++) {
                set_real(v, b.elements.data, i, specials[k]);
                check_block(&b, 0);
                set_real(v, b.elements.data, i, rng_real(&r));
            }
            check_block(&b, specials[k]);
            buffer_free(b.elements);
        }
}

static void every_small_shape(void **state) { (void)state, each_variant(check_shapes); }
static void long_sums_stay_accurate(void **state) { (void)state, each_variant(check_long); }
static void nans_and_infinities(void **state) { (void)state, each_variant(check_specials); }

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_small_shape),
        cmocka_unit_test(long_sums_stay_accurate),
        cmocka_unit_test(nans_and_infinities),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
