/* Reads the elements that are not in a tensor's message: those that parsing left in the model's
 * file, and external data.
 *
 * A model must not be able to read any file that it likes. So once all links are followed, its data
 * must lie under the folder that it was opened in, or under the one that it is really in. The
 * second is for caches such as Hugging Face's, which link model and data into one folder of blobs.
 */
#define _XOPEN_SOURCE 700 /* NOLINT(cert-dcl37-c): for realpath. */

#include "data/buffer.h"
#include "onnx/file.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

bool onnx_is_outside(const Onnx__Tensor *t) {
    return t->has_raw_offset || t->data_location == LOCATION_EXTERNAL;
}

static const char *find_entry(const Onnx__Tensor *t, const char *key) {
    for (size_t i = t->n_external_data; i-- > 0;)
        if (strcmp(t->external_data[i]->key, key) == 0) return t->external_data[i]->value;
    return NULL;
}

/* Leaves `number` as it is if there is no such entry. */
static bool read_number(const onnx_model *m, const Onnx__Tensor *t, const char *key,
                        uint64_t *number) {
    const char *text = find_entry(t, key);
    if (!text) return true;
    char *end;
    *number = strtoull(text, &end, 10);
    return (*text >= '0' && *text <= '9' && !*end && *number <= INT64_MAX) ||
           onnx_bad_tensor(m, t, "has \"%s\" for the %s of its external data", text, key);
}

static bool climbs(const char *location) {
    for (const char *part = location; *part; part += strspn(part, "/\\")) {
        size_t length = strcspn(part, "/\\");
        if (length == 2 && strncmp(part, "..", 2) == 0) return true;
        part += length;
    }
    return false;
}

/* With its final slash. */
static size_t folder_length(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? (size_t)(slash + 1 - path) : 0;
}

static bool path_beside(const char *path, const char *name, char out[PATH_MAX]) {
    errno = ENAMETOOLONG;
    return snprintf(out, PATH_MAX, "%.*s%s", (int)folder_length(path), path, name) < PATH_MAX;
}

static bool is_under(const char *path, const char *folder, size_t length) {
    if (length && folder[length - 1] == '/') length--;
    return strncmp(path, folder, length) == 0 && (path[length] == '/' || !path[length]);
}

static bool resolve(const onnx_model *m, const char *path, char real[PATH_MAX]) {
    if (realpath(path, real)) return true;
    return is_system_fault(errno) && fail_from_errno(m->ct, m->path, "resolve its path");
}

static bool is_near_model(const onnx_model *m, const char *real_data) {
    char folder[PATH_MAX], real[PATH_MAX];
    if (path_beside(m->path, ".", folder) && resolve(m, folder, real) &&
        is_under(real_data, real, strlen(real)))
        return true;
    return resolve(m, m->path, real) && is_under(real_data, real, folder_length(real));
}

static bool refuse_place(const onnx_model *m, const Onnx__Tensor *t, const char *location,
                         const char *verb) {
    return fail_on_file(m->ct, m->path, CT_ERROR_FILE,
                        "the external data of \"%s\", \"%s\", %s outside the model's folder; move "
                        "it beside the model",
                        t->name, location, verb);
}

static bool find_data(const onnx_model *m, const Onnx__Tensor *t, char real[PATH_MAX]) {
    const char *location = find_entry(t, "location");
    if (!location || !*location) return onnx_bad_tensor(m, t, "has external data with no location");
    if (*location == '/' || climbs(location)) return refuse_place(m, t, location, "is");
    char path[PATH_MAX];
    if (!path_beside(m->path, location, path) || !realpath(path, real)) {
        fail_from_errno(m->ct, path, "open this file of external data");
        return blame_file(m->ct, m->path);
    }
    return is_near_model(m, real) || refuse_place(m, t, location, "leads through a link to a file");
}

static onnx_bytes read_part(const input_file *file, uint64_t offset, uint64_t length) {
    onnx_bytes bytes = {length, ct_alloc(file->ct, length, 1)};
    if (bytes.data && input_read(file, offset, bytes.data, length)) return bytes;
    ct_free(file->ct, bytes.data);
    return (onnx_bytes){0};
}

static bool check_holds(const input_file *file, const Onnx__Tensor *t, uint64_t offset,
                        uint64_t length) {
    /* Elements have no format to check, and a small tensor would fit in a pointer's text. */
    char start[sizeof LFS_POINTER] = "";
    if (file->size >= sizeof start) input_read(file, 0, start, sizeof start - 1);
    if (offset <= file->size && length <= file->size - offset && strcmp(start, LFS_POINTER) != 0)
        return true;
    return check_not_foreign(file, "a model's external data") &&
           fail_on_file(file->ct, file->path, CT_ERROR_FILE,
                        "truncated: it has %" PRIu64 " bytes, but \"%s\" needs %" PRIu64
                        " from byte %" PRIu64,
                        file->size, t->name, length, offset);
}

/* Where a tensor's external data lies. */
typedef struct place {
    char path[PATH_MAX];
    input_file file;
    uint64_t offset, length;
} place;

/* Unless it fails, the file is open and holds those bytes. */
static bool open_place(const onnx_model *m, const Onnx__Tensor *t, uint64_t needed, place *p) {
    p->offset = 0, p->length = needed;
    if (!read_number(m, t, "offset", &p->offset) || !read_number(m, t, "length", &p->length) ||
        !onnx_check_length(m, t, p->length, needed) || !find_data(m, t, p->path))
        return false;
    p->file = input_open(m->ct, p->path);
    if (p->length == ANY_LENGTH)
        p->length = p->offset < p->file.size ? p->file.size - p->offset : 0;
    if (check_holds(&p->file, t, p->offset, p->length) && !ct_failed(m->ct)) return true;
    input_close(&p->file);
    return blame_file(m->ct, m->path);
}

static onnx_bytes fetch_external(const onnx_model *m, const Onnx__Tensor *t, uint64_t needed) {
    place p;
    if (!open_place(m, t, needed, &p)) return (onnx_bytes){0};
    onnx_bytes bytes = read_part(&p.file, p.offset, p.length);
    input_close(&p.file);
    if (!bytes.data) blame_file(m->ct, m->path);
    return bytes;
}

onnx_bytes onnx_fetch(const onnx_model *m, const Onnx__Tensor *t, uint64_t needed) {
    if (ct_failed(m->ct)) return (onnx_bytes){0};
    if (t->data_location == LOCATION_EXTERNAL) return fetch_external(m, t, needed);
    onnx_check_length(m, t, t->raw_length, needed);
    input_file file = input_open(m->ct, m->path);
    if (file.stamp != m->stamp)
        fail_on_file(m->ct, m->path, CT_ERROR_FILE, "it changed while it was being read");
    onnx_bytes bytes = read_part(&file, t->raw_offset, t->raw_length);
    input_close(&file);
    return bytes;
}

/* Each tensor gets a copy, so a few bytes of a model can ask for a whole file once more. */

enum { ALWAYS_COPIED = 1 << 30, MOST_COPIES = 64 };

/* The stamp tells a file under any of its names. */
typedef struct named_file {
    uint64_t stamp, size;
} named_file;

typedef struct demand {
    const onnx_model *model;
    uint64_t bytes;
    buffer files; /* A named_file for each tensor. */
} demand;

static uint64_t saturating_sum(uint64_t a, uint64_t b) {
    return a > UINT64_MAX - b ? UINT64_MAX : a + b;
}

static bool add_demand(Onnx__Tensor *t, void *user) {
    if (t->data_location != LOCATION_EXTERNAL) return true;
    demand *d = user;
    uint64_t needed = 0;
    place p;
    if (!onnx_measure(d->model, t, &needed) || !open_place(d->model, t, needed, &p)) return false;
    input_close(&p.file);
    d->bytes = saturating_sum(d->bytes, p.length);
    named_file file = {p.file.stamp, p.file.size};
    return buffer_append(d->model->ct, &d->files, &file, sizeof file);
}

static int by_stamp(const void *first, const void *second) {
    const named_file *a = first, *b = second;
    return (a->stamp > b->stamp) - (a->stamp < b->stamp);
}

static uint64_t distinct_bytes(named_file *files, size_t count) {
    qsort(files, count, sizeof *files, by_stamp);
    uint64_t bytes = 0;
    for (size_t i = 0; i < count; i++)
        if (!i || files[i].stamp != files[i - 1].stamp)
            bytes = saturating_sum(bytes, files[i].size);
    return bytes;
}

bool onnx_check_external_data(const onnx_model *m) {
    demand d = {.model = m};
    if (onnx_visit_tensors(&m->proto->base, add_demand, &d) && d.bytes > ALWAYS_COPIED) {
        uint64_t held = distinct_bytes(d.files.data, d.files.size / sizeof(named_file));
        if ((d.bytes - 1) / MOST_COPIES >= held)
            fail_on_file(m->ct, m->path, CT_ERROR_LIMIT,
                         "its tensors would take over %d GiB, and over %d times the %" PRIu64
                         " bytes of its external data, since they name the same ones; let nodes "
                         "share one initializer",
                         ALWAYS_COPIED >> 30, MOST_COPIES, held);
    }
    ct_free(m->ct, d.files.data);
    return !ct_failed(m->ct);
}
