#include "json_file.h"
#include "safetensors.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { ALIGNMENT = 8 };

typedef struct entry {
    char *name;
    ct_dtype dtype;
    int64_t rank, shape[CT_MAX_RANK];
    size_t bytes;
    element_writer *write;
    ct_value value;
} entry;

#define REFUSE(w, ...) fail_on_file((w)->ct, (w)->path, CT_ERROR_ARGUMENT, __VA_ARGS__)

static bool is_tensor(ct_value x) {
    return ct_kind_of(x) == CT_KIND_TENSOR || ct_kind_of(x) == CT_KIND_VARIABLE;
}

void write_tensor(atomic_file *file, ct_tensor tensor) {
    size_t bytes = tensor_bytes(ct_dtype_of(tensor), ct_shape(tensor));
    void *data = ct_alloc(file->ct, bytes, 1);
    ct_copy_to(tensor, data, bytes);
    atomic_write(file, data, bytes);
    ct_free(file->ct, data);
}

void safetensors_add_stream(safetensors_writer *w, const char *name, ct_dtype dtype, ct_dims shape,
                            element_writer *write, ct_value value) {
    if (ct_failed(w->ct)) return;
    if (strcmp(name, METADATA_KEY) == 0) REFUSE(w, "the name \"%s\" is reserved", name);
    entry e = {ct_alloc(w->ct, strlen(name) + 1, 1), dtype, shape.count,
               .bytes = tensor_bytes(dtype, shape),  write, value};
    if (!e.name) return;
    memcpy(e.name, name, strlen(name) + 1);
    for (int64_t i = 0; i < shape.count; i++) e.shape[i] = shape.values[i];
    if (!buffer_append(w->ct, &w->entries, &e, sizeof e)) ct_free(w->ct, e.name);
}

void safetensors_add(safetensors_writer *w, const char *name, ct_tensor tensor) {
    if (!is_tensor(tensor)) REFUSE(w, "\"%s\" is not a tensor", name);
    safetensors_add_stream(w, name, ct_dtype_of(tensor), ct_shape(tensor), write_tensor, tensor);
}

static void refuse_text(const safetensors_writer *w, const char *key) {
    REFUSE(w, "cannot write \"%s\": it is not valid UTF-8", key);
}

void safetensors_put(const safetensors_writer *w, json_t *object, const char *key, json_t *value) {
    errno = object && value ? 0 : ENOMEM;
    if (json_object_set_new(object, key, value) != 0 && had_memory(w->ct)) refuse_text(w, key);
}

void safetensors_add_text(safetensors_writer *w, const char *key, const char *text) {
    json_t *string = json_of_text(w->ct, text, strlen(text));
    if (!string) refuse_text(w, key);
    if (!w->metadata) w->metadata = json_object();
    safetensors_put(w, w->metadata, key, string);
}

void safetensors_add_json(safetensors_writer *w, const char *key, json_t *json) {
    char *text = print_json_text(w->ct, json, JSON_COMPACT);
    if (text) safetensors_add_text(w, key, text);
    ct_free(w->ct, text);
    json_decref(json);
}

/* Wide elements first, so that every tensor is aligned for a reader that maps the file. */
static int by_width(const void *first, const void *second) {
    const entry *a = first, *b = second;
    size_t a_size = ct_dtype_size(a->dtype), b_size = ct_dtype_size(b->dtype);
    if (a_size != b_size) return a_size > b_size ? -1 : 1;
    return strcmp(a->name, b->name);
}

static json_t *describe_entry(const entry *e, size_t begin) {
    size_t end = begin + e->bytes;
    return json_pack("{s:s, s:o, s:[II]}", "dtype", safetensors_dtype(e->dtype), "shape",
                     json_of_dims((ct_dims){e->shape, e->rank}), "data_offsets", (json_int_t)begin,
                     (json_int_t)end);
}

/* The header's text, padded with spaces. The caller passes it to ct_free. */
static char *header_text(const safetensors_writer *w, const entry *entries, size_t count,
                         uint64_t *size) {
    json_t *header = json_object();
    if (w->metadata) safetensors_put(w, header, METADATA_KEY, json_incref(w->metadata));
    for (size_t i = 0, begin = 0; i < count; begin += entries[i++].bytes)
        safetensors_put(w, header, entries[i].name, describe_entry(&entries[i], begin));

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

/* A file whose header is wrong must not take the place of a good one. */
static void write_entry(atomic_file *file, const entry *e) {
    uint64_t end = atomic_size(file) + e->bytes;
    e->write(file, e->value);
    if (atomic_size(file) != end)
        fail_on_file(file->ct, file->path, CT_ERROR_INTERNAL,
                     "\"%s\" did not give the %zu bytes of its shape", e->name, e->bytes);
}

static void write_file(const safetensors_writer *w, entry *entries, size_t count) {
    if (count) qsort(entries, count, sizeof *entries, by_width);
    uint64_t size;
    char *header = header_text(w, entries, count, &size);
    atomic_file file = atomic_open(w->ct, w->path);
    atomic_write(&file, &size, sizeof size);
    atomic_write(&file, header, size);
    ct_free(w->ct, header);
    for (size_t i = 0; i < count && !ct_failed(w->ct); i++) write_entry(&file, &entries[i]);
    atomic_finish(&file);
}

bool safetensors_finish(safetensors_writer *w) {
    entry *entries = w->entries.data;
    size_t count = w->entries.size / sizeof *entries;
    if (!ct_failed(w->ct)) write_file(w, entries, count);
    for (size_t i = 0; i < count; i++) ct_free(w->ct, entries[i].name);
    ct_free(w->ct, entries);
    json_decref(w->metadata);
    return !ct_failed(w->ct);
}

static void add_text_tensor(safetensors_writer *w, const char *key, ct_value text) {
    if (!is_tensor(text) || ct_dtype_of(text) != CT_U8 || ct_shape(text).count != 1)
        REFUSE(w, "the metadata \"%s\" is not a u8 vector", key);
    size_t length = (size_t)ct_count(text);
    char *chars = ct_alloc(w->ct, length + 1, 1);
    if (chars && ct_copy_to(text, chars, length) && strlen(chars) < length)
        REFUSE(w, "the metadata \"%s\" holds a zero byte", key);
    if (chars && !ct_failed(w->ct)) safetensors_add_text(w, key, chars);
    ct_free(w->ct, chars);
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
    safetensors_writer w = {ct, .path = path};
    ct_scope scope = ct_scope_open(ct);
    for (size_t i = 0; i < ct_length(tensors); i++)
        safetensors_add(&w, ct_dict_key(tensors, i), ct_at(tensors, i));
    for (size_t i = 0; metadata.context && i < ct_length(metadata); i++)
        add_text_tensor(&w, ct_dict_key(metadata, i), ct_at(metadata, i));
    safetensors_finish(&w);
    ct_scope_close(scope);
    return !ct_failed(ct);
}
