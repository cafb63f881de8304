#define _DEFAULT_SOURCE /* NOLINT(cert-dcl37-c): flock is not in POSIX. */

#include "cache/row_file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

enum { VERSION = 1, FIRST_RECORD = 4096 };
static const char successor_suffix[] = ".next";

typedef struct header {
    char magic[8];
    uint32_t version, rank;
    char dtype[8];
    int64_t dims[MAX_RANK];
    uint64_t record_bytes;
} header;

struct row_file {
    env *env;
    int descriptor;
    pid_t owner; /* 0 until the file is known to be ours to remove. A forked child is not it. */
    bool is_successor;
    char path[PATH_MAX + sizeof successor_suffix];
};

const char *row_file_path(const row_file *f) { return f->path; }

static bool refuse(const row_file *f, const char *reason) {
    return fail(&f->env->error, CT_ERROR_FILE, "%s: %s", f->path, reason);
}

bool row_file_fail(const row_file *f, const char *action, int cause) {
    char text[128] = "";
    strerror_r(cause, text, sizeof text);
    return fail(&f->env->error, CT_ERROR_FILE, "%s: cannot %s: %s", f->path, action, text);
}

static int transfer(int descriptor, bool writes, char *buffer, size_t bytes, size_t offset) {
    for (size_t done = 0; done < bytes;) {
        off_t at = (off_t)(offset + done);
        ssize_t count = writes ? pwrite(descriptor, buffer + done, bytes - done, at)
                               : pread(descriptor, buffer + done, bytes - done, at);
        if (count > 0)
            done += (size_t)count;
        else if (!count || errno != EINTR)
            return count ? errno : EIO;
    }
    return 0;
}

int row_file_transfer(const row_file *f, bool writes, char *buffer, size_t bytes, size_t offset) {
    return transfer(f->descriptor, writes, buffer, bytes, FIRST_RECORD + offset);
}

/* 0 if the path leads to this file, ENOENT if it leads to another or to none, or else an errno. */
static int look_for(const row_file *f, const char *path) {
    struct stat open_one, named;
    if (fstat(f->descriptor, &open_one) || stat(path, &named)) return errno;
    return open_one.st_dev == named.st_dev && open_one.st_ino == named.st_ino ? 0 : ENOENT;
}

/* The path, or if that is the old file's, the name of its successor. */
static bool choose_path(row_file *f, const char *path, const row_file *old) {
    int cause = old ? look_for(old, path) : ENOENT;
    f->is_successor = old && !cause;
    if (f->is_successor) path = old->path;
    if (strlen(path) >= PATH_MAX)
        return fail(&f->env->error, CT_ERROR_FILE, "%.80s...: the path is too long", path);
    snprintf(f->path, sizeof f->path, "%.*s%s", PATH_MAX - 1, path,
             f->is_successor ? successor_suffix : "");
    return !cause || cause == ENOENT || row_file_fail(f, "open it", cause);
}

/* Its last owner may remove the file between our opening and our locking it. */
static bool open_and_lock(row_file *f) {
    int cause = ENOENT;
    while (cause == ENOENT) {
        if (f->descriptor >= 0) close(f->descriptor);
        f->descriptor = open(f->path, O_RDWR | O_CREAT | O_CLOEXEC | O_NONBLOCK, 0666);
        if (f->descriptor < 0) return row_file_fail(f, "open it", errno);
        if (flock(f->descriptor, LOCK_EX | LOCK_NB) != 0)
            return errno == EWOULDBLOCK ? refuse(f, "another process or table is writing this "
                                                    "file; give each a file of its own")
                                        : row_file_fail(f, "lock it", errno);
        cause = look_for(f, f->path);
    }
    return !cause || row_file_fail(f, "examine it", cause);
}

/* So that it can still be renamed and removed after a chdir, and where a link leads. */
static bool resolve_path(row_file *f) {
    char resolved[PATH_MAX];
    if (!realpath(f->path, resolved)) return row_file_fail(f, "resolve its path", errno);
    snprintf(f->path, sizeof f->path, "%s", resolved);
    return true;
}

static header header_for(const ir_type *type, size_t record_bytes) {
    header h = {"COTANROW", VERSION, (uint32_t)type->shape.rank, .record_bytes = record_bytes};
    snprintf(h.dtype, sizeof h.dtype, "%s", ct_dtype_name(type->dtype));
    memcpy(h.dims, type->shape.dims, h.rank * sizeof *h.dims);
    return h;
}

static bool refuse_shape(const row_file *f, const header *found, const ir_type *type) {
    shape s = {found->rank <= MAX_RANK ? (int)found->rank : 0, {0}};
    memcpy(s.dims, found->dims, sizeof s.dims);
    int letters = 0;
    while (letters < (int)sizeof found->dtype && found->dtype[letters] > ' ') letters++;
    return fail(&f->env->error, CT_ERROR_FILE,
                "%s: it is the file of a table %.*s%s, not %s; remove it, or name another file",
                f->path, letters, found->dtype, shape_name(&s).text, type_name(type).text);
}

/* Only what a killed run of the same table has left may be written over. */
static bool check_contents(const row_file *f, const header *wanted, const ir_type *type) {
    struct stat status;
    if (fstat(f->descriptor, &status)) return row_file_fail(f, "examine it", errno);
    if (!S_ISREG(status.st_mode)) return refuse(f, "it is not a regular file");
    if (!status.st_size) return true;
    header found = {0};
    bool has_header = (size_t)status.st_size >= sizeof found;
    int cause = has_header ? transfer(f->descriptor, false, (char *)&found, sizeof found, 0) : 0;
    if (cause) return row_file_fail(f, "read", cause);
    if (memcmp(found.magic, wanted->magic, sizeof found.magic) != 0)
        return refuse(f, "it is not the file of a cached table, so it is left as it is");
    if (found.version != VERSION)
        return fail(&f->env->error, CT_ERROR_UNSUPPORTED,
                    "%s: it has format version %" PRIu32 ", not %d; remove it, or name another "
                    "file",
                    f->path, found.version, VERSION);
    return memcmp(&found, wanted, offsetof(header, record_bytes)) == 0 ||
           refuse_shape(f, &found, type);
}

static bool start_afresh(row_file *f, header *h) {
    f->owner = getpid();
    int cause = ftruncate(f->descriptor, 0)
                    ? errno
                    : transfer(f->descriptor, true, (char *)h, sizeof *h, 0);
    return !cause || row_file_fail(f, "write", cause);
}

row_file *row_file_open(env *e, const char *path, const ir_type *type, size_t record_bytes,
                        const row_file *old) {
    row_file *f = failed(&e->error) ? NULL : mem_zalloc(e, 1, sizeof *f);
    if (!f) return NULL;
    f->env = e;
    f->descriptor = -1;
    header h = header_for(type, record_bytes);
    if (choose_path(f, path, old) && open_and_lock(f) && (f->is_successor || resolve_path(f)) &&
        check_contents(f, &h, type) && start_afresh(f, &h))
        return f;
    row_file_close(f);
    return NULL;
}

/* If it cannot have the name, it serves as well under its own. */
void row_file_take_over(row_file *f) {
    if (!f->is_successor) return;
    char path[sizeof f->path];
    snprintf(path, sizeof path, "%.*s", (int)(strlen(f->path) - strlen(successor_suffix)), f->path);
    if (rename(f->path, path) == 0) memcpy(f->path, path, sizeof path);
    f->is_successor = false;
}

void row_file_close(row_file *f) {
    if (!f) return;
    if (f->owner == getpid() && !look_for(f, f->path)) unlink(f->path);
    if (f->descriptor >= 0) close(f->descriptor);
    mem_free(f->env, f);
}
