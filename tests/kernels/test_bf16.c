/* The products on bf16 instructions: on their model everywhere, and on the real ones where the
 * machine has them. */
#include "base/half.h"
#include "kernels/products.h"

matmul_maker prepare_bf16_vectors_wide_f32, prepare_bf16_tiles_wide_f32;

static const cpu_level models[] = {
    {"the model of avx512_bf16", NULL, &kernels_wide_f32, NULL, prepare_bf16_vectors_wide_f32},
    {"the model of amx", NULL, &kernels_wide_f32, NULL, prepare_bf16_tiles_wide_f32},
};

/* Ends with NULL. */
static const cpu_level *levels[MAX_LEVELS] = {&models[0], &models[1]};

static void add_real_levels(void) {
    size_t count = COUNT_OF(models);
    for (int i = 0; i < cpu_level_count; i++) {
        if (!cpu_levels[i].bf16_matmul) continue;
        bool runs = cpu_levels[i].supported();
        if (runs) levels[count++] = &cpu_levels[i];
        print_message("This machine %s %s.\n", runs ? "has" : "lacks", cpu_levels[i].name);
    }
}

static buffer floats_new(int64_t count) { return buffer_new((size_t)count * sizeof(float)); }

static buffer multiply(matmul_maker *prepare, const matmul_problem *p, int threads,
                       const buffer *inputs) {
    env e = env_make(NULL);
    arena a = {.env = &e};
    kernel k;
    assert_true(prepare(p, threads, &a, &k));
    /* Slopes follow the results. */
    int64_t count = p->batch * p->m * p->n;
    buffer out = floats_new(count * (1 + p->epilogue.slope));
    void *buffers[MAX_OPERANDS + 2];
    for (int i = 0; i < product_inputs(p->epilogue); i++) buffers[i] = inputs[i].data;
    buffers[product_inputs(p->epilogue)] = out.data;
    buffers[product_inputs(p->epilogue) + 1] = (float *)out.data + count;
    run_kernel(&k, buffers);
    arena_free(&a);
    env_trim(&e);
    return out;
}

static void expect_floats(const cpu_level *level, const matmul_problem *p, buffer got,
                          const float *want) {
    for (size_t i = 0; i < got.bytes / sizeof(float); i++) {
        float x = ((const float *)got.data)[i];
        if (x != want[i] && !(isnan(x) && isnan(want[i])))
            fail_msg("%s, %d of %dx%dx%d %c%c: element %zu is %.9g, not %.9g", level->name,
                     (int)p->batch, (int)p->m, (int)p->n, (int)p->k, "NT"[p->transpose_a],
                     "NT"[p->transpose_b], i, x, want[i]);
    }
    buffer_free(got);
}

/* ---- Against the f32 kernel, on integers, where both are exact ---- */

static buffer drawn(input_values values, int64_t count, rng *r) {
    double *x = draw(values, CT_F32, count, r);
    buffer b = floats_new(count);
    for (int64_t i = 0; i < count; i++) ((float *)b.data)[i] = (float)x[i];
    free(x);
    return b;
}

static void check(matmul_problem p, input_values values, const int *threads) {
    int64_t out_count = p.batch * p.m * p.n;
    int64_t counts[MAX_OPERANDS] = {p.batch * p.m * p.k, p.batch * p.k * p.n,
                                    p.epilogue.bias ? p.n : out_count, out_count};
    rng r = {(uint64_t)(counts[0] + out_count)};
    buffer inputs[MAX_OPERANDS];
    for (int i = 0; i < MAX_OPERANDS; i++) inputs[i] = drawn(values, counts[i], &r);
    for (const cpu_level **level = levels; *level; level++) {
        buffer want = multiply((*level)->f32->matmul, &p, 1, inputs);
        for (const int *t = threads; *t; t++)
            expect_floats(*level, &p, multiply((*level)->bf16_matmul, &p, *t, inputs), want.data);
        buffer_free(want);
    }
    for (int i = 0; i < MAX_OPERANDS; i++) buffer_free(inputs[i]);
}

/* The bits of `layout` say which operands are transposed. */
static matmul_problem problem(int64_t batch, int64_t m, int64_t n, int64_t k, int layout, rng *r) {
    return (matmul_problem){batch, m, n, k, layout & 1, layout & 2, .epilogue = random_epilogue(r)};
}

static void edges(void **state) {
    (void)state;
    static const int64_t sizes[] = {1, 2, 15, 16, 17, 31, 32, 33, 48, 49};
    rng r = {1};
    for (int i = 0; i < 96; i++) {
        int64_t sides[3];
        for (int j = 0; j < 3; j++) sides[j] = sizes[rng_next(&r) % COUNT_OF(sizes)];
        check(problem(1, sides[0], sides[1], sides[2], i % 4, &r), i % 3 ? INTEGERS : SPECIALS,
              THREADS(1));
    }
}

/* Each goes past a block of the depth, and of the rows or columns, for caches of common sizes. */
static void several_blocks(void **state) {
    (void)state;
    rng r = {2};
    check(problem(1, 33, 35, 1101, 0, &r), INTEGERS, THREADS(1));
    check(problem(1, 301, 19, 993, 1, &r), INTEGERS, THREADS(1));
    check(problem(1, 7, 1061, 513, 2, &r), INTEGERS, THREADS(1));
    check(problem(1, 1061, 33, 33, 3, &r), INTEGERS, THREADS(1));
}

static void threads_split_each_side(void **state) {
    (void)state;
    rng r = {3};
    check(problem(1, 2003, 31, 63, 1, &r), INTEGERS, THREADS(2, 3));
    check(problem(1, 31, 2003, 63, 2, &r), INTEGERS, THREADS(3, 64));
    check(problem(1, 29, 31, 4001, 3, &r), INTEGERS, THREADS(2, 64));
    check(problem(1, 191, 221, 127, 0, &r), INTEGERS, THREADS(4));
    check(problem(3, 27, 30, 1999, 0, &r), INTEGERS, THREADS(2));
    check(problem(41, 31, 32, 61, 3, &r), INTEGERS, THREADS(3));
}

/* Over several blocks of the depth, and with the depth split among threads. */
static void epilogues_of_a_backward_pass(void **state) {
    (void)state;
    static const epilogue epilogues[] = {{.residual = RESIDUAL_SCALES},
                                         {.residual = RESIDUAL_GATES},
                                         {true, ACTIVATION_GELU, .slope = true},
                                         {true, ACTIVATION_SILU, .slope = true}};
    for (size_t i = 0; i < COUNT_OF(epilogues); i++) {
        check((matmul_problem){2, 33, 47, 5, .epilogue = epilogues[i]}, SPECIALS, THREADS(1));
        check((matmul_problem){1, 29, 31, 2001, .epilogue = epilogues[i]}, INTEGERS, THREADS(1, 3));
    }
}

/* ---- Rounding ---- */

/* Ties, their neighbours and other fractions, at every exponent but the last, where rounding could
 * overflow. */
static float awkward_float(rng *r) {
    static const uint32_t tails[] = {0, 1, 0x7fff, 0x8000, 0x8001, 0xffff};
    uint32_t high = (uint32_t)rng_between(r, 0, 0x7f00) | (rng_next(r) & 0x8000);
    return float_from_bits(high << 16 | tails[rng_next(r) % COUNT_OF(tails)]);
}

/* A product with the identity is the other operand, rounded. */
static void check_rounding(int operand, int layout) {
    enum { N = 35, COUNT = N * N };
    matmul_problem p = {1, N, N, N, layout & 1, .transpose_b = layout & 2};
    buffer inputs[MAX_OPERANDS] = {0};
    inputs[operand] = floats_new(COUNT);
    inputs[!operand] = floats_new(COUNT);
    float *x = inputs[operand].data, *identity = inputs[!operand].data, want[COUNT];
    rng r = {(uint64_t)layout};
    for (int i = 0; i < COUNT; i++) {
        x[i] = awkward_float(&r);
        identity[i] = (float)(i % (N + 1) == 0);
        want[layout >> operand & 1 ? i % N * N + i / N : i] = bf16_operand(x[i]);
    }
    for (const cpu_level **level = levels; *level; level++)
        expect_floats(*level, &p, multiply((*level)->bf16_matmul, &p, 1, inputs), want);
    buffer_free(inputs[0]);
    buffer_free(inputs[1]);
}

static void operands_round_to_nearest_even(void **state) {
    (void)state;
    for (int i = 0; i < 8; i++) check_rounding(i / 4, i % 4);
}

/* After the first, each term is too small to move the sum, but a block of them is not. */
static void long_sums_are_blocked(void **state) {
    (void)state;
    enum { DEPTH = 1 << 13 };
    matmul_problem p = {1, 1, 1, .k = DEPTH};
    buffer x = floats_new(DEPTH);
    for (int i = 0; i < DEPTH; i++) ((float *)x.data)[i] = i ? 0x1p-15F : 1;
    for (const cpu_level **level = levels; *level; level++) {
        buffer c = multiply((*level)->bf16_matmul, &p, 1, (buffer[MAX_OPERANDS]){x, x});
        assert_float_equal((*(float *)c.data - 1) * 0x1p30F, DEPTH, DEPTH / 4.0);
        buffer_free(c);
    }
    buffer_free(x);
}

int main(void) {
    add_real_levels();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(edges),
        cmocka_unit_test(several_blocks),
        cmocka_unit_test(threads_split_each_side),
        cmocka_unit_test(epilogues_of_a_backward_pass),
        cmocka_unit_test(operands_round_to_nearest_even),
        cmocka_unit_test(long_sums_are_blocked),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
