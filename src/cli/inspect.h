/* What inspect finds out, and its two forms. */
#ifndef COTAN_CLI_INSPECT_H
#define COTAN_CLI_INSPECT_H

#include "arrays.h"

/* For a step of AdamW. The sizes are in bytes. */
typedef struct training_memory {
    size_t weight_count; /* Of those that are trainable. */
    int64_t parameters;  /* Their elements. */
    int64_t weights;     /* Trainable or not. */
    int64_t gradients, optimizer;
    /* Why no step could be planned, or NULL. There is then no workspace. */
    const char *unplanned_because;
    ct_value inputs;
    /* It holds each gradient until its weight is updated, so the total has no more for those. */
    int64_t workspace, total;
} training_memory;

/* ct_onnx_input_at or ct_onnx_output_at. */
typedef const ct_onnx_port *port_list(ct_function model, size_t index);

typedef enum weight_group { TRAINABLE, TIED, FIXED } weight_group;

static inline weight_group group_of(const ct_onnx_weight *w) {
    if (!is_trainable(w)) return FIXED;
    return w->tied_to ? TIED : TRAINABLE;
}

/* memory.c */
training_memory plan_training(job *j);
/* inspect_text.c */
void print_inspection(job *j, const training_memory *memory);
/* inspect_json.c */
json_t *inspection_json(job *j, const training_memory *memory);

#endif
