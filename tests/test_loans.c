/* Tensors over the host's memory. */
#include "support/support.h"

#include <string.h>

static void count_release(void *user) { ++*(int *)user; }

static ct_tensor borrow(float *data, void *releases, bool writable) {
    ct_borrow_options options = {sizeof options, count_release, releases, writable};
    return ct_tensor_borrow(cx, CT_F32, CT_DIMS(2), data, &options);
}

TEST(the_memory_is_given_back_with_the_last_view_of_it) {
    float data[] = {1, 2};
    int releases = 0;
    ct_tensor x = borrow(data, &releases, false), view = ct_reshape(x, CT_DIMS(2, 1));
    assert_ptr_equal(ct_elements(view), data);
    ct_drop(x);
    assert_int_equal(releases, 0);
    EXPECT(ct_scale(view, 2), 2, 4);
    ct_drop(view);
    assert_int_equal(releases, 1);
}

static ct_value double_it(const ct_value *v, void *user) {
    (void)user;
    ct_assign(*v, ct_scale(*v, 2));
    return CT_NONE;
}

TEST(a_variable_writes_there_only_if_it_may) {
    for (int writable = 0; writable < 2; writable++) {
        float data[] = {1, 2};
        int releases = 0;
        ct_scope scope = ct_scope_open(cx);
        ct_tensor x = borrow(data, &releases, writable);
        ct_variable v = ct_variable_new("v", x);
        ct_drop(x);
        ct_call1(ct_jit(function_of(1, double_it, NULL)), v);
        EXPECT(v, 2, 4);
        assert_true(data[1] == (writable ? 4 : 2));
        assert_int_equal(releases, !writable);
        ct_scope_close(scope);
        ct_clear_caches(cx);
        assert_int_equal(releases, 1);
    }
}

TEST(misaligned_memory_is_copied_and_a_failure_gives_it_back) {
    _Alignas(float) char bytes[12];
    memcpy(bytes + 1, (float[]){3, 4}, 2 * sizeof(float));
    int releases = 0;
    ct_borrow_options options = {sizeof options, count_release, &releases, false};
    EXPECT(ct_tensor_borrow(cx, CT_F32, CT_DIMS(2), bytes + 1, &options), 3, 4);
    assert_int_equal(releases, 1);
    ct_tensor_borrow(cx, CT_BOOL, CT_DIMS(1), &(char){2}, &options);
    expect_error(CT_ERROR_ARGUMENT, "a bool is 0 or 1");
    borrow(NULL, &releases, false);
    expect_error(CT_ERROR_ARGUMENT, "the data for f32[2] is NULL");
    assert_int_equal(releases, 3);
    assert_null(ct_elements(ct_variable_new("v", VECTOR(CT_F32, 1))));
    expect_error(CT_ERROR_ARGUMENT, "expected a tensor");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(the_memory_is_given_back_with_the_last_view_of_it),
        CASE(a_variable_writes_there_only_if_it_may),
        CASE(misaligned_memory_is_copied_and_a_failure_gives_it_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
