/* Attention's kernels at every level, against its decomposition. */
#include "kernels/support.h"
#include "support/support.h"

#include "ops/attention.h"

enum { CASES = 60 };

typedef struct example {
    attention_attrs attrs;
    ct_tensor operands[ATTENTION_OPERANDS];
    attention_problem problem;
    int number;
} example;

static double pick(rng *r, numbers choices) { return choices.values[rng_next(r) % choices.count]; }

static ct_tensor uniform(rng *r, ct_dtype dtype, ct_dims dims) {
    return random_tensor(cx, &r->state, dtype, dims, -1, 1);
}

static ct_tensor with_one_element(rng *r, ct_tensor x, double value) {
    double place = (double)rng_between(r, 0, ct_count(x) - 1);
    ct_tensor places = ct_iota(cx, ct_shape(x));
    return ct_where(ct_equal(places, ct_scalar_like(places, place)), ct_scalar_like(x, value), x);
}

/* Each row sees some first keys, perhaps none, with holes. */
static ct_tensor random_mask(rng *r, ct_dtype dtype, const attention_problem *p) {
    int64_t heads = rng_next(r) % 2 ? p->heads[1] : 1, rows = rng_next(r) % 2 ? p->queries : 1;
    int64_t keys = rng_next(r) % 8 ? p->keys : 1;
    ct_dims dims = CT_DIMS(p->heads[0], heads, rows, keys);
    ct_tensor ends = ct_shift(uniform(r, dtype, CT_DIMS(p->heads[0], heads, rows, 1)),
                              pick(r, NUMBERS(0.95, 1.2)));
    ct_tensor places = ct_cast(ct_iota(cx, CT_DIMS(keys)), dtype), noise = uniform(r, dtype, dims);
    ct_tensor visible = ct_and(ct_less(places, ct_scale(ends, (double)keys / 3)),
                               ct_less(noise, ct_scalar_like(noise, 0.8)));
    if (rng_next(r) % 2) return visible;
    return ct_where(visible, noise, ct_scalar_like(noise, pick(r, NUMBERS(-INFINITY, -FLT_MAX))));
}

static attention_problem random_sizes(rng *r, int number) {
    bool is_long = number % 4 == 0;
    int64_t batch = is_long ? 1 : rng_between(r, 1, 2), group = rng_between(r, 1, 2);
    attention_problem p = {.head_axes = 2, .heads = {batch, batch * group}, .group = group};
    p.head_count = p.heads[0] * p.heads[1];
    p.queries = is_long ? rng_between(r, 129, 270) : rng_between(r, 1, 70);
    p.keys = is_long ? rng_between(r, 129, 270) : rng_between(r, 1, 70);
    p.depth = rng_between(r, 1, is_long ? 24 : 70);
    p.value_depth = rng_between(r, 1, is_long ? 24 : 70);
    return p;
}

static example random_example(ct_dtype dtype, int number) {
    rng r = {(uint64_t)number * 0x9e3779b97f4a7c15U};
    example e = {.problem = random_sizes(&r, number), .number = number};
    const attention_problem *p = &e.problem;
    e.attrs.masked = rng_next(&r) % 3;
    e.attrs.causal = rng_next(&r) % 2;
    e.attrs.query_offset = (int64_t)pick(&r, NUMBERS(0, 0, -3, 21, 1e18));
    e.attrs.scale = pick(&r, NUMBERS(1, 0.3, -2));
    e.attrs.dropout = pick(&r, NUMBERS(0, 0, 0, 0.3));
    e.attrs.form = rng_between(&r, 0, ATTENTION_FORMS - 1);
    e.attrs.fill = pick(&r, NUMBERS(-INFINITY, -FLT_MAX, -2));
    ct_tensor *x = e.operands;
    int64_t batch = p->heads[0], heads = p->heads[1], key_heads = heads / p->group;
    x[ATTENTION_Q] = uniform(&r, dtype, CT_DIMS(batch, heads, p->queries, p->depth));
    x[ATTENTION_K] = uniform(&r, dtype, CT_DIMS(batch, key_heads, p->keys, p->depth));
    x[ATTENTION_V] = uniform(&r, dtype, CT_DIMS(batch, key_heads, p->keys, p->value_depth));
    x[ATTENTION_DY] = uniform(&r, dtype, CT_DIMS(batch, heads, p->queries, p->value_depth));
    x[ATTENTION_MASK] = random_mask(&r, dtype, p);
    x[ATTENTION_DROPOUT_KEY] = ct_key(cx, (uint64_t)number);
    ct_tensor *spoilt = x + (int)pick(&r, NUMBERS(ATTENTION_Q, ATTENTION_K, ATTENTION_V,
                                                  ATTENTION_MASK, ATTENTION_DY));
    if (number % 3 == 0 && ct_dtype_of(*spoilt) == dtype)
        *spoilt = with_one_element(&r, *spoilt, pick(&r, NUMBERS(NAN, INFINITY, -INFINITY)));

    decompose_args args = {cx, &e.attrs, x};
    attention_decompose(&args, x + ATTENTION_Y);
    attention_grad_decompose(&args, x + ATTENTION_DQ);
    expect_ok(cx);
    return e;
}

static buffer buffer_like(ct_tensor x, bool copies) {
    buffer b = buffer_new((size_t)ct_count(x) * ct_dtype_size(ct_dtype_of(x)));
    if (copies) ct_copy_to(x, b.data, b.bytes);
    return b;
}

/* An axis of size 1 is broadcast. */
static strided dense(int number, ct_tensor x) {
    int64_t strides[4] = {0}, count = 1;
    for (int64_t i = ct_shape(x).count - 1; i >= 0; count *= ct_dim(x, i--))
        strides[i] = ct_dim(x, i) > 1 ? count : 0;
    return (strided){number, 0, {strides[0], strides[1]}, strides[2], strides[3], 1};
}

static void run_pass(const variant *v, const example *e, bool backward, int threads,
                     void *const *buffers) {
    attention_problem p = e->problem;
    p.attrs = e->attrs;
    p.backward = backward;
    p.bool_mask = ct_dtype_of(e->operands[ATTENTION_MASK]) == CT_BOOL;
    for (int i = 0; i < ATTENTION_OPERANDS; i++)
        p.operands[i] = dense(backward || i < ATTENTION_DY ? i : -1, e->operands[i]);
    arena a = {.env = &cx->env};
    kernel k;
    assert_true(v->kernels->attention(&p, threads, &a, &k));
    run_kernel(&k, buffers);
    arena_free(&a);
}

static void expect_operand(const variant *v, const example *e, int operand, const void *actual) {
    double *expected = elements_of(e->operands[operand]);
    for (int64_t i = 0, count = ct_count(e->operands[operand]); i < count; i++) {
        double got = get_real(v, actual, i), want = expected[i];
        if (got == want || (isnan(got) && isnan(want)) ||
            (isfinite(want) && fabs(got - want) <= 400 * v->epsilon * fmax(1, fabs(want))))
            continue;
        fail_test("case %d on %s, %s: element %ld of operand %d is %g, not %g", e->number, v->level,
                  ct_dtype_name(v->dtype), (long)i, operand, got, want);
    }
    free(expected);
}

static void check(const variant *v, const example *e, int threads) {
    buffer buffers[ATTENTION_OPERANDS];
    void *data[ATTENTION_OPERANDS];
    for (int i = 0; i < ATTENTION_OPERANDS; i++) {
        buffers[i] = buffer_like(e->operands[i], i < ATTENTION_Y || i == ATTENTION_DY);
        data[i] = buffers[i].data;
    }
    run_pass(v, e, false, threads, data);
    run_pass(v, e, true, threads, data);
    expect_operand(v, e, ATTENTION_Y, data[ATTENTION_Y]);
    for (int i = ATTENTION_DQ; i < ATTENTION_OPERANDS; i++) expect_operand(v, e, i, data[i]);
    for (int i = 0; i < ATTENTION_OPERANDS; i++) buffer_free(buffers[i]);
}

TEST(both_passes_match_the_decomposition) {
    static const int threads[] = {1, 2, 3, 64, 64};
    int count = CASES * program_count() / 300;
    for (int number = first_program(); number < first_program() + count; number++) {
        ct_scope scope = ct_scope_open(cx);
        variant variants[MAX_LEVELS];
        ct_dtype dtype = number / 4 % 2 ? CT_F64 : CT_F32;
        example e = random_example(dtype, number);
        for (int i = list_variants(dtype, variants) - 1; i >= 0; i--)
            check(&variants[i], &e, threads[(size_t)(number + i) % COUNT_OF(threads)]);
        ct_scope_close(scope);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(both_passes_match_the_decomposition),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
