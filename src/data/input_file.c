#include "input_file.h"

#include "errors.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

static uint64_t stamp_of(const struct stat *s) {
    const uint64_t parts[] = {s->st_dev, s->st_ino, (uint64_t)s->st_size,
                              (uint64_t)s->st_mtim.tv_sec, (uint64_t)s->st_mtim.tv_nsec};
    uint64_t stamp = 0;
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++)
        stamp = (stamp ^ parts[i]) * 0x9e3779b97f4a7c15u;
    return stamp;
}

input_file input_open(ct_context *ct, const char *path) {
    input_file f = {ct, path, .descriptor = -1};
    if (ct_failed(ct)) return f;
    struct stat status;
    /* So that a pipe with no writer is refused, not waited for. */
    f.descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (f.descriptor < 0 || fstat(f.descriptor, &status) != 0)
        fail_from_errno(ct, path, "open");
    else if (!S_ISREG(status.st_mode))
        fail_on_file(ct, path, CT_ERROR_FILE, "it is %snot a regular file",
                     S_ISDIR(status.st_mode) ? "a folder, " : "");
    else
        f.size = (uint64_t)status.st_size, f.stamp = stamp_of(&status);
    return f;
}

void input_close(const input_file *f) {
    if (f->descriptor >= 0) close(f->descriptor);
}

bool input_read(const input_file *f, uint64_t offset, void *buffer, size_t size) {
    for (size_t done = 0; done < size && !ct_failed(f->ct);) {
        ssize_t got =
            pread(f->descriptor, (char *)buffer + done, size - done, (off_t)(offset + done));
        if (got > 0)
            done += (size_t)got;
        else if (got == 0)
            fail_on_file(f->ct, f->path, CT_ERROR_FILE, "truncated while it was being read");
        else if (errno != EINTR)
            fail_from_errno(f->ct, f->path, "read");
    }
    return !ct_failed(f->ct);
}
