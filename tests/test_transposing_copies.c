/* The CPU's blocked transpose, against the plain kernels. */
#include "support/support.h"

#include "core/arguments.h"

typedef struct view {
    shape whole, order;
    int64_t skipped; /* Positions that a slice takes off the last axis. */
    bool flipped;    /* Along the first. */
} view;

static ct_value transposed(const ct_value *args, void *user) {
    const view *v = user;
    ct_tensor x = ct_slice(args[0], -1, v->skipped, ct_dim(args[0], -1));
    return ct_transpose(v->flipped ? ct_flip(x, CT_DIMS(0)) : x, dims_of(&v->order));
}

static void expect_copied(view v, ct_dtype dtype, int threads) {
    ct_context *tuned = counted_context(&memory, NULL, threads);
    ct_context *plain = counted_context(&memory, "reference", 1);
    uint64_t seed = 1;
    ct_tensor x = ct_cast(random_tensor(plain, &seed, CT_F64, dims_of(&v.whole), 0, 255), dtype);
    ct_tensor own = copy_into(tuned, x);
    ct_function f = ct_function_new(tuned, 1, transposed, &v, NULL);
    expect_close(ct_call(ct_jit(f), &own, 1), transposed(&x, &v), 0, shape_name(&v.whole).text);
    ct_context_free(tuned);
    ct_context_free(plain);
}

TEST(matrices_of_each_element_size_and_awkward_sizes) {
    static const ct_dtype dtypes[] = {CT_F32, CT_F64, CT_F16, CT_U8};
    static const int64_t sizes[] = {8, 11, 64, 65, 134};
    for (size_t d = 0; d < COUNT_OF(dtypes); d++)
        for (size_t i = 0; i < COUNT_OF(sizes); i++)
            for (size_t j = 0; j < COUNT_OF(sizes); j++)
                expect_copied((view){{2, {sizes[i], sizes[j]}}, .order = {2, {1, 0}}}, dtypes[d],
                              1);
}

TEST(weights_and_images_there_and_back_on_several_threads) {
    static const view views[] = {
        {{4, {130, 70, 3, 3}}, .order = {4, {2, 3, 1, 0}}},
        {{4, {3, 3, 70, 130}}, .order = {4, {3, 2, 0, 1}}},
        {{4, {3, 19, 43, 41}}, .order = {4, {0, 2, 3, 1}}},
        {{4, {3, 43, 41, 19}}, .order = {4, {0, 3, 1, 2}}},
    };
    for (size_t i = 0; i < COUNT_OF(views); i++) expect_copied(views[i], CT_F32, 3);
}

TEST(random_orders_of_sliced_and_flipped_tensors) {
    uint64_t seed = 0;
    for (int round = 0; round < 150; round++) {
        view v = {.whole.rank = 2 + random_below(&seed, 4), .flipped = !random_below(&seed, 4)};
        for (int i = 0; i < v.whole.rank; i++) {
            v.whole.dims[i] = 2 + random_below(&seed, 40 / v.whole.rank);
            int other = random_below(&seed, ++v.order.rank);
            v.order.dims[i] = v.order.dims[other];
            v.order.dims[other] = i;
        }
        v.skipped = random_below(&seed, 2);
        expect_copied(v, round % 3 ? CT_F32 : CT_I64, 2);
    }
}

static ct_value views_of_positions(const ct_value *args, void *user) {
    (void)args, (void)user;
    return ct_tuple(cx,
                    (ct_value[]){ct_transpose(ct_iota(cx, CT_DIMS(40, 50)), CT_DIMS(1, 0)),
                                 ct_slice(ct_iota(cx, CT_DIMS(3000)), 0, 7, 2007),
                                 ct_flip(ct_iota(cx, CT_DIMS(2000)), CT_ALL_AXES)},
                    3);
}

/* They are too large to be folded, so each is a loop that reads no memory. */
TEST(views_of_an_iota) {
    ct_value views = ct_call(ct_jit(function_of(0, views_of_positions, NULL)), NULL, 0);
    int64_t got[3][2000];
    for (size_t i = 0; i < 3; i++) assert_true(ct_copy_to(ct_at(views, i), got[i], sizeof *got));
    for (int i = 0; i < 2000; i++) {
        assert_int_equal(got[0][i], i % 40 * 50 + i / 40);
        assert_int_equal(got[1][i], 7 + i);
        assert_int_equal(got[2][i], 1999 - i);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(matrices_of_each_element_size_and_awkward_sizes),
        CASE(weights_and_images_there_and_back_on_several_threads),
        CASE(random_orders_of_sliced_and_flipped_tensors),
        CASE(views_of_an_iota),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
