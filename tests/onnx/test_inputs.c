/* The forms of inputs that only C can give. tests/python/test_inputs.py has the rest. */
#include "messages.h"
#include "support/failing.h"

#include <cotan-private/models.h>

#define FIXED(size) "1{1:" #size "}"
#define NAMED(name) "1{2'" name "'}"
#define TENSOR(type, axes) "1{1:" #type " 2{" axes "}}"
#define INPUT(name, type) "11{1'" name "' 2{" type "}}"

#define CACHE INPUT("past_0", TENSOR(1, NAMED("batch") NAMED("past") FIXED(2)))
#define IDS INPUT("ids", TENSOR(7, NAMED("batch") NAMED("tokens")))
#define MASK INPUT("attention_mask", TENSOR(6, NAMED("batch") NAMED("total")))
#define SWITCH INPUT("use_cache_branch", TENSOR(9, FIXED(1)))
#define LIST INPUT("list", "4{1{" TENSOR(1, FIXED(2)) "}}")
#define MAYBE INPUT("maybe", "9{1{" TENSOR(1, FIXED(2)) "}}")

static const char DECODER[] = MODEL(CACHE IDS MASK SWITCH "12{1'ids'}");
static const char CONTAINERS[] = MODEL(MAYBE LIST "12{1'list'}");
static const char DIFFERENCE[] = MODEL(NODE("Sub", "1'a' 1'b'", "y", "") INPUT(
    "a", TENSOR(1, NAMED("n"))) INPUT("b", TENSOR(1, NAMED("n"))) "12{1'y'}");
/* y = x w copy, where w is 1 to 6 in two rows, and copy is its transpose. */
static const char TIED[] =
    MODEL(NODE("MatMul", "1'x' 1'w'", "h", "")
              NODE("MatMul", "1'h' 1'copy'", "y",
                   "") "5{1:2 1:3 2:1 8'w' 9#6}"
                       "5{1:3 1:2 2:1 8'copy' 9<0000803f00008040000000400000a040000040400000c040>}"
                       "11{" FLOATS("x", 2) "} 12{1'y'}");

static ct_value named(const char *first, ct_value a, const char *second, ct_value b) {
    return ct_dict(cx, (const char *[]){first, second}, (ct_value[]){a, b}, 2);
}

static ct_tensor y_of(ct_function model, ct_value inputs) {
    return ct_get(ct_call1(model, inputs), "y");
}

static ct_value decoder_sizes(void) {
    return named("tokens", ct_scalar(cx, CT_I32, 2), "past", ct_scalar(cx, CT_F64, 1));
}

TEST(inputs_go_by_name_or_in_order) {
    ct_function model = load_fields(DIFFERENCE);
    ct_tensor a = VECTOR(CT_F32, 5, 7), b = VECTOR(CT_I8, 1, 2);
    EXPECT(y_of(model, named("b", b, "a", a)), 4, 5);
    EXPECT(y_of(model, ct_pair(ct_variable_new("a", a), b)), 4, 5);

    ct_call1(model, a);
    expect_error(CT_ERROR_ARGUMENT, "missing input: \"b\"; the model's inputs are a f32[n], b");
    ct_call1(model, ct_pair(CT_NONE, b));
    expect_error(CT_ERROR_ARGUMENT, "missing input: \"a\"");
    ct_call1(model, ct_tuple(cx, (ct_value[]){a, a, a}, 3));
    expect_error(CT_ERROR_ARGUMENT, "too many inputs");
    ct_call1(model, named("y", a, "z", a));
    expect_error(CT_ERROR_ARGUMENT, "unknown inputs: \"y\", \"z\"");
    ct_call1(model, ct_pair(a, model));
    expect_error(CT_ERROR_ARGUMENT, "\"b\" is (no tensor) and not f32[n]");
}

TEST(prepared_inputs_stay_the_same_tensors) {
    ct_function model = load_fields(DECODER);
    ct_tensor ids = ct_full(cx, CT_I64, CT_DIMS(3, 2), 1);
    ct_value once = cti_onnx_prepare(model, named("ids", ids, "attention_mask", ids));
    assert_true(ct_same(ct_get(once, "ids"), ids));
    expect_type(ct_get(once, "attention_mask"), "i32[3,2]");
    expect_type(ct_get(once, "past_0"), "f32[3,0,2]");
    EXPECT(ct_get(once, "use_cache_branch"), 0);

    ct_value twice = cti_onnx_prepare(model, once);
    assert_int_equal(ct_length(twice), 4);
    for (size_t i = 0; i < 4; i++) assert_true(ct_same(ct_at(twice, i), ct_at(once, i)));
}

TEST(the_only_input_is_the_one_that_is_required) {
    ct_function model = load_fields(CONTAINERS);
    ct_tensor x = VECTOR(CT_F64, 1, 2);
    ct_value list = ct_list(cx, &x, 1), prepared = cti_onnx_prepare(model, list);
    expect_type(ct_at(ct_get(prepared, "list"), 0), "f32[2]");
    assert_int_equal(ct_length(ct_get(prepared, "maybe")), 0);

    prepared = cti_onnx_prepare(model, ct_pair(ct_tuple(cx, &x, 1), list));
    expect_type(ct_at(ct_get(prepared, "maybe"), 0), "f32[2]");
    cti_onnx_prepare(model, ct_pair(ct_pair(x, x), list));
    expect_error(CT_ERROR_ARGUMENT, "and not optional(f32[2])");
    assert_int_equal(ct_length(ct_get(ct_onnx_example(model, CT_NONE), "list")), 1);
}

TEST(example_has_a_mask_over_the_cache) {
    ct_function model = load_fields(DECODER);
    ct_value example = ct_onnx_example(model, decoder_sizes());
    EXPECT(ct_get(example, "ids"), 0, 0);
    EXPECT(ct_get(example, "attention_mask"), 1, 1, 1);
    EXPECT(ct_get(example, "use_cache_branch"), 1);
    expect_type(ct_get(example, "past_0"), "f32[1,1,2]");

    ct_tensor size = ct_scalar(cx, CT_I64, -1);
    ct_onnx_example(model, ct_dict(cx, (const char *[]){"batch"}, &size, 1));
    expect_error(CT_ERROR_ARGUMENT, "the axis \"batch\" cannot have the size -1");
}

static ct_value sum_of_y(const ct_value *args, void *user) {
    return total(y_of(*(ct_function *)user, args[0]));
}

TEST(gradients_pass_through_conversions_and_ties) {
    ct_function model = load_fields(TIED);
    ct_tensor x = VECTOR(CT_F64, 1, 0), ones = ct_full(cx, CT_F64, CT_DIMS(2, 3), 1);
    EXPECT(y_of(model, x), 14, 32);
    EXPECT(y_of(model, named("x", x, "w", ones)), 3, 3);
    EXPECT(y_of(model, named("x", x, "copy", ct_swap_axes(ones, 0, 1))), 3, 3);
    ct_call1(model, named("x", x, "copy", ones));
    expect_error(CT_ERROR_ARGUMENT, "\"copy\" is f64[2,3] and not the transpose of f32[2,3]");

    ct_function sum = function_of(1, sum_of_y, &model);
    ct_value gradients = ct_call1(ct_grad(sum, NULL), named("x", x, "w", ones));
    EXPECT(ct_get(gradients, "w"), 3, 3, 3, 1, 1, 1);
    ct_record(cx, true);
    ct_value watched = ct_watch(named("x", x, "w", ones));
    expect_close(ct_gradients(ct_call1(sum, watched), watched, NULL), gradients, 0, "the tape");
}

static double prepare_all_kinds(void) {
    ct_tensor x = ct_full(cx, CT_F64, CT_DIMS(2), 1);
    ct_onnx_example(load_fields(DECODER), decoder_sizes());
    cti_onnx_prepare(load_fields(CONTAINERS), ct_pair(x, ct_list(cx, &x, 1)));
    ct_value given = named("x", x, "w", ct_full(cx, CT_I64, CT_DIMS(2, 3), 1));
    return ct_item(total(ct_get(cti_onnx_prepare(load_fields(TIED), given), "copy")));
}

TEST(every_allocation_may_fail) { fail_each_allocation(prepare_all_kinds); }

int main(void) {
    const struct CMUnitTest tests[] = {
        FILES_CASE(inputs_go_by_name_or_in_order),
        FILES_CASE(prepared_inputs_stay_the_same_tensors),
        FILES_CASE(the_only_input_is_the_one_that_is_required),
        FILES_CASE(example_has_a_mask_over_the_cache),
        FILES_CASE(gradients_pass_through_conversions_and_ties),
        FILES_CASE(every_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
