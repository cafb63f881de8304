/* Matrix products: both generated kernels, their epilogues, and the way to a library. */
#include "backends/gpu/kernels/matmul.h"
#include "backends/gpu/kernels/product.h"
#include "gpu/support/products.h"

enum { FEW_PROCESSORS = 2, MANY_PROCESSORS = 132 };

typedef struct sizes {
    int64_t batch, m, n, k;
} sizes;

static runtime usual;

static int open_and_note(void **state) {
    if (open_gpu(state)) return 1;
    usual = *tested_runtime();
    return 0;
}

/* ---- Shapes ---- */

static ct_tensor swapped(ct_tensor x) { return ct_transpose(x, CT_DIMS(0, 2, 1)); }

static ct_value plain_product(const ct_value *in, void *user) {
    (void)user;
    return ct_matmul(in[0], in[1]);
}

/* From a, b, and the two transposed. */
static ct_value transposed_every_way(const ct_value *in, void *user) {
    (void)user;
    return ALL_OF(ct_matmul(in[0], in[1]), ct_matmul(swapped(in[2]), in[1]),
                  ct_matmul(in[0], swapped(in[3])), ct_matmul(swapped(in[2]), swapped(in[3])));
}

static void check_product(sizes s, ct_callback body) {
    uint64_t seed = (uint64_t)(s.m + s.n + s.k);
    ct_tensor a = whole_numbers(&seed, CT_F32, CT_DIMS(s.batch, s.m, s.k));
    ct_tensor b = whole_numbers(&seed, CT_F32, CT_DIMS(s.batch, s.k, s.n));
    if (min_i64(s.m, s.n) >= 8) {
        a = spoilt(&seed, a);
        b = spoilt(&seed, b);
    }
    expect_as_on_cpu(body, NULL, (ct_tensor[]){a, b, swapped(a), swapped(b)}, 4, 0, "products");
}

TEST(small_and_narrow_products_take_any_shape) {
    static const sizes cases[] = {{1, 1, 1, 2},      {1, 8, 64, 64},   {1, 16, 512, 160},
                                  {1, 32, 32, 2048}, {3, 5, 7, 33},    {1, 1, 300, 257},
                                  {2, 301, 1, 40},   {1, 2, 3, 40001}, {70, 2, 2, 3},
                                  {1, 1, 1, 200000}, {9, 7, 90, 600}};
    generate_for(MANY_PROCESSORS);
    for (size_t i = 0; i < COUNT_OF(cases); i++) check_product(cases[i], transposed_every_way);
}

/* Each shape of tile is chosen, and the last product is cut into parts. */
TEST(tiles_overhang_on_every_side) {
    static const sizes cases[] = {{2, 250, 61, 277}, {3, 63, 125, 17}, {2, 255, 30, 31},
                                  {1, 500, 9, 35},   {2, 15, 253, 50}, {5, 31, 29, 1},
                                  {1, 30, 31, 2100}};
    generate_for(FEW_PROCESSORS);
    for (size_t i = 0; i < COUNT_OF(cases); i++) check_product(cases[i], transposed_every_way);
}

TEST(sizes_may_be_in_the_text) {
    generate_for(FEW_PROCESSORS);
    specialise_all_kernels();
    check_product((sizes){2, 33, 35, 19}, plain_product);
    check_product((sizes){1, 3, 5, 9000}, plain_product);
}

/* ---- Precision ---- */

static void check_doubles(sizes s) {
    uint64_t seed = 1;
    ct_tensor in[] = {random_tensor(cx, &seed, CT_F64, CT_DIMS(s.batch, s.m, s.k), 0.5, 1),
                      random_tensor(cx, &seed, CT_F64, CT_DIMS(s.batch, s.k, s.n), 0.5, 1)};
    expect_as_on_cpu(plain_product, NULL, in, 2, 1e-14, "doubles");
}

TEST(doubles_keep_their_digits) {
    generate_for(FEW_PROCESSORS);
    check_doubles((sizes){1, 500, 9, 35});
    check_doubles((sizes){2, 3, 5, 70});
}

/* A term at a time, these sums would be off by a part in 10,000. */
TEST(long_sums_are_blocked) {
    static const sizes cases[] = {{4, 8, 8, 8000}, {1, 1, 2, 100000}};
    generate_for(FEW_PROCESSORS);
    for (const sizes *s = cases; s < cases + COUNT_OF(cases); s++) {
        ct_tensor a = ct_full(gx, CT_F32, CT_DIMS(s->batch, s->m, s->k), 0.1);
        ct_tensor b = ct_full(gx, CT_F32, CT_DIMS(s->batch, s->k, s->n), 1);
        ct_tensor expected = ct_full(cx, CT_F32, CT_DIMS(s->batch, s->m, s->n), 0.1 * (double)s->k);
        expect_close(ct_matmul(a, b), expected, 4e-6, "a long sum");
    }
}

static ct_value call_with_precision(ct_context *ct, ct_precision precision, const ct_tensor *in) {
    ct_jit_options options = CT_JIT_DEFAULTS;
    options.precision = precision;
    ct_function f = ct_jit_with(ct_function_new(ct, 2, plain_product, NULL, NULL), &options);
    return call2(f, copy_into(ct, in[0]), copy_into(ct, in[1]));
}

/* The second pair's product would be near 1, but for subnormal numbers counting as 0. */
TEST(bf16_operands_are_rounded_as_on_the_cpu) {
    static const double scales[][2] = {{1, 1}, {1e-38, 1e38}};
    uint64_t seed = 2;
    generate_for(FEW_PROCESSORS);
    for (int64_t k = 32; k <= 33; k++) {
        for (size_t i = 0; i < COUNT_OF(scales); i++) {
            ct_tensor in[] = {random_tensor(cx, &seed, CT_F32, CT_DIMS(32, k), 0, scales[i][0]),
                              random_tensor(cx, &seed, CT_F32, CT_DIMS(k, 33), 0, scales[i][1])};
            in[0] = spoilt(&seed, in[0]);
            expect_close(call_with_precision(gx, CT_PRECISION_BF16, in),
                         call_with_precision(cx, CT_PRECISION_BF16, in), 2e-6, "bf16");
        }
    }
}

/* ---- Epilogues ---- */

enum { A, B, BIAS, RESIDUAL, COTANGENT, OPERANDS };

typedef struct layer {
    ct_tensor (*activation)(ct_tensor x);
    residual_place residual;
    bool is_differentiated;
} layer;

static ct_value forward(const ct_value *in, void *user) {
    const layer *l = user;
    ct_tensor y = ct_add(ct_matmul(in[A], in[B]), in[BIAS]);
    if (l->residual == RESIDUAL_BEFORE) y = ct_add(y, in[RESIDUAL]);
    if (l->activation) y = l->activation(y);
    return l->residual == RESIDUAL_AFTER ? ct_add(y, in[RESIDUAL]) : y;
}

static ct_value two_layers(const ct_value *in, void *user) {
    return ct_matmul(forward(in, user), ct_transpose(in[B], CT_DIMS(1, 0)));
}

/* The activation's slope is a second result of the first product, or else its value serves. That
 * then scales or gates the product in the backward pass. */
static ct_value layer_body(const ct_value *in, void *user) {
    if (!((const layer *)user)->is_differentiated) return forward(in, user);
    ct_function f = ct_vjp(ct_function_new(in->context, COTANGENT, two_layers, user, NULL), NULL);
    return ct_call(f, in, OPERANDS);
}

static void check_layer(sizes s, layer l) {
    uint64_t seed = 3;
    double scale = 1 / sqrt((double)s.k);
    ct_tensor in[] = {spoilt(&seed, random_tensor(cx, &seed, CT_F32, CT_DIMS(s.m, s.k), -1, 1)),
                      random_tensor(cx, &seed, CT_F32, CT_DIMS(s.k, s.n), -scale, scale),
                      random_tensor(cx, &seed, CT_F32, CT_DIMS(s.n), -1, 1),
                      spoilt(&seed, random_tensor(cx, &seed, CT_F32, CT_DIMS(s.m, s.n), -1, 1)),
                      random_tensor(cx, &seed, CT_F32, CT_DIMS(s.m, s.k), -1, 1)};
    expect_as_on_cpu(layer_body, &l, in, OPERANDS, 5e-6, "a layer");
}

TEST(epilogues_are_fused) {
    static const layer layers[] = {{ct_tanh, RESIDUAL_BEFORE, false},
                                   {ct_gelu_tanh, RESIDUAL_AFTER, false},
                                   {ct_gelu, NO_RESIDUAL, true}};
    generate_for(FEW_PROCESSORS);
    for (size_t i = 0; i < COUNT_OF(layers); i++) check_layer((sizes){1, 7, 37, 21}, layers[i]);
    check_layer((sizes){1, 31, 30, 29}, layers[0]);
    check_layer((sizes){1, 30, 31, 2100}, layers[0]);
}

/* ---- Libraries ---- */

static product offered;
static int offers, slopes, residuals[RESIDUAL_GATES + 1];

/* It stands in for a library that adds all it may, by generated kernels. */
static bool take_product(runtime *r, lowering *l, product *p) {
    epilogue e = p->problem.epilogue;
    p->added_bias = e.bias;
    p->added_residual = e.residual == RESIDUAL_BEFORE;
    ending end = {{.bias = e.bias, .residual = p->added_residual ? e.residual : NO_RESIDUAL},
                  p->dtype,
                  p->problem.batch * p->problem.m * p->problem.n,
                  p->problem.n,
                  p->c,
                  p->bias,
                  .residual = p->residual};
    offered = *p;
    offers++;
    slopes += e.slope;
    residuals[e.residual]++;
    r->product = NULL;
    add_matmul(l, &p->problem, p->precision, &end);
    r->product = take_product;
    return true;
}

TEST(what_a_library_leaves_is_finished) {
    generate_for(FEW_PROCESSORS);
    tested_runtime()->product = take_product;
    offers = 0;
    check_layer((sizes){1, 7, 37, 21}, (layer){ct_tanh, RESIDUAL_BEFORE, false});
    assert_int_equal(offers, 0);
    const sizes large = {1, 7, 301, 200};
    check_layer(large, (layer){ct_tanh, RESIDUAL_BEFORE, false});
    check_layer(large, (layer){ct_relu, RESIDUAL_AFTER, false});
    check_layer(large, (layer){ct_silu, NO_RESIDUAL, true});
    check_layer(large, (layer){ct_relu, NO_RESIDUAL, true});
    assert_int_equal(offers, 10);
    assert_int_equal(slopes, 1);
    for (int i = NO_RESIDUAL; i <= RESIDUAL_GATES; i++) assert_true(residuals[i]);
}

TEST(a_library_is_told_the_precision) {
    uint64_t seed = 4;
    generate_for(1);
    tested_runtime()->product = take_product;
    ct_tensor in[] = {whole_numbers(&seed, CT_F32, CT_DIMS(32, 200)),
                      whole_numbers(&seed, CT_F32, CT_DIMS(200, 32))};
    for (int precision = CT_PRECISION_TF32; precision >= CT_PRECISION_FULL; precision--) {
        expect_close(call_with_precision(gx, precision, in), ct_matmul(in[0], in[1]), 0, "product");
        assert_int_equal(offered.precision, precision);
    }
}

static bool count_and_pass_on(runtime *r, lowering *l, product *p) {
    bool is_taken = usual.product(r, l, p);
    offers += is_taken;
    return is_taken;
}

/* The first product's result is within the workspace, and is both operands of the second. */
static ct_value square_of_product(const ct_value *in, void *user) {
    (void)user;
    ct_tensor y = ct_sign(ct_matmul(swapped(in[0]), in[1]));
    return ct_matmul(y, swapped(y));
}

TEST(the_runtimes_own_library_multiplies) {
    uint64_t seed = 5;
    generate_for(usual.processors);
    if (!usual.product) skip();
    tested_runtime()->product = count_and_pass_on;
    offers = 0;
    ct_tensor in[] = {spoilt(&seed, whole_numbers(&seed, CT_F32, CT_DIMS(2, 515, 520))),
                      whole_numbers(&seed, CT_F32, CT_DIMS(2, 515, 513))};
    expect_as_on_cpu(square_of_product, NULL, in, 2, 0, "a library's products");
    assert_int_equal(offers, 2);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        GPU_CASE(small_and_narrow_products_take_any_shape),
        GPU_CASE(tiles_overhang_on_every_side),
        GPU_CASE(sizes_may_be_in_the_text),
        GPU_CASE(doubles_keep_their_digits),
        GPU_CASE(long_sums_are_blocked),
        GPU_CASE(bf16_operands_are_rounded_as_on_the_cpu),
        GPU_CASE(epilogues_are_fused),
        GPU_CASE(what_a_library_leaves_is_finished),
        GPU_CASE(a_library_is_told_the_precision),
        GPU_CASE(the_runtimes_own_library_multiplies),
    };
    return cmocka_run_group_tests(tests, open_and_note, close_gpu);
}
