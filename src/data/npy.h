/* NumPy's format for one array: a magic string, a version, the header's length, the header, and the
 * elements. The header is a Python dictionary: {'descr': '<f4', 'fortran_order': False, 'shape':
 * (2, 3), }. An .npz file is a zip archive that holds each array as NAME.npy. */
#ifndef COTAN_DATA_NPY_H
#define COTAN_DATA_NPY_H

#include "array_file.h"
#include "errors.h"

#include <cotan/cotan.h>
#include <cotan/io.h>

#define NPY_MAGIC "\x93NUMPY"
#define NPY_SUFFIX ".npy"
enum { NPY_HEADER_ROOM = 256 };

/* npy_header.c. `label` starts each error. */
bool npy_parse_header(ct_context *ct, const char *label, const char *text, array_header *out);
/* All that comes before the elements. Returns its size. */
size_t npy_format_header(ct_dtype dtype, ct_dims shape, char out[NPY_HEADER_ROOM]);

/* npy_read.c: reads the source to its end. */
ct_tensor npy_read(const byte_source *s);

#endif
