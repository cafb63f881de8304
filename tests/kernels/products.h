/* Checks a kernel whose outputs are sums of products against a plain loop, on every level, for both
 * float types and for several numbers of threads. */
#ifndef COTAN_TESTS_KERNELS_PRODUCTS_H
#define COTAN_TESTS_KERNELS_PRODUCTS_H

#include "kernels/support.h"

typedef enum input_values {
    INTEGERS,  /* Small ones, so that every order of summation is exact. */
    FRACTIONS, /* These use all the bits of their type. */
    SPECIALS   /* Integers, with a few NaNs and infinities. */
} input_values;

/* One output of the plain loop. */
typedef struct sum {
    double value, magnitude; /* of the terms, and of their absolute values */
    int64_t terms;
    double activated; /* The value right after the activation. */
} sum;

static inline void add_term(sum *s, double term) {
    s->value += term;
    s->magnitude += fabs(term);
    s->terms++;
}

typedef struct product_case {
    char name[256];
    const void *problem;
    bool (*prepare)(const variant *v, const void *problem, int threads, arena *a, kernel *out);
    /* Adds every product to its output. The epilogue is not its job. */
    void (*reference)(const void *problem, const double *left, const double *right, sum *out);
    int64_t left_count, right_count, out_count, channels;
    epilogue epilogue;
    bool finite_right; /* Keeps SPECIALS out of the right operand. */
} product_case;

enum { MAX_OPERANDS = 4 };

/* A case's inputs and what should come of them. */
typedef struct sample {
    input_values values;
    int input_count;
    int64_t counts[MAX_OPERANDS];
    double *inputs[MAX_OPERANDS];
    sum *expected;
} sample;

static inline double *draw(input_values values, ct_dtype dtype, int64_t count, rng *r) {
    double *x = malloc((size_t)count * sizeof *x);
    assert_non_null(x);
    for (int64_t i = 0; i < count; i++) {
        x[i] = values == FRACTIONS ? rng_real(r) : (double)rng_between(r, -4, 4);
        if (dtype == CT_F32) x[i] = (float)x[i];
    }
    const double specials[] = {NAN, INFINITY, -INFINITY};
    for (size_t i = 0; values == SPECIALS && i < COUNT_OF(specials); i++)
        x[rng_between(r, 0, count - 1)] = specials[i];
    return x;
}

static inline sample sample_new(const product_case *c, input_values values, ct_dtype dtype) {
    sample s = {
        values, product_inputs(c->epilogue), {c->left_count, c->right_count, c->channels}, {0}, 0};
    if (c->epilogue.residual != NO_RESIDUAL) s.counts[s.input_count - 1] = c->out_count;
    rng r = {(uint64_t)(c->left_count * 31 + c->right_count)};
    for (int i = 0; i < s.input_count; i++) {
        bool finite = values == SPECIALS && i == 1 && c->finite_right;
        s.inputs[i] = draw(finite ? INTEGERS : values, dtype, s.counts[i], &r);
    }
    s.expected = calloc((size_t)c->out_count, sizeof(sum));
    assert_non_null(s.expected);
    c->reference(c->problem, s.inputs[0], s.inputs[1], s.expected);
    for (int64_t i = 0; i < c->out_count; i++) {
        sum *y = &s.expected[i];
        if (c->epilogue.bias) add_term(y, s.inputs[2][i % c->channels]);
        if (c->epilogue.residual == RESIDUAL_BEFORE) add_term(y, s.inputs[s.input_count - 1][i]);
        if (c->epilogue.activation == ACTIVATION_RELU && y->value < 0) y->value = 0;
        if (c->epilogue.activation == ACTIVATION_TANH) y->value = tanh(y->value);
        y->activated = y->value;
        if (c->epilogue.residual == RESIDUAL_AFTER) add_term(y, s.inputs[s.input_count - 1][i]);
        if (c->epilogue.residual == RESIDUAL_SCALES && y->value != 0)
            y->value *= s.inputs[s.input_count - 1][i];
        if (c->epilogue.residual == RESIDUAL_GATES && !(s.inputs[s.input_count - 1][i] > 0))
            y->value = 0;
    }
    return s;
}

static inline void sample_free(sample *s) {
    for (int i = 0; i < s->input_count; i++) free(s->inputs[i]);
    free(s->expected);
}

/* A sum of n products, in any order, is within n * epsilon / 2 of its magnitude, and so is the
 * reference. Neither activation magnifies an error, and tanh adds 3.5 ULP to libm's own. */
static inline bool agrees(const product_case *c, const sample *s, const variant *v, const sum *want,
                          double got) {
    if (isnan(want->value)) return isnan(got);
    if (got == want->value) return true;
    double bound = s->values == FRACTIONS ? (double)want->terms * want->magnitude : 0;
    bool rounds_again = c->epilogue.residual == RESIDUAL_AFTER;
    if (c->epilogue.activation == ACTIVATION_TANH)
        bound += 4.5 * fabs(want->activated) + (rounds_again ? fabs(want->value) : 0);
    return fabs(got - want->value) <= bound * v->epsilon;
}

static inline buffer run_sample(const product_case *c, const sample *s, const variant *v,
                                int threads) {
    buffer inputs[MAX_OPERANDS];
    for (int i = 0; i < s->input_count; i++) {
        inputs[i] = buffer_new((size_t)s->counts[i] * v->size);
        for (int64_t j = 0; j < s->counts[i]; j++) set_real(v, inputs[i].data, j, s->inputs[i][j]);
    }
    env e = env_make(NULL);
    arena a = {.env = &e};
    kernel k;
    assert_true(c->prepare(v, c->problem, threads, &a, &k));
    buffer out = buffer_new((size_t)c->out_count * v->size);
    void *buffers[MAX_OPERANDS + 1];
    for (int i = 0; i < s->input_count; i++) buffers[i] = inputs[i].data;
    buffers[s->input_count] = out.data;
    /* With an odd number of threads, the result takes the residual's place if it may. */
    int last = s->input_count - 1;
    if (threads % 2 && k.may_overwrite && k.may_overwrite(k.params, last, 0))
        buffers[last] = memcpy(out.data, inputs[last].data, out.bytes);
    run_kernel(&k, buffers);
    for (int i = 0; i < s->input_count; i++) buffer_free(inputs[i]);
    arena_free(&a);
    env_trim(&e);
    return out;
}

static inline void check_variant(const product_case *c, const sample *s, const variant *v,
                                 int threads) {
    buffer out = run_sample(c, s, v, threads);
    for (int64_t i = 0; i < c->out_count; i++) {
        double got = get_real(v, out.data, i);
        if (!agrees(c, s, v, &s->expected[i], got))
            fail_msg("%s, %s f%zu, %d threads: element %lld is %.17g, not %.17g", c->name, v->level,
                     8 * v->size, threads, (long long)i, got, s->expected[i].value);
    }
    if (s->values == FRACTIONS && threads > 1) {
        buffer again = run_sample(c, s, v, threads);
        if (memcmp(out.data, again.data, out.bytes) != 0) fail_msg("%s: two runs differ", c->name);
        buffer_free(again);
    }
    buffer_free(out);
}

/* The thread counts end with 0. */
static inline void check_case(const product_case *c, input_values values, const int *threads) {
    for (ct_dtype dtype = CT_F32; dtype <= CT_F64; dtype++) {
        sample s = sample_new(c, values, dtype);
        variant variants[MAX_LEVELS];
        int count = list_variants(dtype, variants);
        for (int i = 0; i < count; i++)
            for (const int *t = threads; *t; t++) check_variant(c, &s, &variants[i], *t);
        sample_free(&s);
    }
}

#define THREADS(...) ((const int[]){__VA_ARGS__, 0})

static inline epilogue random_epilogue(rng *r) {
    bool bias = rng_between(r, 0, 1);
    activation f = (activation)rng_between(r, ACTIVATION_NONE, ACTIVATION_TANH);
    return (epilogue){bias, f, (residual_place)rng_between(r, NO_RESIDUAL, RESIDUAL_AFTER), false};
}

#endif
