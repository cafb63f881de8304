/* Mixed precision: which products round their operands, and that all levels round alike. */
#include "backends/cpu/kernels/kernels.h"
#include "support/formulas.h"
#include "support/passes.h"

#include "ir/syntax.h"

#include <stdio.h>
#include <string.h>

static ct_function in_bf16(ct_function f) {
    ct_jit_options options = CT_JIT_DEFAULTS;
    options.precision = CT_PRECISION_BF16;
    return ct_jit_with(f, &options);
}

static bool is_marked(const char *dtype, int m, int n, int k, ct_precision precision) {
    char source[256];
    snprintf(source, sizeof source,
             "main(%%a: %s[%d,%d], %%b: %s[%d,%d]) {"
             "  %%c: %s[%d,%d] = matmul(%%a, %%b, transpose_a=true)  return %%c }",
             dtype, k, m, dtype, k, n, dtype, m, n);
    ir_module *module = ir_parse(&cx->env, source, op_find);
    expect_ok(cx);
    run_passes(cx, module, PASSES(&pass_mix_precision), &(compilation){.precision = precision});
    bool marked = strstr(ir_print(module, &module->arena), "transpose_b=false, bf16=true)");
    release(module);
    return marked;
}

TEST(only_large_f32_products_are_marked_and_only_when_asked) {
    assert_true(is_marked("f32", 32, 32, 32, CT_PRECISION_BF16));
    assert_false(is_marked("f32", 32, 32, 32, CT_PRECISION_FULL));
    assert_false(is_marked("f64", 32, 32, 32, CT_PRECISION_BF16));
    assert_false(is_marked("f32", 31, 99, 99, CT_PRECISION_BF16));
    assert_false(is_marked("f32", 99, 31, 99, CT_PRECISION_BF16));
    assert_false(is_marked("f32", 99, 99, 31, CT_PRECISION_BF16));
}

static ct_tensor rounded(ct_tensor x) { return ct_cast(ct_cast(x, CT_BF16), CT_F32); }
static ct_tensor flipped(ct_tensor x) { return ct_transpose(x, CT_DIMS(1, 0)); }

/* (x, w, bias, dy) */
BODY(affine) { return ct_add(ct_matmul(in[0], in[1]), in[2]); }
BODY(weighted) { return total(ct_mul(affine(in, NULL), in[3])); }

BODY(layer_and_gradients) {
    ct_grad_options all = CT_GRAD_DEFAULTS;
    all.wrt = CT_WRT_ARGUMENTS;
    ct_function f = ct_function_new(in->context, 4, weighted, NULL, NULL);
    ct_value gradients = ct_call(ct_grad(f, &all), in, 4);
    return ct_pair(ct_relu(affine(in, NULL)), ct_pair(ct_at(gradients, 0), ct_at(gradients, 1)));
}

static void check_level(const char *level, int threads) {
    counter blocks = {0};
    ct_context *ct = counted_context(&blocks, level, threads);
    uint64_t seed = 1;
    ct_tensor in[] = {random_tensor(ct, &seed, CT_F32, CT_DIMS(401, 67), -1, 1),
                      random_tensor(ct, &seed, CT_F32, CT_DIMS(67, 33), -1, 1),
                      random_tensor(ct, &seed, CT_F32, CT_DIMS(33), -1, 1),
                      random_tensor(ct, &seed, CT_F32, CT_DIMS(401, 33), -1, 1)};
    ct_tensor x = rounded(in[0]), w = rounded(in[1]), dy = rounded(in[3]);
    ct_value expected = ct_pair(ct_relu(ct_add(ct_matmul(x, w), in[2])),
                                ct_pair(ct_matmul(dy, flipped(w)), ct_matmul(flipped(x), dy)));
    ct_function f = ct_function_new(ct, 4, layer_and_gradients, NULL, NULL);
    expect_close(ct_call(in_bf16(f), in, 4), expected, 2e-5, level);
    ct_context_free(ct);
}

TEST(a_layer_and_its_gradients_are_products_of_rounded_operands) {
    check_level("reference", 1);
    for (int i = 0; i < cpu_level_count; i++)
        for (int threads = 1; threads <= 3 && cpu_levels[i].supported(); threads += 2)
            check_level(cpu_levels[i].name, threads);
}

BODY(product) { return ct_matmul(in[0], in[1]); }

static ct_tensor filled(double value) { return ct_full(cx, CT_F32, CT_DIMS(32, 32), value); }

static ct_tensor mean_product(double a, double b) {
    ct_tensor c = CALL(in_bf16(FUNCTION(2, product)), filled(a), filled(b));
    return ct_scale(ct_mean(c, CT_ALL_AXES, false), 1.0 / 32);
}

TEST(nans_and_infinities_stay_and_subnormal_operands_are_zero) {
    EXPECT(mean_product(NAN, 0), NAN);
    EXPECT(mean_product(-INFINITY, 0x1p-126), -INFINITY);
    EXPECT(mean_product(0x1.ffp127, 0x1p-100), INFINITY);
    EXPECT(mean_product(0x1p-127, 0x1p127), 0);
}

BODY(summed_product) { return total(ct_matmul(in[0], *(ct_variable *)user)); }

/* The loss sees 1 for both operands, and the weights keep a step that bf16 could not hold. */
TEST(a_trainer_rounds_products_and_not_weights) {
    for (int accumulate = 1; accumulate <= 2; accumulate++) {
        ct_variable w = ct_parameter_new("w", filled(1 + 0x1p-10));
        ct_sgd_options sgd = CT_SGD_DEFAULTS;
        sgd.learning_rate = 0x1p-20;
        ct_trainer_options options = CT_TRAINER_DEFAULTS;
        options.accumulate = accumulate;
        options.precision = CT_PRECISION_BF16;
        ct_function step =
            ct_trainer(function_of(1, summed_product, &w), ct_sgd(cx, &sgd), &options);
        ct_tensor x = filled(1 + 0x1p-9);
        const char *report = ct_report_text(ct_explain(step, &x, 1, NULL), CT_REPORT_JSON);
        assert_non_null(strstr(report, "bf16=true"));
        for (int i = 0; i < accumulate; i++) EXPECT(CALL(step, x), 32 * 32 * 32);
        EXPECT(ct_max(w, CT_ALL_AXES, false), 1 + 0x1p-10 - 32 * 0x1p-20);
    }
}

TEST(an_unknown_precision_is_an_error) {
    ct_jit_with(FUNCTION(2, product), &(ct_jit_options){sizeof(ct_jit_options), .precision = 99});
    expect_error(CT_ERROR_ARGUMENT, "the precision must be");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(only_large_f32_products_are_marked_and_only_when_asked),
        CASE(a_layer_and_its_gradients_are_products_of_rounded_operands),
        CASE(nans_and_infinities_stay_and_subnormal_operands_are_zero),
        CASE(a_trainer_rounds_products_and_not_weights),
        CASE(an_unknown_precision_is_an_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
