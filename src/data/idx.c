/* The IDX format: two zero bytes, a type code, the rank, a 32-bit size for each axis, and then the
 * elements in row-major order. All numbers are big-endian. */
#include "array_file.h"
#include "errors.h"
#include "stream.h"

#include <cotan/context.h>
#include <cotan/io.h>
#include <cotan/value.h>
#include <inttypes.h>

typedef struct element_type {
    unsigned char code;
    ct_dtype dtype;
} element_type;

static const element_type element_types[] = {
    {0x08, CT_U8}, {0x09, CT_I8}, {0x0b, CT_I16}, {0x0c, CT_I32}, {0x0d, CT_F32}, {0x0e, CT_F64},
};

/* An error from the stream comes first, and so is the one that sticks. */
#define REFUSE(r, ...) fail_on_file((r)->ct, (r)->label, __VA_ARGS__)

static bool read_magic(const byte_source *r, array_header *h) {
    unsigned char magic[4] = {0};
    size_t got = r->read(r, magic, sizeof magic);
    if (got == 0) return REFUSE(r, CT_ERROR_FILE, "the file is empty");
    if (magic[0] != 0 || magic[1] != 0)
        return REFUSE(r, CT_ERROR_FILE, "not an IDX file: it starts with %02x %02x, not 00 00",
                      magic[0], magic[1]);
    if (got < sizeof magic)
        return REFUSE(r, CT_ERROR_FILE, "truncated: the header stops after %zu bytes", got);

    for (size_t i = 0; i < sizeof element_types / sizeof element_types[0]; i++)
        if (element_types[i].code == magic[2]) h->dtype = element_types[i].dtype;
    if (h->dtype == CT_NO_DTYPE)
        return REFUSE(r, CT_ERROR_FILE, "not an IDX file: there is no element type %02x", magic[2]);
    h->rank = magic[3];
    if (h->rank > CT_MAX_RANK)
        return REFUSE(r, CT_ERROR_LIMIT, "%d dimensions are too many; a tensor has at most %d",
                      magic[3], CT_MAX_RANK);
    return true;
}

static bool read_shape(const byte_source *r, array_header *h) {
    size_t element = h->bytes = ct_dtype_size(h->dtype);
    for (int axis = 0; axis < h->rank; axis++) {
        uint32_t size;
        if (r->read(r, &size, sizeof size) < sizeof size)
            return REFUSE(r, CT_ERROR_FILE, "truncated: the header has %d of its %d sizes", axis,
                          (int)h->rank);
        h->shape[axis] = __builtin_bswap32(size);
        if (!array_measure(element, h->shape, axis + 1, &h->bytes))
            return REFUSE(r, CT_ERROR_LIMIT,
                          "the header's sizes overflow at axis %d, of size %" PRId64, axis,
                          h->shape[axis]);
    }
    return true;
}

bool idx_read_header(const byte_source *s, array_header *out) {
    *out = (array_header){.big_endian = true};
    if (!read_magic(s, out)) return false;
    out->start = sizeof(uint32_t) * (size_t)(1 + out->rank);
    return read_shape(s, out);
}

ct_tensor ct_load_idx(ct_context *ct, const char *path) {
    if (!path) return ct_fail(ct, CT_ERROR_ARGUMENT, "load_idx: the path is NULL");
    stream *bytes = ct_failed(ct) ? NULL : stream_open(ct, path);
    byte_source s = {ct, path, read_from_stream, .user = bytes};
    array_header header = {0};
    if (bytes && idx_read_header(&s, &header)) stream_expect(bytes, header.bytes);
    ct_tensor x = array_read(&s, &header);
    if (bytes) stream_close(bytes);
    return x;
}
