/* Writing a model. The loaded messages are never changed: save.c makes a draft, which is a shallow
 * copy with its own additions, and says which tensors' elements come from elsewhere. */
#ifndef COTAN_ONNX_WRITE_H
#define COTAN_ONNX_WRITE_H

#include "data/atomic_file.h"
#include "onnx/file.h"

/* A Tensor in the draft that is not written as it stands, or may not be. */
typedef struct onnx_swap {
    const Onnx__Tensor *message;
    /* Unless NULL, its present elements are written in place of the message's raw_data. */
    const onnx_value *value;
    uint64_t length;
    /* Unless NULL, the file of external data that has them. */
    const char *location;
    uint64_t offset;
} onnx_swap;

typedef struct onnx_draft {
    const onnx_model *model;
    Onnx__Model proto;
    Onnx__Graph graph;
    onnx_swap *swaps; /* In the order of the file of external data. */
    size_t swap_count;
} onnx_draft;

/* write.c: the model's file, with external data if it had any or needs it. */
bool onnx_write(onnx_draft *d, const char *path);

/* pack.c */

/* What a value stands for now. */
ct_tensor onnx_present(const onnx_value *v);
/* Passes a swap's elements to `take`. */
void onnx_pour(const onnx_swap *swap, void (*take)(void *user, const void *data, size_t size),
               void *user);
uint64_t onnx_packed_size(const onnx_draft *d);
void onnx_pack(const onnx_draft *d, const atomic_file *file);

#endif
