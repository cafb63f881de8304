/* The arrays of a file, left where they lie. One that is compressed is unpacked into a spool when
 * it is first asked for. Failures become the context's error, with the path first. */
#ifndef COTAN_DATA_ARRAY_FILE_H
#define COTAN_DATA_ARRAY_FILE_H

#include "mapping.h"

#include <cotan/value.h>

enum { LONGEST_ARRAY_LABEL = 512 };

typedef struct array_header {
    ct_dtype dtype;
    /* Unless 0, an element is a string of so many bytes or code points, filled up with zeros. */
    int64_t characters;
    bool big_endian, fortran_order;
    int64_t rank, shape[CT_MAX_RANK];
    size_t start, bytes; /* Of the elements. */
} array_header;

typedef struct byte_source {
    ct_context *ct;
    const char *label; /* It starts each error. */
    /* Gives fewer bytes only at the end, or on failure. */
    size_t (*read)(const struct byte_source *s, void *buffer, size_t size);
    void *user;
    /* Memory beyond the file's own size is taken only as the bytes arrive. */
    uint64_t file_size;
} byte_source;

typedef enum array_format {
    NO_ARRAYS,
    NPY_FILE,
    IDX_FILE,
    NPZ_FILE,
    SAFETENSORS_FILE
} array_format;

typedef struct stored_array {
    char *name;           /* NULL if the format has just one array. */
    array_header header;  /* With no type if Cotan lacks it. */
    size_t member;        /* Of an archive. */
    const char *elements; /* After array_locate. They may be misaligned. */
    mapping unpacked;
} stored_array;

typedef struct array_file {
    ct_context *ct;
    const char *path; /* Borrowed. */
    array_format format;
    stored_array *arrays;
    size_t count;
    mapping whole;
    struct zip *archive;
    input_file archive_file; /* Open if there is an archive. */
    struct json_t *metadata; /* Of a safetensors file, unchecked. It may be NULL. */
} array_file;

/* By its first bytes, unpacked if it is gzipped. Any zip archive passes for an .npz file. */
array_format array_format_of(const char *start, size_t size);
/* Call array_file_close afterwards, even on failure. It takes a zeroed one too. */
bool array_file_open(array_file *f, ct_context *ct, const char *path);
void array_file_close(array_file *f);
bool array_locate(const array_file *f, stored_array *a);
/* The path, and the name unless that is NULL. */
const char *array_label(const char *path, const char *name, char label[LONGEST_ARRAY_LABEL]);

/* For the formats' own files. */

/* The bytes of so many elements of this size, unless they overflow. An axis of size 0 does not
 * excuse the others, whose strides must still fit. */
bool array_measure(size_t element, const int64_t *shape, int64_t rank, size_t *bytes);

/* These set an array's elements, which must fill the rest of the source or of the block. */
bool array_unpack(stored_array *a, const byte_source *s);
bool array_place(stored_array *a, ct_context *ct, const char *label, mapping block);

/* For a byte_source whose `user` is a stream. */
size_t read_from_stream(const byte_source *s, void *buffer, size_t size);

/* array_read.c */

/* `size` bytes and a zero, for ct_free, or NULL. A header's claim is not trusted with memory. */
char *source_block(const byte_source *s, size_t size, const char *what);
/* The elements must fill the rest of the source. With an error pending, it gives poison. */
ct_tensor array_read(const byte_source *s, const array_header *h);

/* npy_read.c and idx.c */
bool npy_read_header(const byte_source *s, array_header *out);
bool idx_read_header(const byte_source *s, array_header *out);
/* safetensors_read.c. The arrays have `elements` only if `f` has the file mapped. */
bool safetensors_list(array_file *f, const input_file *file);
/* npz_read.c. If the first gives `f` an archive, it takes over the file. */
bool npz_list(array_file *f, const input_file *file);
bool npz_locate(const array_file *f, stored_array *a);

#endif
