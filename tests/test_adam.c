/* The Adam family: which formulas fuse, and that fusing changes no bit. */
#include "support/figures.h"
#include "support/formulas.h"
#include "support/passes.h"

#include <float.h>
#include <string.h>

/* ---- Formulas ---- */

/* A formula is in postfix. Of the letters, p m v g h are arrays, and those from w are scalars, as
 * the digits are. ">M" names the top as M, and leaves it there. */
#define MEAN "wm* xg* + >M "
#define SQUARE "yv* zg^* + >V "
#define RATIO MEAN SQUARE "$ 7+ / "
#define USUAL "p 8 " RATIO "* -"

enum { P, M, V, G, H, ARRAY_COUNT, SCALAR_COUNT = 14 };
static const char array_letters[] = "pmvgh", scalar_letters[] = "wxyz0123456789";
static const double scalars[SCALAR_COUNT] = {0.9,  0.1, 0.999, 0.001, 0,    1,    2,
                                             0.19, 0.3, 0.01,  0.97,  1e-8, 0.03, -0.03};

typedef struct trial {
    const char *formula;
    ct_dtype dtype;
    int64_t length;
    bool constants;     /* Or else the scalars are arguments. */
    const char *places; /* The arrays that take the new p, M and V. NULL makes them results. */
} trial;

static ct_tensor scalar_at(ct_context *ct, const trial *t, size_t i) {
    return ct_cast(ct_scalar(ct, CT_F64, scalars[i]), t->dtype);
}

static ct_tensor apply_unary(char op, ct_tensor x) {
    if (op == '$') return ct_sqrt(x);
    if (op == '^') return ct_square(x);
    if (op == '~') return ct_neg(x);
    if (op == 'f') return ct_cast(x, CT_F64);
    if (op == 'i') return ct_cast(x, CT_I32);
    return op == '!' ? ct_max(ct_abs(x), CT_ALL_AXES, false) : ct_slice(x, 0, 0, 1);
}

static ct_tensor apply_binary(char op, ct_tensor a, ct_tensor b) {
    if (op == '+') return ct_add(a, b);
    if (op == '-') return ct_sub(a, b);
    if (op == '*') return ct_mul(a, b);
    return op == '/' ? ct_div(a, b) : ct_pow(a, b);
}

/* (arrays, scalars) -> the new p, M and V, and whatever else is left on the stack. */
static ct_value evaluate(const ct_value *in, void *user) {
    const trial *t = user;
    ct_context *ct = in[0].context;
    ct_tensor letters[128], stack[16];
    for (size_t i = 0; i < ARRAY_COUNT; i++)
        letters[(int)array_letters[i]] = t->places ? ct_read(ct_at(in[0], i)) : ct_at(in[0], i);
    for (size_t i = 0; i < SCALAR_COUNT; i++)
        letters[(int)scalar_letters[i]] = t->constants ? scalar_at(ct, t, i) : ct_at(in[1], i);
    size_t depth = 0;
    for (const char *c = t->formula; *c; c++) {
        if (*c == ' ') continue;
        if (*c == '>')
            letters[(int)*++c] = stack[depth - 1];
        else if (strchr("$^~!fi[", *c))
            stack[depth - 1] = apply_unary(*c, stack[depth - 1]);
        else if (strchr("+-*/&", *c))
            depth--, stack[depth - 1] = apply_binary(*c, stack[depth - 1], stack[depth]);
        else
            stack[depth++] = letters[(int)*c];
    }
    ct_tensor updated[] = {stack[--depth], letters['M'], letters['V']};
    for (int i = 0; i < 3; i++)
        if (t->places)
            ct_assign(ct_at(in[0], (size_t)(strchr(array_letters, t->places[i]) - array_letters)),
                      updated[i]);
        else
            stack[depth++] = updated[i];
    return ct_tuple(ct, stack, depth);
}

/* Among the longer arrays' numbers are those at which a reordering would show. */
static ct_tensor awkward_array(ct_context *ct, const trial *t, uint64_t *seed, double low) {
    enum { LONGEST = 40000 };
    static double values[LONGEST];
    double huge = t->dtype == CT_F64 ? DBL_MAX : FLT_MAX;
    const double specials[] = {0, -0.0, INFINITY, NAN, huge, -huge, 4 * sqrt(huge), 1 / huge};
    for (int64_t i = 0; i < t->length; i++)
        values[i] = i > 8 && !random_below(seed, 8) ? specials[random_below(seed, 8)]
                                                    : low + random_below(seed, 3000) / 997.0;
    return ct_cast(ct_tensor_new(ct, CT_F64, CT_DIMS(t->length), values), t->dtype);
}

static void make_arguments(ct_context *ct, const trial *t, ct_value *args) {
    uint64_t seed = 1;
    ct_value items[SCALAR_COUNT];
    for (int i = 0; i < ARRAY_COUNT; i++) {
        items[i] = awkward_array(ct, t, &seed, i == V ? 0 : -1.5);
        if (t->places) items[i] = ct_variable_new("array", items[i]);
    }
    args[0] = ct_tuple(ct, items, ARRAY_COUNT);
    for (size_t i = 0; i < SCALAR_COUNT; i++) items[i] = scalar_at(ct, t, i);
    args[1] = ct_tuple(ct, items, SCALAR_COUNT);
}

static ct_value read_all(ct_value arrays) {
    ct_value values[ARRAY_COUNT];
    for (size_t i = 0; i < ARRAY_COUNT; i++) values[i] = ct_read(ct_at(arrays, i));
    return ct_tuple(arrays.context, values, ARRAY_COUNT);
}

static ct_function compiled(ct_function f, bool optimize) {
    ct_jit_options options = CT_JIT_DEFAULTS;
    options.optimize = optimize;
    return ct_jit_with(f, &options);
}

/* The results of two calls, and the arrays after them. */
static ct_value outcome(ct_context *ct, trial *t, ct_callback body, bool optimize) {
    ct_value args[2];
    make_arguments(ct, t, args);
    ct_function f = compiled(ct_function_new(ct, 2, body, t, NULL), optimize);
    ct_call(f, args, 2);
    ct_value results = ct_call(f, args, 2);
    return ct_pair(results, t->places ? read_all(args[0]) : args[0]);
}

static void check_with(ct_callback body, trial t, int firings) {
    ct_scope scope = ct_scope_open(cx);
    ct_value args[2];
    make_arguments(cx, &t, args);
    int fired = count_firings(function_of(2, body, &t), args, 2, "adam");
    if (fired != firings) fail_test("%s: %d rules fired, not %d", t.formula, fired, firings);
    expect_close(outcome(cx, &t, body, true), outcome(cx, &t, body, false), 0, t.formula);
    ct_scope_close(scope);
}

static void check(trial t, int firings) { check_with(evaluate, t, firings); }

static const char *const fusing[] = {
    /* The five forms. */
    USUAL,
    "p 8 " MEAN "7 " SQUARE "$ + / * -",
    "p " MEAN "yv* g^z* + >V $ 7+ / 8* -",
    "p " RATIO "8* -",
    "p " MEAN "7 " SQUARE "$ + / 8* -",
    /* Other spellings. */
    "p 8 gx* mw* + >M gg*z* vy* + >V $ 7+ / * -",
    "p 8 " MEAN "yv* zg*g* + >V $ 7+ / * -",
    "p 8 " MEAN "* " SQUARE "$ 7+ / -",
    "9 " RATIO "* p +",
    "p 8 " RATIO "* ~ +",
    "p 1 1m* 1g* + >M 1v* 1g^* + >V $ 0+ / * -",
    /* Bias correction. */
    "p 8 " MEAN "3/ " SQUARE "4/ $ 7+ / * -",
    "p 8 " MEAN "2/ * " SQUARE "2/ $ 7+ / -",
    "p 8 " MEAN "* " SQUARE "$ 4/ 7+ / -",
    "p 9 " MEAN SQUARE "$ 4* 7+ / * +",
    /* Weight decay. */
    "p6* 8 " RATIO "* -",
    "p 5p* - 8 " RATIO "* -",
    "p 8 " RATIO "5p* + * -",
    "p 9 " MEAN "3* " SQUARE "4* $ 7+ / 5p* + * +",
    "p6* 9 " MEAN "* " SQUARE "$ 4/ 7+ / +",
    /* All at once, with a clipped and penalised gradient. */
    "p6* 5p* - 9 wm* x g3/4* 5p* + >G * + >M 3/ 4* 8* yv* zG*G* + >V 6* 4/ $ 3* 6/ 7+ / 5p* + * +",
};

TEST(each_form_is_one_kernel_and_keeps_its_bits) {
    for (size_t i = 0; i < COUNT_OF(fusing); i++) {
        for (int way = 0; way < 8; way++) {
            trial t = {fusing[i], way & 1 ? CT_F64 : CT_F32, 203, way & 2, way & 4 ? "pmv" : NULL};
            check(t, 1);
            ct_value args[2];
            make_arguments(cx, &t, args);
            figures count = figures_of(function_of(2, evaluate, &t), args);
            if (cx->device->fuses && (count.kernels != 1 || count.updates != 1))
                fail_test("%s takes %d kernels", t.formula, count.kernels);
        }
    }
    check((trial){"p 8 " MEAN "yv* zg2&* + >V $ 7+ / * -", CT_F64, 8, true, "pmv"}, 1);
}

/* Those of the reference level come from the decomposition. */
TEST(every_level_gives_the_same_bits_on_any_number_of_threads) {
    static const char *const levels[] = {"reference", "generic", "avx2", "avx512"};
    static const int64_t lengths[] = {1, 7, 16, 33, 39999};
    for (size_t i = 0; i < COUNT_OF(levels); i++) {
        counter count = {0};
        ct_context *other = counted_context(&count, levels[i], 3);
        for (size_t j = 0; j < COUNT_OF(fusing) + 2 * COUNT_OF(lengths); j++) {
            trial t = {fusing[j < COUNT_OF(fusing) ? j
                              : j % 3              ? 0
                                                   : COUNT_OF(fusing) - 1],
                       j % 2 ? CT_F64 : CT_F32, 45, false, "pmv"};
            if (j >= COUNT_OF(fusing)) t.length = lengths[(j - COUNT_OF(fusing)) / 2];
            expect_close(outcome(other, &t, evaluate, true), outcome(cx, &t, evaluate, false), 0,
                         levels[i]);
        }
        ct_context_free(other);
    }
}

TEST(near_misses_are_left_alone) {
    static const char *const formulas[] = {
        "p 8 " MEAN "yv* zh^* + >V $ 7+ / * -",   /* Two gradients. */
        "p 8 " MEAN "yv* zg*h* + >V $ 7+ / * -",  /* The same, in a product. */
        "8 " RATIO "* p -",                       /* A swapped subtraction. */
        "p 8 " SQUARE "$ 7+ " MEAN "/ * -",       /* A swapped division. */
        "p 8 3 " MEAN "/ " SQUARE "$ 7+ / * -",   /* Another. */
        "p h " RATIO "* -",                       /* A rate for each element. */
        "p 8 wm[* xg* + >M " SQUARE "$ 7+ / * -", /* A mean that broadcasts. */
        "p[ 8 " RATIO "* -",                      /* A parameter that does. */
    };
    for (size_t i = 0; i < COUNT_OF(formulas); i++) {
        check((trial){formulas[i], CT_F32, 37, false, NULL}, 0);
        check((trial){formulas[i], CT_F64, 37, true, "pmv"}, 0);
    }
    check((trial){"p 2 2m* 2g* + >M 2v* 2g^* + >V f$i 2+ / * -", CT_I32, 8, true, "pmv"}, 0);
    check((trial){USUAL, CT_F16, 37, false, "pmv"}, 0);
    check((trial){USUAL, CT_BF16, 37, true, NULL}, 0);
    check((trial){USUAL, CT_F32, 0, false, "pmv"}, 0);
}

TEST(so_is_an_assignment_to_another_variable) {
    static const char *const places[] = {"hmv", "phv", "pmh", "pvm", "mpv", "gmv"};
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        check((trial){USUAL, CT_F32, 37, true, places[i]}, 0);
        check((trial){"p6* 8 " RATIO "* -", CT_F32, 37, false, places[i]}, 0);
        check((trial){"p 8 " RATIO "5p* + * -", CT_F32, 37, false, places[i]}, 0);
    }
}

TEST(values_may_be_shared_with_the_rest_of_the_program) {
    static const char *const formulas[] = {
        MEAN "! " SQUARE "! p 8 M V$ 7+ / * -",      /* The averages are used before, */
        "p 8 " RATIO "* - >P M* V* P",               /* and after. */
        "p " MEAN "! M " SQUARE "$ 7+ / * -",        /* The rate depends on the mean. */
        "p 8 wm* xp* + >M yv* zp^* + >V $ 7+ / * -", /* The gradient is p, */
        "p 8 wm* xm* + >M yv* zm^* + >V $ 7+ / * -", /* or m. */
        "p 8 " RATIO "* - >P p* m* v* P",            /* The old values are used after. */
        "p p[ " RATIO "* -",                         /* The rate is part of p. */
    };
    for (size_t i = 0; i < COUNT_OF(formulas); i++)
        for (int way = 0; way < 4; way++)
            check((trial){formulas[i], CT_F32, way & 1 ? 1 : 9, false, way & 2 ? "pmv" : NULL}, 1);
}

BODY(twice) {
    evaluate(in, user);
    return evaluate(in, user);
}

BODY(scan_step) { return ct_pair(evaluate(in, user), CT_NONE); }

BODY(scanned) {
    ct_scan_options options = CT_SCAN_DEFAULTS;
    options.length = 3;
    ct_function step = ct_bind(function_of(4, scan_step, user), in, 2);
    return ct_at(ct_scan(step, ct_tuple(cx, NULL, 0), CT_NONE, &options), 0);
}

TEST(steps_may_follow_one_another) {
    check_with(twice, (trial){USUAL, CT_F32, 37, true, "pmv"}, 2);
    check_with(scanned, (trial){USUAL, CT_F64, 37, false, "pmv"}, 1);
}

/* The index depends on the new p, so it can be checked only after the update. */
BODY(failing) {
    evaluate(in, user);
    ct_tensor p = ct_read(ct_at(in[0], P));
    return ct_take(p, ct_cast(ct_shift(ct_abs(p), 100), CT_I64), 0);
}

TEST(a_step_that_fails_changes_nothing) {
    trial t = {USUAL, CT_F32, 8, true, "pmv"};
    ct_value args[2], same[2];
    make_arguments(cx, &t, args);
    make_arguments(cx, &t, same);
    assert_int_equal(count_firings(function_of(2, failing, &t), args, 2, "adam"), 1);
    ct_call(ct_jit(function_of(2, failing, &t)), args, 2);
    expect_error(CT_ERROR_INDEX, "out of range");
    expect_close(read_all(args[0]), read_all(same[0]), 0, "the arrays");
}

/* ---- The optimizers ---- */

/* Pairs of a parameter and a gradient. Every tenth is large, and the others differ in length. */
static ct_value many_pairs(int count, ct_dtype dtype) {
    ct_value pairs[200];
    uint64_t seed = 1;
    for (int i = 0; i < count; i++) {
        ct_dims dims = CT_DIMS(i % 10 == 9 ? 5000 : 1 + 37 * i % 1500);
        ct_variable p = ct_variable_new("p", random_tensor(cx, &seed, dtype, dims, -1, 1));
        pairs[i] = ct_pair(p, random_tensor(cx, &seed, dtype, dims, -1, 1));
    }
    return ct_tuple(cx, pairs, (size_t)count);
}

static ct_function adam(bool decoupled) {
    ct_adam_options options = CT_ADAM_DEFAULTS;
    options.weight_decay = 0.1;
    options.schedule = ct_schedule_cosine(cx, 10, 0.1);
    return decoupled ? ct_adamw(cx, &options) : ct_adam(cx, &options);
}

static void check_optimizer(bool decoupled, int count, ct_dtype dtype, int updates) {
    ct_value fused = many_pairs(count, dtype), plain = many_pairs(count, dtype);
    ct_function steps[] = {compiled(adam(decoupled), true), compiled(adam(decoupled), false)};
    for (int i = 0; i < 2; i++) ct_call1(steps[0], fused), ct_call1(steps[1], plain);
    for (size_t i = 0; i < (size_t)count; i++)
        expect_close(ct_read(ct_at(ct_at(fused, i), 0)), ct_read(ct_at(ct_at(plain, i), 0)), 0,
                     "a parameter");
    figures all = figures_of(steps[0], &fused);
    assert_int_equal(all.updates, cx->device->fuses ? updates : 0);
    if (all.updates) assert_in_range(all.copies, 0, 1); /* The count of steps. */
}

TEST(small_updates_share_a_launch_and_large_ones_have_their_own) {
    check_optimizer(true, 40, CT_F32, 1 + 4);
    check_optimizer(false, 12, CT_F64, 1 + 1);
    check_optimizer(true, 150, CT_F32, 2 + 15);
    check_optimizer(true, 3, CT_BF16, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(each_form_is_one_kernel_and_keeps_its_bits),
        CASE(every_level_gives_the_same_bits_on_any_number_of_threads),
        CASE(near_misses_are_left_alone),
        CASE(so_is_an_assignment_to_another_variable),
        CASE(values_may_be_shared_with_the_rest_of_the_program),
        CASE(steps_may_follow_one_another),
        CASE(a_step_that_fails_changes_nothing),
        CASE(small_updates_share_a_launch_and_large_ones_have_their_own),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
