/* What the parts of a learner share. */
#ifndef COTAN_TUNE_LEARNER_STATE_H
#define COTAN_TUNE_LEARNER_STATE_H

#include "onnx/function.h"
#include "onnx/run.h"
#include "onnx/weights.h"
#include "tune/learner.h"
#include "tune/source.h"

#define refuse(s, ...) fail_on_file((s)->ct, (s)->task->model_path, CT_ERROR_ARGUMENT, __VA_ARGS__)

enum { TYPE_TEXT = 96 };

/* How the model's output becomes the prediction. */
typedef struct shaping {
    bool moves_classes; /* From axis 1 to the end, before the rest. */
    /* For each axis of the prediction, the one that it comes from, or -1 for a new one of size 1.
     * With rank 0 nothing changes. */
    int64_t rank, from[ONNX_MAX_RANK];
} shaping;

typedef struct learner_state {
    ct_context *ct;
    const task *task;
    /* These are only good while opening. */
    const ct_tune_options *options; /* NULL unless training. */
    ct_value inputs, target;        /* Of the sample. There is no target when predicting. */

    int64_t loss;
    onnx_model *model;       /* One reference. */
    onnx_function *function; /* Of the output alone. */
    const onnx_node *ending; /* Unless NULL, the softmax or sigmoid that runs leave out. */
    shaping shaping;
    /* The rows that the graph is known to run on, which are called a group. */
    int64_t group;
    bool checking;   /* Runs leave out what is random or takes statistics over the rows. */
    bool needs_data; /* A trace has met a shape that depends on data. */
} learner_state;

/* learner_run.c */

/* `count` rows of each input, from `first` on and round again. */
ct_value take_rows(ct_value inputs, int64_t first, int64_t count);
/* `y` with the rows as its first axis, which the graph may have dropped or merged with the next. */
ct_tensor by_rows(ct_tensor y, int64_t rows);
/* Call run_end afterwards, even on failure. */
bool start_run(const onnx_function *f, onnx_run *r, ct_value inputs);
/* run_node, with the learner's changes. */
bool run_step(learner_state *s, onnx_run *r, const onnx_node *node);
/* The function's first output. The rows must be a number that the graph takes as it is. */
ct_tensor run_plainly(learner_state *s, const onnx_function *f, ct_value inputs);
/* A value of the model for the sample's first group, only to look at. */
ct_tensor probe(learner_state *s, onnx_value *v);

/* learner_output.c */

/* NULL on failure. */
onnx_value *choose_output(const learner_state *s);
/* Sets `function` and `ending`, and the loss if there is none. */
bool use_output(learner_state *s, onnx_value *output);
/* Whether the features of a value of this rank are on axis 1, and not on the last. */
bool is_channels_first(const onnx_value *v, int64_t rank);
/* An attribute that is one integer, or 0. */
int64_t integer_attribute(const onnx_node *node, const char *name);

typedef struct linear_layer {
    const onnx_node *product; /* NULL if there is no such layer. */
    const onnx_value *bias;   /* May be NULL. */
} linear_layer;

/* The linear layer that a value comes from, but for reshaping and a softmax or sigmoid. */
linear_layer last_layer(const onnx_value *v);
/* The stored value that `v` is, perhaps transposed, or NULL. */
const onnx_value *weight_behind(const onnx_value *v, bool *transposed);

/* learner_shape.c */

/* Sets `shaping` for an output like `y`. False, and no error, if the target has another shape. */
bool find_shaping(learner_state *s, ct_tensor y);
ct_tensor shaped(const shaping *how, ct_tensor y);

#endif
