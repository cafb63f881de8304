/* What the commands that train or take data share: the options of a task and of a step. */
#ifndef COTAN_CLI_TASK_H
#define COTAN_CLI_TASK_H

#include "print.h"

#include <cotan/tune.h>

/* The last arguments of each macro are further fields for its options, such as `.needs = "data"`.
 * ALWAYS is for none. */
#define ALWAYS .needs = NULL

/* clang-format off */
#define DATA_OPTION(...) \
    {"data", OPTION_READ, "PATH", "Arrays, a table, or a folder of images", __VA_ARGS__}
#define TARGET_OPTION(...) \
    {"target", OPTION_TEXT, "NAME", "The array or column of labels, or a file of them", __VA_ARGS__}
#define LOSS_OPTION(help, ...) \
    {"loss", OPTION_CHOICE, "cross-entropy|mse|bce|causal-lm", help, __VA_ARGS__}
#define OUTPUT_OPTION(...) \
    {"output", OPTION_TEXT, "VALUE", "The value that predicts, or that gets a head", __VA_ARGS__}
#define BATCH_OPTION \
    {"batch", OPTION_COUNT, "N", .help = "How many rows to take at a time; by default 32"}
#define ROW_OPTIONS(...) \
    {"text", OPTION_TEXT, "COLUMN", "The column that goes through the tokenizer", __VA_ARGS__}, \
    {"text-pair", OPTION_TEXT, "COLUMN", "A second text for each row", __VA_ARGS__}, \
    {"tokenizer", OPTION_READ, "FILE.json", "The tokenizer; by default one near the model", \
     __VA_ARGS__}, \
    {"max-length", OPTION_COUNT, "N", "Truncate texts to this many tokens", __VA_ARGS__}, \
    {"ignore", OPTION_TEXT, "COLUMN,...", "Columns that are no inputs", __VA_ARGS__}, \
    {"skip-bad-rows", .help = "Count rows that cannot be read, and go on", __VA_ARGS__}, \
    {"image-size", OPTION_EXTENT, "N|HxW", "The size that images are cropped to", __VA_ARGS__}, \
    {"mean", OPTION_TRIPLE, "R,G,B", "What to take off pixels that run from 0 to 1", __VA_ARGS__}, \
    {"std", OPTION_TRIPLE, "R,G,B", "The deviations that they are then divided by", __VA_ARGS__}

#define OPTIMIZER_OPTIONS(...) \
    {"optimizer", OPTION_CHOICE, "adamw|sgd", "The optimizer; by default adamw", __VA_ARGS__}, \
    {"lr", OPTION_NUMBER, "X", "The learning rate; then no schedule, warmup or clip unless asked", \
     __VA_ARGS__}, \
    {"momentum", OPTION_NUMBER, "X", "The momentum; by default 0", .needs = "optimizer=sgd"}, \
    {"weight-decay", OPTION_NUMBER, "X", "The decay; by default 0.01 for adamw, and 0 for sgd", \
     __VA_ARGS__}, \
    {"clip", OPTION_NUMBER, "NORM", "The largest norm of the gradient, or 0 for any", __VA_ARGS__}, \
    {"warmup", OPTION_WHOLE, "STEPS", "Raise the rate over these first steps", __VA_ARGS__}
#define SCHEDULE_OPTION(...) \
    {"schedule", OPTION_CHOICE, "constant|linear|cosine", "How the rate falls to 0", __VA_ARGS__}
#define PRECISION_OPTION(...) \
    {"precision", OPTION_CHOICE, "full|bf16|tf32", \
     "What large products round their operands to; by default full", __VA_ARGS__}
#define FREEZE_OPTION(...) \
    {"freeze", OPTION_TEXT, "PATTERN", "Leave these weights alone, as in 'embed.*'", __VA_ARGS__}
#define LORA_OPTION(...) \
    {"lora", OPTION_COUNT, "RANK", "Train only low-rank updates, and the head", __VA_ARGS__}
/* clang-format on */

/* Its notes go to standard error. */
ct_task_options task_options(job *j);
/* Without the callback. A command need not have all of the options. */
ct_tune_options tune_options(const job *j);

#endif
