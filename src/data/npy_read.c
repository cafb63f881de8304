#include "npy.h"

#include <string.h>

enum { NEWEST_VERSION = 3, GROWTH = 8, LONGEST_HEADER = 1 << 20 };

#define REFUSE(s, ...) fail_on_file((s)->ct, (s)->label, CT_ERROR_FILE, __VA_ARGS__)

/* `size` bytes and a zero, for ct_free, or NULL. A header's claim is not trusted with memory. */
static char *read_block(const byte_source *s, size_t size, const char *what) {
    char *block = NULL;
    size_t done = 0;
    for (size_t room = s->file_size + 1;; room *= GROWTH) {
        if (room > size) room = size;
        char *larger = ct_alloc(s->ct, room + 1, 1);
        if (larger && block) memcpy(larger, block, done);
        ct_free(s->ct, block);
        block = larger;
        if (block) done += s->read(s, block + done, room - done);
        if (done < room || done == size) break;
    }
    if (done < size)
        REFUSE(s, "truncated: it has %zu of the %zu bytes of its %s", done, size, what);
    if (!ct_failed(s->ct)) return block;
    ct_free(s->ct, block);
    return NULL;
}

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
    char *text = read_block(s, length, "header");
    bool ok = text && npy_parse_header(s->ct, s->label, text, out);
    ct_free(s->ct, text);
    out->start = sizeof start + width + length;
    return ok;
}

static void swap_bytes(char *elements, size_t bytes, size_t size) {
    for (char *element = elements; element < elements + bytes; element += size) {
        for (char *low = element, *high = element + size - 1; low < high; low++, high--) {
            char byte = *low;
            *low = *high, *high = byte;
        }
    }
}

/* Takes over the elements. In Fortran order, they are those of the transpose. */
static ct_tensor make_tensor(ct_context *ct, const array_header *h, char *elements) {
    if (h->big_endian) swap_bytes(elements, h->bytes, ct_dtype_size(h->dtype));
    for (size_t i = 0; h->dtype == CT_BOOL && i < h->bytes; i++) elements[i] = (char)!!elements[i];
    int64_t order[CT_MAX_RANK], shape[CT_MAX_RANK];
    for (int64_t i = 0; i < h->rank; i++) {
        order[i] = h->fortran_order ? h->rank - 1 - i : i;
        shape[i] = h->shape[order[i]];
    }
    ct_scope scope = ct_scope_open(ct);
    ct_tensor x = ct_tensor_new(ct, h->dtype, (ct_dims){shape, h->rank}, elements);
    ct_free(ct, elements);
    return ct_scope_return(scope,
                           h->fortran_order ? ct_transpose(x, (ct_dims){order, h->rank}) : x);
}

ct_tensor npy_read(const byte_source *s) {
    array_header header = {0};
    if (npy_read_header(s, &header) && header.characters)
        fail_on_file(s->ct, s->label, CT_ERROR_UNSUPPORTED,
                     "it holds strings, which Cotan lacks; save it as an array of numbers");
    char *elements = ct_failed(s->ct) ? NULL : read_block(s, header.bytes, "elements");
    /* An archive's checksum is verified only at the end. */
    if (elements && s->read(s, &(char){0}, 1))
        REFUSE(s, "there are trailing bytes after its elements");
    if (!elements || ct_failed(s->ct)) {
        ct_free(s->ct, elements);
        return ct_fail(s->ct, CT_ERROR_FILE, "%s: cannot read it", s->label);
    }
    ct_tensor x = make_tensor(s->ct, &header, elements);
    if (ct_failed(s->ct)) blame_file(s->ct, s->label);
    return x;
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
