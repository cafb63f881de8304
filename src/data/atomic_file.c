#define _GNU_SOURCE /* NOLINT(cert-dcl37-c): O_TMPFILE is not in POSIX. */
#include "atomic_file.h"

#include "errors.h"
#include "folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>
#include <zlib.h>

/* A temporary name has a checksum of the final one, the process's id and a number. */
#define TEMPORARY_START ".cotan-"
#define TEMPORARY_NAME TEMPORARY_START "%08lx-%ld-%u.tmp"

static unsigned long checksum_of(const char *name) {
    return crc32_z(0, (const Bytef *)name, strlen(name));
}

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
        snprintf(f->temporary, sizeof f->temporary, TEMPORARY_NAME, checksum_of(f->name),
                 (long)getpid(), attempt);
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
    if (f->file < 0 && !take_temporary_name(f)) return false;
    flock(f->file, LOCK_EX | LOCK_NB); /* This tells it from a leftover. */
    return true;
}

static atomic_file closed_file(ct_context *ct, const char *path) {
    const char *slash = strrchr(path, '/');
    return (atomic_file){ct, path, slash ? slash + 1 : path, .folder = -1, .file = -1};
}

atomic_file atomic_open(ct_context *ct, const char *path) {
    atomic_file f = closed_file(ct, path);
    struct stat earlier;
    bool exists = path_exists(ct, path, &earlier);
    if (exists && !S_ISREG(earlier.st_mode))
        fail_on_file(ct, path, CT_ERROR_FILE, "cannot replace it: it is not a regular file");
    /* The earlier file's permissions carry over, where the file system has any. */
    if (open_folder(&f) && create_temporary(&f) && exists)
        check(&f, fchmod(f.file, earlier.st_mode & 0777) == 0 || !is_system_fault(errno),
              "keep its permissions");
    return f;
}

uint64_t atomic_size(const atomic_file *f) { return (uint64_t)lseek(f->file, 0, SEEK_CUR); }

void atomic_write(const atomic_file *f, const void *data, size_t size) {
    for (size_t done = 0; done < size && !ct_failed(f->ct);) {
        ssize_t written = write(f->file, (const char *)data + done, size - done);
        if (written > 0) done += (size_t)written;
        check(f, written >= 0 || errno == EINTR, "write");
    }
}

void atomic_sync(atomic_file *f) {
    if (!ct_failed(f->ct) && !f->is_synced) f->is_synced = check(f, fsync(f->file) == 0, "write");
}

static void put_in_place(atomic_file *f) {
    atomic_sync(f);
    if (!ct_failed(f->ct) && !*f->temporary) take_temporary_name(f);
    if (!ct_failed(f->ct))
        check(f, renameat(f->folder, f->temporary, f->folder, f->name) == 0, "put it in place");
    if (!ct_failed(f->ct)) /* Some file systems cannot sync a folder. */
        check(f, fsync(f->folder) == 0 || errno == EINVAL, "sync its folder");
    else if (*f->temporary)
        unlinkat(f->folder, f->temporary, 0);
    close(f->file);
}

bool atomic_finish(atomic_file *f) {
    if (f->file >= 0) put_in_place(f);
    if (f->folder >= 0) close(f->folder);
    return !ct_failed(f->ct);
}

static bool is_temporary(const char *entry, const char *name) {
    char start[sizeof TEMPORARY_START + 16] = TEMPORARY_START;
    if (name) snprintf(start, sizeof start, TEMPORARY_START "%08lx-", checksum_of(name));
    return !strncmp(entry, start, strlen(start)) && !strcmp(strrchr(entry, '.'), ".tmp");
}

/* Takes over the folder's descriptor. What will not go is left for the next time. */
static void remove_leftovers(int folder, const char *name) {
    DIR *listing = folder < 0 ? NULL : fdopendir(folder);
    if (!listing && folder >= 0) close(folder);
    if (!listing) return;
    for (const struct dirent *e; (e = readdir(listing));) {
        if (!is_temporary(e->d_name, name)) continue;
        int file = openat(folder, e->d_name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
        if (file < 0) continue;
        if (flock(file, LOCK_SH | LOCK_NB) == 0) unlinkat(folder, e->d_name, 0);
        close(file);
    }
    closedir(listing);
}

void atomic_tidy_path(ct_context *ct, const char *path) {
    if (ct_failed(ct)) return;
    atomic_file f = closed_file(ct, path);
    if (open_folder(&f)) remove_leftovers(f.folder, f.name);
}

void atomic_tidy_folder(const char *folder) {
    remove_leftovers(open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC), NULL);
}
