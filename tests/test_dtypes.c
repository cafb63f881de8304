/* Element types: conversions, the unsigned 64 bits, and computing with halves. */
#include "support/unary.h"

#include "backends/cpu/plain.h"
#include "ir/syntax.h"
#include "passes/pass.h"

#include <stdlib.h>

enum { PATTERNS = 1 << 16, SIGN = 1 << 15 };

static ct_tensor every_pattern(ct_context *in, ct_dtype half) {
    static uint16_t bits[PATTERNS];
    for (int i = 0; i < PATTERNS; i++) bits[i] = (uint16_t)i;
    return ct_tensor_new(in, half, CT_DIMS(PATTERNS), bits);
}

static void expect_patterns(ct_tensor x, const uint16_t *expected, int count) {
    static uint16_t bits[3 * PATTERNS];
    assert_true(ct_copy_to(x, bits, (size_t)count * sizeof *bits));
    for (int i = 0; i < count; i++)
        if (bits[i] != expected[i]) fail_test("element %d is %x, not %x", i, bits[i], expected[i]);
}

static void check_exact_values(ct_context *in, ct_dtype half, ct_dtype wide) {
    ct_tensor all = every_pattern(in, half), widened = ct_cast(all, wide);
    double *expected = elements_of(all);
    expect_numbers(widened, (numbers){expected, PATTERNS}, 0);
    expect_numbers(ct_cast(widened, half), (numbers){expected, PATTERNS}, 0);
    free(expected);
    ct_tensor zeros = ct_tensor_new(in, half, CT_DIMS(2), (uint16_t[]){0, SIGN});
    expect_patterns(ct_cast(ct_cast(zeros, wide), half), (uint16_t[]){0, SIGN}, 2);
}

/* The midpoint between each two neighbours, up to infinity, and the wide type's numbers next to it.
 * An f64 that went through f32 would land on the midpoint, and then on the even side. */
static void check_midpoints(ct_context *in, ct_dtype half, ct_dtype wide) {
    static double inputs[3 * PATTERNS];
    static uint16_t expected[3 * PATTERNS];
    double *values = elements_of(every_pattern(in, half));
    int count = 0;
    for (int i = 0; i < PATTERNS; i++) {
        if (!isfinite(values[i])) continue;
        double gap = isinf(values[i + 1]) ? values[i] - values[i - 1] : values[i + 1] - values[i];
        double middle = values[i] + gap / 2, towards[] = {0, middle, middle * INFINITY};
        const int rounded[] = {i, i + i % 2, i + 1};
        for (int j = 0; j < 3; j++, count++) {
            inputs[count] = wide == CT_F64 ? nextafter(middle, towards[j])
                                           : nextafterf((float)middle, (float)towards[j]);
            expected[count] = (uint16_t)rounded[j];
        }
    }
    free(values);
    ct_tensor x = ct_cast(ct_tensor_new(in, CT_F64, CT_DIMS(count), inputs), wide);
    expect_patterns(ct_cast(x, half), expected, count);
}

TEST(every_half_converts_exactly_and_every_tie_goes_to_even) {
    for (int i = 0; i <= cpu_level_count; i++) {
        if (i < cpu_level_count && !cpu_levels[i].supported()) continue;
        const char *level = i < cpu_level_count ? cpu_levels[i].name : "reference";
        ct_context *in = counted_context(&memory, level, 1);
        for (ct_dtype half = CT_F16; half <= CT_BF16; half++) {
            for (ct_dtype wide = CT_F32; wide <= CT_F64; wide++) {
                check_exact_values(in, half, wide);
                check_midpoints(in, half, wide);
            }
        }
        ct_context_free(in);
    }
}

TEST(halves_overflow_underflow_and_keep_any_nan) {
    ct_tensor x = VECTOR(CT_F64, 1e300, -1e39, 1e5, 1e-300, 0.1);
    EXPECT(ct_cast(x, CT_F16), INFINITY, -INFINITY, INFINITY, 0, 0.0999755859375);
    EXPECT(ct_cast(x, CT_BF16), INFINITY, -INFINITY, 99840, 0, 0.10009765625);
    ct_tensor nans = ct_tensor_new(cx, CT_F32, CT_DIMS(2), (uint32_t[]){0x7f800001, 0xffffffff});
    EXPECT(ct_cast(nans, CT_F16), NAN, NAN);
    EXPECT(ct_cast(nans, CT_BF16), NAN, NAN);
    EXPECT(ct_cast(VECTOR(CT_BF16, 0x1p20, -1.5), CT_F16), INFINITY, -1.5);
    assert_true(ct_item(ct_scalar(cx, CT_F16, 2049)) == 2048);
}

static ct_tensor u64(uint64_t value) { return ct_tensor_new(cx, CT_U64, CT_DIMS(1), &value); }

static void expect_u64(ct_tensor x, uint64_t expected) {
    uint64_t value = 0;
    assert_true(ct_copy_to(x, &value, sizeof value));
    assert_int_equal(value, expected);
}

/* Each is one more than a tie, which a double would lose. */
TEST(large_integers_are_rounded_once) {
    ct_tensor x = ct_cast(u64((1ULL << 60) + (1ULL << 52) + 1), CT_I64);
    EXPECT(ct_cast(x, CT_BF16), 0x1.02p60);
    EXPECT(ct_cast(ct_neg(x), CT_BF16), -0x1.02p60);
    EXPECT(ct_cast(u64((1ULL << 63) + (1ULL << 55) + 1), CT_BF16), 0x1.02p63);
    EXPECT(ct_cast(u64((1ULL << 63) + (1ULL << 39) + 1), CT_F32), 0x1.000002p63);
}

TEST(floats_clamp_and_integers_wrap_in_every_type) {
    for (ct_dtype dtype = CT_U8; dtype <= CT_I64; dtype++) {
        bool is_signed = dtype >= CT_I8;
        double end = ldexp(1, 8 * (int)ct_dtype_size(dtype) - is_signed);
        double lowest = is_signed ? -end : 0;
        ct_tensor x = ct_cast(VECTOR(CT_BF16, -INFINITY, NAN, 2.75, end), dtype);
        EXPECT(x, lowest, 0, 2, end - 1);
        EXPECT(ct_shift(x, 1), lowest + 1, 1, 3, lowest);
        ct_scalar(cx, dtype, end);
        expect_error(CT_ERROR_ARGUMENT, "cannot hold");
    }
}

TEST(u64_is_unsigned_throughout) {
    ct_tensor big = u64(UINT64_MAX - 4), ten = u64(10), both = ct_concat(VALUES(ten, big), 0);
    EXPECT(ct_less(both, big), 1, 0);
    EXPECT(ct_greater_equal(ten, both), 1, 0);
    EXPECT(ct_argmax(both, 0, false), 1);
    EXPECT(ct_sign(both), 1, 1);
    EXPECT(ct_cast(big, CT_F64), 0x1p64);
    EXPECT(ct_cast(big, CT_I8), -5);
    assert_true(ct_item(big) == 0x1p64);
    expect_u64(ct_div(big, ten), 1844674407370955161U);
    expect_u64(ct_mod(big, ten), 1);
    expect_u64(ct_abs(big), UINT64_MAX - 4);
    expect_u64(ct_maximum(big, ten), UINT64_MAX - 4);
    expect_u64(ct_clip(big, CT_NONE, ten), 10);
    expect_u64(ct_max(both, CT_ALL_AXES, false), UINT64_MAX - 4);
    expect_u64(ct_min(both, CT_ALL_AXES, false), 10);
    expect_u64(ct_bit_shift_right(big, u64(60)), 15);
    expect_u64(ct_scalar(cx, CT_U64, 0x1.8p63), 3ULL << 62);
    ct_take(both, u64(UINT64_MAX), 0);
    expect_error(CT_ERROR_INDEX, "take: ");
}

TEST(constants_of_the_new_types_print_and_parse) {
    static const char source[] =
        "main() {\n"
        "  %0: u64[2] = constant(value=u64[2]{0, 18446744073709551615})\n"
        "  %1: i8[2] = constant(value=i8[2]{-128, 127})\n"
        "  %2: f16[4] = constant(value=f16[4]{65504, -0, nan, 5.9604645e-08})\n"
        "  %3: bf16[2] = constant(value=bf16[2]{0.100097656, -inf})\n"
        "  return %0, %1, %2, %3\n"
        "}\n";
    ir_module *m = ir_parse(&cx->env, source, op_find);
    expect_ok(cx);
    assert_string_equal(ir_print(m, &m->arena), source);
    release(m);
    assert_null(ir_parse(&cx->env, "main() { %0: u64[] = constant(value=u64[]{-1}) }", op_find));
    expect_error(CT_ERROR_ARGUMENT, "expected an unsigned 64-bit integer");
}

/* Added as halves, the ones would stop at 2,048 or 256. */
TEST(sums_and_products_of_halves_accumulate_in_f32) {
    for (ct_dtype half = CT_F16; half <= CT_BF16; half++) {
        ct_tensor ones = ct_full(cx, half, CT_DIMS(1, 8192, 1), 1);
        EXPECT(total(ones), 8192);
        EXPECT(ct_matmul(ct_transpose(ones, CT_DIMS(0, 2, 1)), ones), 8192);
        EXPECT(ct_conv(ones, ct_reshape(ones, CT_DIMS(8192, 1, 1)), NULL), 8192);
        EXPECT(ct_avg_pool(ones, CT_DIMS(8192), NULL), 1);
    }
}

static ct_tensor mean(ct_tensor x) { return ct_mean(x, CT_ALL_AXES, false); }

TEST(counts_and_factors_need_not_fit_in_a_half) {
    ct_tensor many = ct_full(cx, CT_F16, CT_DIMS(1 << 17), 3);
    EXPECT(mean(many), 3);
    EXPECT(ct_slice(gradient(mean, many), 0, 0, 1), 0x1p-17);
    EXPECT(ct_scale(VECTOR(CT_F16, 0x1p-10), 0x1p20), 0x1p10);
    EXPECT(ct_shift(VECTOR(CT_F16, -40000), 100000), 60000);
}

BODY(there_and_back) { return ct_sub(ct_shift(in[0], 2048), ct_scalar_like(in[0], 2048)); }
BODY(through_bf16) { return ct_cast(ct_cast(in[0], CT_BF16), CT_F32); }

TEST(compiled_code_rounds_where_eager_code_does) {
    EXPECT(CALL(ct_jit(FUNCTION(1, there_and_back)), VECTOR(CT_F16, 0.75, 3)), 0, 4);
    EXPECT(CALL(ct_jit(FUNCTION(1, through_bf16)), VECTOR(CT_F32, 257)), 256);
}

static ct_tensor softmax(ct_tensor x) { return ct_softmax(x, 0); }
static ct_tensor logsumexp(ct_tensor x) { return ct_logsumexp(x, CT_DIMS(0), false); }

TEST(fused_operators_and_activations_round_once) {
    const unary functions[] = {softmax, logsumexp, ct_gelu_tanh, ct_mish, ct_selu};
    uint64_t seed = 1;
    for (ct_dtype half = CT_F16; half <= CT_BF16; half++) {
        ct_tensor x = random_tensor(cx, &seed, half, CT_DIMS(300), -3, 3);
        for (size_t i = 0; i < COUNT_OF(functions); i++)
            expect_close(functions[i](x), ct_cast(functions[i](ct_cast(x, CT_F32)), half), 0, "f");
    }
}

BODY(weighted_log) { return total(ct_mul(ct_log(in[0]), in[1])); }

/* 1 / x is past the largest f16, though the gradient is not. */
TEST(so_does_a_gradient_rule) {
    ct_tensor x = VECTOR(CT_F16, 0x1p-20), weight = VECTOR(CT_F16, 0x1p-10);
    EXPECT(CALL(ct_grad(FUNCTION(2, weighted_log), NULL), x, weight), 1024);
}

BODY(layer) { return total(ct_tanh(ct_add(ct_matmul(in[0], in[1]), in[2]))); }

TEST(gradients_in_halves_are_near_those_in_f64) {
    uint64_t seed = 1;
    ct_function slopes = grad_wrt(FUNCTION(3, layer), CT_WRT_ARGUMENTS);
    for (ct_dtype half = CT_F16; half <= CT_BF16; half++) {
        ct_tensor x = random_tensor(cx, &seed, half, CT_DIMS(4, 5), -1, 1);
        ct_tensor w = random_tensor(cx, &seed, half, CT_DIMS(5, 3), -1, 1);
        ct_tensor b = random_tensor(cx, &seed, half, CT_DIMS(3), -1, 1);
        ct_value exact = CALL(slopes, ct_cast(x, CT_F64), ct_cast(w, CT_F64), ct_cast(b, CT_F64));
        for (size_t i = 0; i < 3; i++)
            expect_close(ct_at(CALL(slopes, x, w, b), i), ct_cast(ct_at(exact, i), half),
                         ldexp(8, -dtype_digits(half)), "gradient");
    }
}

BODY(rows) { return ct_concat(VALUES(ct_take(in[0], in[1], 0), ct_pad(in[0], 0, 1, 1)), 0); }

TEST(halves_that_only_move_are_not_converted) {
    assert_int_equal(count_in_program(FUNCTION(2, rows),
                                      VALUES(VECTOR(CT_F16, 1, 2), VECTOR(CT_I32, 1)), "cast"),
                     0);
}

static bool is_not_tuned(ir_node *node, void *user) {
    (void)user;
    const ir_node *owner = node->parent->owner;
    return !owner || node->op->flags & OP_ELEMENTWISE;
}

TEST(halves_that_were_not_widened_stay_out_of_tuned_kernels) {
    ir_module *m = ir_parse(&cx->env,
                            "main(%x: f16[2,2], %w: f16[2,2]) {"
                            "  %p: f16[2,2] = matmul(%x, %w, transpose_a=false, transpose_b=false)"
                            "  %r: f16[2,2] = relu(%p)  %s: f16[2,1] = sum(%r, axes=[1])"
                            "  return %s }",
                            op_find);
    if (!m || !run_passes(cx, m, fusing_passes, NULL)) fail_test("%s", ct_error_message(cx));
    assert_true(ir_walk_module(m, is_not_tuned, NULL));
    kernel chosen, plain;
    assert_true(cpu_lower(cx->device, m->main->first, &m->arena, &chosen));
    assert_true(lower_plain((const cpu_device *)cx->device, m->main->first, &m->arena, &plain));
    assert_true(chosen.run == plain.run);
    release(m);
}

TEST(random_halves_are_uniform_below_one_and_normal) {
    for (ct_dtype half = CT_F16; half <= CT_BF16; half++) {
        ct_tensor u = ct_random_uniform(ct_key(cx, 1), half, CT_DIMS(50000));
        EXPECT(ct_max(u, CT_ALL_AXES, false), 1 - ldexp(1, -dtype_digits(half)));
        EXPECT(ct_min(u, CT_ALL_AXES, false), 0);
        expect_close(ct_random_normal(ct_key(cx, 1), half, CT_DIMS(99)),
                     ct_cast(ct_random_normal(ct_key(cx, 1), CT_F32, CT_DIMS(99)), half), 0,
                     "normal");
    }
}

TEST(a_bit_cast_keeps_every_bit) {
    ct_tensor x = VECTOR(CT_F32, 1, -0.0);
    EXPECT(ct_bit_cast(x, CT_U32), 0x3f800000, 0x80000000);
    ct_tensor signalling_nan = VECTOR(CT_U16, 0x7c01);
    EXPECT(ct_bit_cast(ct_bit_cast(signalling_nan, CT_F16), CT_I16), 0x7c01);
    ct_bit_cast(x, CT_I64);
    expect_error(CT_ERROR_ARGUMENT, "bit_cast: the elements of f32[2] do not have the size of i64");
    ct_bit_cast(VECTOR(CT_U8, 2), CT_BOOL);
    expect_error(CT_ERROR_ARGUMENT, "a bool holds only 0 or 1");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(a_bit_cast_keeps_every_bit),
        CASE(every_half_converts_exactly_and_every_tie_goes_to_even),
        CASE(halves_overflow_underflow_and_keep_any_nan),
        CASE(large_integers_are_rounded_once),
        CASE(floats_clamp_and_integers_wrap_in_every_type),
        CASE(u64_is_unsigned_throughout),
        CASE(constants_of_the_new_types_print_and_parse),
        CASE(sums_and_products_of_halves_accumulate_in_f32),
        CASE(counts_and_factors_need_not_fit_in_a_half),
        CASE(compiled_code_rounds_where_eager_code_does),
        CASE(fused_operators_and_activations_round_once),
        CASE(so_does_a_gradient_rule),
        CASE(gradients_in_halves_are_near_those_in_f64),
        CASE(halves_that_only_move_are_not_converted),
        CASE(halves_that_were_not_widened_stay_out_of_tuned_kernels),
        CASE(random_halves_are_uniform_below_one_and_normal),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
