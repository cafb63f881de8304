/* What the files about a model's inputs share. */
#ifndef COTAN_ONNX_INPUTS_H
#define COTAN_ONNX_INPUTS_H

#include "onnx/model.h"

enum { ONNX_LONGEST_TYPE = 96 };

/* The inputs in their order, with CT_NONE for those that are left out, and then the weights. */
typedef struct onnx_given {
    const char **keys;
    ct_value *items;
    size_t count;
} onnx_given;

/* ports.c */

/* What a sequence or an optional holds, or NULL. */
const Onnx__Type *onnx_item_type(const Onnx__Type *type);
/* -1 if it is dynamic. */
int64_t onnx_declared_size(const Onnx__Dimension *axis);

/* caches.c: a decoder's cached keys and values, which are told by their names and shapes. */

/* The axis that grows with each token, or -1 if the input is no cache. */
int64_t onnx_cache_axis(const ct_onnx_port *port);
bool onnx_is_cache(const ct_onnx_port *port);
/* Whether it is the flag by which a merged decoder chooses to read its caches. */
bool onnx_is_cache_switch(const ct_onnx_port *port);
/* A cache's other dynamic axis, or -1. */
int64_t onnx_cache_batch_axis(const ct_onnx_port *port);
ct_tensor onnx_zero_cache(ct_context *ct, const ct_onnx_port *port, int64_t batch, int64_t length);

/* convert.c */

/* `x` in another element type, or itself if it has that. Outside a trace, an element that does not
 * fit is an error about the input of this name. */
ct_tensor onnx_convert(ct_tensor x, ct_dtype dtype, const char *name);

/* overrides.c */

/* `x` in the type of the weight that it replaces. Another shape is an error. */
ct_tensor onnx_conform_weight(const onnx_value *v, ct_tensor x);
/* Adds the weights that are tied to those given. There must be room for all of the model's. */
void onnx_tie_overrides(const onnx_model *m, onnx_given *given);

/* listing.c: a list for an error message. What does not fit is only counted. */

typedef struct onnx_listing {
    char text[400];
    size_t length, count, left_out;
} onnx_listing;

void onnx_list(onnx_listing *list, const char *format, ...) CT_PRINTF(2, 3);
/* Such as "a, b and 3 more", or "none". */
const char *onnx_listing_text(onnx_listing *list);

#endif
