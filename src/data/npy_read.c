#include "npy.h"

#include <string.h>

enum { NEWEST_VERSION = 3, LONGEST_HEADER = 1 << 20 };

#define REFUSE(s, ...) fail_on_file((s)->ct, (s)->label, CT_ERROR_FILE, __VA_ARGS__)

bool npy_read_header(const byte_source *s, array_header *out) {
    struct {
        char magic[sizeof NPY_MAGIC - 1];
        uint8_t major, minor;
    } start = {0};
    size_t got = s->read(s, &start, sizeof start);
    if (memcmp(start.magic, NPY_MAGIC, got < sizeof start.magic ? got : sizeof start.magic) != 0)
        return REFUSE(s, "not a NumPy array: it does not start as one");
    uint32_t length = 0;
    size_t width = start.major > 1 ? sizeof(uint32_t) : sizeof(uint16_t);
    if (s->read(s, &length, width) < width)
        return REFUSE(s, "truncated: it ends before its header");
    if (!start.major || start.major > NEWEST_VERSION)
        return fail_on_file(s->ct, s->label, CT_ERROR_UNSUPPORTED,
                            "it has version %d.%d of NumPy's format, but Cotan reads 1 to %d",
                            start.major, start.minor, NEWEST_VERSION);
    if (length > LONGEST_HEADER)
        return fail_on_file(s->ct, s->label, CT_ERROR_LIMIT, "its header is longer than %d MiB",
                            LONGEST_HEADER >> 20);
    char *text = source_block(s, length, "header");
    bool ok = text && npy_parse_header(s->ct, s->label, text, out);
    ct_free(s->ct, text);
    out->start = sizeof start + width + length;
    return ok;
}

ct_tensor npy_read(const byte_source *s) {
    array_header header = {0};
    if (npy_read_header(s, &header) && header.characters)
        fail_on_file(s->ct, s->label, CT_ERROR_UNSUPPORTED,
                     "it holds strings, which Cotan lacks; save it as an array of numbers");
    return array_read(s, &header);
}

typedef struct cursor {
    input_file file;
    uint64_t at;
} cursor;

static size_t read_file(const byte_source *s, void *buffer, size_t size) {
    cursor *c = s->user;
    if (size > c->file.size - c->at) size = (size_t)(c->file.size - c->at);
    if (!input_read(&c->file, c->at, buffer, size)) return 0;
    c->at += size;
    return size;
}

ct_tensor ct_load_npy(ct_context *ct, const char *path) {
    if (!path) return ct_fail(ct, CT_ERROR_ARGUMENT, "load_npy: the path is NULL");
    cursor c = {.file = input_open(ct, path)};
    check_not_foreign(&c.file, "a NumPy array");
    ct_tensor x = npy_read(&(byte_source){ct, path, read_file, &c, c.file.size});
    input_close(&c.file);
    return x;
}
