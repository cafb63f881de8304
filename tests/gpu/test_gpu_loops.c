/* Generated loops, on the shapes and values at which their kernels change. */
#include "gpu/support/gpu.h"
#include "ir/dtype.h"

#include <string.h>

/* ---- Reductions ---- */

static ct_value reduced_every_way(const ct_value *in, void *user) {
    (void)user;
    ct_tensor x = in[0];
    return ALL_OF(ct_sum(x, CT_DIMS(0), false), ct_max(x, CT_DIMS(1), false),
                  ct_sum(ct_square(x), CT_DIMS(0, 2), true), ct_min(x, CT_DIMS(2), false),
                  ct_sum(ct_abs(x), CT_DIMS(0, 1, 2), false));
}

TEST(reductions_run_along_any_axes_whole_or_in_parts) {
    static const int64_t shapes[][3] = {{2, 3, 2},    {33, 5, 31},  {2, 2, 9000},
                                        {9000, 3, 2}, {3, 300, 70}, {2, 30000, 2}};
    uint64_t seed = 1;
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        ct_tensor x = random_tensor(cx, &seed, CT_F32, (ct_dims){shapes[i], 3}, 0.5, 2);
        expect_as_on_cpu(reduced_every_way, NULL, &x, 1, 2e-6, "reductions");
    }
}

/* One after another, f32 would stop growing at a third of this. */
TEST(a_long_sum_keeps_its_digits) {
    enum { TERMS = 50000000 };
    work_on_gpu();
    ct_tensor ones = ct_broadcast(ct_scalar(gx, CT_F32, 1.1), CT_DIMS(TERMS));
    EXPECT_NEAR(ct_sum(ones, CT_ALL_AXES, false), 3e-6, 1.1 * TERMS);
}

/* More sums of one array than share the trees at once, of two types. */
static ct_value many_sums(const ct_value *in, void *user) {
    (void)user;
    ct_value sums[10];
    for (int i = 0; i < (int)COUNT_OF(sums); i++)
        sums[i] = ct_sum(ct_cast(ct_shift(in[0], i), i % 3 ? CT_F32 : CT_F64), CT_DIMS(1), false);
    return ct_tuple(in[0].context, sums, COUNT_OF(sums));
}

static ct_value normalised(const ct_value *in, void *user) {
    (void)user;
    ct_tensor y = ct_layer_norm(ct_add(in[0], in[0]), in[1], in[1], NULL);
    return total(ct_mul(ct_softmax(y, -1), in[0]));
}

static ct_value with_gradients(const ct_value *in, void *user) {
    (void)user;
    ct_grad_options all = {sizeof all, .wrt = CT_WRT_ARGUMENTS};
    ct_function f = ct_function_new(in[0].context, 2, normalised, NULL, NULL);
    return ct_pair(ct_call(ct_value_and_grad(f, &all), in, 2), many_sums(in, NULL));
}

TEST(rows_use_their_own_reductions) {
    static const int64_t shapes[][2] = {{300, 3}, {37, 70}, {3, 4096}, {70, 4096}};
    uint64_t seed = 1;
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        ct_tensor in[] = {random_tensor(cx, &seed, CT_F32, (ct_dims){shapes[i], 2}, 0, 2),
                          random_tensor(cx, &seed, CT_F32, CT_DIMS(shapes[i][1]), -1, 1)};
        expect_as_on_cpu(with_gradients, NULL, in, 2, 3e-5, "a norm and a softmax");
    }
}

/* ---- Elementwise work, to the bit ---- */

static ct_value through_views(const ct_value *in, void *user) {
    (void)user;
    ct_tensor turned = ct_transpose(ct_slice(in[0], 1, 1, ct_dim(in[0], 1)), CT_DIMS(2, 0, 1));
    ct_tensor positions = ct_cast(ct_iota(in[0].context, ct_shape(turned)), CT_F32);
    return ct_sub(ct_mul(turned, ct_slice(turned, 1, 2, 3)), ct_mul(positions, turned));
}

TEST(views_become_offsets_and_nothing_is_contracted) {
    uint64_t seed = 1;
    for (int64_t rows = 3; rows < 3000; rows *= 30) {
        ct_tensor x = random_tensor(cx, &seed, CT_F32, CT_DIMS(rows, 12, 13), -2, 2);
        expect_as_on_cpu(through_views, NULL, &x, 1, 0, "views");
    }
}

/* Past 2^32 positions, though no array is that large. */
static ct_value far_positions(const ct_value *in, void *user) {
    (void)user;
    ct_tensor all = ct_iota(in[0].context, CT_DIMS(5, INT64_C(1) << 31));
    return ct_add(ct_slice(all, 1, 7, 10), in[0]);
}

TEST(offsets_may_need_64_bits) {
    ct_tensor x = ct_scalar(cx, CT_I64, 1);
    expect_as_on_cpu(far_positions, NULL, &x, 1, 0, "far positions");
}

static ct_value cast_to_all(const ct_value *in, void *user) {
    (void)user;
    ct_value casts[DTYPE_END * DTYPE_END];
    size_t count = 0;
    for (int from = 0; from <= CT_F64 - CT_BOOL; from++)
        for (ct_dtype to = CT_BOOL; to <= CT_F64; to++) casts[count++] = ct_cast(in[from], to);
    return ct_tuple(in[0].context, casts, count);
}

/* Limits, ties, and numbers that a second rounding would move. */
TEST(every_cast_is_the_cpus) {
    const double above_tie = 1 + 0x1p-8 + 0x1p-40, big_tie = 0x1p40 + 0x1p32 + 1;
    ct_tensor x = VECTOR(CT_F64, 0, -0.0, 0.5, -1.5, 127.9, 128, -129, 255.5, 256, 32768, 65504,
                         65520, 6e-8, 3e-8, 1e-40, 0x1p31, -0x1p31 - 1, 0x1p32, 0x1p63, -0x1p63,
                         0x1p64, 1e300, above_tie, 1 + 0x1p-11 + 0x1p-40, big_tie, -big_tie, 2049,
                         0x1p24 + 1, INFINITY, -INFINITY, NAN);
    ct_tensor in[DTYPE_END];
    for (ct_dtype from = CT_BOOL; from <= CT_F64; from++) in[from - CT_BOOL] = ct_cast(x, from);
    expect_as_on_cpu(cast_to_all, NULL, in, CT_F64 - CT_BOOL + 1, 0, "casts");
}

static ct_value drawn(const ct_value *in, void *user) {
    (void)user;
    ct_tensor key = ct_key_split(in[0], 5);
    return ALL_OF(key, ct_random_uniform(key, CT_F32, CT_DIMS(999)),
                  ct_random_uniform(in[0], CT_F64, CT_DIMS(999)));
}

TEST(random_numbers_are_the_cpus) {
    ct_tensor key = ct_key(cx, 0x123456789abcdef);
    expect_as_on_cpu(drawn, NULL, &key, 1, 0, "draws");
}

/* ---- Adam ---- */

/* More than one launch takes. */
enum { PARAMETERS = 19 };

static ct_value sum_of_squares(const ct_value *args, void *user) {
    (void)args;
    const ct_variable *parameters = user;
    ct_tensor sum = total(ct_square(parameters[0]));
    for (int i = 1; i < PARAMETERS; i++) sum = ct_add(sum, total(ct_square(parameters[i])));
    return sum;
}

static ct_value trained_in(ct_context *in, const char *disabled) {
    ct_variable parameters[PARAMETERS];
    uint64_t seed = 1;
    for (int i = 0; i < PARAMETERS; i++)
        parameters[i] =
            ct_parameter_new("p", random_tensor(in, &seed, CT_F32, CT_DIMS(2 + 40 * i), -1, 1));
    ct_jit_options how = CT_JIT_DEFAULTS;
    how.disable = disabled;
    ct_function loss = ct_function_new(in, 0, sum_of_squares, parameters, NULL);
    ct_function step = ct_jit_with(ct_trainer(loss, ct_adamw(in, NULL), NULL), &how);
    for (int i = 0; i < 3; i++) ct_call(step, NULL, 0);
    const char *report = ct_report_text(ct_explain(step, NULL, 0, NULL), CT_REPORT_JSON);
    expect_ok(in);
    assert_true(!strstr(report, "\"name\":\"adam\"") == (disabled != NULL));
    return ct_tuple(in, parameters, PARAMETERS);
}

TEST(the_fused_adam_changes_no_bit) {
    ct_value fused = trained_in(gx, NULL);
    expect_close(fused, trained_in(gx, "fuse_adam"), 0, "Adam spelt out");
    expect_close(fused, trained_in(cx, NULL), 1e-6, "Adam on the CPU");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        GPU_CASE(reductions_run_along_any_axes_whole_or_in_parts),
        GPU_CASE(a_long_sum_keeps_its_digits),
        GPU_CASE(rows_use_their_own_reductions),
        GPU_CASE(views_become_offsets_and_nothing_is_contracted),
        GPU_CASE(offsets_may_need_64_bits),
        GPU_CASE(every_cast_is_the_cpus),
        GPU_CASE(random_numbers_are_the_cpus),
        GPU_CASE(the_fused_adam_changes_no_bit),
    };
    return cmocka_run_group_tests(tests, open_gpu, close_gpu);
}
