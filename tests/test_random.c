#include "support/support.h"

#include <stdlib.h>

enum { DRAWS = 100000 };

static double mean_of(ct_tensor x) { return ct_item(ct_mean(x, CT_ALL_AXES, false)); }

/* Within five standard errors of a mean of DRAWS terms that each have this variance. */
static void expect_mean(ct_tensor x, double mean, double variance) {
    if (!(fabs(mean_of(x) - mean) < 5 * sqrt(variance / DRAWS)))
        fail_test("the mean is %g, not %g", mean_of(x), mean);
}

static ct_value draw(const ct_value *key, void *dims) {
    return ct_random_uniform(*key, CT_F32, *(ct_dims *)dims);
}

TEST(a_number_depends_only_on_its_key_and_position) {
    ct_dims flat = CT_DIMS(DRAWS), folded = CT_DIMS(100, 20, 100);
    ct_tensor key = ct_key(cx, 42), expected = draw(&key, &flat);
    for (int threads = 1; threads <= 3; threads++) {
        ct_context *other = counted_context(&memory, threads == 1 ? "reference" : NULL, threads);
        ct_function f = ct_jit(ct_function_new(other, 1, draw, &folded, NULL));
        ct_tensor all = ct_reshape(ct_call1(f, ct_key(other, 42)), CT_DIMS(-1));
        expect_close(ct_slice(all, 0, 0, DRAWS), expected, 0, "draws");
        ct_context_free(other);
    }
}

/* The top bits of Philox's published answer for a zero key and counter. */
TEST(the_stream_is_philox) {
    EXPECT(ct_random_uniform(ct_key(cx, 0), CT_F32, CT_NO_DIMS), 0xe169c5p-24);
    EXPECT(ct_random_uniform(ct_key(cx, 0), CT_F64, CT_NO_DIMS),
           (double)(0xe169c58d6627e8d5U >> 11) * 0x1p-53);
}

TEST(draws_have_their_moments) {
    for (ct_dtype dtype = CT_F32; dtype <= CT_F64; dtype++) {
        ct_tensor u = ct_random_uniform(ct_key(cx, 1), dtype, CT_DIMS(DRAWS));
        assert_true(ct_item(ct_min(u, CT_ALL_AXES, false)) >= 0);
        assert_true(ct_item(ct_max(u, CT_ALL_AXES, false)) < 1);
        expect_mean(u, 1.0 / 2, 1.0 / 12);
        expect_mean(ct_square(u), 1.0 / 3, 4.0 / 45);
        ct_tensor n = ct_random_normal(ct_key(cx, 1), dtype, CT_DIMS(DRAWS));
        expect_mean(n, 0, 1);
        expect_mean(ct_square(n), 1, 2);
        expect_mean(ct_square(ct_square(n)), 3, 96);
    }
}

TEST(related_keys_are_uncorrelated) {
    ct_tensor parent = ct_key(cx, 7);
    ct_tensor keys[] = {parent, ct_key(cx, 8), ct_key_split(parent, 0), ct_key_split(parent, 1)};
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        for (size_t j = 0; j < i; j++)
            expect_mean(ct_mul(ct_random_normal(keys[i], CT_F64, CT_DIMS(DRAWS)),
                               ct_random_normal(keys[j], CT_F64, CT_DIMS(DRAWS))),
                        0, 1);
    EXPECT(ct_equal(ct_key_fold(parent, ct_scalar(cx, CT_I32, 1)), keys[3]), 1);
}

TEST(every_permutation_is_as_likely) {
    enum { ROUNDS = 6000 };
    int counts[3][3] = {0};
    for (uint64_t seed = 0; seed < ROUNDS; seed++) {
        int64_t order[3] = {0};
        assert_true(ct_copy_to(ct_random_permutation(ct_key(cx, seed), 3), order, sizeof order));
        assert_int_equal(1 << order[0] | 1 << order[1] | 1 << order[2], 7);
        counts[order[0]][order[1]]++;
    }
    /* Five standard deviations of a count are 144. */
    for (int i = 0; i < 9; i++)
        if (i / 3 != i % 3) assert_in_range(counts[i / 3][i % 3], 1000 - 144, 1000 + 144);
}

TEST(only_a_key_is_a_key) {
    ct_random_uniform(ct_scalar(cx, CT_F32, 1), CT_F32, CT_DIMS(2));
    expect_error(CT_ERROR_ARGUMENT, "random_uniform: f32[] is not a key");
    ct_random_normal(ct_key(cx, 0), CT_I32, CT_DIMS(2));
    expect_error(CT_ERROR_ARGUMENT, "it makes floats, not i32");
    ct_random_permutation(ct_key(cx, 0), -1);
    expect_error(CT_ERROR_ARGUMENT, "negative size");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(a_number_depends_only_on_its_key_and_position),
        CASE(the_stream_is_philox),
        CASE(draws_have_their_moments),
        CASE(related_keys_are_uncorrelated),
        CASE(every_permutation_is_as_likely),
        CASE(only_a_key_is_a_key),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
