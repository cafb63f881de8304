/* A function of a model: some of its values as outputs, and the nodes that those need. */
#ifndef COTAN_ONNX_FUNCTION_H
#define COTAN_ONNX_FUNCTION_H

#include "onnx/model.h"

/* When a node of the main graph runs. */
typedef enum onnx_stage { STAGE_NEVER, STAGE_COMPILED, STAGE_EAGER } onnx_stage;

typedef struct onnx_notes {
    ct_onnx_note *items;
    size_t count;
} onnx_notes;

typedef struct onnx_function {
    onnx_model *model;
    size_t references;
    onnx_inputs inputs;
    onnx_value **outputs;
    ct_onnx_port *ports;
    size_t output_count;
    uint8_t *stages; /* By node. */
    bool *stays;     /* By value: the outputs, and all that eager nodes read from compiled ones. */
    onnx_notes unsupported, eager;
    ct_function compiled; /* The first stage, once there has been a call. Kept. */
    bool has_moved_nodes; /* To the second stage, in the latest trace. */
} onnx_function;

/* public.c */

/* NULL and an error if the handle is no model. */
onnx_function *onnx_function_of(ct_function model, const char *who);
/* Takes over the reference. Takes NULL as an earlier failure. */
ct_function onnx_handle_for(ct_context *ct, onnx_function *f);

/* select.c */

/* With one reference, and one to the model. With no `outputs`, it is the whole model. */
onnx_function *onnx_function_new(onnx_model *m, onnx_value **outputs, size_t count);
/* Takes an onnx_function. */
void onnx_function_release(void *function);
bool onnx_add_note(onnx_model *m, onnx_notes *notes, ct_onnx_note note);

/* stages.c. The inputs are prepared. */

ct_value onnx_function_call(onnx_function *f, ct_value inputs);
/* As cti_onnx_compile. */
ct_function onnx_function_compile(onnx_function *f, ct_value inputs);

#endif
