/* The IDX format: two zero bytes, a type code, the rank, a 32-bit size for each axis, and then the
 * elements in row-major order. All numbers are big-endian. */
#include "stream.h"

#include <cotan/context.h>
#include <cotan/io.h>
#include <cotan/value.h>
#include <string.h>

enum { MAX_RANK = 8, FIRST_BUFFER = 1 << 16 };

typedef struct element_type {
    unsigned char code;
    ct_dtype dtype;
} element_type;

static const element_type element_types[] = {
    {0x08, CT_U8}, {0x09, CT_I8}, {0x0b, CT_I16}, {0x0c, CT_I32}, {0x0d, CT_F32}, {0x0e, CT_F64},
};

typedef struct reader {
    ct_context *ct;
    const char *path;
    stream *stream;
    element_type type;
    int rank;
    int64_t shape[MAX_RANK];
    size_t count;
} reader;

/* An error from the stream comes first, and so is the one that sticks. */
#define REFUSE(r, code, format, ...)                                                               \
    (ct_fail((r)->ct, code, "%s: " format, (r)->path, __VA_ARGS__), false)

static uint64_t big_endian(const unsigned char *bytes, size_t size) {
    uint64_t value = 0;
    for (size_t i = 0; i < size; i++) value = value << 8 | bytes[i];
    return value;
}

static bool read_magic(reader *r) {
    unsigned char magic[4] = {0};
    size_t got = stream_read(r->stream, magic, sizeof magic);
    if (got == 0) return REFUSE(r, CT_ERROR_FILE, "%s", "the file is empty");
    if (magic[0] != 0 || magic[1] != 0)
        return REFUSE(r, CT_ERROR_FILE, "not an IDX file: it starts with %02x %02x, not 00 00",
                      magic[0], magic[1]);
    if (got < sizeof magic)
        return REFUSE(r, CT_ERROR_FILE, "truncated: the header stops after %zu bytes", got);

    for (size_t i = 0; i < sizeof element_types / sizeof element_types[0]; i++)
        if (element_types[i].code == magic[2]) r->type = element_types[i];
    if (r->type.dtype == CT_NO_DTYPE)
        return REFUSE(r, CT_ERROR_FILE, "not an IDX file: there is no element type %02x", magic[2]);
    r->rank = magic[3];
    if (r->rank > MAX_RANK)
        return REFUSE(r, CT_ERROR_LIMIT, "%d dimensions are too many; a tensor has at most %d",
                      r->rank, MAX_RANK);
    return true;
}

/* An axis of size 0 does not excuse the others, whose strides must still fit. */
static bool read_shape(reader *r) {
    uint64_t room = PTRDIFF_MAX / ct_dtype_size(r->type.dtype);
    r->count = 1;
    for (int axis = 0; axis < r->rank; axis++) {
        unsigned char bytes[4];
        if (stream_read(r->stream, bytes, sizeof bytes) < sizeof bytes)
            return REFUSE(r, CT_ERROR_FILE, "truncated: the header has %d of its %d sizes", axis,
                          r->rank);
        size_t size = big_endian(bytes, sizeof bytes);
        if (size > room)
            return REFUSE(r, CT_ERROR_LIMIT, "the header's sizes overflow at axis %d, of size %zu",
                          axis, size);
        if (size > 0) room /= size;
        r->shape[axis] = (int64_t)size;
        r->count *= size;
    }
    return true;
}

/* The header may lie, so the buffer grows only as the bytes turn up. The caller frees `*data`. */
static bool read_elements(const reader *r, unsigned char **data) {
    size_t total = r->count * ct_dtype_size(r->type.dtype), have = 0;
    while (have < total) {
        size_t step = have ? have : FIRST_BUFFER;
        size_t capacity = step < total - have ? have + step : total;
        unsigned char *larger = ct_alloc(r->ct, capacity, 1);
        if (!larger) return false;
        if (have) memcpy(larger, *data, have);
        ct_free(r->ct, *data);
        *data = larger;
        have += stream_read(r->stream, larger + have, capacity - have);
        if (have < capacity)
            return REFUSE(r, CT_ERROR_FILE, "truncated: it has %zu of its %zu bytes of elements",
                          have, total);
    }
    unsigned char extra;
    if (stream_read(r->stream, &extra, 1) > 0)
        return REFUSE(r, CT_ERROR_FILE, "trailing bytes after the %zu elements in its header",
                      r->count);
    return !ct_failed(r->ct);
}

/* Puts the elements in the host's byte order first. */
static ct_tensor make_tensor(const reader *r, unsigned char *data) {
    size_t size = ct_dtype_size(r->type.dtype);
    for (size_t i = 0; data && size > 1 && i < r->count; i++) {
        unsigned char *element = data + i * size;
        uint64_t bits = big_endian(element, size);
        if (size == sizeof(uint16_t))
            memcpy(element, &(uint16_t){(uint16_t)bits}, size);
        else if (size == sizeof(uint32_t))
            memcpy(element, &(uint32_t){(uint32_t)bits}, size);
        else
            memcpy(element, &bits, size);
    }
    return ct_tensor_new(r->ct, r->type.dtype, (ct_dims){r->shape, r->rank}, data);
}

/* With an error pending, ct_fail only hands out poison. */
static ct_tensor poison(ct_context *ct) { return ct_fail(ct, CT_ERROR_INTERNAL, "load_idx"); }

ct_tensor ct_load_idx(ct_context *ct, const char *path) {
    if (ct_failed(ct)) return poison(ct);
    if (!path) return ct_fail(ct, CT_ERROR_ARGUMENT, "load_idx: the path is NULL");
    reader r = {.ct = ct, .path = path, .stream = stream_open(ct, path)};
    if (!r.stream) return poison(ct);
    unsigned char *data = NULL;
    bool read = read_magic(&r) && read_shape(&r) && read_elements(&r, &data);
    stream_close(r.stream);
    ct_tensor tensor = read ? make_tensor(&r, data) : poison(ct);
    ct_free(ct, data);
    return tensor;
}
