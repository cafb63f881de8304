/* libzip pulls each array from a source of ours as it comes to it, so that only one is copied at a
 * time, and pushes the archive into another, which is an atomic file. */
#include "atomic_file.h"
#include "npy.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>
#include <zip.h>

/* 1 January 1980, so that the same arrays give the same file. */
enum { DOS_DATE = 1 << 5 | 1 };

typedef struct member {
    ct_tensor tensor;
    ct_dtype dtype;
    size_t header_size, size, at;
    char header[NPY_HEADER_ROOM];
    char *bytes; /* The whole member, while it is open. */
} member;

/* What both sources answer alike. The cause of a failure is already the context's error. */
static zip_int64_t answer(void *data, zip_uint64_t size, zip_source_cmd_t command) {
    if (command == ZIP_SOURCE_STAT) zip_stat_init(data);
    if (command != ZIP_SOURCE_ERROR) return 0;
    return zip_error_to_data(&(zip_error_t){.zip_err = ZIP_ER_WRITE}, data, size);
}

static bool open_member(member *m) {
    ct_context *ct = m->tensor.context;
    m->at = 0;
    m->bytes = ct_alloc(ct, m->size, 1);
    if (!m->bytes) return false;
    memcpy(m->bytes, m->header, m->header_size);
    ct_scope scope = ct_scope_open(ct);
    ct_copy_to(ct_dtype_of(m->tensor) == m->dtype ? m->tensor : ct_cast(m->tensor, m->dtype),
               m->bytes + m->header_size, m->size - m->header_size);
    ct_scope_close(scope);
    return !ct_failed(ct);
}

static zip_int64_t serve_member(void *user, void *data, zip_uint64_t size,
                                zip_source_cmd_t command) {
    member *m = user;
    switch (command) {
    case ZIP_SOURCE_SUPPORTS: return ZIP_SOURCE_SUPPORTS_READABLE;
    case ZIP_SOURCE_STAT:
        zip_stat_init(data);
        ((zip_stat_t *)data)->size = m->size, ((zip_stat_t *)data)->valid = ZIP_STAT_SIZE;
        return sizeof(zip_stat_t);
    case ZIP_SOURCE_OPEN: return open_member(m) ? 0 : -1;
    case ZIP_SOURCE_READ:
        if (size > m->size - m->at) size = m->size - m->at;
        memcpy(data, m->bytes + m->at, size);
        m->at += size;
        return (zip_int64_t)size;
    case ZIP_SOURCE_CLOSE:
    case ZIP_SOURCE_FREE:
        ct_free(m->tensor.context, m->bytes);
        m->bytes = NULL;
        return 0;
    default: return answer(data, size, command);
    }
}

static zip_int64_t serve_archive(void *user, void *data, zip_uint64_t size,
                                 zip_source_cmd_t command) {
    const atomic_file *file = user;
    const zip_source_args_seek_t *seek = data;
    switch (command) {
    case ZIP_SOURCE_SUPPORTS: return ZIP_SOURCE_SUPPORTS_WRITABLE;
    case ZIP_SOURCE_WRITE:
        atomic_write(file, data, size);
        return ct_failed(file->ct) ? -1 : (zip_int64_t)size;
    case ZIP_SOURCE_SEEK_WRITE: return lseek(file->file, seek->offset, seek->whence) < 0 ? -1 : 0;
    case ZIP_SOURCE_TELL_WRITE: return lseek(file->file, 0, SEEK_CUR);
    default: return answer(data, size, command);
    }
}

static bool describe_member(const atomic_file *file, const char *key, ct_value x, member *m) {
    if (ct_kind_of(x) != CT_KIND_TENSOR && ct_kind_of(x) != CT_KIND_VARIABLE)
        return fail_on_file(file->ct, file->path, CT_ERROR_ARGUMENT, "\"%s\" is not a tensor", key);
    m->tensor = x;
    m->dtype = ct_dtype_of(x) == CT_BF16 ? CT_F32 : ct_dtype_of(x);
    m->header_size = npy_format_header(m->dtype, ct_shape(x), m->header);
    m->size = m->header_size + (size_t)ct_count(x) * ct_dtype_size(m->dtype);
    return true;
}

static bool add_member(const atomic_file *file, zip_t *archive, const char *key, member *m) {
    size_t size = strlen(key) + sizeof NPY_SUFFIX;
    char *name = ct_alloc(file->ct, size, 1);
    if (!name) return false;
    snprintf(name, size, "%s" NPY_SUFFIX, key);
    errno = 0;
    zip_source_t *source = zip_source_function(archive, serve_member, m);
    zip_int64_t index =
        source && size <= UINT16_MAX ? zip_file_add(archive, name, source, ZIP_FL_ENC_UTF_8) : -1;
    ct_free(file->ct, name);
    if (index < 0) {
        zip_source_free(source);
        return had_memory(file->ct) &&
               fail_on_file(file->ct, file->path, CT_ERROR_ARGUMENT,
                            "a name must be printable UTF-8 of under 64 KB, unlike \"%s\"", key);
    }
    return zip_set_file_compression(archive, (zip_uint64_t)index, ZIP_CM_STORE, 0) == 0 &&
           zip_file_set_dostime(archive, (zip_uint64_t)index, 0, DOS_DATE, 0) == 0;
}

static zip_t *open_archive(atomic_file *file) {
    zip_source_t *sink = zip_source_function_create(serve_archive, file, NULL);
    zip_t *archive = sink ? zip_open_from_source(sink, ZIP_TRUNCATE, NULL) : NULL;
    if (archive) return archive;
    zip_source_free(sink);
    fail_on_file(file->ct, file->path, CT_ERROR_MEMORY, "out of memory");
    return NULL;
}

static void write_archive(atomic_file *file, ct_value tensors) {
    size_t count = ct_length(tensors);
    member *members = ct_alloc(file->ct, count, sizeof *members);
    zip_t *archive = members ? open_archive(file) : NULL;
    bool ok = archive != NULL;
    for (size_t i = 0; ok && i < count; i++)
        ok = describe_member(file, ct_dict_key(tensors, i), ct_at(tensors, i), &members[i]) &&
             add_member(file, archive, ct_dict_key(tensors, i), &members[i]);
    if (archive && !(ok && zip_close(archive) == 0)) {
        if (had_memory(file->ct))
            fail_on_file(file->ct, file->path, CT_ERROR_FILE, "cannot write: %s",
                         zip_strerror(archive));
        zip_discard(archive);
    }
    ct_free(file->ct, members);
}

bool ct_save_npz(const char *path, ct_value tensors) {
    /* For no members libzip would write no file. */
    static const char empty_archive[22] = "PK\5\6";
    ct_context *ct = tensors.context;
    if (!path || ct_kind_of(tensors) != CT_KIND_DICT) {
        ct_fail(ct, CT_ERROR_ARGUMENT, "save_npz: it takes a path and a dictionary of tensors");
        return false;
    }
    ct_scope scope = ct_scope_open(ct);
    atomic_file file = atomic_open(ct, path);
    if (ct_length(tensors))
        write_archive(&file, tensors);
    else
        atomic_write(&file, empty_archive, sizeof empty_archive);
    ct_scope_close(scope);
    return atomic_finish(&file);
}
