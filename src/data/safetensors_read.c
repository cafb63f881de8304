/* Every size in the header is checked against the file's before anything is allocated for it. */
#include "array_file.h"
#include "json_file.h"
#include "safetensors.h"
#include "version.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

typedef struct entry {
    const char *name;
    ct_dtype dtype;
    int64_t rank, shape[CT_MAX_RANK];
    uint64_t begin, end; /* From the end of the header. */
} entry;

typedef struct reader {
    ct_context *ct;
    const char *path;
    input_file file;
    uint64_t unread; /* Bytes of the file. */
    json_t *header;
    entry *entries;
    size_t count;
} reader;

#define REFUSE(r, ...) fail_on_file((r)->ct, (r)->path, CT_ERROR_FILE, __VA_ARGS__)

static bool read_bytes(reader *r, void *bytes, size_t size) {
    r->unread -= size;
    return input_read(&r->file, r->file.size - r->unread - size, bytes, size);
}

static bool parse_header(reader *r, const char *text, size_t size) {
    json_error_t error = {0};
    r->header = parse_json(r->ct, text, size, JSON_REJECT_DUPLICATES, &error);
    if (!r->header)
        return REFUSE(r, "damaged, or not a safetensors file: byte %d of the header's JSON: %s",
                      error.position, error.text);
    return json_is_object(r->header) || REFUSE(r, "the header is not a JSON object");
}

/* Whoever asks for a checkpoint's tensors goes by their names. A file with no version is not one.
 */
static bool check_if_checkpoint(const reader *r) {
    const json_t *found = json_object_get(json_object_get(r->header, METADATA_KEY), CHECKPOINT_KEY);
    return !found || check_format_version(r->ct, r->path, "checkpoint", found, CHECKPOINT_VERSION);
}

static bool read_header(reader *r) {
    uint64_t size = 0;
    if (r->unread < sizeof size)
        return REFUSE(r, r->unread ? "truncated: it ends before its header" : "the file is empty");
    if (!read_bytes(r, &size, sizeof size)) return false;
    if (size > LARGEST_HEADER)
        return check_not_foreign(&r->file, "a safetensors file") &&
               REFUSE(
                   r,
                   "not a safetensors file: it does not start with a header's size, of at most %d",
                   LARGEST_HEADER);
    if (size > r->unread)
        return REFUSE(r,
                      "truncated, or not a safetensors file: it has %" PRIu64
                      " of its header's %" PRIu64 " bytes",
                      r->unread, size);
    char *text = ct_alloc(r->ct, size, 1);
    bool ok = text && read_bytes(r, text, size) && parse_header(r, text, size);
    ct_free(r->ct, text);
    return ok && check_if_checkpoint(r);
}

static bool read_dtype(const reader *r, entry *e, const char *name) {
    for (e->dtype = CT_BOOL; safetensors_dtype(e->dtype); e->dtype++)
        if (strcmp(safetensors_dtype(e->dtype), name) == 0) return true;
    return fail_on_file(r->ct, r->path, CT_ERROR_UNSUPPORTED,
                        "\"%s\" has the element type %s, which Cotan lacks", e->name, name);
}

/* The shape must fill the entry's bytes exactly. */
static bool read_shape(const reader *r, entry *e, const json_t *shape) {
    e->rank = (int64_t)json_array_size(shape);
    if (e->rank > CT_MAX_RANK)
        return fail_on_file(r->ct, r->path, CT_ERROR_LIMIT,
                            "\"%s\" has %" PRId64 " axes, but a tensor has at most %d", e->name,
                            e->rank, CT_MAX_RANK);
    size_t element = ct_dtype_size(e->dtype), bytes = element;
    for (int64_t i = 0; i < e->rank; i++) {
        const json_t *size = json_array_get(shape, (size_t)i);
        e->shape[i] = json_integer_value(size);
        if (!json_is_integer(size) || e->shape[i] < 0 ||
            !array_measure(element, e->shape, i + 1, &bytes))
            return REFUSE(r, "damaged: \"%s\" has an impossible size on axis %" PRId64, e->name, i);
    }
    return bytes == e->end - e->begin ||
           REFUSE(r, "damaged: \"%s\" has %" PRIu64 " bytes, but its type and shape need %zu",
                  e->name, e->end - e->begin, bytes);
}

static bool read_entry(reader *r, const char *name, json_t *fields) {
    const char *dtype = NULL;
    json_t *shape = NULL;
    json_int_t begin = 0, end = 0;
    json_error_t error;
    errno = 0;
    if (json_unpack_ex(fields, &error, 0, "{s:s, s:o, s:[II!]}", "dtype", &dtype, "shape", &shape,
                       "data_offsets", &begin, &end) != 0)
        return had_memory(r->ct) && REFUSE(r, "damaged: the entry of \"%s\": %s", name, error.text);
    if (!json_is_array(shape)) return REFUSE(r, "damaged: the shape of \"%s\" is not a list", name);
    if (begin < 0 || end < begin)
        return REFUSE(r, "damaged: \"%s\" has the offsets %lld to %lld", name, begin, end);
    entry *e = &r->entries[r->count++];
    *e = (entry){name, .begin = (uint64_t)begin, .end = (uint64_t)end};
    return read_dtype(r, e, dtype) && read_shape(r, e, shape);
}

static int by_place(const void *first, const void *second) {
    const entry *a = first, *b = second;
    if (a->begin != b->begin) return a->begin < b->begin ? -1 : 1;
    return (a->end > b->end) - (a->end < b->end);
}

/* The tensors must cover the rest of the file, each byte once. */
static bool check_places(const reader *r) {
    uint64_t end = 0;
    for (const entry *e = r->entries; e < r->entries + r->count; end = e++->end) {
        if (e->begin < end)
            return REFUSE(r, "damaged: \"%s\" overlaps \"%s\"", e->name, e[-1].name);
        if (e->begin > end) return REFUSE(r, "damaged: there is a gap before \"%s\"", e->name);
    }
    if (end > r->unread)
        return REFUSE(r, "truncated: it has %" PRIu64 " of its %" PRIu64 " bytes of elements",
                      r->unread, end);
    return end == r->unread ||
           REFUSE(r, "%" PRIu64 " trailing bytes after its tensors", r->unread - end);
}

static bool read_entries(reader *r) {
    r->entries = ct_alloc(r->ct, json_object_size(r->header), sizeof(entry));
    if (!r->entries) return false;
    const char *name;
    json_t *fields;
    json_object_foreach(r->header, name, fields) {
        if (strcmp(name, METADATA_KEY) != 0 && !read_entry(r, name, fields)) return false;
    }
    qsort(r->entries, r->count, sizeof(entry), by_place);
    return check_places(r);
}

bool safetensors_list(array_file *f, const input_file *file) {
    reader r = {f->ct, f->path, *file, .unread = file->size};
    if (!ct_failed(f->ct) && read_header(&r) && read_entries(&r))
        f->arrays = ct_alloc(f->ct, r.count, sizeof *f->arrays);
    for (; f->arrays && f->count < r.count; f->count++) {
        const entry *e = &r.entries[f->count];
        stored_array *a = &f->arrays[f->count];
        a->name = ct_alloc(f->ct, strlen(e->name) + 1, 1);
        if (a->name) memcpy(a->name, e->name, strlen(e->name) + 1);
        a->header =
            (array_header){e->dtype, .rank = e->rank, .start = file->size - r.unread + e->begin,
                           .bytes = e->end - e->begin};
        memcpy(a->header.shape, e->shape, sizeof e->shape);
        if (f->whole.bytes) a->elements = f->whole.bytes + a->header.start;
    }
    f->metadata = json_incref(json_object_get(r.header, METADATA_KEY));
    json_decref(r.header);
    ct_free(f->ct, r.entries);
    return !ct_failed(f->ct);
}

/* A dictionary in the making. */
typedef struct items {
    const char **keys;
    ct_value *values;
    size_t count;
} items;

static items new_items(ct_context *ct, size_t capacity) {
    return (items){(const char **)ct_alloc(ct, capacity, sizeof(char *)),
                   ct_alloc(ct, capacity, sizeof(ct_value)), 0};
}

static void add_item(items *all, const char *key, ct_value value) {
    all->keys[all->count] = key;
    all->values[all->count++] = value;
}

static ct_value finish_items(ct_context *ct, items all) {
    ct_value dict = ct_dict(ct, all.keys, all.values, all.count);
    ct_free(ct, (void *)all.keys);
    ct_free(ct, all.values);
    return dict;
}

static ct_value read_metadata(const array_file *f) {
    json_t *texts = f->metadata, *text;
    if (texts && !json_is_object(texts) && !json_is_null(texts))
        REFUSE(f, "damaged: the metadata is not a JSON object");
    items all = new_items(f->ct, json_object_size(texts));
    const char *key;
    json_object_foreach(texts, key, text) {
        if (!json_is_string(text)) REFUSE(f, "damaged: the metadata \"%s\" is not a string", key);
        if (ct_failed(f->ct)) break;
        add_item(&all, key,
                 ct_tensor_new(f->ct, CT_U8, CT_DIMS((int64_t)json_string_length(text)),
                               json_string_value(text)));
    }
    return finish_items(f->ct, all);
}

static ct_tensor read_elements(const input_file *file, uint64_t offset, ct_dtype dtype,
                               ct_dims shape) {
    size_t size = tensor_bytes(dtype, shape);
    void *data = ct_alloc(file->ct, size, 1);
    bool is_read = data && input_read(file, offset, data, size);
    ct_tensor tensor = ct_tensor_new(file->ct, dtype, shape, data);
    if (is_read && ct_failed(file->ct)) blame_file(file->ct, file->path);
    ct_free(file->ct, data);
    return tensor;
}

ct_tensor safetensors_rows(const input_file *file, const array_header *h, ct_range rows) {
    int64_t shape[CT_MAX_RANK];
    memcpy(shape, h->shape, sizeof shape);
    shape[0] = rows.stop - rows.start;
    size_t skipped = rows.start ? h->bytes / (size_t)h->shape[0] * (size_t)rows.start : 0;
    return read_elements(file, h->start + skipped, h->dtype, (ct_dims){shape, h->rank});
}

static ct_value read_tensors(const array_file *f, const input_file *file) {
    items all = new_items(f->ct, f->count);
    for (size_t i = 0; i < f->count && !ct_failed(f->ct); i++) {
        const array_header *h = &f->arrays[i].header;
        add_item(&all, f->arrays[i].name,
                 read_elements(file, h->start, h->dtype, (ct_dims){h->shape, h->rank}));
    }
    return finish_items(f->ct, all);
}

ct_value ct_load_safetensors(ct_context *ct, const char *path, ct_value *metadata) {
    if (!path) ct_fail(ct, CT_ERROR_ARGUMENT, "load_safetensors: the path is NULL");
    input_file file = input_open(ct, path);
    array_file f = {ct, path, .format = SAFETENSORS_FILE};
    ct_scope scope = ct_scope_open(ct);
    ct_value both = CT_NONE;
    if (safetensors_list(&f, &file)) {
        ct_value texts = read_metadata(&f);
        both = ct_pair(read_tensors(&f, &file), texts);
    }
    array_file_close(&f);
    input_close(&file);

    both = ct_scope_return(scope, both);
    if (metadata) *metadata = ct_at(both, 1);
    ct_value tensors = ct_at(both, 0);
    ct_drop(both);
    return tensors;
}
