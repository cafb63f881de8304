#include "progress.h"
#include "ranks.h"
#include "task.h"

#include <cotan-private/transport.h>
#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

ct_tune_options tune_options(const job *j) {
    ct_tune_options o = CT_TUNE_DEFAULTS;
    o.optimizer = option_text(j, "optimizer");
    o.learning_rate = option_number(j, "lr", -1);
    o.momentum = option_number(j, "momentum", 0);
    o.weight_decay = option_number(j, "weight-decay", -1);
    o.schedule = option_text(j, "schedule");
    o.warmup = option_count(j, "warmup", -1);
    o.max_norm = option_number(j, "clip", -1);
    o.accumulate = option_count(j, "accumulate", 0);
    o.epochs = option_count(j, "epochs", 0);
    o.steps = option_count(j, "steps", 0);
    o.seed = (uint64_t)option_count(j, "seed", 0);
    o.shuffle = !has_option(j, "no-shuffle");
    o.random_crops = has_option(j, "random-crops");
    o.random_flips = has_option(j, "random-flips");
    o.head = CT_HEAD_NEW + option_choice(j, "head");
    o.freeze = option_text(j, "freeze");
    o.lora_rank = option_count(j, "lora", 0);
    o.lora_alpha = option_number(j, "lora-alpha", 0);
    o.lora_targets = option_text(j, "lora-targets");
    o.lora_out = option_text(j, "lora-out");
    o.validation = option_text(j, "validation");
    o.validation_share = option_number(j, "validation-split", 0);
    o.keep_best = has_option(j, "keep-best");
    o.checkpoint = option_text(j, "checkpoint");
    o.checkpoint_every = option_count(j, "checkpoint-every", 0);
    o.resume = has_option(j, "resume");
    o.report = option_text(j, "report");
    if (has_option(j, "precision")) o.precision = option_choice(j, "precision");
    o.mesh = j->mesh;
    o.search = option_choice(j, "parallel") == 1;
    o.memory_limit = option_bytes(j, "memory-limit");
    o.strategy = option_text(j, "strategy");
    return o;
}

/* So that a long run does not end with nowhere to write. */
static void check_place(job *j, const char *path, bool is_file) {
    if (!path || !speaks_for_job(j)) return;
    int length = (int)strlen(path);
    while (!is_file && length && path[length - 1] == '/') length--;
    while (length && path[length - 1] != '/') length--;
    struct stat status;
    if (is_file && stat(path, &status) == 0 && !S_ISREG(status.st_mode))
        ct_fail(j->ct, CT_ERROR_FILE, "%s: cannot replace it: it is not a regular file", path);
    if (access(job_text(j, "%.*s.", length, path), W_OK) != 0)
        ct_fail(j->ct, CT_ERROR_FILE, "%s: cannot write in its folder: %s", path, strerror(errno));
}

static void train(job *j) {
    const char *out = option_text(j, "out");
    display d = display_new(has_option(j, "json"), !speaks_for_job(j));
    ct_task_options task = task_options(j);
    task.note = show_note;
    task.user = &d;
    ct_tune_options o = tune_options(j);
    o.checkpoint_if_stopped = job_text(j, "%s.checkpoint", out);
    o.progress = show_progress;
    check_place(j, out, true);
    check_place(j, o.report, true);
    check_place(j, o.lora_out, false);
    if (!j->mesh)
        warn_of_copies();
    else if (!cti_mesh_agree(j->mesh, "training"))
        return;

    ct_function tuned = ct_tune(j->model, &task, &o);
    close_bar(&d);
    if (speaks_for_job(j) && ct_save_onnx(out, tuned)) tell("Wrote %s.", out);
}

static const option options[] = {
    DATA_OPTION(true),
    TARGET_OPTION,
    LOSS_OPTION(true, "The loss"),
    {"out", OPTION_WRITE, "FILE.onnx", "Where to write the tuned model", .required = true},
    {"optimizer", OPTION_CHOICE, "adamw|sgd", .help = "By default adamw"},
    {"lr", OPTION_NUMBER, "X", .help = "The learning rate; then nothing else is on unless asked"},
    {"epochs", OPTION_COUNT, "N", "How often to go through the data", .excludes = "steps"},
    {"steps", OPTION_COUNT, "N", .help = "How many steps to take"},
    {"seed", OPTION_WHOLE, "N", .help = "For the order of the rows, and all else that is random"},
    {.name = "no-shuffle", .help = "Take the rows in their order"},
    {"checkpoint", OPTION_TEXT, "DIR", .help = "Keep a checkpoint in this folder"},
    {"checkpoint-every", OPTION_COUNT, "STEPS", "By default, after epochs", .needs = "checkpoint"},
    {.name = "resume", .help = "Go on from that checkpoint", .needs = "checkpoint"},
    {.name = "json", .help = "Print a line of JSON for each step"},
    {"validation", OPTION_READ, "FILE", "More data, to measure on after each epoch",
     .excludes = "validation-split"},
    {"validation-split", OPTION_SHARE, "SHARE", .help = "Hold out this share instead, such as 0.1"},
    {.name = "keep-best", .help = "Write the weights that did best in validation"},
    {"report", OPTION_WRITE, "FILE.html", .help = "Write a page with the curves"},
    {"schedule", OPTION_CHOICE, "constant|linear|cosine", .help = "How the rate falls to 0"},
    {"warmup", OPTION_WHOLE, "STEPS", .help = "Raise the rate over these first steps"},
    {"clip", OPTION_NUMBER, "NORM", .help = "The largest norm of the gradient, or 0 for any"},
    {"accumulate", OPTION_COUNT, "N", .help = "Add up this many batches for each step"},
    {"momentum", OPTION_NUMBER, "X", .help = "For sgd"},
    {"weight-decay", OPTION_NUMBER, "X", .help = "By default 0.01 for adamw, and 0 for sgd"},
    {"head", OPTION_CHOICE, "new|keep", .help = "By default new, if the output does not fit"},
    {"freeze", OPTION_TEXT, "PATTERN", .help = "Weights to leave alone, as in 'embeddings.*'"},
    TRAINABLE_OPTION,
    {"lora", OPTION_COUNT, "RANK", .help = "Train only low-rank updates, and a new head"},
    {"lora-alpha", OPTION_NUMBER, "X", "Updates are scaled by this over the rank", .needs = "lora"},
    {"lora-targets", OPTION_TEXT, "PATTERN", "The matrices that get one", .needs = "lora"},
    {"lora-out", OPTION_TEXT, "DIR", "Save the updates there, as PEFT does", .needs = "lora"},
    {.name = "random-crops", .help = "Crop each image at random"},
    {.name = "random-flips", .help = "Mirror half of the images"},
    {"precision", OPTION_CHOICE, "full|bf16|tf32", .help = "Rounds the operands of large products"},
    {"parallel", OPTION_CHOICE, "data|auto", .help = "Train on all the ranks that mpirun starts"},
    {"memory-limit", OPTION_BYTES, "SIZE", "For auto: the most on a rank, such as 4GB",
     .needs = "parallel"},
    {"strategy", OPTION_WRITE, "FILE", "For auto: keep the search's result here",
     .needs = "parallel"},
    TASK_OPTIONS,
    FLOATS_OPTION,
    DEVICE_OPTION,
    THREADS_OPTION,
    {0},
};

const command train_command = {
    .name = "train",
    .summary = "Fine-tune a model on your data",
    .description =
        "Trains the model, with a new head if its output does not fit the labels, and writes\n"
        "an ONNX file that knows its classes and how to prepare its data. Ctrl-C saves a "
        "checkpoint.",
    .example = "cotan train model.onnx --data train.csv --target kind --loss cross-entropy --out "
               "tuned.onnx",
    .run = train,
    .options = options,
};
