/* Reads an array from a source of bytes into a tensor. */
#include "array_file.h"
#include "errors.h"

#include <cotan/cotan.h>
#include <string.h>

enum { GROWTH = 8 };

#define REFUSE(s, ...) fail_on_file((s)->ct, (s)->label, CT_ERROR_FILE, __VA_ARGS__)

char *source_block(const byte_source *s, size_t size, const char *what) {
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

ct_tensor array_read(const byte_source *s, const array_header *h) {
    char *elements = ct_failed(s->ct) ? NULL : source_block(s, h->bytes, "elements");
    /* A checksum is verified only at the end. */
    if (elements && s->read(s, &(char){0}, 1))
        REFUSE(s, "there are trailing bytes after its elements");
    if (!elements || ct_failed(s->ct)) {
        ct_free(s->ct, elements);
        return ct_fail(s->ct, CT_ERROR_FILE, "%s: cannot read it", s->label);
    }
    ct_tensor x = make_tensor(s->ct, h, elements);
    if (ct_failed(s->ct)) blame_file(s->ct, s->label);
    return x;
}
