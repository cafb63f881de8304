/* The IDX format: two zero bytes, a type code, the rank, a 32-bit size for each axis, and then the
 * elements in row-major order. All numbers are big-endian. */
#include "array_file.h"
#include "stream.h"

#include <cotan/context.h>
#include <cotan/io.h>
#include <cotan/value.h>
#include <string.h>

enum { FIRST_BUFFER = 1 << 16 };

typedef struct element_type {
    unsigned char code;
    ct_dtype dtype;
} element_type;

static const element_type element_types[] = {
    {0x08, CT_U8}, {0x09, CT_I8}, {0x0b, CT_I16}, {0x0c, CT_I32}, {0x0d, CT_F32}, {0x0e, CT_F64},
};

/* An error from the stream comes first, and so is the one that sticks. */
#define REFUSE(r, code, format, ...)                                                               \
    (ct_fail((r)->ct, code, "%s: " format, (r)->label, __VA_ARGS__), false)

static uint64_t big_endian(const unsigned char *bytes, size_t size) {
    uint64_t value = 0;
    for (size_t i = 0; i < size; i++) value = value << 8 | bytes[i];
    return value;
}

static bool read_magic(const byte_source *r, array_header *h) {
    unsigned char magic[4] = {0};
    size_t got = r->read(r, magic, sizeof magic);
    if (got == 0) return REFUSE(r, CT_ERROR_FILE, "%s", "the file is empty");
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

/* An axis of size 0 does not excuse the others, whose strides must still fit. */
static bool read_shape(const byte_source *r, array_header *h) {
    uint64_t room = PTRDIFF_MAX / ct_dtype_size(h->dtype);
    h->bytes = ct_dtype_size(h->dtype);
    for (int axis = 0; axis < h->rank; axis++) {
        unsigned char bytes[4];
        if (r->read(r, bytes, sizeof bytes) < sizeof bytes)
            return REFUSE(r, CT_ERROR_FILE, "truncated: the header has %d of its %d sizes", axis,
                          (int)h->rank);
        size_t size = big_endian(bytes, sizeof bytes);
        if (size > room)
            return REFUSE(r, CT_ERROR_LIMIT, "the header's sizes overflow at axis %d, of size %zu",
                          axis, size);
        if (size > 0) room /= size;
        h->shape[axis] = (int64_t)size;
        h->bytes *= size;
    }
    return true;
}

bool idx_read_header(const byte_source *s, array_header *out) {
    *out = (array_header){.big_endian = true};
    if (!read_magic(s, out)) return false;
    out->start = sizeof(uint32_t) * (size_t)(1 + out->rank);
    return read_shape(s, out);
}

/* The header may lie, so the buffer grows only as the bytes turn up. The caller frees `*data`. */
static bool read_elements(const byte_source *r, const array_header *h, unsigned char **data) {
    size_t total = h->bytes, have = 0;
    while (have < total) {
        size_t step = have ? have : FIRST_BUFFER;
        size_t capacity = step < total - have ? have + step : total;
        unsigned char *larger = ct_alloc(r->ct, capacity, 1);
        if (!larger) return false;
        if (have) memcpy(larger, *data, have);
        ct_free(r->ct, *data);
        *data = larger;
        have += r->read(r, larger + have, capacity - have);
        if (have < capacity)
            return REFUSE(r, CT_ERROR_FILE, "truncated: it has %zu of its %zu bytes of elements",
                          have, total);
    }
    unsigned char extra;
    if (r->read(r, &extra, 1) > 0)
        return REFUSE(r, CT_ERROR_FILE, "trailing bytes after the %zu elements in its header",
                      total / ct_dtype_size(h->dtype));
    return !ct_failed(r->ct);
}

/* Puts the elements in the host's byte order first. */
static ct_tensor make_tensor(ct_context *ct, const array_header *h, unsigned char *data) {
    size_t size = ct_dtype_size(h->dtype);
    for (size_t i = 0; data && size > 1 && i < h->bytes / size; i++) {
        unsigned char *element = data + i * size;
        uint64_t bits = big_endian(element, size);
        if (size == sizeof(uint16_t))
            memcpy(element, &(uint16_t){(uint16_t)bits}, size);
        else if (size == sizeof(uint32_t))
            memcpy(element, &(uint32_t){(uint32_t)bits}, size);
        else
            memcpy(element, &bits, size);
    }
    return ct_tensor_new(ct, h->dtype, (ct_dims){h->shape, h->rank}, data);
}

/* With an error pending, ct_fail only hands out poison. */
static ct_tensor poison(ct_context *ct) { return ct_fail(ct, CT_ERROR_INTERNAL, "load_idx"); }

ct_tensor ct_load_idx(ct_context *ct, const char *path) {
    if (ct_failed(ct)) return poison(ct);
    if (!path) return ct_fail(ct, CT_ERROR_ARGUMENT, "load_idx: the path is NULL");
    byte_source s = {ct, path, read_from_stream, .user = stream_open(ct, path)};
    if (!s.user) return poison(ct);
    array_header header;
    unsigned char *data = NULL;
    bool read = idx_read_header(&s, &header) && stream_expect(s.user, header.bytes) &&
                read_elements(&s, &header, &data);
    stream_close(s.user);
    ct_tensor tensor = read ? make_tensor(ct, &header, data) : poison(ct);
    ct_free(ct, data);
    return tensor;
}
