/* Every compound loop against its own formula, read one operator at a time in plain C. */
#include "kernels/support.h"

enum { LETTERS = 'z' - 'a' + 1 };

/* ---- The specification ---- */

typedef struct reader {
    const char *text;
    ct_dtype dtype;
    double letters[LETTERS];
} reader;

static bool accept(reader *r, const char *word) {
    bool next = strncmp(r->text, word, strlen(word)) == 0;
    if (next) r->text += strlen(word);
    return next;
}

static double evaluate(reader *r);

static double next_argument(reader *r) {
    assert_true(accept(r, " "));
    return evaluate(r);
}

static double evaluate_operator(reader *r) {
    const char *name = r->text;
    r->text += strcspn(name, " ");
    double a = next_argument(r), b = *r->text == ' ' ? next_argument(r) : 0;

    reader op = {.text = name};
    if (accept(&op, "add ")) return a + b;
    if (accept(&op, "sub ")) return a - b;
    if (accept(&op, "mul ")) return a * b;
    if (accept(&op, "square ")) return a * a;
    if (accept(&op, "mul_zero ")) return a == 0 && isnan(a * b) ? 0 : a * b;
    fail_msg("no reference for the operator at \"%s\"", name);
    return 0;
}

/* Rounding a float's result twice is harmless, since a double has more than twice the digits. */
static double evaluate(reader *r) {
    if (!accept(r, "(")) return r->letters[*r->text++ - 'a'];
    double result = evaluate_operator(r);
    assert_true(accept(r, ")"));
    return r->dtype == CT_F32 ? (float)result : result;
}

/* ---- Checking one call ---- */

typedef struct call {
    const variant *v;
    const compound_entry *e;
    int64_t count;
    int arg_count;
    char letters[COMPOUND_MAX_ARGS];
    buffer args[COMPOUND_MAX_ARGS];
} call;

static bool is_array(char letter) { return letter < COMPOUND_FIRST_SCALAR; }

static bool has_letter(const char *formula, char letter) {
    return strstr(formula, (char[]){' ', letter, ' ', 0}) ||
           strstr(formula, (char[]){' ', letter, ')', 0});
}

static buffer awkward_numbers(const variant *v, int64_t count, rng *r) {
    static const double specials[] = {0, -0.0, 1, INFINITY, -INFINITY, NAN, FLT_MAX, FLT_TRUE_MIN};
    buffer b = buffer_random(v, count, r);
    for (int64_t i = 0; i < count; i++)
        if (rng_next(r) % 16 == 0)
            set_real(v, b.data, i, specials[rng_next(r) % COUNT_OF(specials)]);
    return b;
}

static call call_new(const variant *v, const compound_entry *e, int64_t count, rng *r) {
    call c = {.v = v, .e = e, .count = count};
    for (int i = 0; i < LETTERS; i++) {
        char letter = (char)('a' + i);
        if (!has_letter(e->formula, letter)) continue;
        assert_true(c.arg_count < COMPOUND_MAX_ARGS);
        c.letters[c.arg_count] = letter;
        c.args[c.arg_count++] = awkward_numbers(v, is_array(letter) ? count : 1, r);
    }
    return c;
}

static void expect_same(const call *c, const void *data, int64_t i, double want) {
    double got = get_real(c->v, data, i);
    if (isnan(want) ? isnan(got) : got == want && !signbit(got) == !signbit(want)) return;
    fail_msg("%s %s, type %d: element %d of %d is %a, not %a", c->v->level, c->e->formula,
             c->v->dtype, (int)i, (int)c->count, got, want);
}

static void check_element(const call *c, const void *out, int64_t i) {
    reader r = {.text = c->e->formula, .dtype = c->v->dtype};
    for (int j = 0; j < c->arg_count; j++)
        r.letters[c->letters[j] - 'a'] =
            get_real(c->v, c->args[j].data, is_array(c->letters[j]) ? i : 0);
    expect_same(c, out, i, evaluate(&r));
    assert_string_equal(r.text, "");
}

/* The result goes over argument `array`. */
static void check_in_place(const call *c, int array) {
    buffer out = buffer_new((size_t)c->count * c->v->size);
    void *args[COMPOUND_MAX_ARGS];
    for (int j = 0; j < c->arg_count; j++) args[j] = c->args[j].data;
    args[array] = memcpy(out.data, c->args[array].data, out.bytes);

    c->e->run(out.data, args, (size_t)c->count);
    for (int64_t i = 0; i < c->count; i++) check_element(c, out.data, i);
    buffer_free(out);
}

static void check_call(const call *c) {
    for (int array = 0; array < c->arg_count && is_array(c->letters[array]); array++)
        check_in_place(c, array);
}

/* Every tail of the widest vector, after zero, one and several whole ones. */
static void check_compounds(const variant *v) {
    rng r = {1};
    for (const compound_entry *e = v->kernels->compounds; e->formula; e++) {
        for (int64_t count = 1; count < 150; count += count < 33 ? 1 : 23) {
            call c = call_new(v, e, count, &r);
            check_call(&c);
            for (int j = 0; j < c.arg_count; j++) buffer_free(c.args[j]);
        }
    }
}

static void compounds_round_as_their_operators_do(void **state) {
    (void)state, each_variant(check_compounds);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(compounds_round_as_their_operators_do)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
