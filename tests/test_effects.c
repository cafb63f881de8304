/* The order of reads, assignments, prints and host calls in compiled code. */
#include "support/formulas.h"

#include <stdlib.h>
#include <string.h>

static char notes[64];

BODY(write_note) {
    size_t length = strlen(notes);
    notes[length] = (char)ct_item(in[0]);
    notes[length + 1] = 0;
    return in[1];
}

/* A host call that appends a letter to `notes`, and passes x through. */
static ct_tensor note_with(char letter, ct_tensor x, bool pure) {
    ct_host_options o = {sizeof o, pure};
    return call2(ct_host(FUNCTION(2, write_note), x, &o), integer(letter), x);
}

static void note(char letter) { note_with(letter, number(0), false); }

static void expect_notes(ct_function f, ct_value argument, const char *expected) {
    notes[0] = 0;
    ct_call1(f, argument);
    expect_ok(cx);
    assert_string_equal(notes, expected);
}

BODY(note_then) {
    note('t');
    return in[0];
}

BODY(note_else) {
    note('e');
    return in[0];
}

BODY(noted_test) {
    note('?');
    return ct_less(in[0], number(5));
}

BODY(noted_step) {
    return ct_scale(ct_if(ct_less(in[0], number(2)), ct_jit(FUNCTION(1, note_then)),
                          FUNCTION(1, note_else), in[0]),
                    2);
}

BODY(noted_program) {
    note('a');
    note('a');
    ct_tensor result = ct_while(FUNCTION(1, noted_test), FUNCTION(1, noted_step), in[0], user);
    note('z');
    return result;
}

TEST(effects_keep_their_order_and_happen_once_under_every_transform) {
    ct_function f = FUNCTION(1, noted_program);
    ct_function forms[] = {f, ct_jit(f), derivative(f, 1), derivative(f, 2), ct_hessian(f, NULL)};
    for (size_t i = 0; i < COUNT_OF(forms); i++) expect_notes(forms[i], number(1), "aa?t?e?e?z");

    ct_while_options checkpoint = {sizeof checkpoint, true};
    expect_notes(ct_jit(function_of(1, noted_program, &checkpoint)), number(1), "aa?t?e?e?z");
    ct_call1(derivative(function_of(1, noted_program, &checkpoint), 1), number(1));
    expect_error(CT_ERROR_UNSUPPORTED, "cannot print or call the host");
}

BODY(noted_rule) {
    note('b');
    return TUPLE(in[2]);
}

BODY(forward_notes) {
    note('f');
    return ct_call1(ct_custom_gradient(FUNCTION(1, note_then), FUNCTION(3, noted_rule)), in[0]);
}

BODY(notes_around_gradient) {
    note('a');
    ct_tensor slope = ct_call1(ct_grad(FUNCTION(1, forward_notes), user), in[0]);
    note('z');
    return slope;
}

TEST(each_level_of_effects_gives_its_order) {
    const char *orders[] = {
        [CT_EFFECTS_WHOLE] = "aftbz", [CT_EFFECTS_INPUTS] = "abftz", [CT_EFFECTS_NONE] = "baftz"};
    ct_grad_options o = CT_GRAD_DEFAULTS;
    for (o.effects = 0; o.effects < 3; o.effects++)
        expect_notes(ct_jit(function_of(1, notes_around_gradient, &o)), number(1),
                     orders[o.effects]);
}

/* The rule waits for a value that a forward effect gives. */
BODY(waiting_rule) {
    note_with('b', ct_depend(in[2], in[1]), false);
    return TUPLE(in[2]);
}
BODY(noted_value) { return note_with('v', in[0], false); }
BODY(forward_with_data) {
    note('f');
    ct_tensor y =
        ct_call1(ct_custom_gradient(FUNCTION(1, noted_value), FUNCTION(3, waiting_rule)), in[0]);
    note('g');
    return y;
}

BODY(pure_calls) {
    note_with('x', in[0], true);
    ct_tensor first = note_with('1', in[0], true), second = note_with('2', in[0], true);
    return ct_depend(in[0], note_with('3', ct_depend(second, first), true));
}

TEST(data_and_depend_order_what_nothing_else_does) {
    ct_grad_options o = CT_GRAD_DEFAULTS;
    o.effects = CT_EFFECTS_NONE;
    expect_notes(ct_grad(FUNCTION(1, forward_with_data), &o), number(1), "fvbg");
    expect_notes(ct_jit(FUNCTION(1, pure_calls)), number(1), "123");
}

/* (v, state, nothing) */
BODY(print_and_double) {
    ct_print(user, "100% <v>", ct_pair(in[0], integer(7)));
    ct_assign(in[0], ct_add(in[0], in[0]));
    return ct_pair(in[1], CT_NONE);
}

TEST(prints_see_the_assignments_before_them) {
    char *text = NULL;
    size_t size = 0;
    FILE *stream = open_memstream(&text, &size);
    ct_variable v = ct_variable_new("v", VECTOR(CT_F32, 0.1, 2));
    ct_scan_options twice = {sizeof twice, 2, false};
    ct_scan(BIND(function_of(3, print_and_double, stream), v), CT_NONE, CT_NONE, &twice);
    fclose(stream);
    assert_string_equal(text,
                        "100% <v>: f32[2]{0.1, 2} i64[]{7}\n100% <v>: f32[2]{0.2, 4} i64[]{7}\n");
    free(text);
    EXPECT(ct_scale(v, 0.25), 0.1F, 2);
}

/* (v, x): uses v, then changes it, in a function that a loop calls. */
BODY(use_then_change) {
    ct_tensor y = ct_mul(in[0], in[1]);
    ct_assign(in[0], ct_add(in[0], number(1)));
    return y;
}
BODY(below_twenty) { return ct_less(in[0], number(20)); }
BODY(factorial_loop) {
    return ct_while(FUNCTION(1, below_twenty), BIND(ct_jit(FUNCTION(2, use_then_change)), in[1]),
                    in[0], NULL);
}

TEST(the_backward_pass_uses_the_values_that_the_forward_pass_read) {
    ct_variable v = ct_parameter_new("v", number(2));
    ct_value slopes = call2(grad_wrt(FUNCTION(2, factorial_loop), CT_WRT_ARGUMENTS), number(1), v);
    EXPECT(ct_at(slopes, 0), 2 * 3 * 4);
    EXPECT(ct_at(slopes, 1), 3 * 4 + 2 * 4 + 2 * 3);
    EXPECT(v, 5);
    EXPECT(
        ct_at(
            ct_at(call2(grad_wrt(FUNCTION(2, factorial_loop), CT_WRT_PARAMETERS), number(4), v), 0),
            1),
        4);
}

BODY(reverse_variable) {
    ct_assign(in[0], ct_take(in[0], ct_sub(integer(2), ct_iota(cx, CT_DIMS(3))), 0));
    return ct_pair(CT_NONE, CT_NONE);
}

TEST(a_variable_reverses_in_place) {
    ct_variable v = ct_variable_new("v", VECTOR(CT_F32, 1, 2, 3));
    ct_function reverse = BIND(FUNCTION(3, reverse_variable), v);
    call2(ct_jit(reverse), CT_NONE, CT_NONE);
    EXPECT(v, 3, 2, 1);
    ct_scan_options thrice = {sizeof thrice, 3, false};
    ct_scan(reverse, CT_NONE, CT_NONE, &thrice);
    EXPECT(v, 1, 2, 3);
}

BODY(itself) { return in[0]; }
/* (sum, arguments, result, cotangent) */
BODY(summing_rule) {
    ct_assign(in[0], ct_add(in[0], in[3]));
    return TUPLE(in[3]);
}
BODY(watched_step) {
    return ct_scale(
        ct_call1(ct_custom_gradient(FUNCTION(1, itself), BIND(FUNCTION(4, summing_rule), in[0])),
                 in[1]),
        3);
}
BODY(watched_loop) {
    return ct_while(FUNCTION(1, below_twenty), BIND(FUNCTION(2, watched_step), in[1]), in[0], NULL);
}

TEST(a_rule_may_assign_a_variable_inside_a_loop) {
    ct_variable sum = ct_variable_new("sum", number(0));
    EXPECT(call2(ct_grad(FUNCTION(2, watched_loop), NULL), number(1), sum), 27);
    EXPECT(sum, 3 + 9 + 27);
}

BODY(peek) { return ct_read(*(ct_variable *)user); }
BODY(refuse) { return ct_fail(cx, CT_ERROR_FILE, "the host says no"); }
BODY(clear_and_compute) {
    ct_clear_caches(cx);
    return ct_call1(ct_grad(FUNCTION(1, itself), NULL), in[0]);
}
/* (v, host function) */
BODY(assign_then_call) {
    ct_assign(in[0], ct_add(in[0], number(1)));
    return ct_add(ct_call1(in[1], in[0]), in[0]);
}

TEST(a_host_call_may_run_other_programs_and_its_failure_changes_nothing) {
    ct_variable v = ct_variable_new("v", number(1));
    ct_function f = ct_jit(FUNCTION(2, assign_then_call));
    call2(f, v, ct_host(FUNCTION(1, refuse), v, NULL));
    expect_error(CT_ERROR_FILE, "the host says no");
    call2(f, v, ct_host(function_of(1, peek, &v), v, NULL));
    expect_error(CT_ERROR_ARGUMENT, "a host call cannot use \"v\"");
    call2(f, v, ct_host(FUNCTION(1, itself), VECTOR(CT_F64, 1), NULL));
    expect_error(CT_ERROR_ARGUMENT,
                 "differs from its declaration: got f64[] where f64[1] is expected");
    EXPECT(call2(f, v, ct_host(FUNCTION(1, clear_and_compute), v, NULL)), 3);
    EXPECT(v, 2);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(effects_keep_their_order_and_happen_once_under_every_transform),
        CASE(each_level_of_effects_gives_its_order),
        CASE(data_and_depend_order_what_nothing_else_does),
        CASE(prints_see_the_assignments_before_them),
        CASE(the_backward_pass_uses_the_values_that_the_forward_pass_read),
        CASE(a_variable_reverses_in_place),
        CASE(a_rule_may_assign_a_variable_inside_a_loop),
        CASE(a_host_call_may_run_other_programs_and_its_failure_changes_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
