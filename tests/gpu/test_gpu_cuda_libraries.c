/* Products on cuBLASLt and convolutions on cuDNN, against the CPU. */
#include "backends/gpu/kernels/product.h"
#include "core/context.h"
#include "gpu/support/gpu.h"

#include <string.h>

static runtime usual;
static struct tally { int offers, products, biases, residuals, convolutions; } taken;

static bool offer_product(runtime *r, lowering *l, product *p) {
    bool is_taken = usual.product(r, l, p);
    taken.offers++;
    taken.products += is_taken;
    taken.biases += p->added_bias;
    taken.residuals += p->added_residual;
    return is_taken;
}

static bool offer_convolution(runtime *r, lowering *l, convolution *c) {
    bool is_taken = usual.convolution(r, l, c);
    taken.offers++;
    taken.convolutions += is_taken;
    return is_taken;
}

/* With one processor, even small work is offered to the libraries. */
static int open_and_watch(void **state) {
    if (open_gpu(state)) return 1;
    runtime *r = ((gpu *)gx->device)->runtime;
    usual = *r;
    r->processors = 1;
    if (r->product) r->product = offer_product;
    if (r->convolution) r->convolution = offer_convolution;
    return 0;
}

/* Winograd's method is off, since its rounding differs from one library to the next. */
static void compare(ct_callback body, void *user, const ct_tensor *args, size_t count,
                    ct_precision precision, double tolerance) {
    ct_jit_options options = CT_JIT_DEFAULTS;
    options.precision = precision;
    options.disable = "winograd";
    ct_tensor copies[8];
    for (size_t i = 0; i < count; i++) copies[i] = copy_into(gx, args[i]);
    taken = (struct tally){0};
    ct_function there = ct_jit_with(ct_function_new(gx, count, body, user, NULL), &options);
    ct_value actual = ct_call(there, copies, count);
    expect_ok(gx);
    ct_function here = ct_jit_with(function_of(count, body, user), &options);
    expect_close(actual, ct_call(here, args, count), tolerance, "a library's result");
}

static ct_tensor drawn(uint64_t *seed, ct_dtype dtype, ct_dims dims) {
    return random_tensor(cx, seed, dtype, dims, -0.5, 0.5);
}

/* ---- Products ---- */

static ct_value in_every_layout(const ct_value *in, void *user) {
    (void)user;
    ct_tensor a = in[0], b = in[1];
    ct_tensor turned_a = ct_swap_axes(in[2], -1, -2), turned_b = ct_swap_axes(in[3], -1, -2);
    return ALL_OF(ct_matmul(a, b), ct_matmul(turned_a, b), ct_matmul(a, turned_b),
                  ct_matmul(turned_a, turned_b));
}

/* No side is a multiple of the eight that a row of bf16 is padded to. */
static void compare_layouts(ct_dtype dtype, ct_precision precision, double tolerance) {
    enum { M = 53, N = 70, K = 45 };
    uint64_t seed = 1;
    for (int64_t batch = 1; batch <= 3; batch += 2) {
        ct_tensor args[] = {
            drawn(&seed, dtype, CT_DIMS(batch, M, K)), drawn(&seed, dtype, CT_DIMS(batch, K, N)),
            drawn(&seed, dtype, CT_DIMS(batch, K, M)), drawn(&seed, dtype, CT_DIMS(batch, N, K))};
        compare(in_every_layout, NULL, args, COUNT_OF(args), precision, tolerance);
        assert_int_equal(taken.products, 4);
    }
}

TEST(products_take_any_transposes_and_batches) {
    compare_layouts(CT_F32, CT_PRECISION_FULL, 2e-6);
    compare_layouts(CT_F64, CT_PRECISION_FULL, 1e-14);
}

TEST(products_round_to_bf16_as_the_cpu_does) { compare_layouts(CT_F32, CT_PRECISION_BF16, 1e-5); }

TEST(tf32_is_for_floats_only) {
    compare_layouts(CT_F32, CT_PRECISION_TF32, 3e-3);
    compare_layouts(CT_F64, CT_PRECISION_TF32, 1e-14);
}

static ct_value multiplied(const ct_value *in, void *user) {
    (void)user;
    return ct_matmul(in[0], in[1]);
}

TEST(a_subnormal_operand_is_zero_in_bf16) {
    ct_tensor args[] = {ct_full(cx, CT_F32, CT_DIMS(64, 64), 5e-39),
                        ct_full(cx, CT_F32, CT_DIMS(64, 64), 1e38)};
    compare(multiplied, NULL, args, 2, CT_PRECISION_BF16, 0);
    assert_int_equal(taken.products, 1);
}

/* Each has a right operand of its own, so that none is merged with another. */
static ct_value with_every_epilogue(const ct_value *in, void *user) {
    (void)user;
    ct_tensor bias = in[2], residual = in[3], p[5];
    for (int i = 0; i < 5; i++)
        p[i] = ct_matmul(in[0], ct_add(in[1], ct_scalar_like(in[1], i / 16.0)));
    return ALL_OF(ct_add(p[0], bias), ct_add(p[1], residual), ct_add(ct_add(p[2], bias), residual),
                  ct_relu(ct_add(ct_add(p[3], bias), residual)),
                  ct_add(ct_relu(ct_add(p[4], bias)), residual));
}

TEST(the_bias_and_the_residual_are_added_once_and_a_nan_stays) {
    uint64_t seed = 2;
    for (int is_double = 0; is_double < 2; is_double++) {
        ct_dtype dtype = is_double ? CT_F64 : CT_F32;
        ct_tensor bias =
            ct_pad_fill(drawn(&seed, dtype, CT_DIMS(63)), 0, 1, 0, ct_scalar(cx, dtype, NAN));
        ct_tensor args[] = {drawn(&seed, dtype, CT_DIMS(72, 48)),
                            drawn(&seed, dtype, CT_DIMS(48, 64)), bias,
                            drawn(&seed, dtype, CT_DIMS(72, 64))};
        compare(with_every_epilogue, NULL, args, 4, CT_PRECISION_FULL, is_double ? 1e-14 : 3e-6);
        assert_int_equal(taken.products, 5);
        if (is_double) continue; /* cuBLASLt need not have epilogues for them. */
        assert_int_equal(taken.biases, 4);
        assert_int_equal(taken.residuals, 3);
    }
}

static ct_value product_step(const ct_value *in, void *user) {
    (void)user;
    ct_tensor p = ct_matmul(ct_at(in[1], 0), ct_at(in[1], 1));
    return ct_pair(in[0], ct_add(ct_add(p, ct_at(in[1], 2)), ct_at(in[1], 3)));
}

static ct_value scanned_products(const ct_value *in, void *user) {
    (void)user;
    ct_function step = ct_function_new(in->context, 2, product_step, NULL, NULL);
    return ct_at(ct_scan(step, CT_NONE, ct_tuple(in->context, in, 4), NULL), 1);
}

TEST(a_scans_slices_need_no_alignment) {
    uint64_t seed = 3;
    ct_tensor args[] = {
        drawn(&seed, CT_F32, CT_DIMS(4, 55, 49)), drawn(&seed, CT_F32, CT_DIMS(4, 49, 51)),
        drawn(&seed, CT_F32, CT_DIMS(4, 51)), drawn(&seed, CT_F32, CT_DIMS(4, 55, 51))};
    compare(scanned_products, NULL, args, 4, CT_PRECISION_FULL, 3e-6);
    assert_int_equal(taken.products, 1);
    compare(scanned_products, NULL, args, 4, CT_PRECISION_BF16, 1e-5);
    assert_int_equal(taken.products, 1);
}

/* ---- Convolutions ---- */

static ct_value convolved(const ct_value *in, void *user) { return ct_conv(in[0], in[1], user); }

/* The result, and both gradients for a cotangent that follows from it. */
static ct_value in_all_directions(const ct_value *in, void *user) {
    ct_grad_options options = CT_GRAD_DEFAULTS;
    options.wrt = CT_WRT_ARGUMENTS;
    ct_function f = ct_function_new(in->context, 2, convolved, user, NULL);
    ct_tensor dy = ct_mul(ct_call(f, in, 2), ct_scalar_like(in[0], 0.125));
    return ct_call(ct_vjp(f, &options), (ct_value[]){in[0], in[1], dy}, 3);
}

typedef struct conv_case {
    size_t rank;
    int64_t x[5], w[5];
    ct_window_options options;
    bool is_declined;
} conv_case;

#define WINDOW(...)                                                                                \
    { sizeof(ct_window_options), __VA_ARGS__ }

TEST(convolutions_run_in_all_three_directions) {
    /* clang-format off */
    static conv_case cases[] = {
        {4, {2, 11, 9, 7}, {3, 3, 7, 37}, WINDOW({1, 1}, {1, 1}, {1, 1}, {1, 1}, .groups = 1), false},
        {4, {3, 17, 20, 12}, {3, 2, 4, 45}, WINDOW({2, 1}, {1, 3}, {2, 0}, {2, 0}, .groups = 3), false},
        {4, {4, 16, 16, 16}, {3, 3, 1, 16}, WINDOW({1, 1}, {1, 1}, {1, 1}, {1, 1}, .groups = 16), false},
        {3, {3, 101, 9}, {5, 9, 33}, WINDOW({2}, {2}, {3}, {3}, .groups = 1), false},
        {5, {2, 5, 6, 7, 6}, {2, 3, 2, 6, 20}, WINDOW({1, 1, 2}, {2, 1, 1}, {1, 1, 0}, {1, 1, 0}, .groups = 1), false},
        /* No window reaches the padding that is left off the end. */
        {4, {2, 16, 16, 8}, {3, 3, 8, 20}, WINDOW({2, 2}, {1, 1}, {1, 1}, {0, 0}, .groups = 1), false},
        {4, {2, 16, 16, 8}, {3, 3, 8, 20}, WINDOW({2, 2}, {1, 1}, {0, 0}, {1, 1}, .groups = 1), true},
    };
    /* clang-format on */
    if (!usual.convolution) skip();
    uint64_t seed = 4;
    for (conv_case *c = cases; c < cases + COUNT_OF(cases); c++) {
        ct_tensor args[] = {drawn(&seed, CT_F32, (ct_dims){c->x, (int64_t)c->rank}),
                            drawn(&seed, CT_F32, (ct_dims){c->w, (int64_t)c->rank})};
        compare(in_all_directions, &c->options, args, 2, CT_PRECISION_FULL, 1e-5);
        assert_int_equal(taken.offers, 3);
        assert_int_equal(taken.convolutions, c->is_declined ? 0 : 3);
    }
}

static ct_value convolution_step(const ct_value *in, void *user) {
    ct_tensor x = ct_at(in[1], 0), w = ct_at(in[1], 1), dy = ct_at(in[1], 2);
    ct_grad_options options = CT_GRAD_DEFAULTS;
    options.wrt = CT_WRT_ARGUMENTS;
    ct_function f = ct_function_new(x.context, 2, convolved, user, NULL);
    return ct_pair(in[0], ct_call(ct_vjp(f, &options), (ct_value[]){x, w, dy}, 3));
}

static ct_value scanned_convolutions(const ct_value *in, void *user) {
    ct_function step = ct_function_new(in->context, 2, convolution_step, user, NULL);
    return ct_at(ct_scan(step, CT_NONE, ct_tuple(in->context, in, 3), NULL), 1);
}

TEST(a_scans_images_need_no_alignment) {
    if (!usual.convolution) skip();
    uint64_t seed = 5;
    ct_tensor args[] = {drawn(&seed, CT_F32, CT_DIMS(3, 1, 13, 13, 9)),
                        drawn(&seed, CT_F32, CT_DIMS(3, 3, 3, 9, 15)),
                        drawn(&seed, CT_F32, CT_DIMS(3, 1, 11, 11, 15))};
    compare(scanned_convolutions, NULL, args, 3, CT_PRECISION_FULL, 1e-5);
    assert_int_equal(taken.convolutions, 3);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        GPU_CASE(products_take_any_transposes_and_batches),
        GPU_CASE(products_round_to_bf16_as_the_cpu_does),
        GPU_CASE(tf32_is_for_floats_only),
        GPU_CASE(a_subnormal_operand_is_zero_in_bf16),
        GPU_CASE(the_bias_and_the_residual_are_added_once_and_a_nan_stays),
        GPU_CASE(a_scans_slices_need_no_alignment),
        GPU_CASE(convolutions_run_in_all_three_directions),
        GPU_CASE(a_scans_images_need_no_alignment),
    };
    if (!strncmp(tested_device(), "cuda", 4))
        return cmocka_run_group_tests(tests, open_and_watch, close_gpu);
    print_message("skipped: these need COTAN_TEST_DEVICE=cuda, on a GPU or the stand-in\n");
    return 0;
}
