/* Contexts, handles, scopes, variables, tuples and functions, through the public API. */
#include "support/support.h"

#include <cotan-private/support.h>
#include <stdio.h>
#include <string.h>

static ct_tensor one(void) { return ct_scalar(cx, CT_F32, 1); }

static ct_value twice(const ct_value *args, void *user) {
    (void)user;
    return ct_add(args[0], args[0]);
}

TEST(tensors_of_every_type_give_their_bytes_back) {
    const uint8_t bytes[48] = {1, 0, 1, 1, 0, 1, 200, 7};
    for (ct_dtype dtype = CT_BOOL; dtype <= CT_F64; dtype++) {
        uint8_t back[48];
        ct_tensor x = ct_tensor_new(cx, dtype, CT_DIMS(2, 3), bytes);
        assert_true(ct_copy_to(x, back, 6 * ct_dtype_size(dtype)));
        assert_memory_equal(back, bytes, 6 * ct_dtype_size(dtype));
        assert_int_equal(ct_dtype_of(x), dtype);
        assert_int_equal(ct_dim(x, -1), 3);
    }
}

TEST(scalars_and_empty_tensors_are_ordinary) {
    ct_tensor empty = ct_tensor_new(cx, CT_F32, CT_DIMS(0, 3), NULL);
    expect_type(ct_mul(empty, VECTOR(CT_F32, 1, 2, 3)), "f32[0,3]");
    EXPECT(ct_sum(empty, CT_DIMS(0), false), 0, 0, 0);
    assert_true(ct_copy_to(empty, NULL, 0));
    expect_type(ct_sum(one(), CT_ALL_AXES, false), "f32[]");
    assert_true(ct_item(ct_add(one(), one())) == 2);
}

TEST(bad_tensors_are_refused) {
    float data[2] = {0};
    ct_tensor_new(cx, CT_F32, CT_DIMS(2, -1), data);
    expect_error(CT_ERROR_ARGUMENT, "the shape [2,-1] has a negative size");
    ct_tensor_new(cx, CT_F32, CT_DIMS(INT64_MAX, 2), data);
    expect_error(CT_ERROR_LIMIT, "overflows");
    ct_tensor_new(cx, CT_F32, CT_DIMS(0, 1LL << 40, 1LL << 40), data);
    expect_error(CT_ERROR_LIMIT, "overflows");
    ct_tensor_new(cx, CT_F32, CT_DIMS(1, 1, 1, 1, 1, 1, 1, 1, 1), data);
    expect_error(CT_ERROR_LIMIT, "9 axes are too many");
    ct_tensor_new(cx, (ct_dtype)99, CT_NO_DIMS, data);
    expect_error(CT_ERROR_ARGUMENT, "99 is not an element type");
    ct_tensor_new(cx, CT_F32, CT_DIMS(2), NULL);
    expect_error(CT_ERROR_ARGUMENT, "is NULL");
    ct_tensor_new(cx, CT_BOOL, CT_DIMS(2), (uint8_t[]){1, 2});
    expect_error(CT_ERROR_ARGUMENT, "element 1 is 2");
    ct_full(cx, CT_F32, CT_DIMS(1LL << 40), 0);
    expect_error(CT_ERROR_MEMORY, "out of memory");
    ct_scalar(cx, CT_I32, 0.5);
    expect_error(CT_ERROR_ARGUMENT, "i32 cannot hold 0.5");
    ct_scalar(cx, CT_I64, 0x1p63);
    expect_error(CT_ERROR_ARGUMENT, "i64 cannot hold");
    assert_true(isnan(ct_item(VECTOR(CT_F32, 1, 2))));
    expect_error(CT_ERROR_ARGUMENT, "f32[2] does not have exactly one element");
    assert_false(ct_copy_to(one(), data, sizeof data));
    expect_error(CT_ERROR_ARGUMENT, "f32[] takes 4 bytes, but the buffer has 8");
}

TEST(the_first_error_sticks_and_poison_passes_along) {
    ct_variable v = ct_variable_new("v", one());
    ct_tensor two = ct_scalar(cx, CT_F32, 2);
    ct_tensor bad = ct_add(VECTOR(CT_F32, 1, 2), VECTOR(CT_F32, 1, 2, 3));
    assert_true(isnan(ct_item(ct_matmul(ct_exp(bad), two))));
    ct_assign(v, two);
    ct_fail(cx, CT_ERROR_FILE, "a later error");
    expect_error(CT_ERROR_ARGUMENT, "add: cannot broadcast f32[2] with f32[3]");
    assert_string_equal(ct_error_message(cx), "");
    EXPECT(v, 1);
    ct_neg(bad);
    expect_error(CT_ERROR_HANDLE, "neg: the handle is the result of a call that failed");
    ct_add(two, CT_NONE);
    expect_error(CT_ERROR_HANDLE, "add: expected a tensor, but got no value");
}

TEST(a_stale_handle_is_an_error_even_when_its_slot_is_in_use_again) {
    ct_scope scope = ct_scope_open(cx);
    ct_tensor x = one();
    ct_scope_close(scope);
    for (int i = 0; i < 10; i++) one();
    ct_exp(x);
    expect_error(CT_ERROR_HANDLE, "exp: stale handle");
    ct_drop(x);
    expect_error(CT_ERROR_HANDLE, "drop: stale handle");
    ct_scope_close(scope);
    expect_error(CT_ERROR_HANDLE, "already closed");
    ct_exp((ct_value){cx, 123456, 0});
    expect_error(CT_ERROR_HANDLE, "stale handle");
}

TEST(a_handle_from_another_context_is_an_error) {
    ct_context *other = ct_context_new(NULL);
    ct_tensor foreign = ct_scalar(other, CT_F32, 1);
    ct_add(one(), foreign);
    expect_error(CT_ERROR_HANDLE, "add: the handle belongs to another context");
    ct_assign(ct_variable_new("v", one()), foreign);
    expect_error(CT_ERROR_HANDLE, "another context");
    ct_call1(ct_jit(function_of(1, twice, NULL)), foreign);
    expect_error(CT_ERROR_HANDLE, "another context");
    expect_ok(other);
    ct_context_free(other);
}

TEST(values_leave_a_scope_by_return_or_keep) {
    ct_scope outer = ct_scope_open(cx);
    ct_scope inner = ct_scope_open(cx);
    ct_tensor kept = ct_keep(VECTOR(CT_F32, 3));
    ct_tensor returned = ct_scope_return(inner, VECTOR(CT_F32, 4));
    EXPECT(returned, 4);
    ct_scope forgotten = ct_scope_open(cx);
    ct_scope_close(outer);
    EXPECT(kept, 3);
    ct_item(returned);
    expect_error(CT_ERROR_HANDLE, "stale");
    ct_scope_close(forgotten);
    expect_error(CT_ERROR_HANDLE, "already closed");
    ct_drop(kept);
    ct_item(kept);
    expect_error(CT_ERROR_HANDLE, "stale");
}

TEST(loops_that_close_or_drop_stay_flat) {
    ct_tensor x = VECTOR(CT_F32, 1, 2);
    long calls = 0;
    for (int i = 0; i < 1000; i++) {
        if (i == 1) calls = memory.calls;
        ct_scope scope = ct_scope_open(cx);
        ct_softmax(x, 0);
        ct_scope_close(scope);
        ct_drop(ct_neg(x));
    }
    assert_int_equal(memory.calls, calls);
}

TEST(a_read_keeps_its_value_through_an_assignment) {
    ct_variable v = ct_variable_new("state", VECTOR(CT_I32, 1, 2));
    ct_tensor before = ct_read(v);
    ct_assign(v, ct_add(v, v));
    EXPECT(before, 1, 2);
    EXPECT(v, 2, 4);
    assert_string_equal(ct_variable_name(v), "state");
    EXPECT(ct_variable_like("zeros", ct_dtype_of(v), v), 0, 0);

    ct_assign(v, VECTOR(CT_I32, 1, 2, 3));
    expect_error(CT_ERROR_ARGUMENT, "\"state\" holds i32[2], and cannot take i32[3]");
    EXPECT(v, 2, 4);
    ct_parameter_new("counts", v);
    expect_error(CT_ERROR_ARGUMENT, "only floats can be trained");
    ct_read(before);
    expect_error(CT_ERROR_ARGUMENT, "read: expected a variable, but got a tensor");
}

TEST(a_tuple_keeps_its_items) {
    ct_scope scope = ct_scope_open(cx);
    ct_value items[] = {one(), CT_NONE, ct_variable_new("v", one()), function_of(1, twice, NULL)};
    ct_value t = ct_scope_return(scope, ct_tuple(cx, items, 4));
    const ct_kind kinds[] = {CT_KIND_TENSOR, CT_KIND_NONE, CT_KIND_VARIABLE, CT_KIND_FUNCTION};
    assert_int_equal(ct_length(t), 4);
    for (size_t i = 0; i < 4; i++) assert_int_equal(ct_kind_of(ct_at(t, i)), kinds[i]);
    assert_true(ct_same(ct_at(t, 0), ct_at(t, 0)));
    assert_false(ct_same(ct_at(t, 0), one()));
    ct_at(t, 4);
    expect_error(CT_ERROR_INDEX, "a tuple of 4 values has no item 4");
    ct_neg(t);
    expect_error(CT_ERROR_ARGUMENT, "neg: expected a tensor, but got a tuple");
}

static ct_value subtract(const ct_value *args, void *user) {
    (void)user;
    return ct_sub(args[0], args[1]);
}

TEST(binding_fixes_the_first_arguments) {
    ct_function f = ct_bind(function_of(2, subtract, NULL), (ct_value[]){VECTOR(CT_F32, 10)}, 1);
    assert_int_equal(ct_arity(f), 1);
    EXPECT(ct_call1(f, one()), 9);
    EXPECT(ct_at(ct_bound(f), 0), 10);
    call2(f, one(), one());
    expect_error(CT_ERROR_ARGUMENT, "takes 1 argument, but got 2");
    ct_bind(f, (ct_value[]){one(), one()}, 2);
    expect_error(CT_ERROR_ARGUMENT, "cannot fix 2 arguments");
}

static ct_value give_number(const ct_value *args, void *user) {
    (void)args;
    return ct_scalar(cx, CT_I32, *(int *)user);
}

static void count_destruction(void *user) { ++*(int *)user; }

TEST(a_function_owns_its_user_data) {
    int number = 5;
    ct_function_options options = CT_FUNCTION_DEFAULTS;
    options.user_size = sizeof number;
    ct_function copied = ct_function_new(cx, 0, give_number, &number, &options);
    number = 0;
    EXPECT(ct_call(copied, NULL, 0), 5);

    options.user_size = 0;
    options.destroy = count_destruction;
    ct_function f = ct_function_new(cx, 0, give_number, &number, &options), compiled = ct_jit(f);
    ct_drop(f);
    assert_int_equal(number, 0);
    ct_drop(compiled);
    assert_int_equal(number, 1);
    ct_function_new(cx, 0, NULL, &number, &options);
    ct_function_new(cx, 0, give_number, &number, &options);
    expect_error(CT_ERROR_ARGUMENT, "the body is NULL");
    assert_int_equal(number, 3);
}

static ct_value close_scope(const ct_value *args, void *scope) {
    ct_scope_close(*(ct_scope *)scope);
    return args[0];
}

static ct_value call_itself(const ct_value *args, void *user) {
    (void)user;
    return ct_call1(args[0], args[0]);
}

TEST(a_body_cannot_break_its_caller) {
    ct_scope scope = ct_scope_open(cx);
    ct_call1(ct_jit(function_of(1, close_scope, &scope)), one());
    expect_error(CT_ERROR_HANDLE, "cannot close its caller's scope");
    ct_function endless = function_of(1, call_itself, NULL);
    ct_call1(endless, endless);
    expect_error(CT_ERROR_LIMIT, "calls nest over 500 deep");
    ct_scope_close(scope);
}

TEST(options_may_be_older_or_newer) {
    struct {
        ct_sgd_options known;
        double added;
    } newer = {CT_SGD_DEFAULTS, 0};
    newer.known.size = sizeof newer;
    ct_sgd(cx, &newer.known);
    expect_ok(cx);
    newer.added = 1;
    ct_sgd(cx, &newer.known);
    expect_error(CT_ERROR_UNSUPPORTED, "a field that this version");

    ct_sgd_options older = {offsetof(ct_sgd_options, momentum), 0.5, .momentum = 7},
                   read = CT_SGD_DEFAULTS;
    assert_true(cti_read_options(cx, "test", &older, &read));
    assert_true(read.learning_rate == 0.5 && read.momentum == 0);
    ct_sgd(cx, &(ct_sgd_options){.learning_rate = 1});
    expect_error(CT_ERROR_ARGUMENT, "CT_*_DEFAULTS");
}

TEST(a_context_that_cannot_start_says_why_and_stays_failed) {
    counter c = {0};
    ct_context *broken = counted_context(&c, "sse9", 0);
    ct_clear_error(broken);
    assert_non_null(strstr(ct_error_message(broken), "there is no CPU level \"sse9\""));
    assert_true(isnan(ct_item(ct_full(broken, CT_F32, CT_NO_DIMS, 1))));
    ct_context_free(broken);
    assert_int_equal(c.live, 0);

    assert_true(ct_failed(NULL));
    assert_true(isnan(ct_item(ct_exp(ct_scalar(NULL, CT_F32, 1)))));
    ct_context *generic = counted_context(&c, "generic", 3);
    assert_string_equal(ct_device_name(generic), "cpu generic, 3 threads");
    assert_int_equal(ct_threads(generic), 3);
    ct_context_free(generic);
}

TEST(the_headers_and_the_library_are_of_one_version) {
    char version[32];
    snprintf(version, sizeof version, "%d.%d.%d", CT_VERSION_MAJOR, CT_VERSION_MINOR,
             CT_VERSION_PATCH);
    assert_string_equal(ct_version(), version);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(the_headers_and_the_library_are_of_one_version),
        CASE(tensors_of_every_type_give_their_bytes_back),
        CASE(scalars_and_empty_tensors_are_ordinary),
        CASE(bad_tensors_are_refused),
        CASE(the_first_error_sticks_and_poison_passes_along),
        CASE(a_stale_handle_is_an_error_even_when_its_slot_is_in_use_again),
        CASE(a_handle_from_another_context_is_an_error),
        CASE(values_leave_a_scope_by_return_or_keep),
        CASE(loops_that_close_or_drop_stay_flat),
        CASE(a_read_keeps_its_value_through_an_assignment),
        CASE(a_tuple_keeps_its_items),
        CASE(binding_fixes_the_first_arguments),
        CASE(a_function_owns_its_user_data),
        CASE(a_body_cannot_break_its_caller),
        CASE(options_may_be_older_or_newer),
        CASE(a_context_that_cannot_start_says_why_and_stays_failed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
