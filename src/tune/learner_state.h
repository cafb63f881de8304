/* What the parts of a learner share. */
#ifndef COTAN_TUNE_LEARNER_STATE_H
#define COTAN_TUNE_LEARNER_STATE_H

#include "onnx/function.h"
#include "onnx/run.h"
#include "onnx/weights.h"
#include "tune/learner.h"
#include "tune/rows.h"

#define refuse(s, ...) fail_on_file((s)->ct, (s)->task->model_path, CT_ERROR_ARGUMENT, __VA_ARGS__)

/* These change at most the shape and the type of their first input. */
#define RESHAPING "Identity Cast Reshape Flatten Squeeze Unsqueeze"

/* How the model's output becomes the prediction. */
typedef struct shaping {
    bool moves_classes; /* From axis 1 to the end, before the rest. */
    /* For each axis of the prediction, the one that it comes from, or -1 for a new one of size 1.
     * With rank 0 nothing changes. */
    int64_t rank, from[CT_MAX_RANK];
} shaping;

/* LoRA's update of one matrix: scale * a b. */
typedef struct adapter {
    struct adapter *next;
    const onnx_node *product; /* The first that reads the matrix. */
    const char *module;
    ct_variable matrix; /* Borrowed. */
    bool transposed;    /* It is [outputs, inputs]. */
    ct_variable a, b;   /* [inputs, rank] and [rank, outputs]. Kept. */
} adapter;

typedef struct learner_state {
    ct_context *ct;
    const task *task;
    /* These three are only good while opening. */
    const ct_tune_options *options; /* NULL unless training. */
    ct_value inputs, target;        /* Of the sample. There is no target when predicting. */

    int64_t loss;
    onnx_model *model;       /* One reference. */
    onnx_function *function; /* Of the output alone. */
    const onnx_node *ending; /* Unless NULL, the softmax or sigmoid that runs leave out. */
    shaping shaping;
    const char *new_head;
    torch_notes notes;
    ct_value were_trainable; /* The parameters that the learner may have frozen. Kept. */

    adapter *adapters;
    const adapter **adapter_of; /* By node. NULL without LoRA. */
    double lora_scale;

    /* The number of rows that the graph is known to run on, which make a group. */
    int64_t group;
    /* Unless NULL, the graph takes only one group, and this is how to run it on several. */
    struct spread *spread;

    bool checking;   /* Runs leave out what is random or takes statistics over the rows. */
    bool needs_data; /* A trace has met a shape that depends on data. */
} learner_state;

static inline bool is_half(ct_tensor x) {
    return ct_dtype_of(x) == CT_F16 || ct_dtype_of(x) == CT_BF16;
}

/* Clears an error that a try may well end in. A lack of memory stays. */
static inline void shrug_off(ct_context *ct) {
    if (ct_error_code(ct) != CT_ERROR_MEMORY) ct_clear_error(ct);
}

/* learner_run.c */

/* `y` with the rows as its first axis, which the graph may have dropped or merged with the next. */
ct_tensor by_rows(ct_tensor y, int64_t rows);
/* Call run_end afterwards, even on failure. */
bool start_run(const onnx_function *f, onnx_run *r, ct_value inputs);
/* run_node, with the learner's changes. */
bool run_step(learner_state *s, onnx_run *r, const onnx_node *node);
/* Ends the run and its scope, and gives the function's first output. */
ct_tensor end_run(const onnx_function *f, onnx_run *r, ct_scope scope);
/* The function's first output. The rows must be a number that the graph takes as it is. */
ct_tensor run_plainly(learner_state *s, const onnx_function *f, ct_value inputs);
/* A value of the model for the sample's first group, only to look at. */
ct_tensor probe(learner_state *s, onnx_value *v);

/* learner_graph.c: reading a graph. */

/* An attribute that is one integer, or 0. */
int64_t integer_attribute(const onnx_node *node, const char *name);
/* The value's node if it can run and is one of these, as for is_op. Otherwise NULL. */
const onnx_node *producer_among(const onnx_value *v, const char *ops);
/* The softmax or sigmoid that a value comes from, but for reshaping, or NULL. */
const onnx_node *ending_of(const onnx_value *v);
/* The stored value that `v` is, or NULL. Unless NULL, `transposed` gets whether `v` is the
 * transpose of what that holds. */
const onnx_value *weight_behind(const onnx_value *v, bool *transposed);
/* The parameter that such a value holds, or CT_NONE. Takes NULL. */
ct_variable parameter_behind(const onnx_value *v);

typedef struct linear_layer {
    const onnx_node *product; /* NULL if there is no such layer. */
    const onnx_value *bias;   /* May be NULL. */
} linear_layer;

/* The linear layer that a value comes from, but for reshaping, picking and an ending. */
linear_layer last_layer(const onnx_value *v);
/* Whether the features of a value of this rank are on axis 1, and not on the last. */
bool is_channels_first(const onnx_value *v, int64_t rank);

/* learner_modules.c: the path of the PyTorch module that a node with a weight came from, such as
 * "layer.0.attention.query", or else the weight's name. It lives as long as the model. */
const char *module_of(const learner_state *s, const onnx_node *node);

/* learner_output.c */

/* NULL on failure. */
onnx_value *choose_output(const learner_state *s);
/* Sets `function` and `ending`, and the loss if there is none. */
bool use_output(learner_state *s, onnx_value *output);
/* Sets `shaping` for an output like `y`. False, and no error, if the target has another shape. */
bool find_shaping(learner_state *s, ct_tensor y);
ct_tensor shaped(const shaping *how, ct_tensor y);

/* learner_head.c: replaces the model and its output if an output like `y` needs a new head.
 * Returns whether it did. */
bool fit_head(learner_state *s, ct_tensor y);

/* learner_batch.c */

/* Sets `group`, and returns the output for one. */
ct_tensor find_group(learner_state *s);
/* Sets `spread` if that is needed. False if the model must run on one group at a time. */
bool takes_any_batch(learner_state *s);
/* The output for any number of rows, with those as its first axis. */
ct_tensor run_batch(learner_state *s, ct_value inputs);

/* learner_weights.c */

/* Replaces a model that has parameters of half precision with one that computes in f32. */
bool widen_model(learner_state *s);
/* The tuple of the parameters that the output depends on, with LoRA's. */
ct_value used_parameters(const learner_state *s);
/* Freezes what should not be trained, and sets up LoRA. */
bool choose_trained(learner_state *s);

/* learner_lora.c */

/* `head` is left out, unless the options' pattern names it. It may be NULL. */
bool add_adapters(learner_state *s, const onnx_node *head);
/* What the node's adapter adds to its product with `x`. */
ct_tensor adapter_term(const learner_state *s, const onnx_node *node, ct_tensor x);
void merge_adapters(const learner_state *s);

/* learner_peft.c */

bool save_adapters(const learner_state *s, const char *folder);

#endif
