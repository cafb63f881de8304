/* What the command cannot show of a learner. tests/python has the rest. */
#include "onnx/messages.h"
#include "tune/learner.h"

/* From x [1,2,3] to y [1,9], with constant sizes and a row that is picked by its number. */
static const char FIXED[] = MODEL("1{1'x' 1'first' 2'a' 4'Gather'}"
                                  "1{1'a' 1'flat' 2'b' 4'Reshape'}"
                                  "1{1'b' 1'w' 2'c' 4'MatMul'}"
                                  "1{1'c' 1'row' 2'd' 4'Reshape'}"
                                  "1{1'd' 1'v' 2'y' 4'MatMul'}"
                                  "5{1:1 2:7 7:0 8'first'}"
                                  "5{1:2 2:7 7:2 7:3 8'flat'}"
                                  "5{1:2 2:7 7:1 7:4 8'row'}"
                                  "5{1:3 1:2 2:1 8'w' 9#6}"
                                  "5{1:4 1:9 2:1 8'v' 9#36}"
                                  "11{1'x' 2{1{1:1 2{1{1:1} 1{1:2} 1{1:3}}}}}"
                                  "12{1'y' 2{1{1:1}}}");

static ct_value sample_of(int64_t rows) {
    ct_tensor x = ct_cast(ct_iota(cx, CT_DIMS(rows, 2, 3)), CT_F32);
    return ct_pair(ct_dict(cx, (const char *[]){"x"}, &x, 1),
                   ct_full(cx, CT_F32, CT_DIMS(rows), 1));
}

static task regression(ct_function model) {
    ct_task_options options = CT_TASK_DEFAULTS;
    options.loss = CT_LOSS_MSE;
    task t;
    task_open(&t, model, &options, TO_TRAIN);
    return t;
}

static int64_t fixed_rows_for(ct_value sample) {
    task t = regression(load_fields(FIXED));
    learner l;
    learner_open(&l, &t, &(ct_tune_options)CT_TUNE_DEFAULTS, sample);
    int64_t rows = l.fixed_rows;
    learner_close(&l);
    task_close(&t);
    return rows;
}

TEST(only_rows_that_differ_prove_anything) {
    assert_int_equal(fixed_rows_for(sample_of(3)), 0);
    assert_int_equal(fixed_rows_for(sample_of(1)), 1);
    ct_tensor zeros = ct_full(cx, CT_F32, CT_DIMS(3, 2, 3), 0);
    ct_value alike = ct_dict(cx, (const char *[]){"x"}, &zeros, 1);
    assert_int_equal(fixed_rows_for(ct_pair(alike, ct_at(sample_of(3), 1))), 1);
}

/* With a new head and LoRA. */
static ct_function tuned(ct_function model) {
    ct_tune_options options = CT_TUNE_DEFAULTS;
    options.lora_rank = 2;
    task t = regression(model);
    learner l;
    ct_function result = CT_NONE;
    if (learner_open(&l, &t, &options, sample_of(2))) result = learner_finish(&l, &t, &options);
    learner_close(&l);
    task_close(&t);
    return result;
}

TEST(the_result_outlives_the_model_and_can_be_tuned_again) {
    ct_scope scope = ct_scope_open(cx);
    ct_function model = load_fields(FIXED), first = tuned(model);
    assert_string_equal(ct_onnx_output_at(model, 0)->name, "y");
    assert_null(ct_onnx_metadata(model, RECIPE_KEY));
    ct_function second = ct_scope_return(scope, tuned(first));
    assert_true(ct_is_trainable(weight_of(second, "w")));
    expect_type(ct_get(run_example(second), "logits"), "f32[1,1]");
    assert_true(ct_save_onnx(path, second));
    expect_close(run_example(ct_load_onnx(cx, path, NULL)), run_example(second), 0, "the file");
}

TEST(a_lack_of_memory_is_an_error) {
    ct_function model = load_fields(FIXED);
    for (long n = 1;; n++) {
        ct_scope scope = ct_scope_open(cx);
        memory.fail_at = memory.calls + n;
        tuned(model);
        bool reached = memory.calls >= memory.fail_at;
        memory.fail_at = 0;
        ct_scope_close(scope);
        if (!reached) break;
        if (ct_failed(cx)) expect_error(CT_ERROR_MEMORY, "");
        ct_unfreeze(model, "*");
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FILES_CASE(only_rows_that_differ_prove_anything),
        FILES_CASE(the_result_outlives_the_model_and_can_be_tuned_again),
        FILES_CASE(a_lack_of_memory_is_an_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
