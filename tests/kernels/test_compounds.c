/* Every compound loop against its own formula, read one operator at a time in plain C. */
#include "kernels/support.h"

/* ---- The specification ---- */

typedef struct reader {
    const char *text;
    ct_dtype dtype;
    double letters[COMPOUND_MAX_ARGS];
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
    if (accept(&op, "mul_zero ")) return a == 0 ? 0 : a * b;
    if (accept(&op, "div ")) return a / b;
    if (accept(&op, "neg ")) return -a;
    if (accept(&op, "relu ")) return a <= 0 ? 0 : a;
    if (accept(&op, "gate ")) return a > 0 ? b : 0;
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
    int64_t count, line_length;
    int arg_count;
    compound_arg args[COMPOUND_MAX_ARGS];
    buffer buffers[COMPOUND_MAX_ARGS];
} call;

static int64_t offset_of(const call *c, int arg, int64_t i) {
    const compound_arg *x = &c->args[arg];
    return i / c->line_length * x->pitch + (x->uniform ? 0 : i % c->line_length);
}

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

/* An argument is dense, a slice, or the same for each line, or has one element for each or all. */
static call call_new(const variant *v, const compound_entry *e, int64_t length, rng *r) {
    const compound_arg kinds[] = {{.pitch = length},
                                  {.pitch = length + 3},
                                  {.pitch = 0},
                                  {.pitch = 1, .uniform = true},
                                  {.uniform = true}};
    call c = {v, e, rng_between(r, length, 3 * length), .line_length = length};
    for (int i = 0; i < COMPOUND_MAX_ARGS && has_letter(e->formula, (char)('a' + i)); i++) {
        c.args[c.arg_count++] = kinds[rng_next(r) % COUNT_OF(kinds)];
        int64_t last = max_i64(offset_of(&c, i, c.count - 1), offset_of(&c, i, length - 1));
        c.buffers[i] = awkward_numbers(v, last + 1, r);
        c.args[i].data = c.buffers[i].data;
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
        r.letters[j] = get_real(c->v, c->args[j].data, offset_of(c, j, i));
    expect_same(c, out, i, evaluate(&r));
    assert_string_equal(r.text, "");
}

/* The result goes over the first dense argument, if there is one. */
static void check_call(const call *c) {
    buffer out = buffer_new((size_t)c->count * c->v->size);
    call moved = *c;
    for (int j = 0; j < c->arg_count; j++) {
        if (c->args[j].uniform || c->args[j].pitch != c->line_length) continue;
        moved.args[j].data = memcpy(out.data, c->args[j].data, out.bytes);
        break;
    }
    c->e->run(out.data, moved.args, c->count, c->line_length);
    for (int64_t i = 0; i < c->count; i++) check_element(c, out.data, i);
    buffer_free(out);
}

/* Every tail of the widest vector, after zero, one and several whole ones. */
static void check_compounds(const variant *v) {
    rng r = {1};
    for (const compound_entry *e = v->kernels->compounds; e->formula; e++) {
        for (int64_t length = 1; length < 150; length += length < 17 ? 1 : 15) {
            call c = call_new(v, e, length, &r);
            check_call(&c);
            for (int j = 0; j < c.arg_count; j++) buffer_free(c.buffers[j]);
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
