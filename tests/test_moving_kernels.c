/* The kernels that only move elements, at sizes that threads share, against the plain ones on one
 * thread. They must give the same bits. */
#include "support/passes.h"

typedef struct layout_case {
    int64_t outer, length, inner;
} layout_case;

static const layout_case layouts[] = {{1, 701, 257}, {3, 5, 9001}, {50001, 3, 1}, {1, 2, 90001}};

enum { X, INDICES };

static ct_tensor cut(ct_tensor x, int64_t start, int64_t stop) {
    return ct_slice(x, 1, start, stop);
}

static ct_value join_and_pad(const ct_value *args, void *user) {
    (void)user;
    ct_tensor x = args[X], parts[] = {cut(x, 1, 2), x, cut(x, 0, 0), cut(x, 0, 1), x};
    ct_tensor all[] = {ct_concat(parts, COUNT_OF(parts), 1), ct_concat(parts, 2, 1),
                       ct_pad(x, 1, 2, 1), ct_pad(x, 2, 0, 1)};
    return ct_tuple(x.context, all, COUNT_OF(all));
}

static ct_value take_and_scatter(const ct_value *args, void *user) {
    (void)user;
    ct_tensor rows = ct_swap_axes(args[X], 0, 1), taken = ct_take(rows, args[INDICES], 0);
    return ct_pair(ct_take(args[X], args[INDICES], 1),
                   ct_scatter_nd(rows, ct_unsqueeze(args[INDICES], 1), taken, CT_COMBINE_ADD));
}

static ct_value lookup_loss(const ct_value *args, void *user) {
    (void)user;
    return total(ct_square(ct_take(args[X], args[INDICES], 1)));
}

static ct_value tied_loss(const ct_value *args, void *user) {
    ct_tensor looked_up = lookup_loss(args, user);
    return ct_add(looked_up, total(ct_square(args[X])));
}

static ct_value gradients(const ct_value *args, void *user) {
    (void)user;
    ct_context *ct = args[X].context;
    return ct_pair(ct_call(grad_wrt(ct_function_new(ct, 2, lookup_loss, NULL, NULL), X), args, 2),
                   ct_call(grad_wrt(ct_function_new(ct, 2, tied_loss, NULL, NULL), X), args, 2));
}

static void expect_same_bits(ct_callback body, layout_case l, ct_dtype dtype, int threads) {
    counter blocks = {0};
    ct_context *one = counted_context(&blocks, "reference", 1),
               *many = counted_context(&blocks, NULL, threads);
    uint64_t seed = (uint64_t)l.inner;
    ct_tensor x = random_tensor(one, &seed, dtype, CT_DIMS(l.outer, l.length, l.inner), 0, 100);
    ct_tensor places =
        random_tensor(one, &seed, CT_F64, CT_DIMS(l.length + 1), 0, (double)l.length);
    ct_value args[] = {x, ct_cast(places, CT_I32)};
    ct_value expected = ct_call(unoptimized(ct_function_new(one, 2, body, NULL, NULL)), args, 2);
    expect_close(call2(ct_jit(ct_function_new(many, 2, body, NULL, NULL)), copy_into(many, args[X]),
                       copy_into(many, args[INDICES])),
                 expected, 0, ct_dtype_name(dtype));
    ct_context_free(one);
    ct_context_free(many);
}

static void on_each_layout(ct_callback body, const ct_dtype dtypes[COUNT_OF(layouts)]) {
    static const int threads[COUNT_OF(layouts)] = {64, 2, 3, 3};
    for (size_t i = 0; i < COUNT_OF(layouts); i++)
        expect_same_bits(body, layouts[i], dtypes[i], threads[i]);
}

TEST(concats_and_pads) {
    on_each_layout(join_and_pad, (ct_dtype[]){CT_F32, CT_F64, CT_I16, CT_U8});
}

TEST(takes_and_scatters_that_add) {
    on_each_layout(take_and_scatter, (ct_dtype[]){CT_F32, CT_I64, CT_F32, CT_F64});
}

TEST(gradients_of_a_table_alone_and_tied) {
    on_each_layout(gradients, (ct_dtype[]){CT_F64, CT_F32, CT_F32, CT_F32});
}

TEST(an_index_out_of_range_is_named_before_threads_start) {
    ct_take(ct_full(cx, CT_F32, CT_DIMS(2, 100000), 1), VECTOR(CT_I64, 1, 2), 0);
    expect_error(CT_ERROR_INDEX, "index 2 at position 1");
}

TEST(large_tensors_are_copied_and_cleared_whole) {
    counter blocks = {0};
    ct_context *ct = counted_context(&blocks, NULL, 3);
    ct_tensor counting = ct_iota(ct, CT_DIMS(400001));
    EXPECT(ct_all(ct_equal(copy_into(ct, counting), counting), CT_ALL_AXES, false), 1);
    EXPECT(ct_max(ct_abs(ct_variable_like("zeros", ct_dtype_of(counting), counting)), CT_ALL_AXES,
                  false),
           0);
    ct_context_free(ct);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(concats_and_pads),
        CASE(takes_and_scatters_that_add),
        CASE(gradients_of_a_table_alone_and_tied),
        CASE(an_index_out_of_range_is_named_before_threads_start),
        CASE(large_tensors_are_copied_and_cleared_whole),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
