#include "support/spellings.h"

#include "support/taped.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct trial {
    const spelling *spelling;
    ct_function f, optimized, plain;
    ct_value operands[MOST_OPERANDS];
    size_t count;
    ct_tensor cotangent;
    ct_value direction;
} trial;

static size_t draw_operands(const char *shapes, ct_dtype dtype, uint64_t seed, ct_value *out) {
    size_t count = 0;
    for (char *at = (char *)shapes; *at; at += *at == ';') {
        int64_t sizes[MAX_RANK];
        int rank = 0;
        for (; *at && *at != ';'; at += *at == ',') sizes[rank++] = strtol(at, &at, 10);
        out[count++] = random_tensor(cx, &seed, dtype, (ct_dims){sizes, rank}, -2, 2);
    }
    return count;
}

/* These take the operands as a tuple, then the cotangent and the direction. */

BODY(result_of) {
    const trial *t = user;
    ct_value operands[MOST_OPERANDS];
    for (size_t i = 0; i < t->count; i++) operands[i] = ct_at(in[0], i);
    return ct_call(t->f, operands, t->count);
}

BODY(weighted) { return total(ct_mul(result_of(in, user), in[1])); }
BODY(gradient_of) { return ct_call(derivative(function_of(3, weighted, user), 1), in, 3); }

BODY(slope_along) {
    ct_value gradient = gradient_of(in, user), sum = number(0);
    for (size_t i = 0; i < ct_length(gradient); i++)
        sum = ct_add(sum, total(ct_mul(ct_at(gradient, i), ct_at(in[2], i))));
    return sum;
}

BODY(all_orders) {
    return TUPLE(TUPLE(result_of(in, user)), gradient_of(in, user),
                 ct_call(derivative(function_of(3, slope_along, user), 1), in, 3));
}

BODY(sum_of_sines) {
    return total(ct_sin(ct_call(((trial *)user)->f, in, ((trial *)user)->count)));
}

static ct_tensor neither_finite(ct_tensor a, ct_tensor b) {
    return ct_not(ct_or(ct_is_finite(a), ct_is_finite(b)));
}

/* The elements in which docs/numerics.md lets the two differ. */
static ct_tensor excused(const trial *t, ct_tensor got, ct_tensor want, size_t order,
                         ct_tensor value) {
    ct_tensor any = ct_and(ct_is_nan(want), ct_scalar(cx, CT_BOOL, t->spelling->mends));
    if (order > 0) any = ct_or(any, neither_finite(got, want));
    if (order < 2) return any;
    ct_tensor spoilt = ct_not(ct_all(ct_is_finite(value), CT_ALL_AXES, false));
    return ct_or(any, ct_and(spoilt, ct_or(ct_is_nan(got), ct_is_nan(want))));
}

static void compare(const trial *t, const ct_value *operands, ct_tensor cotangent,
                    const char *inputs) {
    ct_value args[] = {ct_tuple(cx, operands, t->count), cotangent, t->direction};
    ct_value actual = ct_call(t->optimized, args, 3), expected = ct_call(t->plain, args, 3);
    ct_tensor value = ct_at(ct_at(expected, 0), 0);
    expect_ok(cx);
    for (size_t order = 0; order < ct_length(expected); order++)
        for (size_t i = 0; i < ct_length(ct_at(expected, order)); i++) {
            ct_tensor got = ct_at(ct_at(actual, order), i), want = ct_at(ct_at(expected, order), i);
            char what[200];
            (void)snprintf(what, sizeof what, "%s, %s, derivative %zu by operand %zu",
                           t->spelling->name, inputs, order, i);
            expect_close(ct_where(excused(t, got, want, order, value), want, got), want, 1e-11,
                         what);
        }
}

static ct_tensor with_first(ct_tensor x, int64_t count, double value) {
    ct_tensor first = ct_less(ct_iota(cx, ct_shape(x)), integer((int)count));
    return ct_where(first, number(value), x);
}

/* In the first element and in the first row. The cotangent is also 0 in that row, and in all. */
static void compare_with(const trial *t, size_t operand, double special) {
    ct_tensor x = t->operands[operand], dy = t->cotangent;
    int64_t zeros[] = {0, ct_shape(dy).count ? ct_dim(dy, -1) : 1, ct_count(dy)};
    for (int i = 0; i < 6; i++) {
        ct_scope scope = ct_scope_open(cx);
        ct_value operands[MOST_OPERANDS];
        memcpy(operands, t->operands, sizeof operands);
        operands[operand] = with_first(x, i % 2 ? ct_dim(x, -1) : 1, special);
        char inputs[60];
        (void)snprintf(inputs, sizeof inputs, "%g in operand %zu, case %d", special, operand, i);
        compare(t, operands, with_first(dy, zeros[i / 2], 0), inputs);
        ct_scope_close(scope);
    }
}

static void expect_firing(const trial *t, const char *shapes, ct_dtype dtype) {
    ct_value operands[MOST_OPERANDS];
    draw_operands(shapes, dtype, 1, operands);
    const char *rule = t->spelling->rule;
    bool wanted = *rule != '!';
    char variants[60];
    (void)snprintf(variants, sizeof variants, "%s-", rule);
    int count = count_firings(t->f, operands, t->count, rule + !wanted);
    if (count != wanted || (wanted && count_firings(t->f, operands, t->count, variants)))
        fail_test("%s: not %s alone, with %d firings", t->spelling->name, rule, count);
}

static void expect_spelling(const spelling *s, const char *shapes) {
    trial t = {.spelling = s};
    ct_value direction[MOST_OPERANDS];
    t.count = draw_operands(shapes, CT_F64, 1, t.operands);
    t.direction = ct_tuple(cx, direction, draw_operands(shapes, CT_F64, 2, direction));
    t.f = FUNCTION(t.count, s->body);
    expect_firing(&t, shapes, CT_F32);
    expect_firing(&t, shapes, CT_F64);

    ct_tensor value = ct_call(t.f, t.operands, t.count);
    t.cotangent = random_tensor(cx, &(uint64_t){3}, CT_F64, ct_shape(value), 0.5, 2);
    assert_true(ct_item(ct_any(ct_is_finite(value), CT_ALL_AXES, false)));
    t.optimized = ct_jit(function_of(3, all_orders, &t));
    t.plain = unoptimized(function_of(3, all_orders, &t));
    compare(&t, t.operands, t.cotangent, "finite");
    if (*s->rule == '!') return;
    expect_tape_agrees(function_of(t.count, sum_of_sines, &t), t.operands, AS_ONE_NODE, 1, 1e-11,
                       s->name);
    for (size_t i = 0; i < t.count; i++) {
        compare_with(&t, i, INFINITY);
        compare_with(&t, i, -INFINITY);
        compare_with(&t, i, NAN);
    }
}

void expect_spellings(const spelling *rows, const char *shapes) {
    for (const spelling *s = rows; s->name; s++) {
        ct_scope scope = ct_scope_open(cx);
        expect_spelling(s, s->shapes ? s->shapes : shapes);
        ct_scope_close(scope);
    }
}
