/* A regular file, open for reading at any offset. Failures become the context's error, with the
 * path first, and while one is pending nothing is read. */
#ifndef COTAN_DATA_INPUT_FILE_H
#define COTAN_DATA_INPUT_FILE_H

#include <cotan/types.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__,
               "numbers are read and written as they lie");

typedef struct input_file {
    ct_context *ct;
    const char *path; /* Borrowed. */
    int descriptor;   /* Or -1. */
    uint64_t size;
    uint64_t stamp; /* Differs once the file has been changed or replaced. */
} input_file;

/* Call input_close afterwards, even on failure. */
input_file input_open(ct_context *ct, const char *path);
void input_close(const input_file *f);
bool input_read(const input_file *f, uint64_t offset, void *buffer, size_t size);

/* A signature's offset, bytes and length. */
#define MAGIC(offset, bytes) (offset), (bytes), sizeof(bytes) - 1
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define LFS_POINTER "version https://git-lfs"

/* foreign.c: for a file that is not `wanted`, such as "an ONNX model". If it is empty, or its start
 * shows what else it is, this fails and says so. Otherwise it returns true. */
bool check_not_foreign(const input_file *f, const char *wanted);
/* The same, but text passes, unless it is a web page or a Git LFS pointer. So do gzipped files. */
bool check_may_be_text(const input_file *f, const char *wanted);

#endif
