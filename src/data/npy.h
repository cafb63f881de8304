/* NumPy's format for one array: a magic string, a version, the header's length, the header, and the
 * elements. The header is a Python dictionary: {'descr': '<f4', 'fortran_order': False, 'shape':
 * (2, 3), }. An .npz file is a zip archive that holds each array as NAME.npy. */
#ifndef COTAN_DATA_NPY_H
#define COTAN_DATA_NPY_H

#include "errors.h"
#include "input_file.h"

#include <cotan/cotan.h>
#include <cotan/io.h>

#define NPY_MAGIC "\x93NUMPY"
#define NPY_SUFFIX ".npy"
enum { NPY_MAX_RANK = 8, NPY_HEADER_ROOM = 256 };

typedef struct npy_header {
    ct_dtype dtype;
    bool big_endian, fortran_order;
    int64_t rank, shape[NPY_MAX_RANK];
    size_t bytes; /* Of the elements. */
} npy_header;

/* npy_header.c. `label` starts each error. */
bool npy_parse_header(ct_context *ct, const char *label, const char *text, npy_header *out);
/* All that comes before the elements. Returns its size. */
size_t npy_format_header(ct_dtype dtype, ct_dims shape, char out[NPY_HEADER_ROOM]);

/* npy_read.c */

typedef struct npy_source {
    ct_context *ct;
    const char *label;
    /* Gives fewer bytes only at the end, or on failure. */
    size_t (*read)(const struct npy_source *s, void *buffer, size_t size);
    void *user;
    /* Memory beyond the file's own size is taken only as the bytes arrive. */
    uint64_t file_size;
} npy_source;

/* Reads the source to its end. */
ct_tensor npy_read(const npy_source *s);

#endif
