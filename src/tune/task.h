/* What training, scoring and predicting share: a model, the options, and the recipe.
 *
 * The recipe is a JSON object of all that turns raw data into a model's inputs, and its outputs
 * into labels. It starts as what the model's metadata holds. While training, each part adds what it
 * has decided, under a key of its own, and the whole goes into the tuned model. */
#ifndef COTAN_TUNE_TASK_H
#define COTAN_TUNE_TASK_H

#include "data/errors.h"

#include <cotan-private/support.h>
#include <cotan/cotan.h>
#include <cotan/onnx.h>
#include <cotan/tune.h>
#include <jansson.h>
#include <limits.h>

/* In a model's metadata. */
#define RECIPE_KEY "cotan"
/* A pattern for the input that tells tokens from padding. */
#define MASK_NAMES "*mask*|*Mask*"

enum { FAULT_SIZE = 1024 }; /* As large as a context's message. */

typedef enum task_purpose { TO_TRAIN, TO_SCORE, TO_PREDICT } task_purpose;

typedef struct task {
    ct_context *ct;
    ct_function model; /* As it was loaded. */
    const char *model_path;
    task_purpose purpose;
    /* With the loss, the target and the text columns filled in from the recipe where not given. The
     * loss stays CT_LOSS_STORED only to predict with a model that has no recipe. */
    ct_task_options options;
    json_t *recipe;
    json_t *stored; /* The recipe as it was loaded. The two share their values, so replace those
                       whole. */
} task;

/* Call task_close afterwards, even on failure. */
bool task_open(task *t, ct_function model, const ct_task_options *options, task_purpose purpose);
void task_close(task *t);
void task_note(const task *t, const char *format, ...) CT_PRINTF(2, 3);
/* Whether there is a file of this name beside another, or else in the folder above. */
bool find_file_near(ct_context *ct, const char *other, const char *name, char path[PATH_MAX]);
/* The same, near the model. */
bool task_find_file(const task *t, const char *name, char path[PATH_MAX]);
/* Takes over `value`, and NULL as a failed allocation. */
bool recipe_set(const task *t, const char *key, json_t *value);

/* Lists up to `most` of the inputs that the model must be given, and returns how many. */
int required_inputs(const task *t, const ct_onnx_port **ports, int most);
/* The type that a target of floats is kept in. */
ct_dtype float_target_dtype(const task *t);

static inline bool is_entropy(int64_t loss) {
    return loss == CT_LOSS_CROSS_ENTROPY || loss == CT_LOSS_CAUSAL_LM;
}

#endif
