/* Attention and rotary embedding. The expected figures come from PyTorch, in float64. */
#include "support/digests.h"

BODY(attention) { return ct_attention(in[0], in[1], in[2], user); }

BODY(with_mask) {
    ct_attention_options o = CT_ATTENTION_DEFAULTS;
    o.mask = in[3];
    return attention(in, &o);
}

TEST(attention_matches_pytorch) {
    DIGESTS(attention, NULL, "[2,2,3,4][2,2,5,4][2,2,5,3]", -2.25160297517625, -0.0701325585968138,
            -1.39918279353317, 1.91219879332104);
    DIGESTS(with_mask, NULL, "[2,2,3,4][2,2,5,4][2,2,5,3][2,1,5]", -2.05845790747489,
            0.120548157824813, -1.73974879140644, 1.74219776186987, -0.338136036295489);
    ct_attention_options o = {sizeof o, .mask = ct_greater(wave(9, CT_DIMS(3, 5)), number(0))};
    DIGESTS(attention, &o, "[2,3,4][2,5,4][2,5,3]", -0.837859368384134, -0.843431296754657,
            0.47014973723279, 0.553148140131137);
}

TEST(causal_attention_lines_up_by_its_offset_and_heads_share_keys) {
    ct_attention_options o = {sizeof o, .causal = true, .scale = 0.7};
    DIGESTS(attention, &o, "[2,6,3,4][2,2,5,4][2,2,5,3]", -8.76084250238527, 1.68231749292172,
            -0.596316248474003, 8.03539967445154);
    o = (ct_attention_options){sizeof o, .causal = true, .query_offset = 2};
    DIGESTS(attention, &o, "[3,4][5,4][5,3]", -0.000775716851867059, 0.260927933356868,
            -0.954143463556534, 0.321886698383972);
}

BODY(attended_total) { return total(ct_sin(attention(in, user))); }

static void expect_first_query_sees_nothing(ct_attention_options o) {
    ct_tensor in[] = {wave(1, CT_DIMS(2, 1)), wave(2, CT_DIMS(1, 1)), wave(3, CT_DIMS(1, 1))};
    EXPECT_NEAR(attention(in, &o), 1e-15, 0, sin(3));
    ct_value g = ct_call(grad_wrt(function_of(3, attended_total, &o), CT_WRT_ARGUMENTS), in, 3);
    EXPECT(ct_at(g, 0), 0, 0);
    EXPECT(ct_at(g, 1), 0);
    EXPECT_NEAR(ct_at(g, 2), 1e-15, cos(sin(3)));
}

TEST(a_fully_masked_row_has_output_and_gradient_zero) {
    ct_attention_options o = {sizeof o, .causal = true, .query_offset = -1};
    expect_first_query_sees_nothing(o);
    o = (ct_attention_options){sizeof o, .mask = tensor_of(CT_BOOL, CT_DIMS(2, 1), NUMBERS(0, 1))};
    expect_first_query_sees_nothing(o);
    o.mask = tensor_of(CT_F64, CT_DIMS(2, 1), NUMBERS(-INFINITY, 0));
    expect_first_query_sees_nothing(o);
    ct_tensor no_keys = wave(1, CT_DIMS(0, 2));
    EXPECT(ct_attention(wave(1, CT_DIMS(1, 2)), no_keys, no_keys, NULL), 0, 0);
}

TEST(dropout_falls_on_the_weights) {
    ct_attention_options o = {sizeof o, .scale = 1, .dropout = 0.5, .dropout_key = ct_key(cx, 3)};
    ct_tensor q = wave(1, CT_DIMS(4, 3)), k = wave(2, CT_DIMS(5, 3)), v = wave(3, CT_DIMS(5, 2));
    ct_tensor weights = ct_softmax(ct_matmul(q, ct_swap_axes(k, 0, 1)), -1);
    expect_close(ct_attention(q, k, v, &o), ct_matmul(ct_dropout(weights, o.dropout_key, 0.5), v),
                 1e-14, "dropout");
}

BODY(attended_sum) { return total(attention(in, user)); }

/* The keys take several tiles, and neither they nor the values are centred. So the backward pass
 * would show any rounding of the forward pass's results. */
TEST(the_gradients_of_halves_are_rounded_once) {
    static const ct_dtype halves[] = {CT_F16, CT_BF16};
    ct_function gradients = grad_wrt(FUNCTION(3, attended_sum), CT_WRT_ARGUMENTS);
    for (size_t h = 0; h < COUNT_OF(halves); h++) {
        ct_tensor in[3], wide[3];
        for (int i = 0; i < 3; i++) {
            in[i] = ct_cast(ct_shift(wave(i, CT_DIMS(i ? 1025 : 8, 4)), 4), halves[h]);
            wide[i] = ct_cast(in[i], CT_F64);
        }
        ct_value actual = ct_call(ct_jit(gradients), in, 3), exact = ct_call(gradients, wide, 3);
        for (size_t i = 0; i < 3; i++)
            expect_close(ct_cast(ct_at(actual, i), CT_F64), ct_at(exact, i),
                         halves[h] == CT_F16 ? 0x1p-11 : 0x1p-8, "a gradient");
        ct_attention(in[0], in[1], ct_cast(in[2], CT_F32), NULL);
        expect_error(CT_ERROR_ARGUMENT, "floats of one type");
    }
}

TEST(a_decomposed_backward_pass_shares_the_weights) {
    ct_attention_options o = {sizeof o, .causal = true};
    ct_tensor in[] = {wave(1, CT_DIMS(4, 7, 2)), wave(2, CT_DIMS(2, 128, 2)),
                      wave(3, CT_DIMS(2, 128, 2))};
    ct_function gradients = grad_wrt(function_of(3, attended_total, &o), CT_WRT_ARGUMENTS);
    assert_int_equal(count_in_program(gradients, in, 3, "matmul"), 6);
    assert_int_equal(count_in_program(gradients, in, 3, "exp"), 1);
    assert_int_equal(count_in_program(gradients, in, 3, "transpose"), 0);
}

TEST(attention_refuses_what_does_not_fit) {
    ct_tensor q = wave(1, CT_DIMS(3, 2, 4)), k = wave(2, CT_DIMS(2, 5, 4));
    ct_attention(q, k, k, NULL);
    expect_error(CT_ERROR_ARGUMENT, "attention: the queries f64[3,2,4], keys f64[2,5,4] and values "
                                    "f64[2,5,4] do not fit: the key heads do not divide the heads");
    ct_attention(k, k, q, NULL);
    expect_error(CT_ERROR_ARGUMENT, "the keys and values may differ only in depth");
    ct_attention(number(1), number(1), number(1), NULL);
    expect_error(CT_ERROR_ARGUMENT, "two or more");
    ct_attention(q, CT_NONE, q, NULL);
    expect_error(CT_ERROR_HANDLE, "attention");
    ct_attention_options o = {sizeof o, .mask = k};
    ct_attention(q, q, q, &o);
    expect_error(CT_ERROR_ARGUMENT, "must be bool or f64, and broadcast to the scores [3,2,2]");
    o = (ct_attention_options){sizeof o, .dropout = 0.1};
    ct_attention(q, q, q, &o);
    expect_error(CT_ERROR_ARGUMENT, "attention: dropout needs a dropout_key");
}

BODY(halves) { return ct_rotary(in[0], ct_iota(cx, CT_DIMS(3)), NULL); }
BODY(interleaved) {
    return ct_rotary(in[0], in[1], &(ct_rotary_options){sizeof(ct_rotary_options), 100, true});
}

TEST(rotary_embedding_multiplies_pairs_as_complex_numbers) {
    DIGESTS(halves, NULL, "[2,3,6]", 13.7561699478671, 16.5102986436817);
    DIGESTS(interleaved, NULL, "[2,3,6][2,1]", 15.2550367408112, 18.56710400798, 0.154572192698356);
    EXPECT_NEAR(ct_rotary(VECTOR(CT_F32, 1, 1, 0, 0), integer(123456789), NULL), 1e-7,
                cos(123456789), cos(1234567.89), sin(123456789), sin(1234567.89));
    ct_rotary(VECTOR(CT_F32, 1, 2, 3), integer(0), NULL);
    expect_error(CT_ERROR_ARGUMENT, "rotary: it takes floats whose last axis has an even size");
    ct_rotary(wave(1, CT_DIMS(3, 2)), VECTOR(CT_I32, 0, 1), NULL);
    expect_error(CT_ERROR_ARGUMENT, "the positions i32[2] must be numbers that broadcast to [3]");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(attention_matches_pytorch),
        CASE(causal_attention_lines_up_by_its_offset_and_heads_share_keys),
        CASE(a_fully_masked_row_has_output_and_gradient_zero),
        CASE(dropout_falls_on_the_weights),
        CASE(the_gradients_of_halves_are_rounded_once),
        CASE(a_decomposed_backward_pass_shares_the_weights),
        CASE(attention_refuses_what_does_not_fit),
        CASE(rotary_embedding_multiplies_pairs_as_complex_numbers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
