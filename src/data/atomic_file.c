#define _GNU_SOURCE /* NOLINT(cert-dcl37-c): O_TMPFILE is not in POSIX. */
#include "atomic_file.h"

#include "errors.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static bool check(const atomic_file *f, bool ok, const char *action) {
    return ok || fail_from_errno(f->ct, f->path, action);
}

static bool open_folder(atomic_file *f) {
    size_t length = (size_t)(f->name - f->path);
    char *folder = ct_alloc(f->ct, length + sizeof ".", 1);
    if (!folder) return false;
    memcpy(folder, f->path, length);
    folder[length] = '.';
    f->folder = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    check(f, f->folder >= 0, "open its folder");
    ct_free(f->ct, folder);
    return f->folder >= 0;
}

/* Creates the file under a free name, or gives that to one which has none. Not mkstemp, whose files
 * only their owner can read, whatever the umask. */
static bool take_temporary_name(atomic_file *f) {
    char unnamed[32];
    snprintf(unnamed, sizeof unnamed, "/proc/self/fd/%d", f->file);
    bool is_open = f->file >= 0;
    for (unsigned attempt = 0;; attempt++) {
        snprintf(f->temporary, sizeof f->temporary, ".cotan-%ld-%u.tmp", (long)getpid(), attempt);
        if (!is_open)
            f->file =
                openat(f->folder, f->temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
        if (is_open ? linkat(AT_FDCWD, unnamed, f->folder, f->temporary, AT_SYMLINK_FOLLOW) == 0
                    : f->file >= 0)
            return true;
        *f->temporary = 0;
        if (errno != EEXIST) return check(f, false, "create a file in its folder");
    }
}

/* A file with no name goes away with a process that is killed. Not every file system has them. */
static bool create_temporary(atomic_file *f) {
    if (access("/proc/self/fd", X_OK) == 0)
        f->file = openat(f->folder, ".", O_WRONLY | O_TMPFILE | O_CLOEXEC, 0666);
    return f->file >= 0 || take_temporary_name(f);
}

atomic_file atomic_open(ct_context *ct, const char *path) {
    const char *slash = strrchr(path, '/');
    atomic_file f = {ct, path, slash ? slash + 1 : path, .folder = -1, .file = -1};
    struct stat earlier;
    bool exists = stat(path, &earlier) == 0;
    if (exists && !S_ISREG(earlier.st_mode))
        fail_on_file(ct, path, CT_ERROR_FILE, "cannot replace it: it is not a regular file");
    /* The earlier file's permissions carry over, where the file system has any. */
    if (open_folder(&f) && create_temporary(&f) && exists) fchmod(f.file, earlier.st_mode & 0777);
    return f;
}

void atomic_write(const atomic_file *f, const void *data, size_t size) {
    for (size_t done = 0; done < size && !ct_failed(f->ct);) {
        ssize_t written = write(f->file, (const char *)data + done, size - done);
        if (written > 0) done += (size_t)written;
        check(f, written >= 0 || errno == EINTR, "write");
    }
}

static void put_in_place(atomic_file *f) {
    if (!ct_failed(f->ct)) check(f, fsync(f->file) == 0, "write");
    if (!ct_failed(f->ct) && !*f->temporary) take_temporary_name(f);
    check(f, close(f->file) == 0, "write");
    if (!ct_failed(f->ct))
        check(f, renameat(f->folder, f->temporary, f->folder, f->name) == 0, "put it in place");
    if (!ct_failed(f->ct)) /* Some file systems cannot sync a folder. */
        check(f, fsync(f->folder) == 0 || errno == EINVAL, "sync its folder");
    else if (*f->temporary)
        unlinkat(f->folder, f->temporary, 0);
}

bool atomic_finish(atomic_file *f) {
    if (f->file >= 0) put_in_place(f);
    if (f->folder >= 0) close(f->folder);
    return !ct_failed(f->ct);
}
