#include "kernels/convolutions.h"

static conv_problem allowed(conv_problem p) {
    p.winograd = true;
    return p;
}

static bool takes_winograd(const variant *v, conv_problem p) {
    env e = env_make(NULL);
    arena a = {.env = &e};
    kernel k;
    assert_true(prepare(v, &p, 1, &a, &k));
    arena_free(&a);
    env_trim(&e);
    return strstr(k.name, "winograd");
}

static void check_choice(const variant *v) {
    for (conv_kind kind = CONV_FORWARD; kind <= CONV_WEIGHT_GRAD; kind++) {
        assert_true(takes_winograd(v, of_kind(allowed(layer(2, 12, 32, 32, 3, 1)), kind)));
        assert_false(takes_winograd(v, of_kind(layer(2, 12, 32, 32, 3, 1), kind)));
        assert_false(takes_winograd(v, of_kind(allowed(layer(2, 12, 32, 32, 3, 2)), kind)));
        assert_false(takes_winograd(v, of_kind(allowed(layer(2, 12, 2, 2, 3, 1)), kind)));
        assert_false(takes_winograd(v, of_kind(allowed(layer(9, 1, 32, 32, 3, 1)), kind)));
    }
}

static void only_where_it_pays(void **state) {
    (void)state;
    each_variant(check_choice);
}

/* Odd and even sizes, channels that end inside a vector, and padding up to more than the window. */
static conv_problem random_problem(rng *r) {
    side sides[SPATIAL_AXES] = {unit, unit, unit};
    sides[0].in = rng_between(r, 1, 2);
    for (int i = 1; i < SPATIAL_AXES; i++)
        sides[i] =
            (side){rng_between(r, 5, 9), 3, 1, 1, rng_between(r, 0, 3), rng_between(r, 0, 3)};
    conv_problem p = {.window = make_window(2, sides), .groups = 1};
    p.in_channels = rng_between(r, 23, 33);
    p.out_channels = rng_between(r, 23, 33);
    p.epilogue = random_epilogue(r);
    return allowed(p);
}

static void random_windows(void **state) {
    (void)state;
    rng r = {1};
    for (int i = 0; i < 6; i++)
        check(random_problem(&r), i % 2 ? FRACTIONS : INTEGERS, THREADS(1 + i % 3));
}

static void nans_and_infinities(void **state) {
    (void)state;
    rng r = {2};
    for (int i = 0; i < 2; i++) check(random_problem(&r), SPECIALS, THREADS(2 + i));
}

/* Several blocks of tiles, of inputs and of outputs, and parts along each. */
static void blocks_and_parts(void **state) {
    (void)state;
    conv_problem p = allowed(layer(1, 4, 131, 141, 3, 1));
    p.epilogue.residual = RESIDUAL_AFTER;
    check(p, INTEGERS, THREADS(1, 64));
    check_kind(allowed(layer(1, 16, 133, 16, 3, 1)), CONV_FORWARD, INTEGERS, THREADS(1));
    check(allowed(layer(1, 27, 24, 16, 3, 1)), INTEGERS, THREADS(1, 64));
}

static double squared_error(const product_case *c, const sample *s, const variant *v) {
    buffer out = run_sample(c, s, v, 1);
    double total = 0;
    for (int64_t i = 0; i < c->out_count; i++)
        total += pow(get_real(v, out.data, i) - s->expected[i].value, 2);
    buffer_free(out);
    return total;
}

static void as_accurate_as_the_direct_sum(void **state) {
    (void)state;
    variant levels[MAX_LEVELS];
    list_variants(CT_F32, levels);
    for (conv_kind kind = CONV_FORWARD; kind <= CONV_WEIGHT_GRAD; kind++) {
        conv_problem p = of_kind(layer(2, 16, 32, 32, 3, 1), kind);
        product_case c = conv_case(&p);
        sample s = sample_new(&c, FRACTIONS, CT_F32);
        double direct = squared_error(&c, &s, levels);
        p.winograd = true;
        assert_true(squared_error(&c, &s, levels) < 1.5 * direct);
        sample_free(&s);
    }
}

/* The sum of two neighbours overflows, though no term or partial sum of the convolution does. */
static void check_overflow(const variant *v) {
    conv_problem p = allowed(layer(1, 8, 32, 32, 3, 1));
    p.epilogue = (epilogue){0};
    product_case c = conv_case(&p);
    sample s = sample_new(&c, INTEGERS, v->dtype);
    int exponent = v->dtype == CT_F32 ? FLT_MAX_EXP - 3 : DBL_MAX_EXP - 3;
    for (int64_t i = 0; i < c.left_count; i++) s.inputs[0][i] = ldexp(s.inputs[0][i], exponent);
    for (int64_t i = 0; i < c.right_count; i++) s.inputs[1][i] = ldexp(s.inputs[1][i], -16);
    for (int64_t i = 0; i < c.out_count; i++)
        s.expected[i].value = ldexp(s.expected[i].value, exponent - 16);
    check_variant(&c, &s, v, 1);
    sample_free(&s);
}

static void no_overflow_of_its_own(void **state) {
    (void)state;
    each_variant(check_overflow);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_where_it_pays),
        cmocka_unit_test(random_windows),
        cmocka_unit_test(nans_and_infinities),
        cmocka_unit_test(blocks_and_parts),
        cmocka_unit_test(as_accurate_as_the_direct_sum),
        cmocka_unit_test(no_overflow_of_its_own),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
