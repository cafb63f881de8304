/* What reading and writing a model's file share. */
#ifndef COTAN_ONNX_FILE_H
#define COTAN_ONNX_FILE_H

#include "data/errors.h"
#include "data/input_file.h"
#include "onnx/model.h"

/* From this many bytes on, a tensor's elements are not kept in its message. */
enum { LARGE_TENSOR = 1024 };
/* A Tensor's `data_location`. */
enum { LOCATION_EXTERNAL = 1 };
/* Before this version of the format, each initializer had to be an input too. */
enum { IR_WITH_FREE_INITIALIZERS = 4 };

/* From ct_alloc. `data` is NULL on failure. */
typedef ProtobufCBinaryData onnx_bytes;

/* outline.c: checks a file as one message, and copies it in a form that is safe to unpack. With
 * `leave_large`, each large raw_data is replaced by its place in the file. */
onnx_bytes onnx_outline(const input_file *file, const ProtobufCMessageDescriptor *type,
                        bool leave_large);

/* parse.c */

/* What a message holds in one field, as an array. It is empty if the field is absent. */
typedef struct onnx_items {
    const void *first;
    size_t count;
} onnx_items;

onnx_items onnx_items_of(const ProtobufCMessage *message, const ProtobufCFieldDescriptor *field);
/* Calls `visit` on each Tensor at any depth, until one call fails. */
bool onnx_visit_tensors(ProtobufCMessage *message, bool (*visit)(Onnx__Tensor *t, void *user),
                        void *user);

/* external.c */

#define ANY_LENGTH UINT64_MAX

/* Whether its elements are still in the model's file, or in one beside it. */
bool onnx_is_outside(const Onnx__Tensor *t);
/* Reads them. Unless `needed` is ANY_LENGTH, they must be that many bytes. */
onnx_bytes onnx_fetch(const onnx_model *m, const Onnx__Tensor *t, uint64_t needed);
/* Checks that all external data is there, and the limit on its copies. It reads no elements. */
bool onnx_check_external_data(const onnx_model *m);

/* tensor.c */

/* Cotan's type for one of ONNX's, whatever the model's choice of floats. */
ct_dtype onnx_exact_dtype(int64_t element_type);
/* The bytes that its type and shape need, or ANY_LENGTH if Cotan lacks the type. */
bool onnx_measure(const onnx_model *m, const Onnx__Tensor *t, uint64_t *length);
bool onnx_check_length(const onnx_model *m, const Onnx__Tensor *t, uint64_t length,
                       uint64_t needed);
/* A copy of its elements as raw_data would hold them. */
onnx_bytes onnx_elements(const onnx_model *m, const Onnx__Tensor *t);
/* The tensor that such elements stand for. */
ct_tensor onnx_from_elements(const onnx_model *m, const Onnx__Tensor *t, onnx_bytes elements);
/* The elements of `x`, in that type. */
onnx_bytes onnx_encode(ct_tensor x, ct_dtype dtype);
/* A shallow copy of the message, with this raw_data in place of whatever elements it had. */
Onnx__Tensor onnx_with_elements(const Onnx__Tensor *t, onnx_bytes elements);
/* Fails with "PATH: damaged: the tensor NAME ...". */
bool onnx_bad_tensor(const onnx_model *m, const Onnx__Tensor *t, const char *format, ...)
    CT_PRINTF(3, 4);

/* sparse.c */

/* The bytes of the dense tensor. 0 on failure, and if Cotan cannot hold it. */
uint64_t onnx_dense_length(const onnx_model *m, const Onnx__SparseTensor *s);
/* That tensor, as onnx_decode would give it. */
ct_tensor onnx_decode_sparse(const onnx_model *m, const Onnx__SparseTensor *s);

#endif
