#include "array_file.h"

#include "npy.h"
#include "stream.h"

#include <jansson.h>
#include <string.h>
#include <zip.h>

enum { SIGNATURE_SIZE = 16, CHUNK = 1 << 16 };

static bool has(const char *start, size_t size, size_t at, const char *bytes, size_t count) {
    return at + count <= size && memcmp(start + at, bytes, count) == 0;
}

array_format array_format_of(const char *start, size_t size) {
    if (has(start, size, 0, NPY_MAGIC, strlen(NPY_MAGIC))) return NPY_FILE;
    if (has(start, size, 0, "PK\3\4", 4) || has(start, size, 0, "PK\5\6", 4)) return NPZ_FILE;
    if (has(start, size, 4, "\0\0\0\0{", 5)) return SAFETENSORS_FILE;
    /* Text in UTF-32 may start with two zeros as well. */
    if (size > 2 && has(start, size, 0, "\0\0", 2) && start[2] >= 0x08 && start[2] <= 0x0e)
        return IDX_FILE;
    return NO_ARRAYS;
}

const char *array_label(const char *path, const char *name, char label[LONGEST_ARRAY_LABEL]) {
    if (name)
        snprintf(label, LONGEST_ARRAY_LABEL, "%s: \"%s\"", path, name);
    else
        snprintf(label, LONGEST_ARRAY_LABEL, "%s", path);
    return label;
}

bool array_measure(size_t element, const int64_t *shape, int64_t rank, size_t *bytes) {
    int64_t extent = (int64_t)element;
    *bytes = element;
    for (int64_t i = 0; i < rank; i++) {
        if (shape[i] && __builtin_mul_overflow(extent, shape[i], &extent)) return false;
        *bytes *= (size_t)shape[i];
    }
    return true;
}

static bool take_elements(stored_array *a, ct_context *ct, const char *label, mapping elements) {
    if (elements.size < a->header.bytes)
        return fail_on_file(ct, label, CT_ERROR_FILE,
                            "truncated: it has %zu of the %zu bytes of its elements", elements.size,
                            a->header.bytes);
    if (elements.size > a->header.bytes)
        return fail_on_file(ct, label, CT_ERROR_FILE,
                            "there are trailing bytes after its elements");
    a->elements = elements.bytes;
    return !ct_failed(ct);
}

bool array_place(stored_array *a, ct_context *ct, const char *label, mapping block) {
    size_t start = a->header.start;
    mapping rest = {0};
    if (start < block.size) rest = (mapping){block.bytes + start, block.size - start};
    return take_elements(a, ct, label, rest);
}

bool array_unpack(stored_array *a, const byte_source *s) {
    spool copy = spool_open(s->ct, s->label);
    char *chunk = ct_alloc(s->ct, CHUNK, 1);
    for (size_t got = CHUNK; chunk && got == CHUNK && copy.size <= a->header.bytes;) {
        got = s->read(s, chunk, CHUNK);
        if (!spool_write(&copy, chunk, got)) break;
    }
    ct_free(s->ct, chunk);
    a->unpacked = spool_finish(&copy);
    return take_elements(a, s->ct, s->label, a->unpacked);
}

static bool read_bare(array_file *f, bool is_gzipped) {
    f->arrays = ct_alloc(f->ct, 1, sizeof *f->arrays);
    stream *bytes = f->arrays ? stream_open(f->ct, f->path) : NULL;
    if (!bytes) return false;
    f->count = 1;
    byte_source s = {f->ct, f->path, read_from_stream, bytes, f->whole.size};
    bool ok = (f->format == NPY_FILE ? npy_read_header : idx_read_header)(&s, &f->arrays->header) &&
              stream_expect(bytes, f->arrays->header.bytes) &&
              (is_gzipped ? array_unpack(f->arrays, &s)
                          : array_place(f->arrays, f->ct, f->path, f->whole));
    stream_close(bytes);
    return ok;
}

size_t read_from_stream(const byte_source *s, void *buffer, size_t size) {
    return stream_read(s->user, buffer, size);
}

bool array_file_open(array_file *f, ct_context *ct, const char *path) {
    *f = (array_file){ct, .path = path};
    input_file file = input_open(ct, path);
    f->whole = map_file(&file);
    char start[SIGNATURE_SIZE];
    f->format = array_format_of(start, stream_peek(ct, path, start, sizeof start));
    bool is_gzipped = array_format_of(f->whole.bytes, f->whole.size) != f->format;
    if (is_gzipped && f->format != NPY_FILE && f->format != IDX_FILE) f->format = NO_ARRAYS;
    if (!f->format && check_not_foreign(&file, "a file of arrays"))
        fail_on_file(ct, path, CT_ERROR_FILE, "not an .npy, .npz, safetensors or IDX file");
    if (!ct_failed(ct) && f->format == SAFETENSORS_FILE) safetensors_list(f, &file);
    if (f->format == NPZ_FILE) npz_list(f, &file);
    if (!f->archive) input_close(&file);
    if (f->format != NPY_FILE && f->format != IDX_FILE) return !ct_failed(ct);
    return !ct_failed(ct) && read_bare(f, is_gzipped);
}

bool array_locate(const array_file *f, stored_array *a) {
    return a->elements || !f->archive || npz_locate(f, a);
}

void array_file_close(array_file *f) {
    if (!f->ct) return;
    for (size_t i = 0; i < f->count; i++) {
        ct_free(f->ct, f->arrays[i].name);
        unmap(f->arrays[i].unpacked);
    }
    ct_free(f->ct, f->arrays);
    if (f->archive) {
        zip_discard(f->archive);
        input_close(&f->archive_file);
    }
    json_decref(f->metadata);
    unmap(f->whole);
}
