/* Every elementwise loop against plain C, on every level and in both float types. */
#include "kernels/support.h"

/* ---- The specification. long double holds every value of every element type exactly. ---- */

typedef long double exact;

typedef struct operands {
    exact a, b, c;
    ct_dtype dtype; /* of the last input */
} operands;

/* These are computed in double, which is the correct rounding for float too: rounding twice is
 * harmless where the wider type has more than twice the digits. */
static exact ref_add(operands x) { return (double)x.a + (double)x.b; }
static exact ref_sub(operands x) { return (double)x.a - (double)x.b; }
static exact ref_mul(operands x) { return (double)x.a * (double)x.b; }
static exact ref_div(operands x) { return (double)x.a / (double)x.b; }
static exact ref_square(operands x) { return (double)x.a * (double)x.a; }
static exact ref_sqrt(operands x) { return sqrt((double)x.a); }

static exact ref_same(operands x) { return x.a; }
static exact ref_neg(operands x) { return -x.a; }
static exact ref_abs(operands x) { return fabsl(x.a); }
static exact ref_sign(operands x) { return isnan(x.a) ? x.a : (x.a > 0) - (x.a < 0); }
static exact ref_exp(operands x) { return expl(x.a); }
static exact ref_log(operands x) { return logl(x.a); }
static exact ref_sin(operands x) { return sinl(x.a); }
static exact ref_cos(operands x) { return cosl(x.a); }
static exact ref_tanh(operands x) { return tanhl(x.a); }
static exact ref_sigmoid(operands x) { return 1 / (1 + expl(-x.a)); }
static exact ref_relu(operands x) { return x.a <= 0 ? 0 : x.a; }
static exact ref_pow(operands x) { return powl(x.a, x.b); }
static exact ref_maximum(operands x) { return isnan(x.a) || x.a > x.b ? x.a : x.b; }
static exact ref_minimum(operands x) { return isnan(x.a) || x.a < x.b ? x.a : x.b; }
static exact ref_gate(operands x) { return x.a > 0 ? x.b : 0; }
static exact ref_mul_zero(operands x) { return x.a == 0 && isnan(ref_mul(x)) ? 0 : ref_mul(x); }
static exact ref_equal(operands x) { return x.a == x.b; }
static exact ref_not_equal(operands x) { return x.a != x.b; }
static exact ref_less(operands x) { return x.a < x.b; }
static exact ref_less_equal(operands x) { return x.a <= x.b; }
static exact ref_where(operands x) { return x.a != 0 ? x.b : x.c; }

typedef struct spec {
    const char *op;
    int inputs;
    exact (*reference)(operands);
    /* The bound on the error. 0 means the correctly rounded result, with its sign if it is zero. */
    double ulps;
} spec;

/* The bounds are those in docs/numerics.md. */
static const spec specs[] = {
    {"copy", 1, ref_same, 0},
    {"cast", 1, ref_same, 0},
    {"add", 2, ref_add, 0},
    {"sub", 2, ref_sub, 0},
    {"mul", 2, ref_mul, 0},
    {"div", 2, ref_div, 0},
    {"neg", 1, ref_neg, 0},
    {"abs", 1, ref_abs, 0},
    {"sign", 1, ref_sign, 0},
    {"square", 1, ref_square, 0},
    {"sqrt", 1, ref_sqrt, 0},
    {"exp", 1, ref_exp, 1},
    {"log", 1, ref_log, 1},
    {"sin", 1, ref_sin, 1},
    {"cos", 1, ref_cos, 1},
    {"tanh", 1, ref_tanh, 3.5},
    {"sigmoid", 1, ref_sigmoid, 3.5},
    {"relu", 1, ref_relu, 0},
    {"pow", 2, ref_pow, 1},
    {"maximum", 2, ref_maximum, 0},
    {"minimum", 2, ref_minimum, 0},
    {"gate", 2, ref_gate, 0},
    {"mul_zero", 2, ref_mul_zero, 0},
    {"equal", 2, ref_equal, 0},
    {"not_equal", 2, ref_not_equal, 0},
    {"less", 2, ref_less, 0},
    {"less_equal", 2, ref_less_equal, 0},
    {"where", 3, ref_where, 0},
};

static const spec *spec_of(const loop_entry *e) {
    for (size_t i = 0; i < COUNT_OF(specs); i++)
        if (strcmp(specs[i].op, e->op) == 0) return &specs[i];
    fail_msg("the loop \"%s\" has no reference", e->op);
    abort();
}

static ct_dtype input_dtype(const loop_entry *e, int j) {
    return j == 0 && strcmp(e->op, "where") == 0 ? CT_BOOL : e->in;
}

/* ---- Elements of any type ---- */

static const size_t sizes[] = {
    [CT_BOOL] = 1, [CT_U8] = 1, [CT_I32] = 4, [CT_I64] = 8, [CT_F32] = 4, [CT_F64] = 8};

static exact get(ct_dtype dtype, const void *data, size_t i) {
    switch (dtype) {
    case CT_I32: return ((const int32_t *)data)[i];
    case CT_I64: return (exact)((const int64_t *)data)[i];
    case CT_F32: return ((const float *)data)[i];
    case CT_F64: return ((const double *)data)[i];
    default: return ((const uint8_t *)data)[i];
    }
}

/* A float type takes `number`, and the others take the low bits of `bits`. */
static void set(ct_dtype dtype, void *data, size_t i, double number, uint64_t bits) {
    switch (dtype) {
    case CT_I32: ((uint32_t *)data)[i] = (uint32_t)bits; break;
    case CT_I64: ((uint64_t *)data)[i] = bits; break;
    case CT_F32: ((float *)data)[i] = (float)number; break;
    case CT_F64: ((double *)data)[i] = number; break;
    default: ((uint8_t *)data)[i] = (uint8_t)(dtype == CT_BOOL ? bits & 1 : bits);
    }
}

/* Not DBL_MAX: SLEEF 3.5 overflows early, where a power comes within 2 millionths of it. */
static const double special_numbers[] = {
    0,    -0.0, 1,    -1,    2,       -3,           0.5,      INFINITY,     -INFINITY, NAN,   88,
    -100, 709,  -740, 1e-20, FLT_MAX, FLT_TRUE_MIN, -FLT_MIN, DBL_TRUE_MIN, 1e300,     -1e308};

/* The fifth and sixth round differently if they reach a float by way of a double. */
static const uint64_t special_bits[] = {
    0,         1,          255,       UINT64_MAX, 0x1000001000000001, 0x1000002fffffffff,
    INT64_MAX, 1ULL << 63, INT32_MAX, 1ULL << 31, (1ULL << 32) + 1};

enum { SPECIALS = COUNT_OF(special_numbers) };

static void set_special(ct_dtype dtype, void *data, size_t i, size_t which) {
    set(dtype, data, i, special_numbers[which], special_bits[which % COUNT_OF(special_bits)]);
}

static void set_random(ct_dtype dtype, void *data, size_t i, rng *r) {
    uint64_t high = rng_next(r), low = rng_next(r);
    double number = rng_real(r);
    if (low % 8 == 0)
        set_special(dtype, data, i, high % SPECIALS);
    else
        set(dtype, data, i, ldexp(number, (int)rng_between(r, -6, 9)), high << 32 | low >> 3);
}

/* ---- Checking one call ---- */

static bool is_close(ct_dtype dtype, exact got, exact want, double ulps) {
    exact rounded = dtype == CT_F32 ? (float)want : dtype == CT_F64 ? (double)want : want;
    if (isnan(rounded)) return isnan(got);
    if (ulps == 0 || isinf(rounded)) return got == rounded && !signbit(got) == !signbit(rounded);
    exact smallest = dtype == CT_F32 ? FLT_MIN : DBL_MIN;
    exact epsilon = dtype == CT_F32 ? FLT_EPSILON : DBL_EPSILON;
    return fabsl(got - want) <= ulps * ldexpl(epsilon, ilogbl(fmaxl(fabsl(want), smallest)));
}

typedef struct call {
    const variant *v;
    const loop_entry *e;
    const spec *spec;
    unsigned uniform;
    size_t count;
    buffer in[LOOP_MAX_INPUTS];
} call;

/* An input that the loop does not have is empty, so that reading it is a fault. */
static size_t length_of(const call *c, int j) {
    if (j >= c->spec->inputs) return 0;
    return c->uniform >> j & 1 ? 1 : c->count;
}

static call call_new(const variant *v, const loop_entry *e, unsigned uniform, size_t count) {
    call c = {.v = v, .e = e, .spec = spec_of(e), .uniform = uniform, .count = count};
    for (int j = 0; j < LOOP_MAX_INPUTS; j++)
        c.in[j] = buffer_new(length_of(&c, j) * sizes[input_dtype(e, j)]);
    return c;
}

static void call_free(const call *c) {
    for (int j = 0; j < LOOP_MAX_INPUTS; j++) buffer_free(c->in[j]);
}

static void check_output(const call *c, const void *out) {
    const spec *s = c->spec;
    for (size_t i = 0; i < c->count; i++) {
        exact x[LOOP_MAX_INPUTS] = {0};
        for (int j = 0; j < s->inputs; j++)
            x[j] = get(input_dtype(c->e, j), c->in[j].data, c->uniform >> j & 1 ? 0 : i);
        exact got = get(c->e->out, out, i);
        exact want = s->reference((operands){x[0], x[1], x[2], c->e->in});
        if (!is_close(c->e->out, got, want, s->ulps))
            fail_msg("%s %s, types %d to %d, uniform %u, element %zu of %zu: (%La, %La, %La) "
                     "gives %La, not %La",
                     c->v->level, s->op, c->e->in, c->e->out, c->uniform, i, c->count, x[0], x[1],
                     x[2], got, want);
    }
}

/* Runs the loop into a buffer of its own, and then over each input that it may overwrite. */
static void check_call(const call *c) {
    buffer out = buffer_new(c->count * sizes[c->e->out]), shared = buffer_new(out.bytes);
    const void *in[] = {c->in[0].data, c->in[1].data, c->in[2].data};
    c->e->run(out.data, in, c->uniform, c->count);
    check_output(c, out.data);
    for (int j = 0; j < c->spec->inputs; j++) {
        if (c->uniform >> j & 1 || c->in[j].bytes != out.bytes) continue;
        in[j] = memcpy(shared.data, c->in[j].data, out.bytes);
        c->e->run(shared.data, in, c->uniform, c->count);
        check_output(c, shared.data);
        in[j] = c->in[j].data;
    }
    buffer_free(out);
    buffer_free(shared);
}

static void check_random(const variant *v, const loop_entry *e, unsigned uniform, size_t count,
                         rng *r) {
    call c = call_new(v, e, uniform, count);
    for (int j = 0; j < LOOP_MAX_INPUTS; j++)
        for (size_t i = 0; i < length_of(&c, j); i++)
            set_random(input_dtype(e, j), c.in[j].data, i, r);
    check_call(&c);
    call_free(&c);
}

/* ---- The tests ---- */

static bool has_loop(const variant *v, const char *op, ct_dtype in, ct_dtype out) {
    for (const loop_entry *e = v->kernels->loops; e->op; e++)
        if (strcmp(e->op, op) == 0 && e->in == in && e->out == out) return true;
    return false;
}

static void check_table(const variant *v) {
    for (size_t i = 0; i < COUNT_OF(specs); i++) {
        const char *op = specs[i].op;
        assert_true(strcmp(op, "cast") == 0 || has_loop(v, op, v->dtype, v->dtype) ||
                    has_loop(v, op, v->dtype, CT_BOOL));
    }
    for (ct_dtype from = CT_BOOL; from <= CT_F64; from++) {
        if (!sizes[from]) continue;
        assert_true(from == v->dtype || has_loop(v, "cast", from, v->dtype));
        if (v->dtype == CT_F32 && from <= CT_I64) assert_true(has_loop(v, "copy", from, from));
    }
    if (v->dtype != CT_F32) return;
    assert_true(has_loop(v, "equal", CT_I64, CT_BOOL));
    assert_true(has_loop(v, "cast", CT_U8, CT_I64));
    assert_true(has_loop(v, "cast", CT_I32, CT_I64));
}

/* Every tail of the widest vector, after zero, one and several whole ones. */
static void check_lengths(const variant *v) {
    rng r = {1};
    for (const loop_entry *e = v->kernels->loops; e->op; e++)
        for (unsigned uniform = 0; uniform < 1U << spec_of(e)->inputs; uniform++)
            for (size_t count = 1; count < 150; count += count < 33 ? 1 : 23)
                check_random(v, e, uniform, count, &r);
}

static void check_accuracy(const variant *v) {
    rng r = {2};
    for (const loop_entry *e = v->kernels->loops; e->op; e++) check_random(v, e, 0, 4099, &r);
}

static void check_specials(const variant *v) {
    for (const loop_entry *e = v->kernels->loops; e->op; e++) {
        int inputs = spec_of(e)->inputs;
        size_t count = 1;
        for (int j = 0; j < inputs; j++) count *= SPECIALS;
        call c = call_new(v, e, 0, count);
        for (size_t i = 0; i < count; i++)
            for (size_t j = 0, digits = i; j < (size_t)inputs; j++, digits /= SPECIALS)
                set_special(input_dtype(e, (int)j), c.in[j].data, i, digits % SPECIALS);
        check_call(&c);
        call_free(&c);
    }
}

static void tables_are_complete(void **state) { (void)state, each_variant(check_table); }
static void any_length_and_uniform_inputs(void **state) {
    (void)state, each_variant(check_lengths);
}
static void errors_are_within_bounds(void **state) { (void)state, each_variant(check_accuracy); }
static void special_values_in_all_places(void **state) {
    (void)state, each_variant(check_specials);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tables_are_complete),
        cmocka_unit_test(any_length_and_uniform_inputs),
        cmocka_unit_test(errors_are_within_bounds),
        cmocka_unit_test(special_values_in_all_places),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
