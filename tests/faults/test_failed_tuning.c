/* Tuning, scoring and predicting, on each kind of data. Here a fault that went unnoticed would not
 * spoil a file, but choose other classes or rows, or start a run afresh. */
#include "faults/inputs.h"
#include "faults/sweep.h"

#include <cotan/tune.h>

#define ROWS_OF_TWO(name) "1'" name "' 2{1{1:1 2{1{2'N'} 1{1:2}}}}"
#define PORTS "11{" ROWS_OF_TWO("x") "} 12{" ROWS_OF_TWO("z") "}"
#define PRODUCT(w) MODEL(NODE("MatMul", "1'x' 1'w'", "z", "") "5{1:2 1:2 2:1 8'w' 9" w "}" PORTS)
#define LINEAR PRODUCT("#4")

static folder_path data;

static ct_task_options task_on(const char *name, const char *target) {
    data = in_folder(name);
    ct_task_options task = CT_TASK_DEFAULTS;
    task.data = data.path, task.target = target, task.loss = CT_LOSS_CROSS_ENTROPY;
    return task;
}

static ct_tune_options plain_steps(int64_t steps) {
    ct_tune_options o = CT_TUNE_DEFAULTS;
    o.optimizer = "sgd", o.learning_rate = 0.1, o.steps = steps;
    return o;
}

static ct_function model(void) { return ct_load_onnx(cx, path, NULL); }

/* ---- Tables ---- */

static ct_function run_until(int64_t steps) {
    folder_path checkpoints = in_folder("runs/first"), report = in_folder("report.html");
    ct_task_options task = task_on("d.csv", "y");
    ct_tune_options o = plain_steps(steps);
    o.checkpoint = checkpoints.path, o.resume = true, o.report = report.path;
    return ct_tune(model(), &task, &o);
}

static ct_value resume(ct_value none) {
    ct_save_onnx(IN("tuned.onnx"), run_until(2));
    return none;
}

/* The file's weights change after the first step, so a run that started afresh would differ. */
TEST(resuming_on_a_table) {
    write_fields(LINEAR);
    write_text("d.csv", "a,b,Y\n1,0,no\n0,1,yes\n");
    run_until(1);
    write_fields(PRODUCT("<00000000000000000000000000000000>"));
    sweep_faults(folder, (scenario){resume, .saves_in_stages = true, .is_slow = true});
}

static ct_value score_lines(ct_value none __attribute__((unused))) {
    ct_task_options task = task_on("d.jsonl", NULL);
    task.skip_bad_rows = true;
    return ct_score(model(), &task);
}

TEST(scoring_a_tuned_model_on_json_lines) {
    write_fields(LINEAR);
    write_text("d.jsonl", "{'x': [1, 0], 'y': 20}\n?\n{'x': [0, 1], 'y': '1.5e1'}\n");
    ct_task_options task = task_on("d.jsonl", "y");
    ct_tune_options o = plain_steps(1);
    task.skip_bad_rows = true;
    ct_save_onnx(path, ct_tune(model(), &task, &o));
    sweep_faults(folder, (scenario){score_lines, .is_slow = true});
}

/* ---- Texts ---- */

static ct_value adapt(ct_value none) {
    folder_path adapter = in_folder("adapter");
    ct_task_options task = task_on("d.csv", "y");
    ct_tune_options o = plain_steps(1);
    o.lora_rank = 1, o.lora_out = adapter.path, o.head = CT_HEAD_NEW;
    ct_save_onnx(IN("tuned.onnx"), ct_tune(model(), &task, &o));
    return none;
}

TEST(lora_on_texts) {
    write_fields(MODEL(NODE("Gather", "1'e' 1'ids'", "h", "")
                           NODE("MatMul", "1'h' 1'w'", "hidden",
                                "") "5{1:4 1:2 2:1 8'e' 9#8} 5{1:2 1:2 2:1 8'w' 9#4}"
                                    "11{1'ids' 2{1{1:7 2{1{2'N'} 1{2'T'}}}}} 12{1'hidden'}"));
    write_tokenizer();
    write_text("config.json", "{'n_positions': 2}");
    write_text("d.csv", "text,y\na b c,no\nc,yes\n");
    sweep_faults(folder, (scenario){adapt, .saves_in_stages = true, .is_slow = true});
}

/* ---- Arrays and images ---- */

static ct_value score_arrays(ct_value none __attribute__((unused))) {
    ct_task_options task = task_on("images.gz", NULL);
    return ct_score(model(), &task);
}

TEST(scoring_on_packed_arrays) {
    write_fields(LINEAR);
    write_gzipped("images.gz", "\0\0\x08\2\0\0\0\2\0\0\0\2abcd", 16);
    write_gzipped("labels.gz", "\0\0\x08\1\0\0\0\2\1\0", 10);
    sweep_faults(folder, (scenario){score_arrays, .is_slow = true});
}

static ct_value predict_archive(ct_value none) {
    ct_task_options task = task_on("d.npz", NULL);
    ct_predict(model(), &task, IN("predictions.csv"));
    return none;
}

TEST(predicting_on_an_archive_with_configured_classes) {
    write_fields(LINEAR);
    write_text("config.json", "{'id2label': {'0': 'no', '1': 'yes'}}");
    write_text("predictions.csv", "earlier");
    ct_tensor x = tensor_of(CT_F32, CT_DIMS(2, 2), NUMBERS(1, 0, 0, -1));
    ct_save_npz(IN("d.npz"), ct_dict(cx, (const char *[]){"x"}, &x, 1));
    sweep_faults(folder, (scenario){predict_archive, .is_slow = true});
}

static ct_value score_images(ct_value none __attribute__((unused))) {
    ct_task_options task = task_on("photos", NULL);
    return ct_score(model(), &task);
}

TEST(scoring_on_images) {
    write_fields(MODEL(NODE("Flatten", "1'x'", "h", "") NODE(
        "MatMul", "1'h' 1'w'", "z",
        "") "5{1:12 1:2 2:1 8'w' 9#24} 11{1'x' 2{1{1:1 2{1{2'N'} 1{1:3} 1{1:2} 1{1:2}}}}}"
            "12{" ROWS_OF_TWO("z") "}"));
    write_text("config.json", "{'pretrained_cfg': {'mean': 0.1, 'std': 9}}");
    mkdir(IN("photos"), 0700), mkdir(IN("photos/a"), 0700), mkdir(IN("photos/b"), 0700);
    write_png("photos/a/1.png", 1), write_png("photos/a/2.png", 2), write_png("photos/b/1.png", 3);
    sweep_faults(folder, (scenario){score_images, .is_slow = true});
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FILES_CASE(resuming_on_a_table),
        FILES_CASE(scoring_a_tuned_model_on_json_lines),
        FILES_CASE(lora_on_texts),
        FILES_CASE(scoring_on_packed_arrays),
        FILES_CASE(predicting_on_an_archive_with_configured_classes),
        FILES_CASE(scoring_on_images),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
