#include "npy.h"
#include "unpacking.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <zip.h>

/* errno must have been 0 before the call that failed. */
static bool fail_from_zip(ct_context *ct, const char *label, zip_error_t *error) {
    if (!had_memory(ct)) return false;
    if (zip_error_code_zip(error) == ZIP_ER_CRC)
        return fail_on_file(ct, label, CT_ERROR_FILE, "damaged: its checksum is wrong");
    return fail_on_file(ct, label, CT_ERROR_FILE, "damaged, or cannot be unpacked: %s",
                        zip_error_strerror(error));
}

typedef struct member_reader {
    zip_file_t *file;
    uint64_t left; /* Of the size that the archive lists for it. libzip would read on past that. */
} member_reader;

static size_t read_member(const byte_source *s, void *buffer, size_t size) {
    enum { LARGEST_READ = 1 << 30 }; /* libzip passes the size to zlib, which counts in 32 bits. */
    member_reader *m = s->user;
    size_t done = 0;
    for (zip_int64_t got = 1; got > 0 && done < size;) {
        size_t wanted = size - done < LARGEST_READ ? size - done : LARGEST_READ;
        errno = 0;
        got = zip_fread(m->file, (char *)buffer + done, wanted);
        if (got < 0)
            fail_from_zip(s->ct, s->label, zip_file_get_error(m->file));
        else if ((uint64_t)got > m->left)
            fail_on_file(s->ct, s->label, CT_ERROR_FILE,
                         "damaged: it is longer than the archive says");
        if (ct_failed(s->ct)) break;
        done += (size_t)got;
        m->left -= (uint64_t)got;
    }
    return done;
}

static uint64_t listed_size(zip_t *archive, size_t index) {
    zip_stat_t about;
    return zip_stat_index(archive, index, 0, &about) == 0 ? about.size : 0;
}

/* The member's file is for zip_fclose, or NULL on failure. */
static byte_source open_member(member_reader *m, ct_context *ct, const char *label, zip_t *archive,
                               size_t index, uint64_t file_size) {
    m->left = listed_size(archive, index);
    errno = 0;
    m->file = zip_fopen_index(archive, index, 0);
    if (!m->file) fail_from_zip(ct, label, zip_get_error(archive));
    return (byte_source){ct, label, read_member, m, file_size};
}

static ct_tensor read_array(const input_file *file, zip_t *archive, size_t index, const char *key) {
    char label[LONGEST_ARRAY_LABEL];
    member_reader m;
    byte_source s =
        open_member(&m, file->ct, array_label(file->path, key, label), archive, index, file->size);
    if (!m.file) return CT_NONE;
    ct_tensor x = npy_read(&s);
    zip_fclose(m.file);
    return x;
}

static bool ends_with(const char *name, const char *end) {
    return strlen(name) >= strlen(end) && strcmp(name + strlen(name) - strlen(end), end) == 0;
}

static const char *guess_from(const char *member) {
    if (ends_with(member, ".pkl")) return "; it seems to be PyTorch's";
    if (ends_with(member, ".xml") || ends_with(member, ".rels") || !strcmp(member, "mimetype"))
        return "; if it is a spreadsheet, save it as CSV";
    return "; unpack it first";
}

/* For ct_free. NULL on failure, and for a folder, which zip programs list too. */
static char *key_of(const input_file *file, zip_t *archive, size_t index) {
    errno = 0;
    const char *name = zip_get_name(archive, index, 0);
    if (!name) fail_from_zip(file->ct, file->path, zip_get_error(archive));
    if (!name || ends_with(name, "/")) return NULL;
    if (!ends_with(name, NPY_SUFFIX))
        fail_on_file(file->ct, file->path, CT_ERROR_FILE,
                     "not an .npz file: it is a zip archive with \"%s\", which is no .npy file%s",
                     name, guess_from(name));
    size_t size = strlen(name) - strlen(NPY_SUFFIX) + 1;
    char *key = ct_alloc(file->ct, size, 1);
    if (key) snprintf(key, size, "%s", name);
    return key;
}

static ct_value read_arrays(const input_file *file, zip_t *archive) {
    ct_context *ct = file->ct;
    size_t members = archive ? (size_t)zip_get_num_entries(archive, 0) : 0, count = 0;
    char **keys = (char **)ct_alloc(ct, members, sizeof *keys);
    ct_tensor *arrays = ct_alloc(ct, members, sizeof *arrays);
    for (size_t i = 0; i < members && !ct_failed(ct); i++) {
        char *key = key_of(file, archive, i);
        if (!key) continue;
        keys[count] = key;
        arrays[count++] = read_array(file, archive, i, key);
    }
    bool were_read = !ct_failed(ct);
    ct_value dict = ct_dict(ct, (const char *const *)keys, arrays, count);
    if (were_read && ct_failed(ct)) blame_file(ct, file->path);
    while (count) ct_free(ct, keys[--count]);
    ct_free(ct, (void *)keys);
    ct_free(ct, arrays);
    return dict;
}

/* The list of an archive's members is at its end. */
static void refuse_other(const input_file *file) {
    char start[2] = "";
    size_t size = file->size < sizeof start ? (size_t)file->size : sizeof start;
    input_read(file, 0, start, size);
    if (size && memcmp(start, "PK", size) == 0)
        fail_on_file(file->ct, file->path, CT_ERROR_FILE,
                     "truncated: the archive's list of arrays is missing");
    else if (check_not_foreign(file, "an .npz file"))
        fail_on_file(file->ct, file->path, CT_ERROR_FILE, "not an .npz file: it is no zip archive");
}

/* What libzip reads from. It goes through input_read, so that a fault of the disk is not taken for
 * damage. */
typedef struct archive_source {
    input_file file;
    uint64_t at;
} archive_source;

static zip_int64_t read_source(archive_source *s, void *data, zip_uint64_t size) {
    if (size > s->file.size - s->at) size = s->file.size - s->at;
    if (!input_read(&s->file, s->at, data, size)) return -1;
    s->at += size;
    return (zip_int64_t)size;
}

static zip_int64_t seek_source(archive_source *s, void *data, zip_uint64_t size) {
    zip_int64_t at = zip_source_seek_compute_offset(s->at, s->file.size, data, size, NULL);
    if (at < 0) return -1;
    s->at = (uint64_t)at;
    return 0;
}

static zip_int64_t serve_file(void *user, void *data, zip_uint64_t size, zip_source_cmd_t command) {
    archive_source *s = user;
    switch (command) {
    case ZIP_SOURCE_SUPPORTS: return ZIP_SOURCE_SUPPORTS_SEEKABLE;
    case ZIP_SOURCE_STAT:
        zip_stat_init(data);
        ((zip_stat_t *)data)->size = s->file.size, ((zip_stat_t *)data)->valid = ZIP_STAT_SIZE;
        return sizeof(zip_stat_t);
    case ZIP_SOURCE_READ: return read_source(s, data, size);
    case ZIP_SOURCE_SEEK: return seek_source(s, data, size);
    case ZIP_SOURCE_TELL: return (zip_int64_t)s->at;
    case ZIP_SOURCE_ERROR: /* Any other cause is the context's error already. */
        return zip_error_to_data(&(zip_error_t){.zip_err = ZIP_ER_EOF}, data, size);
    case ZIP_SOURCE_FREE: ct_free(s->file.ct, s); return 0;
    default: return 0;
    }
}

static zip_t *open_source(const input_file *file, zip_error_t *error) {
    archive_source *s = ct_alloc(file->ct, 1, sizeof *s);
    if (!s) return NULL;
    s->file = *file;
    zip_source_t *source = zip_source_function_create(serve_file, s, error);
    if (!source) ct_free(file->ct, s);
    zip_t *archive = source ? zip_open_from_source(source, ZIP_RDONLY, error) : NULL;
    if (!archive) zip_source_free(source);
    return archive;
}

/* All members count together, since many may share the same packed bytes. */
static void check_sizes(const input_file *file, zip_t *archive) {
    uint64_t total = 0;
    for (size_t i = 0; i < (size_t)zip_get_num_entries(archive, 0); i++)
        if (__builtin_add_overflow(total, listed_size(archive, i), &total)) total = UINT64_MAX;
    check_unpacking(file->ct, file->path, file->size, total, "save it with numpy.savez");
}

/* The file must stay open as long as the archive. */
static zip_t *open_archive(const input_file *file) {
    if (ct_failed(file->ct)) return NULL;
    zip_error_t error;
    zip_error_init_with_code(&error, ZIP_ER_NOZIP);
    errno = 0;
    zip_t *archive = file->size ? open_source(file, &error) : NULL;
    if (!archive && had_memory(file->ct)) {
        if (zip_error_code_zip(&error) == ZIP_ER_NOZIP)
            refuse_other(file);
        else
            fail_from_zip(file->ct, file->path, &error);
    }
    zip_error_fini(&error);
    if (archive) check_sizes(file, archive);
    return archive;
}

ct_value ct_load_npz(ct_context *ct, const char *path) {
    if (!path) return ct_fail(ct, CT_ERROR_ARGUMENT, "load_npz: the path is NULL");
    input_file file = input_open(ct, path);
    zip_t *archive = open_archive(&file);
    ct_scope scope = ct_scope_open(ct);
    ct_value arrays = ct_scope_return(scope, read_arrays(&file, archive));
    if (archive) zip_discard(archive);
    input_close(&file);
    return arrays;
}

/* Arrays that stay in the file. */

/* A type that Cotan lacks is an error only once the array is asked for. */
static void list_member(const array_file *f, stored_array *a) {
    char label[LONGEST_ARRAY_LABEL];
    member_reader m;
    byte_source s = open_member(&m, f->ct, array_label(f->path, a->name, label), f->archive,
                                a->member, f->whole.size);
    if (!m.file) return;
    if (!npy_read_header(&s, &a->header) && ct_error_code(f->ct) == CT_ERROR_UNSUPPORTED) {
        ct_clear_error(f->ct);
        a->header = (array_header){0};
    }
    zip_fclose(m.file);
}

bool npz_list(array_file *f, const input_file *file) {
    if (!(f->archive = open_archive(file))) return false;
    f->archive_file = *file;
    size_t members = (size_t)zip_get_num_entries(f->archive, 0);
    f->arrays = ct_alloc(f->ct, members, sizeof *f->arrays);
    for (size_t i = 0; f->arrays && i < members && !ct_failed(f->ct); i++) {
        stored_array *a = &f->arrays[f->count];
        *a = (stored_array){key_of(file, f->archive, i), .member = i};
        if (a->name) f->count++, list_member(f, a);
    }
    return !ct_failed(f->ct);
}

/* The bytes of a member that is not compressed, or none. libzip does not tell where they lie, so
 * this walks the members' own headers, and gives up on any that is not where it should be. */
static mapping find_stored(const array_file *f, size_t member) {
    enum { NAME_SIZE_AT = 26, HEADER_SIZE = 30 };
    size_t at = 0;
    for (size_t i = 0; f->whole.size - at >= HEADER_SIZE; i++) {
        zip_stat_t about;
        uint16_t sizes[2]; /* Of the name, and of the extra fields. */
        const char *header = f->whole.bytes + at;
        memcpy(sizes, header + NAME_SIZE_AT, sizeof sizes);
        at += (size_t)HEADER_SIZE + sizes[0] + sizes[1];
        if (memcmp(header, "PK\3\4", 4) != 0 || at > f->whole.size ||
            zip_stat_index(f->archive, i, ZIP_FL_ENC_RAW, &about) != 0 ||
            about.comp_size > f->whole.size - at || strlen(about.name) != sizes[0] ||
            memcmp(header + HEADER_SIZE, about.name, sizes[0]) != 0)
            break;
        if (i == member && about.comp_method != ZIP_CM_STORE) break;
        if (i == member) return (mapping){f->whole.bytes + at, about.comp_size};
        at += about.comp_size;
    }
    return (mapping){0};
}

bool npz_locate(const array_file *f, stored_array *a) {
    char label[LONGEST_ARRAY_LABEL];
    member_reader m;
    byte_source s = open_member(&m, f->ct, array_label(f->path, a->name, label), f->archive,
                                a->member, f->whole.size);
    if (!m.file) return false;
    mapping stored = find_stored(f, a->member);
    bool ok = npy_read_header(&s, &a->header) &&
              (stored.bytes ? array_place(a, f->ct, label, stored) : array_unpack(a, &s));
    zip_fclose(m.file);
    return ok;
}
