/* Products of which a slice reads only some rows, against the unoptimised program. */
#include "support/spellings.h"

#include <string.h>

enum { BATCH = 3, TOKENS = 12, WIDTH = 48 };

static ct_tensor token(ct_tensor x, int64_t at) { return ct_slice(x, 1, at, at + 1); }

/* in[1] is a square of weights, and in[2] has a number for each token. */
static ct_tensor block(const ct_value *in) {
    ct_tensor h = ct_softmax(ct_mul(ct_matmul(in[0], in[1]), in[2]), -1);
    ct_tensor inner = ct_dropout(ct_gelu(ct_matmul(h, in[1])), ct_key(cx, 1), 0.25);
    ct_tensor y = ct_add(ct_matmul(inner, in[1]), h);
    return ct_sub(y, ct_mean(ct_square(y), CT_DIMS(-1), true));
}

static ct_tensor two_parts(ct_tensor y) { return ct_add(token(y, 0), token(y, 1)); }
static ct_tensor part_and_all(ct_tensor y) { return ct_add(token(y, 0), total(y)); }

SPELLING(first_token, token(block(in), 0))
SPELLING(some_tokens, ct_slice(block(in), 1, 7, 11))
SPELLING(last_sequence, ct_slice(block(in), 0, 2, 3))
SPELLING(in_pairs, token(ct_reshape(block(in), CT_DIMS(-1, 2, WIDTH)), 1))
SPELLING(after_mixing, token(ct_matmul(ct_softmax(block(in), 1), in[1]), 5))
SPELLING(most_tokens, ct_slice(block(in), 1, 1, TOKENS))
SPELLING(some_columns, ct_slice(block(in), 2, 0, 3))
SPELLING(across_rows, token(ct_reshape(block(in), CT_DIMS(-1, 2, WIDTH / 3)), 1))
SPELLING(different_tokens, two_parts(block(in)))
SPELLING(needed_whole, part_and_all(block(in)))
SPELLING(mixed_tokens, token(ct_softmax(block(in), 1), 0))

static ct_value loss_of(const ct_value *in, void *spelling_of) {
    return total(ct_sin(((const spelling *)spelling_of)->body(in, NULL)));
}

/* How many products take every token of every sequence. */
static int count_whole_products(ct_function f, const ct_value *args) {
    ct_jit_options unpacked = CT_JIT_DEFAULTS;
    unpacked.disable = "pack_weights, fuse_blocks";
    f = ct_jit_with(f, &unpacked);
    ct_explain_options options = CT_EXPLAIN_DEFAULTS;
    options.ir = false;
    const char *shown = ct_report_text(ct_explain(f, args, 3, &options), CT_REPORT_TEXT);
    int found = 0;
    for (; (shown = strstr(shown, ": f64[36,48], f64[48,48]")); shown++) found++;
    return found;
}

static void fill(ct_value args[3]) {
    uint64_t seed = 1;
    args[0] = random_tensor(cx, &seed, CT_F64, CT_DIMS(BATCH, TOKENS, WIDTH), -1, 1);
    args[1] = random_tensor(cx, &seed, CT_F64, CT_DIMS(WIDTH, WIDTH), -1, 1);
    args[2] = random_tensor(cx, &seed, CT_F64, CT_DIMS(TOKENS, 1), -1, 1);
}

TEST(only_rows_that_are_read_are_computed) {
    static struct {
        spelling s;
        int whole_products;
    } cases[] = {
        {{NAMED(first_token)}, 0},  {{NAMED(some_tokens)}, 0},  {{NAMED(last_sequence)}, 0},
        {{NAMED(in_pairs)}, 0},     {{NAMED(after_mixing)}, 3}, {{NAMED(most_tokens)}, 3},
        {{NAMED(some_columns)}, 3}, {{NAMED(across_rows)}, 3},  {{NAMED(different_tokens)}, 3},
        {{NAMED(needed_whole)}, 3}, {{NAMED(mixed_tokens)}, 3}};
    ct_value args[3];
    fill(args);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        ct_function loss = function_of(3, loss_of, &cases[i].s), both = with_gradients(loss);
        assert_int_equal(count_whole_products(loss, args), cases[i].whole_products);
        expect_close(ct_call(ct_jit(both), args, 3), ct_call(unoptimized(both), args, 3), 1e-12,
                     cases[i].s.name);
    }
}

TEST(a_nan_in_a_row_that_is_not_read_stays_out_of_the_gradients) {
    ct_value args[3];
    fill(args);
    ct_function both = with_gradients(function_of(3, loss_of, &(spelling){NAMED(first_token)}));
    ct_value clean = ct_call(unoptimized(both), args, 3);
    args[0] = ct_pad_fill(token(args[0], 0), 1, 0, TOKENS - 1, ct_scalar_like(args[0], NAN));
    expect_close(ct_call(ct_jit(both), args, 3), clean, 1e-12, "the loss and its gradients");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(only_rows_that_are_read_are_computed),
        CASE(a_nan_in_a_row_that_is_not_read_stays_out_of_the_gradients),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
