/* A run of training. */
#ifndef COTAN_TUNE_RUN_H
#define COTAN_TUNE_RUN_H

#include "tune/setup.h"

/* The options, with every default chosen. */
typedef struct settings {
    ct_tune_options o;
    double head_rate;     /* The learning rate of a new head. */
    int64_t given_warmup; /* Negative for the default, which follows the length of the run. */
    int64_t batch;
    int64_t step_rows; /* Of all the batches of a step. */
    int64_t epoch_steps;
} settings;

/* What a part of a step does with its gradients. */
typedef enum part_kind { WHOLE_STEP, EARLIER_PART, LAST_PART, PART_KINDS } part_kind;

typedef struct stepper {
    const setup *setup;
    const settings *settings;
    ct_function schedule, optimizer, head_optimizer; /* The last may be CT_NONE. */
    ct_function objective, update;
    ct_value sums; /* If batches are accumulated: a dictionary of variables, by parameter. */
    struct part {
        struct stepper *stepper;
        part_kind kind;
        ct_function
            f; /* (inputs, target, the number of the step's terms) -> its share of the loss */
    } parts[PART_KINDS];
} stepper;

typedef struct run {
    setup setup;
    settings settings;
    stepper stepper;
    row_list training, validation;
    source *validation_source; /* NULL if that is the setup's. */
    ct_value best; /* With keep_best: a tuple of (variable, the variable of its best value). */
    int64_t step;  /* Those done. */
    /* What a checkpoint keeps beside the variables. docs/fine-tuning.md describes it. */
    json_t *history;
} run;

/* defaults.c */

/* Reads and checks the options, and leaves their defaults open. */
bool read_settings(ct_context *ct, const ct_tune_options *options, settings *out);
/* Chooses those, for this many rows, and announces them. */
bool choose_defaults(const setup *s, int64_t rows, settings *set);

/* step.c */

bool stepper_open(stepper *st, const setup *s, const settings *set);
/* Trains on what feed_take gave for this many rows, and returns the loss from before. */
double stepper_step(const stepper *st, ct_value taken, int64_t rows);
ct_report stepper_explain(const stepper *st, ct_value taken, const ct_explain_options *how);
ct_value stepper_export(const stepper *st, ct_value taken, const ct_export_options *how);
/* ct_strategy of a part that was made parallel, for a whole batch. Every rank must call it. */
const char *stepper_strategy(const stepper *st, ct_function parallel, ct_value taken,
                             ct_prediction *prediction);

/* split.c */

/* If the setup has a mesh, makes the parts' functions parallel. */
bool split_steps(stepper *st);

/* history.c */

bool history_open(run *r);
bool record_loss(run *r, double loss);
/* Returns whether it is the best so far. The accuracy may be NaN. */
bool record_validation(run *r, double loss, double accuracy);

/* resume.c */

/* Makes the folder, and goes on from its checkpoint if that is asked for. */
bool open_checkpoints(run *r);
/* Every rank must call it, and the first writes. */
bool save_checkpoint(const run *r, const char *folder);

/* page.c */

bool write_curves(const run *r, const char *path);

#endif
