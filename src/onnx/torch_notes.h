/* What PyTorch's newer exporter notes in a file: the program's parameters and buffers, the call
 * that each node came from, and what each folded tensor was computed from. The notes are text for
 * people, so whatever is missing or has another form only means that nothing is known. */
#ifndef COTAN_ONNX_TORCH_NOTES_H
#define COTAN_ONNX_TORCH_NOTES_H

#include "onnx/model.h"

typedef struct torch_tensor {
    const char *name;        /* As in "fc.weight". */
    const char *placeholder; /* As in "p_fc_weight". */
    bool is_parameter;
} torch_tensor;

/* It lives as long as the model, and is empty on failure. */
typedef struct torch_notes {
    torch_tensor *by_placeholder, **by_name;
    size_t count;
} torch_notes;

torch_notes read_torch_notes(onnx_model *m);
/* NULL if there is none. */
const torch_tensor *torch_tensor_named(const torch_notes *notes, const char *name);

/* Stands for the ones that the exporter gives a norm without a scale. */
extern const torch_tensor torch_no_scale;
/* What the program had where the node has this input. NULL if that is not known. */
const torch_tensor *torch_operand(const torch_notes *notes, const Onnx__Node *node, size_t index);

/* The parameter of the node's module that has the same name there as `name` has in its own, or
 * NULL. */
const torch_tensor *torch_namesake(const torch_notes *notes, const Onnx__Node *node,
                                   const char *name);

typedef struct torch_origin {
    const torch_tensor *parameter; /* The first that it is computed from, if that is known. */
    bool is_constant;              /* It is known to depend on none. */
} torch_origin;

torch_origin torch_origin_of(const torch_notes *notes, const Onnx__ValueInfo *info);

#endif
