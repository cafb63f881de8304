/* The safetensors format: the header's size in 8 bytes, the header, and the tensors' elements in
 * row-major order, with no gaps. The header is a JSON object that gives each tensor's "dtype",
 * "shape" and "data_offsets", and may hold an object of strings. Numbers are little-endian. */
#ifndef COTAN_DATA_SAFETENSORS_H
#define COTAN_DATA_SAFETENSORS_H

#include "errors.h"
#include "input_file.h"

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

#endif
