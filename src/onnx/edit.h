/* Editing a model's main graph and metadata. The result is a new model with the same weights. The
 * old one stays as it is, and lives as long as the new one, which borrows its messages.
 *
 * Errors stick, so only onnx_edit_finish needs checking. Texts are copied. */
#ifndef COTAN_ONNX_EDIT_H
#define COTAN_ONNX_EDIT_H

#include "onnx/model.h"

typedef struct onnx_edit {
    ct_context *ct;
    onnx_model *model; /* NULL on failure. */
    struct onnx_addition *additions;
} onnx_edit;

/* Call onnx_edit_finish afterwards, even on failure, and in the same scope. */
onnx_edit onnx_edit_begin(onnx_model *base);
/* The new model, with one reference. NULL on failure. */
onnx_model *onnx_edit_finish(onnx_edit *e);

/* A NULL text removes the entry. */
void onnx_set_metadata(onnx_edit *e, const char *key, const char *text);

/* Takes out the nodes and initializers whose names match the pattern. */
void onnx_remove(onnx_edit *e, const char *pattern);
/* The value is still computed, but is no longer among the graph's outputs. */
void onnx_remove_output(onnx_edit *e, const char *name);

/* `held` is a tensor or a parameter, which the file will have in that element type. */
void onnx_add_initializer(onnx_edit *e, const char *name, int32_t element_type, ct_value held);
/* Appends a node of the standard's domain, with one input if `second` is NULL. */
void onnx_add_node(onnx_edit *e, const char *op, const char *name, const char *first,
                   const char *second, const char *output);
/* These give an attribute to the latest node. */
void onnx_add_int(onnx_edit *e, const char *name, int64_t value);
void onnx_add_ints(onnx_edit *e, const char *name, ct_dims values);
/* Makes a value the graph's first output. Only the port's name, shape and axis names are read. */
void onnx_add_output(onnx_edit *e, const ct_onnx_port *port, int32_t element_type);

#endif
