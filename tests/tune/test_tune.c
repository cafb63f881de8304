/* The public functions, on a linear model whose scores for the rows below are known. */
#include "onnx/messages.h"

#include <cotan-private/models.h>
#include <cotan/tune.h>

#define ROWS_OF_TWO(name) "1'" name "' 2{1{1:1 2{1{2'N'} 1{1:2}}}}"
#define LAYERS NODE("MatMul", "1'x' 1'v'", "h", "") NODE("MatMul", "1'h' 1'w'", "z", "")
#define IDENTITY "<0000803f00000000000000000000803f>"
#define WEIGHTS "5{1:2 1:2 2:1 8'v' 9" IDENTITY "} 5{1:2 1:2 2:1 8'w' 9#4}"
/* Class 1 gets a + b more than class 0. */
#define LINEAR MODEL(LAYERS WEIGHTS "11{" ROWS_OF_TWO("x") "} 12{" ROWS_OF_TWO("z") "}")

static const char table[] = "a,b,y\n1,0,no\n0,1,yes\n2,0,no\n0,2,yes\n";
static folder_path data, checkpoints, checkpoint, output;

static ct_task_options prepare(void) {
    data = in_folder("d.csv"), output = in_folder("output");
    checkpoints = in_folder("c"), checkpoint = in_folder("c/checkpoint.safetensors");
    write_fields(LINEAR);
    write_bytes_to(data.path, table, strlen(table));
    ct_task_options options = CT_TASK_DEFAULTS;
    options.data = data.path, options.target = "y", options.loss = CT_LOSS_CROSS_ENTROPY;
    return options;
}

static ct_function fresh_model(void) { return ct_load_onnx(cx, path, NULL); }

static ct_tune_options plain_steps(int64_t steps) {
    ct_tune_options o = CT_TUNE_DEFAULTS;
    o.optimizer = "sgd", o.learning_rate = 1, o.steps = steps;
    return o;
}

static contents contents_of(const folder_path *p) {
    contents c = {0};
    FILE *file = fopen(p->path, "rb");
    if (!file) fail_test("%s is missing", p->path);
    c.size = fread(c.bytes, 1, sizeof c.bytes - 1, file);
    fclose(file);
    return c;
}

TEST(a_model_is_scored_tuned_and_used) {
    ct_task_options task = prepare();
    ct_value before = ct_score(fresh_model(), &task);
    EXPECT(ct_get(before, "accuracy"), 0.5);
    EXPECT(ct_get(ct_get(before, "recall"), "yes"), 1);
    EXPECT_NEAR(ct_get(before, "loss"), 1e-6, (3 + 2 * log1p(exp(-1)) + 2 * log1p(exp(-2))) / 4);

    ct_function tuned = ct_tune(fresh_model(), &task, NULL);
    task.target = NULL, task.loss = CT_LOSS_STORED;
    EXPECT(ct_get(ct_score(tuned, &task), "accuracy"), 1);
    assert_true(ct_predict(tuned, &task, output.path));
    contents written = contents_of(&output);
    assert_ptr_equal(strstr(written.bytes, "label,probability\nno,0."), written.bytes);
    assert_non_null(strstr(written.bytes, "\nyes,0."));
}

static bool stop_at_two(const ct_progress *p, void *calls) {
    assert_int_equal(p->step, ++*(int *)calls);
    return p->step != 2;
}

TEST(the_callback_stops_a_run_that_can_be_resumed) {
    int calls = 0;
    ct_task_options task = prepare();
    ct_tune_options o = plain_steps(5);
    ct_function unbroken = ct_tune(fresh_model(), &task, &o);
    task.user = &calls, o.progress = stop_at_two, o.checkpoint_if_stopped = checkpoints.path;
    ct_tune(fresh_model(), &task, &o);
    expect_error(CT_ERROR_STOPPED, "after step 2");
    o.checkpoint = checkpoints.path, o.resume = true;
    ct_function resumed = ct_tune(fresh_model(), &task, &o);
    assert_int_equal(calls, 5);
    expect_close(ct_read(weight_of(resumed, "w")), ct_read(weight_of(unbroken, "w")), 0, "w");
}

TEST(a_run_leaves_no_weight_frozen) {
    int calls = 0;
    ct_task_options task = prepare();
    ct_tune_options o = plain_steps(3);
    ct_function model = fresh_model();
    task.user = &calls, o.progress = stop_at_two, o.lora_rank = 1;
    ct_tune(model, &task, &o);
    expect_error(CT_ERROR_STOPPED, "after step 2");
    assert_true(ct_is_trainable(weight_of(model, "v")));

    o = plain_steps(1), o.freeze = "*";
    ct_tune(model, &task, &o);
    expect_error(CT_ERROR_ARGUMENT, "--freeze matches every weight");
    assert_true(ct_is_trainable(weight_of(model, "w")));

    /* Nor one that the prediction does not need. */
    task.output = "h", o.freeze = "w";
    ct_tune(model, &task, &o);
    assert_true(ct_is_trainable(weight_of(model, "w")));
}

TEST(a_context_that_records_gets_the_same_and_goes_on_recording) {
    ct_task_options task = prepare();
    ct_tune_options o = plain_steps(2);
    o.validation = data.path, o.keep_best = true, o.head = CT_HEAD_NEW;
    ct_value expected = ct_score(ct_tune(fresh_model(), &task, &o), &task);
    ct_record(cx, true);
    ct_function tuned = ct_tune(fresh_model(), &task, &o);
    ct_value figures = ct_score(tuned, &task);
    assert_true(ct_predict(tuned, &task, output.path));
    assert_true(ct_record(cx, false));
    expect_close(figures, expected, 0, "the figures");
}

TEST(wrong_tasks_are_refused) {
    ct_task_options task = prepare();
    ct_function model = fresh_model();
    ct_tune(model, NULL, NULL);
    expect_error(CT_ERROR_ARGUMENT, "which loss");
    assert_false(ct_predict(model, NULL, output.path));
    expect_error(CT_ERROR_ARGUMENT, "no data");
    assert_false(ct_predict(model, &task, NULL));
    expect_error(CT_ERROR_ARGUMENT, "NULL");
    ct_score(VECTOR(CT_F32, 1), &task);
    expect_error(CT_ERROR_ARGUMENT, "expected a function");
    assert_false(ct_predict(CT_NONE, &task, output.path));
    task.batch = -1;
    ct_score(model, &task);
    expect_error(CT_ERROR_ARGUMENT, "negative");
    task.loss = 99;
    cti_tune_explain(model, &task, NULL, CT_NONE, NULL);
    expect_error(CT_ERROR_ARGUMENT, "no such loss");
    assert_int_equal(count_files(folder, false), 2);
}

#define EXPECT_REFUSAL(field, value, part)                                                         \
    do {                                                                                           \
        ct_tune_options o = plain_steps(1);                                                        \
        o.field = value;                                                                           \
        ct_tune(fresh_model(), &task, &o);                                                         \
        expect_error(CT_ERROR_ARGUMENT, part);                                                     \
    } while (0)

TEST(wrong_settings_are_refused) {
    ct_task_options task = prepare();
    EXPECT_REFUSAL(optimizer, "lion", "adamw or sgd");
    EXPECT_REFUSAL(schedule, "", "schedule");
    EXPECT_REFUSAL(learning_rate, NAN, "finite");
    EXPECT_REFUSAL(momentum, NAN, "finite");
    EXPECT_REFUSAL(accumulate, -1, "negative");
    EXPECT_REFUSAL(epochs, 1, "not both");
    EXPECT_REFUSAL(head, 3, "head");
    EXPECT_REFUSAL(validation_share, NAN, "share");
    EXPECT_REFUSAL(resume, true, "no checkpoint folder");
    EXPECT_REFUSAL(checkpoint_if_stopped, "", "no checkpoint folder");
}

typedef void attempt(ct_function model, const ct_task_options *task);

/* Afterwards each file is as it was or as a sound call leaves it, and there is no other. */
static void fail_each_allocation(attempt *call, const ct_task_options *task) {
    const folder_path *places[] = {&checkpoint, &output};
    write_bytes_to(output.path, "old", 3);
    ct_tune_options o = plain_steps(1);
    o.checkpoint = checkpoints.path, o.validation = data.path, o.keep_best = true;
    ct_tune(fresh_model(), task, &o);
    const contents before[] = {contents_of(&checkpoint), contents_of(&output)};
    call(fresh_model(), task);
    const contents after[] = {contents_of(&checkpoint), contents_of(&output)};
    for (size_t i = 0; i < 2; i++) write_bytes_to(places[i]->path, before[i].bytes, before[i].size);

    for (long failing = 1, reached = true; reached; failing++) {
        ct_scope scope = ct_scope_open(cx);
        ct_function model = fresh_model();
        expect_ok(cx);
        memory.fail_at = memory.calls + failing;
        call(model, task);
        reached = memory.calls >= memory.fail_at;
        memory.fail_at = 0;
        if (reached) expect_error(CT_ERROR_MEMORY, "");
        ct_scope_close(scope);
        assert_int_equal(count_files(folder, false), 5);
        for (size_t i = 0; i < 2; i++) {
            contents now = contents_of(places[i]);
            if (memcmp(&now, &before[i], sizeof now) == 0) continue;
            assert_memory_equal(&now, &after[i], sizeof now);
            write_bytes_to(places[i]->path, before[i].bytes, before[i].size);
        }
    }
}

static void resume(ct_function model, const ct_task_options *task) {
    ct_tune_options o = plain_steps(2);
    o.checkpoint = checkpoints.path, o.validation = data.path, o.report = output.path;
    o.resume = o.keep_best = true;
    ct_tune(model, task, &o);
}

static void adapt(ct_function model, const ct_task_options *task) {
    ct_task_options small = *task;
    ct_tune_options o = CT_TUNE_DEFAULTS;
    small.batch = 1, o.steps = 1, o.accumulate = 2, o.validation_share = 0.25;
    o.head = CT_HEAD_NEW, o.lora_rank = 1;
    ct_tune(model, &small, &o);
}

static void score(ct_function model, const ct_task_options *task) { ct_score(model, task); }

static void predict(ct_function model, const ct_task_options *task) {
    ct_predict(model, task, output.path);
}

static void explain(ct_function model, const ct_task_options *task) {
    ct_tune_options o = plain_steps(1);
    cti_tune_explain(model, task, &o, CT_NONE, NULL);
}

#define EACH_ALLOCATION(call)                                                                      \
    TEST(each_allocation_to_##call##_may_fail) {                                                   \
        ct_task_options task = prepare();                                                          \
        fail_each_allocation(call, &task);                                                         \
    }

EACH_ALLOCATION(resume)
EACH_ALLOCATION(adapt)
EACH_ALLOCATION(score)
EACH_ALLOCATION(predict)
EACH_ALLOCATION(explain)

int main(void) {
    const struct CMUnitTest tests[] = {
        FILES_CASE(a_model_is_scored_tuned_and_used),
        FILES_CASE(the_callback_stops_a_run_that_can_be_resumed),
        FILES_CASE(a_run_leaves_no_weight_frozen),
        FILES_CASE(a_context_that_records_gets_the_same_and_goes_on_recording),
        FILES_CASE(wrong_tasks_are_refused),
        FILES_CASE(wrong_settings_are_refused),
        FILES_CASE(each_allocation_to_resume_may_fail),
        FILES_CASE(each_allocation_to_adapt_may_fail),
        FILES_CASE(each_allocation_to_score_may_fail),
        FILES_CASE(each_allocation_to_predict_may_fail),
        FILES_CASE(each_allocation_to_explain_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
