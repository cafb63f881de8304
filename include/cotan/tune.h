/* Fine-tuning an ONNX model on data in files, and using the result. These functions are in
 * libcotan-io, and are what `cotan train`, `eval` and `predict` call. docs/fine-tuning.md gives the
 * defaults, and docs/data.md the formats.
 *
 * In the options, 0 or NULL means a default that is chosen from the model and the data, unless a
 * field says otherwise. What a tuned model's metadata says about its data is such a default. */
#ifndef COTAN_TUNE_H
#define COTAN_TUNE_H

#include <cotan/mesh.h>

typedef enum ct_loss_kind {
    CT_LOSS_STORED, /* The one that the model was tuned with. */
    CT_LOSS_CROSS_ENTROPY,
    CT_LOSS_MSE,
    CT_LOSS_BCE,
    CT_LOSS_CAUSAL_LM
} ct_loss_kind;

/* A task: the data, and what the model should make of it. */
typedef struct ct_task_options {
    size_t size;
    /* A file of arrays, a table, or a folder of images with a folder for each class. */
    const char *data;
    /* The name of an array or a column, several columns parted by commas, or for data that is one
     * bare array, the path of a second. */
    const char *target;
    int64_t loss; /* A ct_loss_kind. */
    /* The value of the model that is the prediction, or that a new head goes on. */
    const char *output;
    int64_t batch;

    /* Tables. */
    const char *text, *text_pair; /* The columns that go through the tokenizer. */
    const char *tokenizer;        /* The path of a tokenizer.json. */
    int64_t max_length;           /* In tokens. */
    const char *ignore;           /* Columns that are no inputs, parted by commas. */
    bool skip_bad_rows;

    /* Images. Pixels run from 0 to 1 before the mean is taken off. */
    int64_t image_height, image_width;
    const double *mean, *deviation; /* Three each. */

    /* Unless NULL, it gets each decision that the user should know of, as one sentence. */
    void (*note)(const char *text, void *user);
    void *user;
} ct_task_options;

#define CT_TASK_DEFAULTS                                                                           \
    {                                                                                              \
        sizeof(ct_task_options), NULL, NULL, CT_LOSS_STORED, NULL, 0, NULL, NULL, NULL, 0, NULL,   \
            false, 0, 0, NULL, NULL, NULL, NULL                                                    \
    }

/* Later releases may add fields at its end. */
typedef struct ct_progress {
    int64_t step, steps; /* From 1. */
    double epoch, loss, learning_rate, ms;
    /* NaN, but after a step that was followed by validation. */
    double validation_loss, validation_accuracy;
} ct_progress;

typedef enum ct_head_choice { CT_HEAD_IF_NEEDED, CT_HEAD_NEW, CT_HEAD_KEEP } ct_head_choice;

typedef struct ct_tune_options {
    size_t size;
    const char *optimizer; /* "adamw" or "sgd". */
    /* Negative for the default. If it is given, there is no schedule, clipping or other rate for a
     * new head unless asked. */
    double learning_rate;
    double momentum;
    double weight_decay;  /* Negative for the default. */
    const char *schedule; /* "constant", "linear" or "cosine". */
    int64_t warmup;       /* In steps. Negative for the default. */
    double max_norm;      /* Of the gradient. Negative for the default, and 0 for no clipping. */
    int64_t accumulate;   /* Batches in a step. */
    int64_t epochs, steps;
    uint64_t seed;
    bool shuffle, random_crops, random_flips;

    int64_t head;       /* A ct_head_choice. */
    const char *freeze; /* A pattern, as for ct_freeze. */
    /* Unless 0, only the head and low-rank updates of the matrices that match are trained. */
    int64_t lora_rank;
    double lora_alpha;
    const char *lora_targets;
    /* Unless NULL, a folder for the updates under PEFT's names. The model has them merged anyway.
     */
    const char *lora_out;

    /* More data of the same form, or else a share of the data to hold out. */
    const char *validation;
    double validation_share;
    bool keep_best; /* Ends with the weights that did best there. */

    const char *checkpoint; /* A folder. */
    int64_t checkpoint_every;
    bool resume;
    /* With no such folder, a run that is stopped saves its checkpoint in this one. */
    const char *checkpoint_if_stopped;
    const char *report; /* The path of a page with the curves. */

    /* Unless NULL, it is called after each step with the task's `user`. If it returns false, the
     * run saves a checkpoint and ends with CT_ERROR_STOPPED. */
    bool (*progress)(const ct_progress *progress, void *user);

    int64_t precision; /* A ct_precision, for the training steps. */

    /* Unless NULL, its ranks train together, and each makes the same call. The batch is shared out
     * along its axis "data". Only rank 0 gets notes and writes files. All get `progress`, and stop
     * if it returns false on any. An error on only some of them ends the job. */
    const ct_mesh *mesh;
    /* Searches for the fastest way to split a step, within this many bytes a rank unless it is 0.
     * Otherwise only the batch and the optimizer's state are split. */
    bool search;
    int64_t memory_limit;
    /* Unless NULL, the search's result is written to this file, or read from it if it exists. */
    const char *strategy;
} ct_tune_options;

#define CT_TUNE_DEFAULTS                                                                           \
    {                                                                                              \
        sizeof(ct_tune_options), NULL, -1, 0, -1, NULL, -1, -1, 0, 0, 0, 0, true, false, false,    \
            CT_HEAD_IF_NEEDED, NULL, 0, 0, NULL, NULL, NULL, 0, false, NULL, 0, false, NULL, NULL, \
            NULL, CT_PRECISION_FULL, NULL, false, 0, NULL                                          \
    }

/* The tuned model, for ct_save_onnx. It takes over the weights of `model`, so load that again if
 * you need it as it was. A loss that is not finite is CT_ERROR_NAN. */
CT_API ct_function ct_tune(ct_function model, const ct_task_options *task_options,
                           const ct_tune_options *options);

/* A dictionary of figures on labelled data, which docs/fine-tuning.md lists. */
CT_API ct_value ct_score(ct_function model, const ct_task_options *task_options);
/* Writes a CSV file with a prediction for each row, in their order, whole or not at all. */
CT_API bool ct_predict(ct_function model, const ct_task_options *task_options, const char *path);

#endif
