/* ONNX models. These functions are in libcotan-io.
 *
 * A model is a function from its inputs to a dictionary of its outputs. The inputs are a dictionary
 * too, or a tuple in the file's order, or the only one by itself. A dictionary may also name
 * weights, which the call then uses in place of the model's own.
 *
 * The trainable weights are parameters, with the names and shapes that the file gives them, and are
 * bound to the function. So gradients, trainers, ct_freeze and checkpoints work as on any layer. */
#ifndef COTAN_ONNX_H
#define COTAN_ONNX_H

#include <cotan/types.h>

typedef struct ct_onnx_options {
    size_t size;
    /* Unless CT_NO_DTYPE, the model computes in this ct_dtype wherever the file has floats. */
    int64_t floats;
    /* Calls run one operator at a time. Otherwise they compile, as those of ct_jit do. */
    bool eager;
    /* Unless NULL, a pattern as for ct_freeze. The stored floats that it names are trainable,
     * however the graph uses them. One that names none is an error. */
    const char *trainable;
} ct_onnx_options;

#define CT_ONNX_DEFAULTS                                                                           \
    { sizeof(ct_onnx_options), CT_NO_DTYPE, false, NULL }

/* A file that is missing, damaged or of another format is CT_ERROR_FILE. One with operators that
 * Cotan lacks loads, and a call that needs them is CT_ERROR_UNSUPPORTED. */
CT_API ct_function ct_load_onnx(ct_context *ct, const char *path, const ct_onnx_options *options);
/* Writes the file that the model came from, with its present weights, whole or not at all. */
CT_API bool ct_save_onnx(const char *path, ct_function model);

/* A model with the same weights, whose outputs are these values of the main graph. It runs only
 * what they need, and asks only for the inputs that it uses. */
CT_API ct_function ct_onnx_select(ct_function model, const char *const *names, size_t count);

/* What follows lives as long as the model. Each list gives NULL past its end. Later releases may
 * add fields to the ends of these structs. */

typedef struct ct_onnx_info {
    const char *producer, *producer_version;
    int64_t ir_version, opset;
    /* With those of subgraphs, and of local functions at each call. */
    int64_t node_count;
} ct_onnx_info;

typedef struct ct_onnx_port {
    const char *name;
    /* Such as "f32[batch,3,224,224]". */
    const char *type;
    /* CT_NO_DTYPE if the file does not say, or it is no tensor. */
    ct_dtype dtype;
    /* A dynamic axis is -1, and so is the count if the file gives no rank. */
    ct_dims shape;
    /* One for each axis, or "". */
    const char *const *axis_names;
    /* A call may leave this input out. */
    bool optional;
} ct_onnx_port;

typedef struct ct_onnx_weight {
    const char *name;
    /* A parameter if it is trainable, and else a tensor. CT_NONE if Cotan lacks its type. */
    ct_value value;
    /* Why it is no parameter, such as "batch-norm statistic"; otherwise NULL. */
    const char *fixed_because;
    /* Unless NULL, it is the exporter's copy of the weight of this name, which `value` holds. */
    const char *tied_to;
    /* Unless NULL, the file had merged it with the equal weight of this name. */
    const char *untied_from;
    bool quantized;
    /* The copy is the transpose of that matrix. */
    bool transposed;
} ct_onnx_weight;

/* Nodes of one operator that stand out for one reason. */
typedef struct ct_onnx_note {
    const char *op, *first_node, *reason;
    int64_t count;
} ct_onnx_note;

CT_API const ct_onnx_info *ct_onnx_info_of(ct_function model);
/* An entry of the file's metadata, or NULL. */
CT_API const char *ct_onnx_metadata(ct_function model, const char *key);
CT_API const ct_onnx_port *ct_onnx_input_at(ct_function model, size_t index);
CT_API const ct_onnx_port *ct_onnx_output_at(ct_function model, size_t index);
CT_API const ct_onnx_weight *ct_onnx_weight_at(ct_function model, size_t index);
/* The names that ct_onnx_select takes, in their alphabetical order. */
CT_API const char *ct_onnx_value_name_at(ct_function model, size_t index);
/* What Cotan cannot run, of the nodes that the outputs need: the first 256 kinds. */
CT_API const ct_onnx_note *ct_onnx_unsupported_at(ct_function model, size_t index);

/* A dictionary of inputs that the model accepts. `sizes` is CT_NONE, or a dictionary of integers
 * for its named axes. Other dynamic axes have size 1. */
CT_API ct_value ct_onnx_example(ct_function model, ct_value sizes);

/* A plan needs all its shapes ahead. So where an operator's output shape depends on data, a call
 * runs it, and all that follows from it, eagerly. Such a model cannot be traced, and its gradients
 * come from the tape. These are the nodes of that kind that calls have met so far. */
CT_API const ct_onnx_note *ct_onnx_eager_at(ct_function model, size_t index);

#endif
