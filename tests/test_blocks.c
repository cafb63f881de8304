/* Programs that run over their batch block by block, against the same with that pass off. */
#include "support/failing.h"
#include "support/formulas.h"
#include "support/passes.h"
#include "support/workspace.h"

#include "core/context.h"

#include <string.h>

enum { WIDTH = 24, ROWS = 1031, SMALL_CACHE = 64 << 10 };

static void set_cache(int64_t bytes) {
    if (ct_failed(cx)) return;
    cx->device->worker_cache_bytes = cx->device->worker->worker_cache_bytes = bytes;
}

/* So that the choices are the same on any machine. */
static void use_threads(int threads) {
    ct_context_free(cx);
    cx = counted_context(&memory, "avx512", threads);
    set_cache(SMALL_CACHE);
}

static ct_tensor sample(ct_dtype dtype, ct_dims dims) {
    static uint64_t seed = 1;
    return random_tensor(cx, &seed, dtype, dims, -0.4, 0.4);
}

static ct_tensor labels_for(ct_dims dims, int classes) {
    return ct_cast(random_tensor(cx, &(uint64_t){2}, CT_F64, dims, 0, classes - 0.5), CT_I64);
}

static ct_function in_one_piece(ct_function f) {
    ct_jit_options options = CT_JIT_DEFAULTS;
    options.disable = "fuse_blocks";
    return ct_jit_with(f, &options);
}

static int count_blocks(ct_function f, const ct_value *args, size_t count) {
    ct_explain_options options = CT_EXPLAIN_DEFAULTS;
    options.ir = false;
    const char *shown = ct_report_text(ct_explain(f, args, count, &options), CT_REPORT_TEXT);
    int found = 0;
    for (; (shown = strstr(shown, "blocks of procedure")); shown++) found++;
    return found;
}

/* Returns how many nodes run in blocks. */
static int compare(ct_function f, const ct_value *args, size_t count) {
    ct_function blocked = ct_jit(f);
    ct_value result = ct_call(blocked, args, count);
    expect_close(result, ct_call(in_one_piece(f), args, count),
                 ct_dtype_of(args[0]) == CT_F32 ? 1e-5 : 1e-13, "blocks");
    expect_close(ct_call(blocked, args, count), result, 0, "a second run");
    return count_blocks(f, args, count);
}

static ct_tensor layer(ct_tensor x, ct_tensor weights) { return ct_tanh(ct_matmul(x, weights)); }
static ct_tensor mean_square(ct_tensor x) { return ct_mean(ct_square(x), CT_ALL_AXES, false); }

/* ---- The pass ---- */

TEST(rows_are_cut_sums_are_totals_and_what_needs_a_total_waits) {
    use_threads(2);
    expect_pass(
        &pass_fuse_blocks,
        "main(%x: f32[8,512,16], %w: f32[16,16]) {"
        "  %r: f32[4096,16] = reshape(%x, shape=[4096,16])"
        "  %h: f32[4096,16] = matmul(%r, %w)  %y: f32[8,512,16] = reshape(%h, shape=[8,512,16])"
        "  %s: f32[1,1,16] = sum(%y, axes=[0,1])  %n: f32[1,1,16] = neg(%s)"
        "  %g: f32[16,16] = matmul(%r, %h, transpose_a=true)  return %y, %n, %g }",
        "main(%x: f32[8,512,16], %w: f32[16,16]) {"
        "  %r: f32[4096,16] = reshape(%x, shape=[4096,16])"
        "  %ss: f32[2,16], %gs: f32[2,256], %y: f32[8,512,16] ="
        "      blocks(%r, rows=4096, block_rows=1024, parts=2, totals=2, cut=1)"
        "      (%s0: f32[1,1,16], %g0: f32[16,16], %b: f32[1024,16]) {"
        "    %h: f32[1024,16] = matmul(%b, %w)"
        "    %k: f32[1,1024,16] = reshape(%h, shape=[1,1024,16])"
        "    %s1: f32[1,1,16] = sum(%k, axes=[0,1])  %s2: f32[1,1,16] = add(%s0, %s1)"
        "    %g1: f32[16,16] = matmul(%b, %h, transpose_a=true)  %g2: f32[16,16] = add(%g0, %g1)"
        "    return %s2, %g2, %k }"
        "  %s3: f32[1,16] = sum(%ss, axes=[0])  %s: f32[1,1,16] = reshape(%s3, shape=[1,1,16])"
        "  %g3: f32[1,256] = sum(%gs, axes=[0])  %g: f32[16,16] = reshape(%g3, shape=[16,16])"
        "  %n: f32[1,1,16] = neg(%s)  return %y, %n, %g }");
}

#define FIVE_ROWS(attrs, body)                                                                     \
    "main(%x: i64[5]) { %y: i64[5] = blocks(%x, rows=5, parts=1, cut=1, " attrs ") " body          \
    " return %y }"

TEST(the_validator_checks_blocks) {
    expect_invalid_ir(FIVE_ROWS("block_rows=2", "(%a: i64[2]) { return %a }"), "its counts");
    expect_invalid_ir(FIVE_ROWS("block_rows=1", "(%a: i64[2]) { return %a }"), "a block is not");
    expect_invalid_ir(
        FIVE_ROWS("block_rows=1",
                  "(%a: i64[1]) { %b: i64[1] = check_labels(%a, classes=2) return %b }"),
        "cannot hold what fails");
}

BODY(regression) { return mean_square(layer(layer(layer(in[0], in[1]), in[2]), in[2])); }

static int regression_blocks(int64_t rows, int64_t width) {
    ct_tensor w = ct_full(cx, CT_F32, CT_DIMS(width, width), 0);
    return count_blocks(with_gradients(FUNCTION(3, regression)),
                        VALUES(ct_full(cx, CT_F32, CT_DIMS(rows, width), 0), w, w));
}

TEST(few_rows_and_large_weights_stay_in_one_piece) {
    set_cache(512 << 10);
    assert_int_equal(regression_blocks(2048, 32), 1);
    assert_int_equal(regression_blocks(2048, 128), 1);
    assert_int_equal(regression_blocks(8, 32), 0);
    assert_int_equal(regression_blocks(128, 128), 0);
    assert_int_equal(regression_blocks(2048, 512), 0);
}

/* ---- Values ---- */

BODY(slopes) {
    ct_tensor dx = ct_call(ct_grad(FUNCTION(3, regression), NULL), in, 3);
    return ct_add(mean_square(ct_scale(ct_slice(dx, 1, 1, 3), ROWS)), regression(in, NULL));
}

TEST(second_derivatives_agree_for_any_rows_and_threads) {
    static const int threads[] = {1, 2, 3, 64}, rows[] = {1536, ROWS};
    for (size_t i = 0; i < 2 * COUNT_OF(threads); i++) {
        use_threads(threads[i / 2]);
        ct_dtype dtype = i % 4 == 1 || i % 4 == 2 ? CT_F32 : CT_F64;
        ct_tensor x = sample(dtype, CT_DIMS(rows[i % 2], 3));
        assert_int_equal(compare(with_gradients(FUNCTION(3, slopes)),
                                 VALUES(x, sample(dtype, CT_DIMS(3, WIDTH)),
                                        sample(dtype, CT_DIMS(WIDTH, WIDTH)))),
                         1);
    }
}

TEST(a_nan_or_an_infinity_in_one_row_goes_where_it_would) {
    use_threads(3);
    ct_tensor w = sample(CT_F64, CT_DIMS(WIDTH, WIDTH));
    for (int i = 0; i < 2; i++) {
        ct_tensor bad =
            ct_pad(ct_full(cx, CT_F64, CT_DIMS(1, 1), i ? NAN : INFINITY), 0, ROWS - 1, 0);
        ct_tensor x = ct_add(sample(CT_F64, CT_DIMS(ROWS, WIDTH)), ct_pad(bad, 1, 0, WIDTH - 1));
        assert_int_equal(compare(with_gradients(FUNCTION(3, regression)), VALUES(x, w, w)), 1);
    }
}

BODY(gram) { return ct_matmul(ct_transpose(in[0], CT_DIMS(1, 0)), ct_matmul(in[0], in[1])); }

TEST(a_sum_over_many_blocks_keeps_its_digits) {
    enum { MANY_ROWS = 1 << 20 };
    use_threads(1);
    set_cache(256);
    ct_tensor args[] = {ct_full(cx, CT_F32, CT_DIMS(MANY_ROWS, 1), 1),
                        ct_full(cx, CT_F32, CT_DIMS(1, 1), 0.1)};
    assert_int_equal(count_blocks(FUNCTION(2, gram), args, 2), 1);
    EXPECT_NEAR(ct_call(ct_jit(FUNCTION(2, gram)), args, 2), 3e-6, 0.1 * MANY_ROWS);
}

BODY(scaled_by) { return ct_mul(in[0], *(const ct_tensor *)user); }

/* Only the first few keep the rows apart. */
static ct_tensor random_step(uint64_t *seed, ct_tensor x, ct_tensor y, ct_tensor w) {
    switch (random_below(seed, 16)) {
    case 0: return ct_mul(x, y);
    case 1: return ct_add(x, ct_mean(y, CT_DIMS(-1), true));
    case 2: return ct_softmax(x, -1);
    case 3: return ct_add(x, ct_cumsum(ct_scale(y, 0.1), -1, false, false));
    case 4: return ct_concat((ct_tensor[]){ct_slice(x, 2, 5, WIDTH), ct_slice(y, 2, 0, 5)}, 2, 2);
    case 5: return ct_layer_norm(x, ct_sum(w, CT_DIMS(0), false), CT_NONE, NULL);
    case 6: return ct_sub(x, ct_mean(y, CT_DIMS(0, 1), true));
    case 7: return ct_sub(x, ct_mean(y, CT_DIMS(0), true));
    case 8: return ct_add(x, ct_softmax(y, 1));
    case 9: {
        ct_function branch = function_of(1, scaled_by, &y);
        return ct_if(ct_less(total(w), number(0)), branch, branch, x);
    }
    default: return ct_add(layer(x, w), layer(y, w));
    }
}

BODY(random_program) {
    enum { STEPS = 12, REACH = 4 };
    uint64_t seed = *(const uint64_t *)user;
    ct_tensor values[STEPS + 1] = {in[0]};
    for (int i = 0; i < STEPS; i++) {
        ct_tensor other = values[i - random_below(&seed, i < REACH ? i + 1 : REACH)];
        values[i + 1] = random_step(&seed, values[i], other, in[1]);
    }
    return mean_square(values[STEPS]);
}

TEST(random_programs_agree) {
    enum { PROGRAMS = 20 };
    use_threads(3);
    int blocks = 0;
    for (uint64_t seed = 0; seed < PROGRAMS; seed++) {
        ct_scope scope = ct_scope_open(cx);
        blocks += compare(
            with_gradients(function_of(2, random_program, &seed)),
            VALUES(sample(CT_F64, CT_DIMS(5, 103, WIDTH)), sample(CT_F64, CT_DIMS(WIDTH, WIDTH))));
        ct_scope_close(scope);
    }
    assert_true(blocks > PROGRAMS);
}

BODY(two_batches) {
    ct_tensor first = regression((ct_tensor[]){in[0], in[2], in[2]}, NULL);
    return ct_mul(first, regression((ct_tensor[]){in[1], in[2], in[2]}, NULL));
}

TEST(batches_of_two_sizes_each_have_their_blocks) {
    use_threads(2);
    assert_true(
        compare(with_gradients(FUNCTION(3, two_batches)),
                VALUES(sample(CT_F64, CT_DIMS(ROWS, WIDTH)), sample(CT_F64, CT_DIMS(700, WIDTH)),
                       sample(CT_F64, CT_DIMS(WIDTH, WIDTH)))) >= 2);
}

BODY(loop_step) { return ct_pair(layer(layer(in[0], in[1]), in[1]), CT_NONE); }
BODY(loop) { return mean_square(ct_at(ct_scan(FUNCTION(2, loop_step), in[0], in[1], NULL), 0)); }

TEST(a_loops_body_runs_in_blocks) {
    use_threads(2);
    assert_true(compare(with_gradients(FUNCTION(2, loop)),
                        VALUES(sample(CT_F64, CT_DIMS(ROWS, WIDTH)),
                               sample(CT_F64, CT_DIMS(3, WIDTH, WIDTH)))) >= 2);
}

/* ---- Cross entropy ---- */

BODY(classifier) { return ct_cross_entropy(ct_matmul(layer(in[0], in[1]), in[2]), in[3], NULL); }

TEST(labels_are_checked_before_the_blocks) {
    use_threads(2);
    ct_function f = with_gradients(FUNCTION(4, classifier));
    ct_tensor w = sample(CT_F32, CT_DIMS(WIDTH, WIDTH));
    ct_tensor args[] = {sample(CT_F32, CT_DIMS(ROWS, WIDTH)), w, w,
                        labels_for(CT_DIMS(ROWS), WIDTH)};
    assert_int_equal(compare(f, args, 4), 1);
    args[3] = ct_pad(VECTOR(CT_I64, WIDTH), 0, ROWS - 1, 0);
    ct_call(ct_jit(f), args, 4);
    expect_error(CT_ERROR_INDEX, "label 24 at position 1030 is out of range");
}

TEST(huge_logits_are_never_held_whole) {
    enum { SEQUENCES = 7, TOKENS = 439, DEPTH = 8, CLASSES = 200 };
    use_threads(3);
    set_cache(8 << 10);
    ct_function f = with_gradients(FUNCTION(4, classifier));
    ct_tensor args[] = {
        sample(CT_F64, CT_DIMS(SEQUENCES, TOKENS, DEPTH)), sample(CT_F64, CT_DIMS(DEPTH, DEPTH)),
        sample(CT_F64, CT_DIMS(DEPTH, CLASSES)), labels_for(CT_DIMS(SEQUENCES, TOKENS), CLASSES)};
    assert_int_equal(compare(f, args, 4), 1);
    assert_true(plan_size_of(f, args, 4, 0).bytes < sizeof(double[SEQUENCES][TOKENS][CLASSES]) / 2);
}

/* ---- With the rest of the compiler ---- */

BODY(three_layers) { return layer(layer(layer(in[0], in[1]), in[1]), in[1]); }
BODY(marked) {
    ct_function f = ct_recompute(FUNCTION(2, three_layers));
    return mean_square(CALL(f, CALL(f, in[0], in[1]), in[1]));
}

TEST(marks_and_budgets_hold) {
    use_threads(2);
    ct_function f = with_gradients(FUNCTION(2, marked));
    ct_tensor args[] = {sample(CT_F64, CT_DIMS(ROWS, WIDTH)),
                        sample(CT_F64, CT_DIMS(WIDTH, WIDTH))};
    assert_true(compare(f, args, 2) > 0);
    size_t least = least_budget(f, args, 2);
    assert_true(least < plan_size_of(f, args, 2, 0).bytes);
    expect_close(ct_call(with_budget(f, least), args, 2), ct_call(in_one_piece(f), args, 2), 1e-13,
                 "within a budget");
}

BODY(centred_layers) {
    ct_tensor x = in[0];
    for (int i = 0; i < 8; i++) {
        x = three_layers((ct_tensor[]){x, in[1]}, NULL);
        x = ct_sub(x, ct_mean(x, CT_DIMS(0), true));
    }
    return mean_square(x);
}

TEST(a_budget_runs_blocks_again) {
    use_threads(2);
    ct_function f = with_gradients(FUNCTION(2, centred_layers));
    ct_tensor args[] = {sample(CT_F32, CT_DIMS(ROWS, WIDTH)),
                        sample(CT_F32, CT_DIMS(WIDTH, WIDTH))};
    ct_function small = with_budget(f, plan_size_of(f, args, 2, 0).bytes * 2 / 3);
    assert_true(count_blocks(small, args, 2) > count_blocks(f, args, 2));
    expect_close(ct_call(small, args, 2), ct_call(ct_jit(f), args, 2), 0, "within a budget");
}

TEST(a_profile_has_the_kernels_of_one_thread) {
    use_threads(2);
    ct_explain_options options = CT_EXPLAIN_DEFAULTS;
    options.profile_runs = 1;
    ct_tensor x = sample(CT_F32, CT_DIMS(4096, 16)), w = sample(CT_F32, CT_DIMS(16, 16));
    ct_report report = ct_explain(FUNCTION(2, gram), VALUES(x, w), &options);
    const char *shown = ct_report_text(report, CT_REPORT_TEXT);
    assert_non_null(strstr(shown, "block_rows=1024, parts=2"));
    assert_non_null(strstr(shown, " 2  matmul"));
}

static double compile_and_run(void) {
    set_cache(SMALL_CACHE);
    ct_tensor x = ct_full(cx, CT_F64, CT_DIMS(ROWS, 16), 1),
              w = ct_full(cx, CT_F64, CT_DIMS(16, 16), 1);
    return ct_item(total(CALL(ct_jit(FUNCTION(2, gram)), x, w)));
}

static void any_allocation_may_fail(void **state) {
    (void)state;
    fail_each_allocation(compile_and_run);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(rows_are_cut_sums_are_totals_and_what_needs_a_total_waits),
        CASE(the_validator_checks_blocks),
        CASE(few_rows_and_large_weights_stay_in_one_piece),
        CASE(second_derivatives_agree_for_any_rows_and_threads),
        CASE(a_nan_or_an_infinity_in_one_row_goes_where_it_would),
        CASE(a_sum_over_many_blocks_keeps_its_digits),
        CASE(random_programs_agree),
        CASE(batches_of_two_sizes_each_have_their_blocks),
        CASE(a_loops_body_runs_in_blocks),
        CASE(labels_are_checked_before_the_blocks),
        CASE(huge_logits_are_never_held_whole),
        CASE(marks_and_budgets_hold),
        CASE(a_budget_runs_blocks_again),
        CASE(a_profile_has_the_kernels_of_one_thread),
        cmocka_unit_test(any_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
