/* Reading elements while tracing. */
#include "support/support.h"

#include <cotan-private/support.h>

typedef struct probe {
    int traces;
    int64_t limit;
    bool known;
} probe;

/* (x, n) -> the sum of the squares of x's first n - 1 elements, or -1 if n is not known. */
static ct_value head(const ct_value *args, void *user) {
    probe *p = user;
    p->traces++;
    ct_tensor stop = ct_evaluate(ct_shift(total(args[1]), -1), p->limit);
    p->known = stop.context;
    if (!p->known) return ct_scalar_like(args[0], -1);
    return total(ct_square(ct_slice(args[0], 0, 0, (int64_t)ct_item(stop))));
}

static ct_tensor ramp(void) { return VECTOR(CT_F64, 1, 2, 3, 4); }
static ct_tensor integer(double n) { return ct_scalar(cx, CT_I64, n); }

TEST(an_argument_joins_the_key) {
    probe p = {.limit = 1};
    ct_function f = ct_jit(function_of(2, head, &p));
    EXPECT(call2(f, ramp(), integer(3)), 5);
    EXPECT(call2(f, ramp(), integer(4)), 14);
    EXPECT(call2(f, ct_neg(ct_scale(ramp(), 2)), integer(3)), 20);
    assert_int_equal(p.traces, 2);
}

TEST(a_larger_argument_does_not) {
    probe p = {.limit = 1};
    ct_function f = ct_jit(function_of(2, head, &p));
    EXPECT(call2(f, ramp(), VECTOR(CT_I64, 1, 2)), -1);
    EXPECT(call2(f, ramp(), VECTOR(CT_I64, 2, 2)), -1);
    assert_int_equal(p.traces, 1);
    EXPECT(call2(f, ramp(), ct_reshape(integer(3), CT_DIMS(1, 1))), -1);
}

TEST(a_gradient_passes_the_key_on) {
    probe p = {.limit = 1};
    ct_function f = grad_wrt(ct_jit(function_of(2, head, &p)), CT_WRT_ARGUMENTS);
    EXPECT(ct_at(call2(f, ramp(), ct_scalar(cx, CT_F64, 3)), 0), 2, 4, 0, 0);
    EXPECT(ct_at(call2(f, ramp(), ct_scalar(cx, CT_F64, 4)), 0), 2, 4, 6, 0);
}

TEST(so_does_the_tape) {
    probe p = {.limit = 1};
    ct_function f = ct_jit(function_of(2, head, &p));
    ct_record(cx, true);
    ct_tensor x = ct_watch(ramp());
    EXPECT(ct_gradients(call2(f, x, integer(2)), x, NULL), 2, 0, 0, 0);
    EXPECT(ct_gradients(call2(f, x, integer(4)), x, NULL), 2, 4, 6, 0);
}

static ct_value call_thrice(const ct_value *args, void *user) {
    ct_function f = *(ct_function *)user;
    ct_tensor parts[] = {call2(f, args[0], args[1]), call2(f, args[0], ct_shift(args[1], 1)),
                         call2(f, args[0], integer(5))};
    return ct_stack(parts, 3, 0);
}

TEST(calls_with_other_elements_share_no_code) {
    probe p = {.limit = 1};
    ct_function inner = ct_jit(function_of(2, head, &p));
    ct_function f = ct_jit(function_of(2, call_thrice, &inner));
    EXPECT(call2(f, ramp(), integer(2)), 1, 5, 30);
    EXPECT(call2(f, ramp(), integer(3)), 5, 14, 30);
}

static ct_value with_variable(const ct_value *args, void *user) {
    return head((ct_value[]){args[0], ct_add(args[1], args[2])}, user);
}

TEST(a_variable_is_not_known_and_pins_nothing) {
    probe p = {.limit = 1};
    ct_function f = ct_jit(function_of(3, with_variable, &p));
    ct_variable v = ct_variable_new("v", integer(1));
    EXPECT(ct_call(f, (ct_value[]){ramp(), integer(2), v}, 3), -1);
    EXPECT(ct_call(f, (ct_value[]){ramp(), integer(3), v}, 3), -1);
    assert_int_equal(p.traces, 1);
}

static ct_value step(const ct_value *args, void *user) {
    return ct_pair(ct_shift(args[0], 1), head((ct_value[]){ramp(), args[0]}, user));
}

static ct_value scanned(const ct_value *args, void *user) {
    ct_scan_options o = CT_SCAN_DEFAULTS;
    o.length = 2;
    return ct_at(ct_scan(function_of(2, step, user), args[0], CT_NONE, &o), 1);
}

TEST(the_state_of_a_loop_is_not_known) {
    probe p = {.limit = 1};
    EXPECT(ct_call1(ct_jit(function_of(1, scanned, &p)), integer(2)), -1, -1);
}

static ct_value from_constants(const ct_value *args, void *user) {
    ct_tensor many = ct_sort(ct_iota(cx, CT_DIMS(5000)), 0, true);
    return head((ct_value[]){args[0], ct_slice(many, 0, 4996, 4997)}, user);
}

TEST(constants_need_not_be_folded) {
    probe p = {.limit = 0};
    EXPECT(ct_call1(ct_jit(function_of(1, from_constants, &p)), ramp()), 5);
}

TEST(outside_a_trace_it_is_the_value) {
    assert_false(ct_tracing(cx));
    ct_record(cx, true);
    ct_tensor x = ct_evaluate(ct_parameter_new("p", ramp()), 0);
    EXPECT(x, 1, 2, 3, 4);
    assert_string_equal(ct_recorded_by(x), "");
}

TEST(user_data_is_found_by_its_body) {
    probe p = {0};
    ct_function f = function_of(2, head, &p);
    assert_ptr_equal(cti_user_data(f, head), &p);
    assert_ptr_equal(cti_user_data(ct_bind(f, (ct_value[]){ramp()}, 1), head), &p);
    assert_null(cti_user_data(f, step));
    assert_null(cti_user_data(ct_jit(f), head));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(an_argument_joins_the_key),
        CASE(a_larger_argument_does_not),
        CASE(a_gradient_passes_the_key_on),
        CASE(so_does_the_tape),
        CASE(calls_with_other_elements_share_no_code),
        CASE(a_variable_is_not_known_and_pins_nothing),
        CASE(the_state_of_a_loop_is_not_known),
        CASE(constants_need_not_be_folded),
        CASE(outside_a_trace_it_is_the_value),
        CASE(user_data_is_found_by_its_body),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
