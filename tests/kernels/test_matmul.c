#include "backends/cpu/kernels/caches.h"
#include "kernels/products.h"

/* This takes the place of the library's, so every machine tests the same blocks. */
static caches pretended = {32 << 10, 512 << 10};
caches cpu_caches(void) { return pretended; }

/* A product whose right operand is packed by a kernel of its own. */
typedef struct two_kernels {
    kernel pack, multiply;
    size_t packed_bytes;
    int buffer_count;
} two_kernels;

static void pack_and_multiply(const void *params, const launch *l) {
    const two_kernels *both = params;
    buffer packed = buffer_new(both->packed_bytes);
    run_kernel(&both->pack, (void *[]){l->buffers[1], packed.data});
    void *buffers[MAX_OPERANDS + 1];
    for (int i = 0; i < both->buffer_count; i++) buffers[i] = i == 1 ? packed.data : l->buffers[i];
    run_kernel(&both->multiply, buffers);
    buffer_free(packed);
}

static bool prepare(const variant *v, const void *problem, int threads, arena *a, kernel *out) {
    const matmul_problem *p = problem;
    if (!p->packed_b) return v->kernels->matmul(p, threads, a, out);
    two_kernels *both = ARENA_NEW(a, two_kernels, 1);
    assert_non_null(both);
    both->packed_bytes = (size_t)v->kernels->packed_right_size(p) * v->size;
    both->buffer_count = product_buffers(p->epilogue);
    *out = (kernel){.run = pack_and_multiply, .params = both};
    return v->kernels->pack_right(p, threads, a, &both->pack) &&
           v->kernels->matmul(p, threads, a, &both->multiply);
}

static void reference(const void *problem, const double *a, const double *b, sum *c) {
    const matmul_problem *p = problem;
    for (int64_t item = 0; item < p->batch; item++, a += p->m * p->k, b += p->k * p->n) {
        for (int64_t i = 0; i < p->m; i++) {
            for (int64_t j = 0; j < p->n; j++) {
                sum s = {0};
                for (int64_t k = 0; k < p->k; k++)
                    add_term(&s, a[p->transpose_a ? k * p->m + i : i * p->k + k] *
                                     b[p->transpose_b ? j * p->k + k : k * p->n + j]);
                *c++ = s;
            }
        }
    }
}

static void check(matmul_problem p, input_values values, const int *threads) {
    product_case c = {
        .problem = &p,
        .prepare = prepare,
        .reference = reference,
        .left_count = p.batch * p.m * p.k,
        .right_count = p.batch * p.k * p.n,
        .out_count = p.batch * p.m * p.n,
        .channels = p.n,
        .epilogue = p.epilogue,
    };
    snprintf(c.name, sizeof c.name, "%d of %dx%dx%d %c%c, bias %d, activation %d", (int)p.batch,
             (int)p.m, (int)p.n, (int)p.k, "NT"[p.transpose_a], "NT"[p.transpose_b],
             p.epilogue.bias, (int)p.epilogue.activation);
    check_case(&c, values, threads);
}

static void check_transpositions(matmul_problem p, input_values values, const int *threads) {
    for (int bits = 0; bits < 4; bits++) {
        p.transpose_a = bits & 1;
        p.transpose_b = bits & 2;
        check(p, values, threads);
    }
}

static const epilogue plain = {0}, bias_relu = {true, ACTIVATION_RELU, NO_RESIDUAL, false},
                      bias_tanh = {true, ACTIVATION_TANH, RESIDUAL_BEFORE, false};

static matmul_problem shape(int64_t batch, int64_t m, int64_t n, int64_t k, epilogue e) {
    return (matmul_problem){.batch = batch, .m = m, .n = n, .k = k, .epilogue = e};
}

static matmul_problem random_problem(rng *r) {
    static const int64_t sizes[] = {1, 1, 2, 3, 4, 5, 7, 8, 9, 13, 15, 16, 17, 31, 32, 33, 47, 65};
    matmul_problem p = {.batch = rng_between(r, 1, 2)};
    p.m = sizes[rng_next(r) % COUNT_OF(sizes)];
    p.n = sizes[rng_next(r) % COUNT_OF(sizes)];
    p.k = sizes[rng_next(r) % COUNT_OF(sizes)];
    p.transpose_a = rng_between(r, 0, 1);
    p.transpose_b = rng_between(r, 0, 1);
    p.epilogue = random_epilogue(r);
    return p;
}

/* Every number of rows in a tile, with every number of lanes in every vector of the widest. */
static void every_tile(void **state) {
    (void)state;
    for (int64_t n = 1; n <= 65; n++)
        for (int64_t m = 1; m <= 6; m++) check(shape(1, m, n, 3, bias_relu), INTEGERS, THREADS(1));
    for (int64_t m = 7; m <= 19; m++) check(shape(1, m, 70, 3, plain), INTEGERS, THREADS(1));
}

static void small_sizes(void **state) {
    (void)state;
    rng r = {1};
    for (int i = 0; i < 200; i++) check(random_problem(&r), FRACTIONS, THREADS(1));
}

static void nans_and_infinities(void **state) {
    (void)state;
    rng r = {2};
    for (int i = 0; i < 100; i++) check(random_problem(&r), SPECIALS, THREADS(1));
}

/* Each goes past a block of rows, of columns or of the depth. */
static void several_blocks(void **state) {
    (void)state;
    check_transpositions(shape(1, 199, 131, 47, bias_relu), INTEGERS, THREADS(1, 2, 3));
    check_transpositions(shape(1, 19, 67, 1409, bias_relu), INTEGERS, THREADS(1, 2));
    check(shape(1, 13, 1031, 353, bias_relu), INTEGERS, THREADS(1));
    check((matmul_problem){1, 97, 200, 353, true, true, plain, false}, INTEGERS, THREADS(1));
}

/* Parts that share a packed b, parts too deep for that, and threads that take each other's. */
static void several_parts(void **state) {
    (void)state;
    epilogue residual = {.bias = true, .residual = RESIDUAL_BEFORE};
    check(shape(1, 397, 83, 353, residual), FRACTIONS, THREADS(1, 2, 3));
    check((matmul_problem){2, 197, 197, 353, true, false, plain, false}, INTEGERS, THREADS(1));
    check((matmul_problem){1, 199, 1031, 67, true, true, residual, false}, INTEGERS,
          THREADS(1, 64));
    check(shape(1, 1201, 5, 353, residual), INTEGERS, THREADS(1));
}

/* Here a piece is one panel, so the narrower share ends with an empty one. That starts where the
 * next product's b does, and must not count as having packed it. */
static void empty_parts(void **state) {
    (void)state;
    caches usual = pretended;
    pretended = (caches){2 << 10, 2 << 10};
    check((matmul_problem){3, 193, 1025, 16, false, true, plain, false}, INTEGERS, THREADS(2));
    pretended = usual;
}

/* More than four times the L2 cache, so that tiles take rows that are far apart. */
static void many_short_rows(void **state) {
    (void)state;
    check(shape(1, 20011, 17, 89, (epilogue){true, ACTIVATION_RELU, RESIDUAL_AFTER, false}),
          INTEGERS, THREADS(3));
}

static void residuals(void **state) {
    (void)state;
    rng r = {4};
    for (residual_place place = RESIDUAL_BEFORE; place <= RESIDUAL_GATES; place++) {
        epilogue e = {.activation = place <= RESIDUAL_AFTER ? ACTIVATION_RELU : ACTIVATION_NONE,
                      .residual = place};
        for (int i = 0; i < 20; i++) {
            matmul_problem p = random_problem(&r);
            p.epilogue = e;
            check(p, SPECIALS, THREADS(1));
        }
        check(shape(1, 13, 37, 709, e), INTEGERS, THREADS(1));
        check(shape(1, 5, 7, 20011, e), INTEGERS, THREADS(3));
    }
}

static void run_product(const variant *v, matmul_problem p, int threads, void *const *buffers) {
    env e = env_make(NULL);
    arena a = {.env = &e};
    kernel k;
    assert_true(v->kernels->matmul(&p, threads, &a, &k));
    run_kernel(&k, buffers);
    arena_free(&a);
    env_trim(&e);
}

static void expect_mapped(const variant *v, const char *op, buffer in, buffer got) {
    const loop_entry *loop = v->kernels->loops;
    while (strcmp(loop->op, op) != 0) loop++;
    buffer want = buffer_new(in.bytes);
    loop->run(want.data, (const void *[]){in.data}, 0, in.bytes / v->size);
    assert_memory_equal(got.data, want.data, in.bytes);
    buffer_free(want);
}

/* Both results have the bits that the operators' own loops give. */
static void check_slopes_of(const variant *v, matmul_problem p, int threads) {
    static const char *const names[][2] = {
        {"gelu", "gelu_slope"}, {"gelu_tanh", "gelu_tanh_slope"}, {"silu", "silu_slope"}};
    enum { A, B, SUMS, VALUES, SLOPES, ARRAYS };
    rng r = {5};
    buffer x[ARRAYS];
    x[A] = buffer_random(v, p.m * p.k, &r);
    x[B] = buffer_random(v, p.k * p.n, &r);
    for (int i = SUMS; i < ARRAYS; i++) x[i] = buffer_new((size_t)(p.m * p.n) * v->size);
    set_real(v, x[A].data, 0, INFINITY);
    run_product(v, p, threads, (void *[]){x[A].data, x[B].data, x[SUMS].data});
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        p.epilogue = (epilogue){.activation = (activation)(ACTIVATION_GELU + i), .slope = true};
        run_product(v, p, threads,
                    (void *[]){x[A].data, x[B].data, x[VALUES].data, x[SLOPES].data});
        expect_mapped(v, names[i][0], x[SUMS], x[VALUES]);
        expect_mapped(v, names[i][1], x[SUMS], x[SLOPES]);
    }
    for (int i = 0; i < ARRAYS; i++) buffer_free(x[i]);
}

static void check_slopes(const variant *v) {
    check_slopes_of(v, shape(1, 23, 131, 353, plain), 2);
    check_slopes_of(v, shape(1, 5, 7, 20011, plain), 3);
    check_slopes_of(v, shape(1, 37, 1, 61, plain), 1);
}

static void slopes(void **state) {
    (void)state;
    each_variant(check_slopes);
}

static void threads_split_each_side(void **state) {
    (void)state;
    check(shape(1, 2003, 17, 33, bias_tanh), FRACTIONS, THREADS(2, 3));
    check(shape(1, 7, 2003, 131, bias_relu), FRACTIONS, THREADS(2, 3));
    check(shape(1, 101, 259, 101, bias_relu), INTEGERS, THREADS(4, 6, 64));
    check_transpositions(shape(1, 5, 7, 20011, bias_relu), INTEGERS, THREADS(2, 5));
    check(shape(1, 6, 9, 20011, bias_tanh), FRACTIONS, THREADS(3));
}

static void batches(void **state) {
    (void)state;
    check_transpositions(shape(67, 11, 13, 101, bias_relu), INTEGERS, THREADS(1, 3));
    check(shape(3, 61, 67, 71, bias_relu), INTEGERS, THREADS(2, 3));
    check(shape(2, 5, 3, 9001, bias_relu), INTEGERS, THREADS(3, 4));
}

static void vectors(void **state) {
    (void)state;
    check_transpositions(shape(1, 1, 301, 701, bias_relu), INTEGERS, THREADS(1, 3));
    check_transpositions(shape(1, 301, 1, 701, bias_relu), INTEGERS, THREADS(1, 3));
    check_transpositions(shape(2, 301, 1, 257, plain), FRACTIONS, THREADS(2));
    check_transpositions(shape(1, 2, 131, 701, bias_tanh), FRACTIONS, THREADS(2));
    check((matmul_problem){1, 2, 2003, 131, false, true, bias_relu, false}, INTEGERS, THREADS(3));
    check_transpositions(shape(1, 301, 131, 1, plain), INTEGERS, THREADS(2));
    check(shape(1, 1, 1, 50021, bias_relu), INTEGERS, THREADS(1, 3));
}

static void packed_right_operands(void **state) {
    (void)state;
    rng r = {3};
    for (int i = 0; i < 60; i++) {
        matmul_problem p = random_problem(&r);
        p.packed_b = true;
        check(p, FRACTIONS, THREADS(1));
    }
    matmul_problem large = shape(2, 13, 331, 709, bias_relu);
    large.packed_b = true;
    check_transpositions(large, INTEGERS, THREADS(1, 3, 64));
}

/* A single chain of float32 additions would be off by about one part in a thousand. */
static void check_long_sums(const variant *v) {
    enum { DEPTH = 1 << 17 };
    for (int64_t side = 1; side <= 3; side += 2) {
        buffer x = buffer_new((size_t)(side * DEPTH) * v->size);
        buffer c = buffer_new((size_t)(side * side) * v->size);
        for (int64_t i = 0; i < side * DEPTH; i++) set_real(v, x.data, i, 0.3);
        run_product(v, shape(1, side, side, DEPTH, plain), 1, (void *[]){x.data, x.data, c.data});
        /* Blocks of 64 to 2048 terms give chains of at most 2048 + 64 additions. */
        double term = get_real(v, x.data, 0), want = term * term * DEPTH;
        assert_true(fabs(get_real(v, c.data, 0) - want) <= (2048 + 64) * v->epsilon / 2 * want);
        buffer_free(x);
        buffer_free(c);
    }
}

static void long_sums(void **state) {
    (void)state;
    each_variant(check_long_sums);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_tile),
        cmocka_unit_test(small_sizes),
        cmocka_unit_test(nans_and_infinities),
        cmocka_unit_test(several_blocks),
        cmocka_unit_test(several_parts),
        cmocka_unit_test(empty_parts),
        cmocka_unit_test(many_short_rows),
        cmocka_unit_test(residuals),
        cmocka_unit_test(slopes),
        cmocka_unit_test(threads_split_each_side),
        cmocka_unit_test(batches),
        cmocka_unit_test(vectors),
        cmocka_unit_test(packed_right_operands),
        cmocka_unit_test(long_sums),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
