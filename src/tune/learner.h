/* A model made fit for a task: it takes a batch of any size, and gives one tensor for the loss. */
#ifndef COTAN_TUNE_LEARNER_H
#define COTAN_TUNE_LEARNER_H

#include "tune/task.h"

typedef struct learner {
    /* (inputs) -> logits, or the values themselves for MSE. Classes are on the last axis, and for
     * MSE and BCE the shape is the target's. All variables that it reads are bound to it. Kept. */
    ct_function forward;
    /* If not 0, `forward` takes exactly this many rows, which is 1 unless the model allows no other
     * way. The caller accumulates, and fills up a short batch with rows that do not count. */
    int64_t fixed_rows;
    /* Its shapes depend on data, so it cannot be traced, and gradients come from the tape. */
    bool needs_tape;
    /* A pattern for the names of the new head's parameters, or NULL if there is none. */
    const char *new_head;
    /* The task's, or else the one that the model's ending implies, or else CT_LOSS_STORED. */
    int64_t loss;
    /* The size of the prediction's last axis, or 1 if it has only that of the rows. */
    int64_t width;
    struct learner_state *state;
} learner;

/* `sample` is a batch from feed_take, of several different rows if there are so many. With options,
 * which only training has, it adds a head, freezes weights and sets up LoRA as needed, and records
 * in the recipe what scoring will need. Call learner_close afterwards, even on failure. */
bool learner_open(learner *l, const task *t, const ct_tune_options *options, ct_value sample);
void learner_close(learner *l);

/* The tuned model, with the recipe in its metadata. LoRA's updates are merged into the weights, and
 * saved too if the options ask. `forward` is of no use afterwards. */
ct_function learner_finish(learner *l, const task *t, const ct_tune_options *options);

#endif
