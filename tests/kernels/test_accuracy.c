/* The error of our own elementary functions, over the floats, against libm's doubles.
 *
 * It takes every 4,099th float, or every $COTAN_STRIDE-th: 1 proves the bounds, in some minutes
 * a function. $COTAN_FUNCTION names the only one to take. */
typedef double exact;

#include "kernels/activations.h"
#include "kernels/support.h"

enum { USUAL_STRIDE = 4099, BATCH = 4096 };

typedef struct function {
    const char *op;
    double (*reference)(double);
    double ulps;
    double floor; /* A smaller result has the bound of one this large. */
} function;

/* One level's loop for a function, and its largest error so far. */
typedef struct candidate {
    const char *level;
    vector_loop run;
    double worst;
    float worst_at;
} candidate;

static uint64_t stride(void) {
    const char *text = getenv("COTAN_STRIDE");
    uint64_t value = text ? strtoull(text, NULL, 10) : USUAL_STRIDE;
    assert_in_range(value, 1, UINT32_MAX);
    return value;
}

static float float_of(uint32_t bits) {
    float x;
    memcpy(&x, &bits, sizeof x);
    return x;
}

/* The gap between the floats on either side of `x`. */
static double ulp_at(double x) {
    uint64_t bits;
    memcpy(&bits, &x, sizeof bits);
    bits &= 0x7ffULL << (DBL_MANT_DIG - 1); /* Only the exponent is left. */
    double power;
    memcpy(&power, &bits, sizeof power);
    return FLT_EPSILON * (power > FLT_MIN ? power : FLT_MIN);
}

/* A wrong sign, even of a zero, is an infinite error, except in the slopes, which cross zero. So is
 * a NaN or an infinity out of place. */
static double error_of(const function *f, float got, double want, double ulp) {
    if (isnan(want) || isnan(got)) return isnan(want) && isnan(got) ? 0 : INFINITY;
    if (f->floor < 1 && !signbit(got) != !signbit(want)) return INFINITY;
    if (isinf((float)want)) return isinf(got) ? 0 : INFINITY;
    return fabs(got - want) / ulp;
}

static int list_candidates(const char *op, candidate out[MAX_LEVELS]) {
    variant variants[MAX_LEVELS];
    int count = list_variants(CT_F32, variants);
    for (int i = 0; i < count; i++) {
        const loop_entry *e = variants[i].kernels->loops;
        while (strcmp(e->op, op) != 0) e++;
        out[i] = (candidate){.level = variants[i].level, .run = e->run};
    }
    return count;
}

static void measure(const function *f, candidate *candidates, int count, const float x[BATCH]) {
    static double want[BATCH], ulp[BATCH];
    static float got[BATCH];
    for (int i = 0; i < BATCH; i++) {
        want[i] = f->reference(x[i]);
        ulp[i] = ulp_at(fmax(fabs(want[i]), f->floor));
    }
    for (candidate *c = candidates; c < candidates + count; c++) {
        c->run(got, (const void *[LOOP_MAX_INPUTS]){x}, 0, BATCH);
        for (int i = 0; i < BATCH; i++) {
            double ulps = error_of(f, got[i], want[i], ulp[i]);
            if (ulps <= c->worst) continue;
            c->worst = ulps;
            c->worst_at = x[i];
        }
    }
}

static void sweep(const function *f) {
    candidate candidates[MAX_LEVELS];
    int count = list_candidates(f->op, candidates);
    float x[BATCH] = {0,        -0.0F,   INFINITY, -INFINITY,    NAN,          FLT_MAX,
                      -FLT_MAX, FLT_MIN, -FLT_MIN, FLT_TRUE_MIN, -FLT_TRUE_MIN};
    measure(f, candidates, count, x);
    for (uint64_t bits = 0, step = stride(); bits <= UINT32_MAX;) {
        for (int i = 0; i < BATCH; i++, bits += step) x[i] = float_of((uint32_t)bits);
        measure(f, candidates, count, x);
    }
    for (const candidate *c = candidates; c < candidates + count; c++) {
        print_message("%s %s: %.3f ULP, at %a\n", c->level, f->op, c->worst, c->worst_at);
        assert_true(c->worst <= f->ulps);
    }
}

static const function functions[] = {
    {"exp", exp, 1, 0},
    {"tanh", tanh, 3.5, 0},
    {"sigmoid", sigmoid, 3.5, 0},
    {"silu", silu, 4, 0x1p-118},
    {"gelu", gelu, 8, 0x1p-118},
    {"gelu_tanh", gelu_tanh, 4, 0.25},
    {"silu_slope", silu_slope, 4, 1},
    {"gelu_slope", gelu_slope, 4, 1},
    {"gelu_tanh_slope", gelu_tanh_slope, 4, 1},
};

static void errors_are_within_bounds(void **state) {
    (void)state;
    const char *only = getenv("COTAN_FUNCTION");
    for (size_t i = 0; i < COUNT_OF(functions); i++)
        if (!only || strcmp(only, functions[i].op) == 0) sweep(&functions[i]);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(errors_are_within_bounds)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
