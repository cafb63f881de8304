#include "task.h"

static void predict(job *j) {
    ct_task_options task = task_options(j);
    ct_predict(j->model, &task, option_text(j, "out"));
}

static const option options[] = {
    DATA_OPTION(.required = true),
    {"out", OPTION_WRITE, "FILE.csv", "Where to write the predictions", .required = true},
    TARGET_OPTION(ALWAYS),
    LOSS_OPTION("What the output means; by default what the model was tuned with", ALWAYS),
    BATCH_OPTION,
    OUTPUT_OPTION(ALWAYS),
    ROW_OPTIONS(ALWAYS),
    FLOATS_OPTION,
    DEVICE_OPTION,
    THREADS_OPTION,
    {0},
};

const command predict_command = {
    .name = "predict",
    .summary = "Write a label and its probability for each row of data",
    .description =
        "Writes a CSV file with a line for each row, in their order. A model from train\n"
        "knows its classes, its tokenizer and how to prepare its data.",
    .example = "cotan predict tuned.onnx --data new.csv --out predictions.csv",
    .run = predict,
    .options = options,
};
