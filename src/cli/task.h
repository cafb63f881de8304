/* What train, eval and predict share: the options that describe a task. */
#ifndef COTAN_CLI_TASK_H
#define COTAN_CLI_TASK_H

#include "print.h"

#include <cotan/tune.h>

#define LOSSES "cross-entropy|mse|bce|causal-lm"

/* clang-format off */
#define DATA_OPTION(is_required) \
    {"data", OPTION_READ, "FILE", "Arrays, a table, or a folder of images", .required = (is_required)}
#define LOSS_OPTION(is_required, what) \
    {"loss", OPTION_CHOICE, LOSSES, what, .required = (is_required)}
#define TARGET_OPTION \
    {"target", OPTION_TEXT, "NAME", .help = "The array or column of labels, or a file of them"}
#define TASK_OPTIONS \
    {"batch", OPTION_COUNT, "N", .help = "How many rows at a time; by default 32"}, \
    {"output", OPTION_TEXT, "VALUE", .help = "The value that predicts, or that a new head goes on"}, \
    {"text", OPTION_TEXT, "COLUMN", .help = "The column that goes through the tokenizer"}, \
    {"text-pair", OPTION_TEXT, "COLUMN", .help = "A second text for each row"}, \
    {"tokenizer", OPTION_READ, "FILE", .help = "A tokenizer.json, if none is near the model"}, \
    {"max-length", OPTION_COUNT, "N", .help = "Truncate texts to this many tokens"}, \
    {"ignore", OPTION_TEXT, "COLUMN,...", .help = "Columns that are no inputs"}, \
    {.name = "skip-bad-rows", .help = "Count rows that cannot be read, and go on"}, \
    {"image-size", OPTION_EXTENT, "N|HxW", .help = "The size that images are cropped to"}, \
    {"mean", OPTION_TRIPLE, "R,G,B", .help = "Subtracted from pixels, which run from 0 to 1"}, \
    {"std", OPTION_TRIPLE, "R,G,B", .help = "The deviations that pixels are then divided by"}
/* clang-format on */

/* Its notes go to standard error. */
ct_task_options task_options(job *j);

/* train.c: without the callback. A command need not have all of the options. */
ct_tune_options tune_options(const job *j);

#endif
