/* Every elementwise loop against plain C, on every level and in both float types. */
#include "base/half.h"
#include "base/philox.h"
#include "kernels/support.h"

/* ---- The specification. long double holds every value of every element type exactly. ---- */

typedef long double exact;

#include "kernels/activations.h"

typedef struct operands {
    exact a, b, c;
    ct_dtype dtype; /* of the last input */
} operands;

/* Integers wrap, which `converted` sees to. */
static bool is_integer(ct_dtype dtype) { return dtype < CT_F16; }
static uint64_t bits_of(exact x) { return x < 0 ? (uint64_t)(int64_t)x : (uint64_t)x; }

/* Floats are computed in double, which is the correct rounding for float too: rounding twice is
 * harmless where the wider type has more than twice the digits. */
#define ARITHMETIC(x, op)                                                                          \
    (is_integer((x).dtype) ? (exact)(bits_of((x).a) op bits_of((x).b))                             \
                           : (double)(x).a op(double)(x).b)

static exact ref_add(operands x) { return ARITHMETIC(x, +); }
static exact ref_sub(operands x) { return ARITHMETIC(x, -); }
static exact ref_mul(operands x) { return ARITHMETIC(x, *); }
static exact ref_div(operands x) { return (double)x.a / (double)x.b; }
static exact ref_square(operands x) { return (double)x.a * (double)x.a; }
static exact ref_sqrt(operands x) { return sqrt((double)x.a); }

static exact ref_same(operands x) { return x.a; }
static exact ref_and(operands x) { return bits_of(x.a) & bits_of(x.b); }
static exact ref_or(operands x) { return bits_of(x.a) | bits_of(x.b); }
static exact ref_xor(operands x) { return bits_of(x.a) ^ bits_of(x.b); }
static exact ref_neg(operands x) { return -x.a; }
static exact ref_abs(operands x) { return fabsl(x.a); }
static exact ref_sign(operands x) { return isnan(x.a) ? x.a : (x.a > 0) - (x.a < 0); }
static exact ref_rsqrt(operands x) { return 1 / sqrtl(x.a); }
static exact ref_atan2(operands x) { return atan2l(x.a, x.b); }
static exact ref_hypot(operands x) { return hypotl(x.a, x.b); }
static exact ref_relu(operands x) { return x.a <= 0 ? 0 : x.a; }
static exact ref_pow(operands x) { return powl(x.a, x.b); }
static exact ref_maximum(operands x) { return isnan(x.a) || x.a > x.b ? x.a : x.b; }
static exact ref_minimum(operands x) { return isnan(x.a) || x.a < x.b ? x.a : x.b; }
static exact ref_gate(operands x) { return x.a > 0 ? x.b : 0; }
static exact ref_mul_zero(operands x) { return x.a == 0 ? 0 : ref_mul(x); }
static exact ref_equal(operands x) { return x.a == x.b; }
static exact ref_not_equal(operands x) { return x.a != x.b; }
static exact ref_less(operands x) { return x.a < x.b; }
static exact ref_less_equal(operands x) { return x.a <= x.b; }
static exact ref_random_bits(operands x) {
    return (exact)(int64_t)philox_draw(bits_of(x.a), bits_of(x.b), bits_of(x.c));
}
static exact ref_where(operands x) { return x.a != 0 ? x.b : x.c; }

typedef struct spec {
    const char *op;
    int inputs;
    exact (*reference)(operands);
    /* The bound on the error. 0 means the correctly rounded result, with its sign if it is zero. */
    double ulps;
    exact (*unary)(exact); /* In place of `reference`. */
    double floor;          /* A smaller result has the bound of one this large. */
} spec;

/* The bounds are those in docs/numerics.md. */
static const spec specs[] = {
    {"copy", 1, ref_same, .ulps = 0},
    {"cast", 1, ref_same, .ulps = 0},
    {"add", 2, ref_add, .ulps = 0},
    {"sub", 2, ref_sub, .ulps = 0},
    {"mul", 2, ref_mul, .ulps = 0},
    {"div", 2, ref_div, .ulps = 0},
    {"maximum", 2, ref_maximum, .ulps = 0},
    {"minimum", 2, ref_minimum, .ulps = 0},
    {"gate", 2, ref_gate, .ulps = 0},
    {"mul_zero", 2, ref_mul_zero, .ulps = 0},
    {"equal", 2, ref_equal, .ulps = 0},
    {"not_equal", 2, ref_not_equal, .ulps = 0},
    {"less", 2, ref_less, .ulps = 0},
    {"less_equal", 2, ref_less_equal, .ulps = 0},
    {"and", 2, ref_and, .ulps = 0},
    {"or", 2, ref_or, .ulps = 0},
    {"xor", 2, ref_xor, .ulps = 0},
    {"at_least", 2, ref_maximum, .ulps = 0},
    {"at_most", 2, ref_minimum, .ulps = 0},
    {"where", 3, ref_where, .ulps = 0},
    {"random_bits", 3, ref_random_bits, .ulps = 0},
    {"neg", 1, ref_neg, .ulps = 0},
    {"abs", 1, ref_abs, .ulps = 0},
    {"sign", 1, ref_sign, .ulps = 0},
    {"square", 1, ref_square, .ulps = 0},
    {"sqrt", 1, ref_sqrt, .ulps = 0},
    {"relu", 1, ref_relu, .ulps = 0},
    {"rsqrt", 1, ref_rsqrt, .ulps = 1.5},
    {"pow", 2, ref_pow, .ulps = 1},
    {"atan2", 2, ref_atan2, .ulps = 2},
    {"hypot", 2, ref_hypot, .ulps = 1},
    {"floor", 1, .unary = floorl, .ulps = 0},
    {"ceil", 1, .unary = ceill, .ulps = 0},
    {"trunc", 1, .unary = truncl, .ulps = 0},
    {"round", 1, .unary = nearbyintl, .ulps = 0},
    {"exp", 1, .unary = expl, .ulps = 1},
    {"log", 1, .unary = logl, .ulps = 1},
    {"sin", 1, .unary = sinl, .ulps = 1},
    {"cos", 1, .unary = cosl, .ulps = 1},
    {"expm1", 1, .unary = expm1l, .ulps = 2.5},
    {"log1p", 1, .unary = log1pl, .ulps = 2.5},
    {"erf", 1, .unary = erfl, .ulps = 2.5},
    {"tan", 1, .unary = tanl, .ulps = 2.5},
    {"asin", 1, .unary = asinl, .ulps = 2.5},
    {"acos", 1, .unary = acosl, .ulps = 2.5},
    {"atan", 1, .unary = atanl, .ulps = 2.5},
    {"sinh", 1, .unary = sinhl, .ulps = 2.5},
    {"cosh", 1, .unary = coshl, .ulps = 2.5},
    {"asinh", 1, .unary = asinhl, .ulps = 2.5},
    {"acosh", 1, .unary = acoshl, .ulps = 2.5},
    {"atanh", 1, .unary = atanhl, .ulps = 2.5},
    {"tanh", 1, .unary = tanhl, .ulps = 3.5},
    {"sigmoid", 1, .unary = sigmoid, .ulps = 3.5},
    {"softplus", 1, .unary = softplus, .ulps = 3.5},
    {"silu", 1, .unary = silu, .ulps = 4, .floor = 0x1p-118},
    {"gelu", 1, .unary = gelu, .ulps = 8, .floor = 0.25},
    {"gelu_tanh", 1, .unary = gelu_tanh, .ulps = 4, .floor = 0.25},
    {"hard_swish", 1, .unary = hard_swish, .ulps = 3},
    {"hard_swish_slope", 1, .unary = hard_swish_slope, .ulps = 2, .floor = 1},
    {"silu_slope", 1, .unary = silu_slope, .ulps = 4, .floor = 1},
    {"gelu_slope", 1, .unary = gelu_slope, .ulps = 4, .floor = 1},
    {"gelu_tanh_slope", 1, .unary = gelu_tanh_slope, .ulps = 4, .floor = 1},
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
    [CT_BOOL] = 1, [CT_U8] = 1,  [CT_U16] = 2, [CT_U32] = 4, [CT_U64] = 8,
    [CT_I8] = 1,   [CT_I16] = 2, [CT_I32] = 4, [CT_I64] = 8, [CT_F16] = 2,
    [CT_BF16] = 2, [CT_F32] = 4, [CT_F64] = 8};

/* tests/test_dtypes.c checks the conversions of halves, which are trusted here. */
static exact get(ct_dtype dtype, const void *data, size_t i) {
    switch (dtype) {
    case CT_U16: return ((const uint16_t *)data)[i];
    case CT_U32: return ((const uint32_t *)data)[i];
    case CT_U64: return (exact)((const uint64_t *)data)[i];
    case CT_I8: return ((const int8_t *)data)[i];
    case CT_I16: return ((const int16_t *)data)[i];
    case CT_I32: return ((const int32_t *)data)[i];
    case CT_I64: return (exact)((const int64_t *)data)[i];
    case CT_F16: return f16_to_float(((const uint16_t *)data)[i]);
    case CT_BF16: return bf16_to_float(((const uint16_t *)data)[i]);
    case CT_F32: return ((const float *)data)[i];
    case CT_F64: return ((const double *)data)[i];
    default: return ((const uint8_t *)data)[i];
    }
}

/* A float type takes `number`, and the others take the low bits of `bits`. */
static void set(ct_dtype dtype, void *data, size_t i, exact number, uint64_t bits) {
    switch (dtype) {
    case CT_U16:
    case CT_I16: ((uint16_t *)data)[i] = (uint16_t)bits; break;
    case CT_U32:
    case CT_I32: ((uint32_t *)data)[i] = (uint32_t)bits; break;
    case CT_U64:
    case CT_I64: ((uint64_t *)data)[i] = bits; break;
    case CT_F16: ((uint16_t *)data)[i] = float_to_f16((float)number); break;
    case CT_BF16: ((uint16_t *)data)[i] = float_to_bf16((float)number); break;
    case CT_F32: ((float *)data)[i] = (float)number; break;
    case CT_F64: ((double *)data)[i] = (double)number; break;
    default: ((uint8_t *)data)[i] = (uint8_t)(dtype == CT_BOOL ? bits & 1 : bits);
    }
}

/* The loop's result for an exact value: rounded, wrapped, or clamped if it comes from a float. */
static exact converted(const loop_entry *e, exact x) {
    if (e->out == CT_BOOL) return x != 0;
    if (is_integer(e->out) && !is_integer(e->in)) {
        exact end = ldexpl(1, 8 * (int)sizes[e->out] - 1);
        x = isnan(x) ? 0 : fminl(fmaxl(x, -end), end - 1);
    }
    void *element = &(union {
        uint16_t a;
        uint32_t b;
        uint64_t c;
        float d;
        double e;
    }){0};
    set(e->out, element, 0, x, is_integer(e->out) ? bits_of(x) : 0);
    return get(e->out, element, 0);
}

/* Not DBL_MAX: SLEEF 3.5 overflows early, where a power comes within 2 millionths of it. */
static const double special_numbers[] = {0,
                                         -0.0,
                                         1,
                                         -1,
                                         2,
                                         -3,
                                         0.5,
                                         INFINITY,
                                         -INFINITY,
                                         NAN,
                                         88,
                                         -100,
                                         709,
                                         -740,
                                         1e-20,
                                         FLT_MAX,
                                         FLT_TRUE_MIN,
                                         -FLT_MIN,
                                         DBL_TRUE_MIN,
                                         1e300,
                                         -1e308,
                                         2.5,
                                         -0.25,
                                         89,
                                         710,
                                         0x1.fffffep22,
                                         -0x1.fffffffffffffp51};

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

static bool is_close(const loop_entry *e, const spec *s, exact got, exact want) {
    exact rounded = converted(e, want);
    if (isnan(rounded)) return isnan(got);
    if (s->ulps == 0 || isinf(rounded)) return got == rounded && !signbit(got) == !signbit(rounded);
    exact smallest = fmax(s->floor, e->out == CT_F32 ? FLT_MIN : DBL_MIN);
    exact epsilon = e->out == CT_F32 ? FLT_EPSILON : DBL_EPSILON;
    return fabsl(got - want) <= s->ulps * ldexpl(epsilon, ilogbl(fmaxl(fabsl(want), smallest)));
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
        exact want =
            s->unary ? s->unary(x[0]) : s->reference((operands){x[0], x[1], x[2], c->e->in});
        if (!is_close(c->e, s, got, want))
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

/* The loop after `e` in the variant's two tables, or the first after NULL. */
static const loop_entry *next_loop(const variant *v, const loop_entry *e) {
    if (!e) return v->kernels->loops;
    if (e[1].op) return e + 1;
    const loop_entry *last = v->kernels->loops;
    while (last[1].op) last++;
    return e == last ? v->kernels->mixed_loops : NULL;
}

static bool has_loop(const variant *v, const char *op, ct_dtype in, ct_dtype out) {
    for (const loop_entry *e = NULL; (e = next_loop(v, e));)
        if (strcmp(e->op, op) == 0 && e->in == in && e->out == out) return true;
    return false;
}

static void check_table(const variant *v) {
    for (size_t i = 0; i < COUNT_OF(specs); i++) {
        const char *op = specs[i].op;
        if (specs[i].reference == ref_and || specs[i].reference == ref_or ||
            specs[i].reference == ref_xor)
            assert_true(v->dtype == CT_F64 || has_loop(v, op, CT_BOOL, CT_BOOL));
        else if (specs[i].reference == ref_random_bits)
            assert_true(v->dtype == CT_F64 || has_loop(v, op, CT_I64, CT_I64));
        else
            assert_true(has_loop(v, op, v->dtype, v->dtype) || has_loop(v, op, v->dtype, CT_BOOL));
    }
    for (ct_dtype from = CT_BOOL; from <= CT_F64; from++) {
        bool half = from == CT_F16 || from == CT_BF16;
        if (half && v->dtype == CT_F64) continue;
        assert_true(from == v->dtype || has_loop(v, "cast", from, v->dtype));
        assert_true(!half || has_loop(v, "cast", CT_F32, from));
    }
}

/* Every tail of the widest vector, after zero, one and several whole ones. */
static void check_lengths(const variant *v) {
    rng r = {1};
    for (const loop_entry *e = NULL; (e = next_loop(v, e));)
        for (unsigned uniform = 0; uniform < 1U << spec_of(e)->inputs; uniform++)
            for (size_t count = 1; count < 150; count += count < 33 ? 1 : 23)
                check_random(v, e, uniform, count, &r);
}

static void check_accuracy(const variant *v) {
    rng r = {2};
    for (const loop_entry *e = NULL; (e = next_loop(v, e));) check_random(v, e, 0, 4099, &r);
}

static void check_specials(const variant *v) {
    for (const loop_entry *e = NULL; (e = next_loop(v, e));) {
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
