/* Spelled-out attention. The operands are q, k, v, and a mask or what gives one. */
#include "support/failing.h"
#include "support/spellings.h"

static ct_tensor swapped(ct_tensor x) { return ct_swap_axes(x, -1, -2); }
static ct_tensor products(const ct_value *in) { return ct_matmul(in[0], swapped(in[1])); }
static ct_tensor scores(const ct_value *in) { return over_number(products(in), 1.7); }
static ct_tensor softmax(ct_tensor x) { return ct_softmax(x, -1); }
static ct_tensor attend(ct_tensor s, const ct_value *in) { return ct_matmul(softmax(s), in[2]); }
static ct_tensor shares(ct_tensor e) { return ct_div(e, ct_sum(e, CT_DIMS(-1), true)); }

/* PyTorch's exporter. */
static ct_tensor root_on_both(const ct_value *in) {
    return ct_matmul(ct_scale(in[0], 0.8), ct_scale(swapped(in[1]), 0.8));
}

/* From [batch, positions, heads, depth]. */
BODY(permuted) {
    ct_dims heads_first = CT_DIMS(0, 2, 1, 3);
    ct_tensor s =
        ct_matmul(ct_transpose(in[0], heads_first), ct_transpose(in[1], CT_DIMS(0, 2, 3, 1)));
    return ct_matmul(softmax(ct_scale(s, 0.3)), ct_transpose(in[2], heads_first));
}

static ct_tensor by_einsum(const ct_value *in, ct_tensor bias) {
    ct_tensor s = ct_scale(ct_einsum("bqhd,bkhd->bhqk", in, 2), 0.3);
    return ct_einsum("bhqk,bkhd->bqhd", VALUES(softmax(bias.context ? ct_add(s, bias) : s), in[2]));
}

BODY(spelled_softmax) {
    ct_tensor s = scores(in);
    return ct_matmul(shares(ct_exp(ct_sub(s, ct_max(s, CT_DIMS(-1), true)))), in[2]);
}

SPELLING(plain, attend(scores(in), in))
SPELLING(scaled_queries, attend(ct_matmul(ct_scale(x, 0.3), swapped(in[1])), in))
SPELLING(exported, attend(root_on_both(in), in))
SPELLING(all_transposed, ct_matmul(softmax(ct_matmul(swapped(x), in[1])), swapped(in[2])))
SPELLING(einsum, by_einsum(in, CT_NONE))
SPELLING(naive_softmax, ct_matmul(shares(ct_exp(scores(in))), in[2]))
SPELLING(weights_part, softmax(scores(in)))
SPELLING(weights_apart, ct_matmul(CALL_APART(weights_part, x, in[1]), in[2]))

TEST(without_a_mask) {
    const char *rule = "attention";
    expect_spellings((spelling[]){{NAMED(plain), rule},
                                  {NAMED(plain), rule, "2,3;4,3;4,2"},
                                  {NAMED(plain), rule, "2,2,3;4,3;4,2"},
                                  {NAMED(plain), rule, "2,2,3,2;2,1,4,2;2,1,4,2"},
                                  {NAMED(scaled_queries), rule},
                                  {NAMED(exported), rule, "1,2,3,2;1,2,4,2;1,2,4,3"},
                                  {NAMED(permuted), rule, "2,3,2,2;2,4,2,2;2,4,2,3"},
                                  {NAMED(einsum), rule, "2,3,2,2;2,4,2,2;2,4,2,3"},
                                  {NAMED(all_transposed), rule, "3,2;3,4;5,4"},
                                  {NAMED(spelled_softmax), rule},
                                  {NAMED(naive_softmax), rule},
                                  {NAMED(weights_apart), rule},
                                  {0}},
                     "2,3,2;2,4,2;2,4,3");
}

/* The harness's row of minus infinities, or of NaNs, hides every key from a query. */
static ct_tensor visible(const ct_value *in) {
    return ct_greater(in[3], ct_scalar_like(in[3], -1));
}

static ct_tensor keep(ct_tensor condition, ct_tensor x, double fill) {
    return ct_where(condition, x, ct_scalar_like(x, fill));
}
static ct_tensor fill_in(ct_tensor condition, ct_tensor x, double fill) {
    return ct_where(condition, ct_scalar_like(x, fill), x);
}

/* PyTorch's exporter, given a mask of bools. */
BODY(exported_with_bools) {
    ct_tensor bias = keep(visible(in), ct_scalar_like(in[0], 0), -INFINITY);
    ct_tensor weights = softmax(ct_add(root_on_both(in), bias));
    return ct_matmul(fill_in(ct_is_nan(weights), weights, 0), in[2]);
}

/* The products have batch and heads on one axis, and the mask has them apart. */
BODY(heads_apart) {
    ct_tensor s = ct_add(ct_reshape(scores(in), CT_DIMS(2, 2, 3, 4)), in[3]);
    return attend(ct_reshape(s, CT_DIMS(4, 3, 4)), in);
}

SPELLING(added, attend(ct_add(in[3], scores(in)), in))
SPELLING(kept, attend(keep(visible(in), scores(in), -INFINITY), in))
SPELLING(filled, attend(fill_in(ct_not(visible(in)), scores(in), -1e9), in))
SPELLING(einsum_with_bias, by_einsum(in, in[3]))

TEST(with_a_mask) {
    const char *rule = "attention-masked";
    expect_spellings((spelling[]){{NAMED(added), rule},
                                  {NAMED(added), rule, "2,2,3,2;2,1,4,2;2,1,4,2;2,3,4"},
                                  {NAMED(added), rule, "2,3,2;4,2;4,2;2,1,4"},
                                  {NAMED(kept), rule},
                                  {NAMED(filled), rule},
                                  {NAMED(exported_with_bools), rule},
                                  {NAMED(heads_apart), rule, "4,3,2;4,4,2;4,4,2;2,1,1,4"},
                                  {NAMED(einsum_with_bias), rule, "2,3,2,2;2,4,2,2;2,4,2,3;2,3,4"},
                                  {0}},
                     "2,3,2;2,4,2;2,4,3;3,4");
}

#define CONDITION(...) tensor_of(CT_BOOL, CT_DIMS(3, 3), NUMBERS(__VA_ARGS__))

SPELLING(lower, attend(keep(CONDITION(1, 0, 0, 1, 1, 0, 1, 1, 1), scores(in), -INFINITY), in))
SPELLING(upper, attend(fill_in(CONDITION(0, 0, 1, 0, 0, 0, 0, 0, 0), scores(in), -1e4), in))
SPELLING(first_hidden,
         attend(keep(CONDITION(0, 0, 0, 1, 0, 0, 1, 1, 0), scores(in), -INFINITY), in))
SPELLING(gpt2,
         attend(ct_add(keep(CONDITION(1, 0, 0, 1, 1, 0, 1, 1, 1), scores(in), -3), in[3]), in))
SPELLING(banded, attend(keep(CONDITION(1, 0, 0, 1, 1, 0, 0, 1, 1), scores(in), -INFINITY), in))

TEST(with_a_constant_mask) {
    const char *rule = "attention-causal";
    expect_spellings((spelling[]){{NAMED(lower), rule},
                                  {NAMED(upper), rule},
                                  {NAMED(first_hidden), rule},
                                  {NAMED(gpt2), rule, "2,3,2;2,3,2;2,3,3;2,1,3"},
                                  {NAMED(banded), "attention-masked"},
                                  {0}},
                     "2,3,2;2,3,2;2,3,3");
}

SPELLING(other_axis, ct_matmul(ct_softmax(scores(in), -2), in[2]))
SPELLING(weights_transposed, ct_matmul(swapped(softmax(scores(in))), in[2]))
SPELLING(variable_scale, attend(ct_mul(products(in), total(in[2])), in))
SPELLING(stopped_scores, attend(ct_stop_gradient(scores(in)), in))
SPELLING(other_rows,
         ct_matmul(ct_reshape(softmax(ct_reshape(scores(in), CT_DIMS(2, 9))), CT_DIMS(2, 3, 3)),
                   in[2]))
SPELLING(other_matrices, ct_matmul(ct_reshape(softmax(scores(in)), CT_DIMS(3, 2, 3)), in[2]))
SPELLING(weights_too, ct_add(attend(scores(in), in), softmax(scores(in))))

TEST(near_misses) {
    const char *rule = "!attention";
    expect_spellings((spelling[]){{NAMED(other_axis), rule},
                                  {NAMED(weights_transposed), rule},
                                  {NAMED(variable_scale), rule},
                                  {NAMED(stopped_scores), rule},
                                  {NAMED(other_rows), rule},
                                  {NAMED(other_matrices), rule, "2,3,2;2,3,2;3,3,3"},
                                  {NAMED(added), rule, "3,2;3,2;2,3,3;2,3,3"},
                                  {NAMED(weights_too), rule},
                                  {0}},
                     "2,3,2;2,3,2;2,3,3");
}

static ct_tensor column(double a, double b) {
    return tensor_of(CT_F32, CT_DIMS(2, 1), NUMBERS(a, b));
}

TEST(a_hidden_row_keeps_its_meaning) {
    ct_value in[] = {column(1, 1), column(0, 1000), column(2, 4), column(-5, 5)};
    EXPECT(ct_call(ct_jit(FUNCTION(4, kept)), in, 4), NAN, 4);
    EXPECT(ct_call(ct_jit(FUNCTION(4, filled)), in, 4), 3, 4);
}

TEST(a_scale_on_the_queries_still_prevents_an_overflow) {
    ct_function f = ct_jit(FUNCTION(3, scaled_queries));
    EXPECT(CALL(f, column(2e19, 0), column(2e19, 0), column(2, 4)), 2, 3);
}

TEST(returned_weights_are_computed_once) {
    ct_value in[] = {column(1, 2), column(3, 4), column(5, 6)};
    assert_int_equal(count_in_program(FUNCTION(3, weights_too), in, 3, "exp"), 1);
}

static double attention_across_a_call(void) {
    ct_tensor x = ct_full(cx, CT_F32, CT_DIMS(2, 2), 1);
    return ct_item(total(CALL(ct_jit(FUNCTION(3, weights_apart)), x, x, x)));
}

TEST(any_allocation_may_fail) { fail_each_allocation(attention_across_a_call); }

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(without_a_mask),
        CASE(with_a_mask),
        CASE(with_a_constant_mask),
        CASE(near_misses),
        CASE(a_hidden_row_keeps_its_meaning),
        CASE(a_scale_on_the_queries_still_prevents_an_overflow),
        CASE(returned_weights_are_computed_once),
        CASE(any_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
