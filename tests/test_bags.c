/* Pooled lookups. Their samples check the derivatives against finite differences. */
#include "support/formulas.h"

static ct_variable four_rows(void) {
    return ct_parameter_new(
        "table", tensor_of(CT_F64, CT_DIMS(4, 2), NUMBERS(1, 2, -3, 0.5, 0.25, 7, 9, -1)));
}

/* (table, ids), with the options as user data. Gives the sum of the bags' squares. */
BODY(squared_bags) { return total(ct_square(ct_lookup_bags(in[0], in[1], user))); }

/* As pairs, with the table's first. */
static ct_value gradients_of(ct_variable table, ct_tensor ids, ct_bag_options *o) {
    return CALL(grad_wrt(function_of(2, squared_bags, o), CT_WRT_PARAMETERS), table, ids);
}

static void expect_bags(ct_tensor ids, ct_bag_options o, numbers bags, numbers gradient) {
    ct_variable table = four_rows();
    expect_numbers(ct_lookup_bags(table, ids, &o), bags, 1e-15);
    ct_value sparse = ct_at(ct_at(gradients_of(table, ids, &o), 0), 1);
    assert_int_equal(ct_kind_of(sparse), CT_KIND_DICT);
    expect_numbers(ct_dense_gradient(table, sparse), gradient, 1e-15);
}

/* The figures in these two are from PyTorch's embedding_bag, in float64. */
TEST(fixed_bags_match_pytorch) {
    ct_tensor ids = tensor_of(CT_I32, CT_DIMS(2, 3), NUMBERS(2, 0, 2, 1, 0, 1));
    ct_bag_options o = CT_BAG_DEFAULTS;
    expect_bags(ids, o, NUMBERS(1.5, 16, -5, 3), NUMBERS(-7, 38, -20, 12, 6, 64, 0, 0));
    o.pooling = CT_BAG_MEAN;
    expect_bags(ids, o, NUMBERS(0.5, 5.333333333333333, -1.6666666666666667, 1),
                NUMBERS(-0.7777777777777779, 4.222222222222222, -2.2222222222222223,
                        1.3333333333333333, 0.6666666666666666, 7.111111111111111, 0, 0));
    o.pooling = CT_BAG_SUM;
    o.weights = ct_parameter_new(
        "weights", tensor_of(CT_F64, CT_DIMS(2, 3), NUMBERS(0.5, -1, 2, 3, 0.25, 1.5)));
    expect_bags(ids, o, NUMBERS(-0.375, 15.5, -13.25, 2.75),
                NUMBERS(-5.875, -29.625, -119.25, 24.75, -1.875, 77.5, 0, 0));
    EXPECT(ct_at(ct_at(gradients_of(four_rows(), ids, &o), 1), 1), 216.8125, 61.25, 216.8125, 82.25,
           -15.5, 82.25);
}

/* PyTorch got only the first six ids and weights. */
TEST(ragged_bags_match_pytorch_whatever_their_padding) {
    ct_tensor ids = VECTOR(CT_I64, 2, 0, 2, 1, 0, 1, -1, 3, 1e12);
    ct_bag_options o = {sizeof o, .offsets = VECTOR(CT_I32, 0, 1, 1, 6, 6)};
    expect_bags(ids, o, NUMBERS(0.25, 7, 0, 0, -3.75, 12, 0, 0),
                NUMBERS(-15, 48, -15, 48, -7, 38, 0, 0));
    o.pooling = CT_BAG_MEAN;
    expect_bags(ids, o, NUMBERS(0.25, 7, 0, 0, -0.75, 2.4, 0, 0),
                NUMBERS(-0.6000000000000001, 1.92, -0.6000000000000001, 1.92, 0.19999999999999996,
                        14.96, 0, 0));
    o.pooling = CT_BAG_SUM;
    o.weights =
        ct_parameter_new("weights", VECTOR(CT_F64, 0.5, -1, 2, 3, 0.25, 1.5, NAN, 1, INFINITY));
    expect_bags(ids, o, NUMBERS(0.125, 3.5, 0, 0, -13.75, 14.75, 0, 0),
                NUMBERS(20.625, -22.125, -123.75, 132.75, -54.875, 62.5, 0, 0));
    EXPECT(ct_at(ct_at(gradients_of(four_rows(), ids, &o), 1), 1), 49.0625, 31.5, 199.625, 97.25,
           31.5, 97.25, 0, 0, 0);
}

/* Weight decay moves every row that the optimizer is given. */
static ct_tensor after_a_step(ct_tensor ids, ct_tensor offsets) {
    ct_variable table = ct_parameter_new("table", VECTOR(CT_F64, 8, 8, 8, 8));
    ct_bag_options o = {sizeof o, .offsets = offsets};
    ct_sgd_options sgd = {sizeof sgd, 0.125, .weight_decay = 1};
    CALL(ct_trainer(function_of(2, squared_bags, &o), ct_sgd(cx, &sgd), NULL), table, ids);
    return ct_read(table);
}

TEST(padding_touches_no_row) {
    EXPECT(after_a_step(VECTOR(CT_I32, 2, 0, 3), VECTOR(CT_I32, 0, 0, 1)), 8, 8, 5, 8);
}

TEST(there_may_be_no_ids_or_no_bags) {
    ct_variable table = four_rows();
    ct_tensor none = ct_full(cx, CT_I32, CT_DIMS(0), 0);
    ct_bag_options o = {sizeof o, .pooling = CT_BAG_MEAN};
    EXPECT(ct_lookup_bags(table, ct_reshape(none, CT_DIMS(2, 0)), &o), 0, 0, 0, 0);
    expect_type(ct_lookup_bags(table, ct_reshape(none, CT_DIMS(0, 3)), &o), "f64[0,2]");
    o.offsets = VECTOR(CT_I32, 0, 0);
    EXPECT(ct_lookup_bags(table, none, &o), 0, 0);
    EXPECT(ct_lookup_bags(table, VECTOR(CT_I32, -1, -1), &o), 0, 0);
    EXPECT(after_a_step(none, o.offsets), 8, 8, 8, 8);
    o.offsets = VECTOR(CT_I32, 0);
    expect_type(ct_lookup_bags(table, VECTOR(CT_I32, 1), &o), "f64[0,2]");
}

/* A bf16 holds the mean, 87, but neither the first term, 257, nor the sum, 261. */
TEST(a_bag_of_halves_is_rounded_once) {
    ct_tensor table = VECTOR(CT_BF16, 256, 1), ids = VECTOR(CT_I32, 0, 1, 1);
    ct_bag_options o = {sizeof o, CT_BAG_MEAN, .weights = VECTOR(CT_F32, 257.0 / 256, 2, 2)};
    EXPECT(ct_lookup_bags(table, ids, &o), 87);
    o.offsets = VECTOR(CT_I32, 0, 3);
    EXPECT(ct_lookup_bags(table, ids, &o), 87);
    expect_type(ct_lookup_bags(table, ids, &o), "bf16[1]");
}

TEST(the_layer_takes_ids_with_or_without_offsets) {
    ct_function layer = ct_embedding_bag_layer("bags", ct_key(cx, 0), 3, 1, CT_BAG_MEAN, NULL);
    ct_assign(ct_at(ct_bound(layer), 0), tensor_of(CT_F32, CT_DIMS(3, 1), NUMBERS(1, 2, 6)));
    ct_tensor ids = VECTOR(CT_I32, 2, 0, 1);
    EXPECT(ct_call1(layer, ids), 3);
    EXPECT(ct_call1(layer, ct_pair(ids, VECTOR(CT_I32, 0, 1, 3))), 6, 1.5);
}

static void expect_refusal(ct_tensor ids, ct_bag_options o, ct_status code, const char *part) {
    o.size = sizeof o;
    ct_lookup_bags(four_rows(), ids, &o);
    expect_error(code, part);
}

TEST(bad_bags_are_refused) {
    typedef ct_bag_options with;
    ct_tensor ids = VECTOR(CT_I32, 2, 0, 1);
    expect_refusal(ids, (with){.offsets = VECTOR(CT_I32, 1, 3)}, CT_ERROR_INDEX,
                   "lookup_bags: the offsets start at 1, not at 0");
    expect_refusal(ids, (with){.offsets = VECTOR(CT_I32, 0, 2, 1)}, CT_ERROR_INDEX,
                   "offset 1 at position 2 must be from the one before it, 2,");
    expect_refusal(ids, (with){.offsets = VECTOR(CT_I32, 0, 4)}, CT_ERROR_INDEX,
                   "to the number of ids, 3");
    expect_refusal(ct_slice(ids, 0, 0, 0), (with){.offsets = VECTOR(CT_I32, 0, 4)}, CT_ERROR_INDEX,
                   "to the number of ids, 0");
    expect_refusal(ids, (with){.offsets = VECTOR(CT_F32, 0, 3)}, CT_ERROR_ARGUMENT,
                   "the offsets are f32[2], not integers");
    expect_refusal(ids, (with){.offsets = ct_slice(ids, 0, 0, 0)}, CT_ERROR_ARGUMENT,
                   "the offsets are i32[0]");
    expect_refusal(ct_unsqueeze(ids, 0), (with){.offsets = ids}, CT_ERROR_ARGUMENT,
                   "the ids are i32[1,3]");
    expect_refusal(integer(0), (with){0}, CT_ERROR_ARGUMENT, "the ids are i64[]");
    expect_refusal(VECTOR(CT_I32, 0, 4), (with){0}, CT_ERROR_INDEX, "index 4 at position 1");
    expect_refusal(ids, (with){.weights = VECTOR(CT_F64, 1)}, CT_ERROR_ARGUMENT,
                   "the weights are f64[1], not one float for each id of i32[3]");
    expect_refusal(ids, (with){.pooling = 2}, CT_ERROR_ARGUMENT, "2 is not a ct_bag_pooling");
    ct_lookup_bags(ids, ids, NULL);
    expect_error(CT_ERROR_ARGUMENT, "the table is i32[3], not floats");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(fixed_bags_match_pytorch),
        CASE(ragged_bags_match_pytorch_whatever_their_padding),
        CASE(padding_touches_no_row),
        CASE(there_may_be_no_ids_or_no_bags),
        CASE(a_bag_of_halves_is_rounded_once),
        CASE(the_layer_takes_ids_with_or_without_offsets),
        CASE(bad_bags_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
