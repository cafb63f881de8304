#include "atomic_file.h"
#include "safetensors.h"

#include <stdlib.h>
#include <string.h>

enum { ALIGNMENT = 8 };

typedef struct entry {
    const char *name;
    ct_tensor tensor;
    size_t element_size, bytes;
} entry;

typedef struct writer {
    ct_context *ct;
    const char *path;
    entry *entries;
    size_t count;
} writer;

#define REFUSE(w, ...) fail_on_file((w)->ct, (w)->path, CT_ERROR_ARGUMENT, __VA_ARGS__)

/* Wide elements first, so that every tensor is aligned for a reader that maps the file. */
static int by_width(const void *first, const void *second) {
    const entry *a = first, *b = second;
    if (a->element_size != b->element_size) return a->element_size > b->element_size ? -1 : 1;
    return strcmp(a->name, b->name);
}

static bool is_tensor(ct_value x) {
    return ct_kind_of(x) == CT_KIND_TENSOR || ct_kind_of(x) == CT_KIND_VARIABLE;
}

static bool list_entries(writer *w, ct_value tensors) {
    w->count = ct_length(tensors);
    w->entries = ct_alloc(w->ct, w->count, sizeof(entry));
    if (!w->entries) return false;
    for (size_t i = 0; i < w->count; i++) {
        entry *e = &w->entries[i];
        *e = (entry){ct_key_at(tensors, i), .tensor = ct_at(tensors, i)};
        if (!is_tensor(e->tensor)) return REFUSE(w, "\"%s\" is not a tensor", e->name);
        if (strcmp(e->name, METADATA_KEY) == 0)
            return REFUSE(w, "the name \"%s\" is reserved", e->name);
        e->element_size = ct_dtype_size(ct_dtype_of(e->tensor));
        e->bytes = e->element_size * (size_t)ct_count(e->tensor);
    }
    qsort(w->entries, w->count, sizeof(entry), by_width);
    return true;
}

/* Takes over the value, which may be NULL. Jansson does not say which of its two faults it met. */
static void put(const writer *w, json_t *object, const char *key, json_t *value) {
    if (json_object_set_new(object, key, value) != 0)
        REFUSE(w, "cannot write \"%s\": it is not valid UTF-8, or memory is short", key);
}

static json_t *describe_text(const writer *w, const char *key, ct_value text) {
    if (!is_tensor(text) || ct_dtype_of(text) != CT_U8 || ct_shape(text).count != 1)
        REFUSE(w, "the metadata \"%s\" is not a u8 vector", key);
    size_t length = (size_t)ct_count(text);
    char *chars = ct_alloc(w->ct, length, 1);
    if (chars && ct_copy_to(text, chars, length) && memchr(chars, 0, length))
        REFUSE(w, "the metadata \"%s\" holds a zero byte", key);
    json_t *string = ct_failed(w->ct) ? NULL : json_stringn(chars, length);
    ct_free(w->ct, chars);
    return string;
}

static json_t *describe_metadata(const writer *w, ct_value metadata) {
    json_t *texts = json_object();
    for (size_t i = 0; i < ct_length(metadata); i++) {
        const char *key = ct_key_at(metadata, i);
        put(w, texts, key, describe_text(w, key, ct_at(metadata, i)));
    }
    return texts;
}

static json_t *describe_entry(const entry *e, size_t begin) {
    json_t *shape = json_array();
    ct_dims dims = ct_shape(e->tensor);
    for (int64_t i = 0; i < dims.count; i++) {
        if (json_array_append_new(shape, json_integer(dims.values[i])) == 0) continue;
        json_decref(shape);
        return NULL;
    }
    size_t end = begin + e->bytes;
    return json_pack("{s:s, s:o, s:[II]}", "dtype", safetensors_dtype(ct_dtype_of(e->tensor)),
                     "shape", shape, "data_offsets", (json_int_t)begin, (json_int_t)end);
}

/* The header's text, padded with spaces. The caller passes it to ct_free. */
static char *header_text(const writer *w, ct_value metadata, uint64_t *size) {
    json_t *header = json_object();
    if (metadata.context && ct_length(metadata))
        put(w, header, METADATA_KEY, describe_metadata(w, metadata));
    for (size_t i = 0, begin = 0; i < w->count; begin += w->entries[i++].bytes)
        put(w, header, w->entries[i].name, describe_entry(&w->entries[i], begin));

    size_t length = json_dumpb(header, NULL, 0, JSON_COMPACT);
    *size = (length + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    if (*size > LARGEST_HEADER)
        fail_on_file(w->ct, w->path, CT_ERROR_LIMIT, "its header would be over %d bytes",
                     LARGEST_HEADER);
    char *text = ct_alloc(w->ct, *size, 1);
    if (text &&
        (!length || json_dumpb(header, memset(text, ' ', *size), length, JSON_COMPACT) != length))
        fail_on_file(w->ct, w->path, CT_ERROR_MEMORY, "out of memory for its header");
    json_decref(header);
    return text;
}

static void write_file(const writer *w, ct_value metadata) {
    uint64_t size;
    char *header = header_text(w, metadata, &size);
    atomic_file file = atomic_open(w->ct, w->path);
    atomic_write(&file, &size, sizeof size);
    atomic_write(&file, header, size);
    ct_free(w->ct, header);
    for (const entry *e = w->entries; e < w->entries + w->count; e++) {
        void *data = ct_alloc(w->ct, e->bytes, 1);
        ct_copy_to(e->tensor, data, e->bytes);
        atomic_write(&file, data, e->bytes);
        ct_free(w->ct, data);
    }
    atomic_finish(&file);
}

bool ct_save_safetensors(const char *path, ct_value tensors, ct_value metadata) {
    ct_context *ct = tensors.context ? tensors.context : metadata.context;
    if (!path || ct_kind_of(tensors) != CT_KIND_DICT ||
        (metadata.context && (metadata.context != ct || ct_kind_of(metadata) != CT_KIND_DICT))) {
        ct_fail(ct, CT_ERROR_ARGUMENT,
                "save_safetensors: it takes a path, a dictionary of tensors, and a dictionary of "
                "texts or CT_NONE");
        return false;
    }
    writer w = {ct, .path = path};
    ct_scope scope = ct_scope_open(ct);
    if (list_entries(&w, tensors)) write_file(&w, metadata);
    ct_free(ct, w.entries);
    ct_scope_close(scope);
    return !ct_failed(ct);
}
