/* The safetensors format: the header's size in 8 bytes, the header, and the tensors' elements in
 * row-major order, with no gaps. The header is a JSON object that gives each tensor's "dtype",
 * "shape" and "data_offsets", and may hold an object of strings. Numbers are little-endian. */
#ifndef COTAN_DATA_SAFETENSORS_H
#define COTAN_DATA_SAFETENSORS_H

#include "array_file.h"
#include "atomic_file.h"
#include "buffer.h"
#include "errors.h"

#include <cotan/io.h>
#include <cotan/value.h>
#include <jansson.h>

/* The limit is the format's own. */
enum { LARGEST_HEADER = 100000000 };
#define METADATA_KEY "__metadata__"

/* The format's name for a type, such as "F32", or NULL if there is no such type. */
static inline const char *safetensors_dtype(ct_dtype dtype) {
    static const char *const names[] = {
        [CT_BOOL] = "BOOL", [CT_U8] = "U8",   [CT_U16] = "U16", [CT_U32] = "U32", [CT_U64] = "U64",
        [CT_I8] = "I8",     [CT_I16] = "I16", [CT_I32] = "I32", [CT_I64] = "I64", [CT_F16] = "F16",
        [CT_BF16] = "BF16", [CT_F32] = "F32", [CT_F64] = "F64",
    };
    return (size_t)dtype < sizeof names / sizeof *names ? names[dtype] : NULL;
}

static inline size_t tensor_bytes(ct_dtype dtype, ct_dims shape) {
    size_t bytes = ct_dtype_size(dtype);
    for (int64_t i = 0; i < shape.count; i++) bytes *= (size_t)shape.values[i];
    return bytes;
}

/* safetensors_read.c */

/* Reads these positions on the first axis of an array that safetensors_list gave. For a scalar,
 * pass an empty range. */
ct_tensor safetensors_rows(const input_file *file, const array_header *h, ct_range rows);

/* safetensors_write.c */

/* A file's contents, which are first listed and then written. Start with the context and the path,
 * and call safetensors_finish at the end, even on failure. Names are copied, and handles must last.
 */
typedef struct safetensors_writer {
    ct_context *ct;
    const char *path;
    buffer entries;
    json_t *metadata;
} safetensors_writer;

/* Writes the elements that a value stands for. */
typedef void element_writer(atomic_file *file, ct_value value);
/* The one for a tensor. */
void write_tensor(atomic_file *file, ct_tensor tensor);

void safetensors_add(safetensors_writer *w, const char *name, ct_tensor tensor);
/* For a tensor that is never in memory as a whole. */
void safetensors_add_stream(safetensors_writer *w, const char *name, ct_dtype dtype, ct_dims shape,
                            element_writer *write, ct_value value);
/* These add to the metadata. The second writes the JSON as text, and takes it over. NULL there
 * stands for JSON that could not be made. */
void safetensors_add_text(safetensors_writer *w, const char *key, const char *text);
void safetensors_add_json(safetensors_writer *w, const char *key, json_t *json);
/* Puts the value into the object under `key`, and takes it over. Either may be NULL, as above. */
void safetensors_put(const safetensors_writer *w, json_t *object, const char *key, json_t *value);
bool safetensors_finish(safetensors_writer *w);

#endif
