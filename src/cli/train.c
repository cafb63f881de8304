#include "progress.h"
#include "ranks.h"
#include "task.h"

#include <cotan-private/transport.h>
#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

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
    DATA_OPTION(.required = true),
    TARGET_OPTION(ALWAYS),
    LOSS_OPTION("The loss", .required = true),
    {"out", OPTION_WRITE, "FILE.onnx", "Where to write the tuned model", .required = true},
    {"epochs", OPTION_COUNT, "N",
     "How often to go through the data; by default 3, or more on little", .excludes = "steps"},
    {"steps", OPTION_COUNT, "N", .help = "How many steps to take instead"},
    BATCH_OPTION,
    {"accumulate", OPTION_COUNT, "N", .help = "Add up this many batches for each step"},
    OPTIMIZER_OPTIONS(ALWAYS),
    SCHEDULE_OPTION(ALWAYS),
    {"seed", OPTION_WHOLE, "N", .help = "The seed of all that is random; by default 0"},
    {.name = "no-shuffle", .help = "Take the rows in their order"},

    OUTPUT_OPTION(ALWAYS),
    {"head", OPTION_CHOICE, "new|keep",
     .help = "Whether to add a head; by default new if the output does not fit"},
    FREEZE_OPTION(ALWAYS),
    TRAINABLE_OPTION,
    LORA_OPTION(ALWAYS),
    {"lora-alpha", OPTION_NUMBER, "X",
     "Scale the updates by this over the rank; by default twice the rank", .needs = "lora"},
    {"lora-targets", OPTION_TEXT, "PATTERN", "The matrices that get one; by default all",
     .needs = "lora"},
    {"lora-out", OPTION_FOLDER, "DIR", "Also save the updates there, as PEFT does",
     .needs = "lora"},

    ROW_OPTIONS(ALWAYS),
    {.name = "random-crops", .help = "Crop each image at random"},
    {.name = "random-flips", .help = "Mirror half of the images"},

    {"validation", OPTION_READ, "PATH", "More data, to measure on after each epoch",
     .excludes = "validation-split"},
    {"validation-split", OPTION_SHARE, "SHARE", .help = "Hold out this share instead, such as 0.1"},
    {.name = "keep-best",
     .help = "Write the weights that did best in validation",
     .needs = "validation|validation-split"},
    {"checkpoint", OPTION_FOLDER, "DIR", .help = "Keep a checkpoint in this folder"},
    {"checkpoint-every", OPTION_COUNT, "STEPS", "How often to save it; by default after epochs",
     .needs = "checkpoint"},
    {.name = "resume", .help = "Go on from that checkpoint", .needs = "checkpoint"},
    {.name = "json", .help = "Print a line of JSON for each step"},
    {"html", OPTION_WRITE, "FILE.html", .help = "Write a page with the curves"},

    {"parallel", OPTION_CHOICE, "data|auto", .help = "Train on all the ranks that mpirun starts"},
    {"memory-limit", OPTION_BYTES, "SIZE", "The most that auto may plan for a rank, such as 4GB",
     .needs = "parallel=auto"},
    {"strategy", OPTION_WRITE, "FILE", "Follow the strategy there, or else write what auto finds",
     .needs = "parallel=auto"},
    PRECISION_OPTION(ALWAYS),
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
