/* A loaded model as a function like any other. */
#include "messages.h"
#include "support/failing.h"

#include <cotan-private/models.h>

#define BY_BATCH(name) "11{1'" name "' 2{1{1:1 2{1{2'batch'} 1{1:2}}}}}"
#define INTEGERS(name, size) "11{1'" name "' 2{1{1:7 2{1{1:" #size "}}}}}"
#define W "5{1:2 1:2 2:1 8'w' 9#4}"
#define PRODUCT NODE("MatMul", "1'x' 1'w'", "h", "")

/* clang-format off */
/* y = h^2 and h = x w, for w = (1 2; 3 4) */
static const char squared[] = MODEL(
    PRODUCT
    NODE("Mul", "1'h' 1'h'", "y", "")
    W BY_BATCH("x") "12{1'y'}");
/* y = h in the given shape */
static const char reshaped[] = MODEL(
    PRODUCT
    NODE("Reshape", "1'h' 1'shape'", "y", "")
    W BY_BATCH("x") INTEGERS("shape", 2) "12{1'y'}");
/* y = the elements of h where x is not 0 */
static const char compressed[] = MODEL(
    PRODUCT
    NODE("NonZero", "1'x'", "at", "")
    NODE("Transpose", "1'at'", "i", "")
    NODE("GatherND", "1'h' 1'i'", "y", "")
    W BY_BATCH("x") "12{1'y'}");
/* y = x, n + 1 times. The ways to compile this loop fail one after another. */
static const char growing[] = MODEL(
    NODE("Loop", "1'n' 1'' 1'x'", "y", "5{1'body' 20:5 6{"
         NODE("Concat", "1'a' 1'x'", "b", "5{1'axis' 3:0 20:2}")
         "11{1'i'} 11{1'c'} 11{1'a'} 12{1'c'} 12{1'b'}}}")
    BY_BATCH("x") INTEGERS("n", 1) "12{1'y'}");
/* clang-format on */

static ct_tensor row(double a, double b) { return tensor_of(CT_F32, CT_DIMS(1, 2), NUMBERS(a, b)); }

static ct_value sum_of_y(const ct_value *args, void *user) {
    return total(ct_get(ct_call1(*(ct_function *)user, args[0]), "y"));
}

TEST(inputs_come_in_three_ways) {
    ct_function model = load_fields(squared);
    ct_tensor x = row(1, 1);
    EXPECT(ct_get(ct_call1(model, x), "y"), 16, 36);
    EXPECT(ct_get(ct_call1(model, ct_tuple(cx, &x, 1)), "y"), 16, 36);
    EXPECT(ct_get(ct_call1(ct_jit(model), ct_dict(cx, (const char *[]){"x"}, &x, 1)), "y"), 16, 36);
    EXPECT(ct_get(ct_call1(model, ct_tile(x, 0, 2)), "y"), 16, 36, 16, 36);
}

TEST(it_has_derivatives_of_any_order) {
    ct_function model = load_fields(squared), f = function_of(1, sum_of_y, &model);
    EXPECT(ct_call1(ct_grad(f, NULL), row(1, 1)), 32, 72);
    EXPECT(ct_call1(ct_hessian(f, NULL), row(1, 1)), 10, 22, 22, 50);
    ct_value pair = ct_at(ct_call1(grad_wrt(f, CT_WRT_PARAMETERS), row(1, 2)), 0);
    assert_string_equal(ct_variable_name(ct_at(pair, 0)), "w");
    EXPECT(ct_at(pair, 1), 14, 20, 28, 40);
}

TEST(a_trainer_changes_its_weights) {
    ct_function model = load_fields(squared);
    ct_sgd_options sgd = CT_SGD_DEFAULTS;
    sgd.learning_rate = 0.5;
    ct_function step = ct_trainer(function_of(1, sum_of_y, &model), ct_sgd(cx, &sgd), NULL);
    EXPECT(ct_call1(step, row(0, 1)), 25);
    EXPECT(ct_get(ct_snapshot(model), "w"), 1, 2, 0, 0);
    EXPECT(ct_get(ct_call1(model, row(1, 1)), "y"), 1, 4);
    ct_freeze(model, "w");
    assert_false(ct_is_trainable(weight_of(model, "w")));
}

TEST(a_selection_shares_the_weights_and_may_outlive_the_model) {
    ct_function model = load_fields(squared);
    ct_function part = ct_onnx_select(model, (const char *[]){"h", "h"}, 2);
    ct_assign(weight_of(model, "w"), ct_eye(cx, CT_F32, 2, 2, 0));
    ct_drop(model);
    assert_null(ct_onnx_output_at(part, 1));
    EXPECT(ct_get(ct_call1(part, row(5, 6)), "h"), 5, 6);
    ct_onnx_select(part, (const char *[]){"z"}, 1);
    expect_error(CT_ERROR_ARGUMENT, "it has no value \"z\"");
}

TEST(an_input_that_sets_a_shape_joins_the_key) {
    ct_function model = load_fields(reshaped), forms[] = {model, ct_jit(model)};
    for (size_t i = 0; i < 2; i++) {
        ct_value tall = ct_pair(row(1, 1), VECTOR(CT_I64, 2, 1));
        ct_value wide = ct_pair(row(1, 1), VECTOR(CT_I64, 1, 2));
        expect_type(ct_get(ct_call1(forms[i], tall), "y"), "f32[2,1]");
        expect_type(ct_get(ct_call1(forms[i], wide), "y"), "f32[1,2]");
    }
    assert_null(ct_onnx_eager_at(model, 0));
}

TEST(a_shape_that_depends_on_data_needs_the_tape) {
    ct_function model = load_fields(compressed);
    ct_call1(ct_grad(function_of(1, sum_of_y, &model), NULL), row(1, 0));
    expect_error(CT_ERROR_UNSUPPORTED, "node \"at\" (NonZero): its output shape depends on data");

    ct_record(cx, true);
    EXPECT(ct_get(ct_call1(model, row(1, 1)), "y"), 4, 6);
    ct_tensor y = ct_get(ct_call1(model, row(0, 2)), "y");
    EXPECT(y, 8);
    EXPECT(ct_gradients(y, weight_of(model, "w"), NULL), 0, 0, 0, 2);
    assert_string_equal(ct_onnx_eager_at(model, 0)->op, "NonZero");
    assert_null(ct_onnx_eager_at(model, 1));
}

/* Each step adds 1 to h, and to y the positions where h is not 0. Gives a call's allocations. */
static long call_with_eager_nodes(int count) {
    static char text[1 << 14];
    int length = snprintf(text, sizeof text,
                          "1:8 8{2:18} 7{5{2:1 8'one' 9#1} 5{2:7 7:0 8'y0'} "
                          "11{" FLOATS("h0", 2) "} 12{1'y%d'}",
                          count);
    for (int i = 1; i <= count; i++)
        length +=
            snprintf(text + length, sizeof text - (size_t)length,
                     NODE("Add", "1'h%d' 1'one'", "h%d", "") NODE("NonZero", "1'h%d'", "at%d", "")
                         NODE("Add", "1'y%d' 1'at%d'", "y%d", ""),
                     i - 1, i, i, i, i - 1, i, i);
    snprintf(text + length, sizeof text - (size_t)length, "}");
    ct_function model = load_fields(text);
    long before = memory.calls;
    /* The first step finds only position 1, which broadcasts. The others find 0 and 1. */
    ct_value outputs = ct_call1(model, VECTOR(CT_F32, -1, 0));
    EXPECT(ct_at(outputs, 0), 1, count);
    assert_int_equal(ct_onnx_eager_at(model, 0)->count, count);
    return memory.calls - before;
}

TEST(the_work_of_a_first_call_is_in_proportion_to_the_eager_nodes) {
    long few = call_with_eager_nodes(20);
    assert_in_range(call_with_eager_nodes(100), few, 6 * few);
}

TEST(the_compiled_part_may_outlive_the_model) {
    ct_function model = load_fields(compressed), part = cti_onnx_compile(model, row(1, 0));
    ct_value inputs = cti_onnx_prepare(model, row(1, 0));
    ct_drop(model);
    assert_true(ct_report_text(ct_explain(part, &inputs, 1, NULL), CT_REPORT_TEXT)[0]);
    EXPECT(ct_at(ct_call1(part, inputs), 0), 1, 2);
}

TEST(other_functions_are_no_models) {
    assert_null(ct_onnx_input_at(ct_jit(load_fields(squared)), 0));
    expect_error(CT_ERROR_ARGUMENT, "onnx_input_at: this is no model");
    ct_load_onnx(cx, NULL, NULL);
    expect_error(CT_ERROR_ARGUMENT, "the path is NULL");
    ct_onnx_options o = CT_ONNX_DEFAULTS;
    o.floats = CT_I32;
    ct_load_onnx(cx, path, &o);
    expect_error(CT_ERROR_ARGUMENT, "no float type");
}

static double call_in_stages(void) {
    ct_tensor x = ct_tensor_new(cx, CT_F32, CT_DIMS(1, 2), (float[]){0, 2});
    return ct_item(ct_get(ct_call1(ct_load_onnx(cx, path, NULL), x), "y"));
}

static double unroll(void) {
    ct_value inputs =
        ct_pair(ct_full(cx, CT_F32, CT_DIMS(1, 2), 1), ct_full(cx, CT_I64, CT_DIMS(1), 2));
    return ct_item(total(ct_get(ct_call1(ct_load_onnx(cx, path, NULL), inputs), "y")));
}

TEST(each_allocation_may_fail) {
    write_fields(compressed);
    assert_true(call_in_stages() == 8);
    fail_each_allocation(call_in_stages);
    write_fields(growing);
    assert_true(unroll() == 6);
    fail_each_allocation(unroll);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FOLDER_CASE(inputs_come_in_three_ways),
        FOLDER_CASE(it_has_derivatives_of_any_order),
        FOLDER_CASE(a_trainer_changes_its_weights),
        FOLDER_CASE(a_selection_shares_the_weights_and_may_outlive_the_model),
        FOLDER_CASE(an_input_that_sets_a_shape_joins_the_key),
        FOLDER_CASE(a_shape_that_depends_on_data_needs_the_tape),
        FOLDER_CASE(the_work_of_a_first_call_is_in_proportion_to_the_eager_nodes),
        FOLDER_CASE(the_compiled_part_may_outlive_the_model),
        FOLDER_CASE(other_functions_are_no_models),
        FOLDER_CASE(each_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
