#define _DEFAULT_SOURCE /* NOLINT(cert-dcl37-c): POSIX's own advice frees no pages. */
#include "mapping.h"

#include "errors.h"

#include <cotan/context.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

mapping map_file(const input_file *f) {
    if (ct_failed(f->ct) || !f->size) return (mapping){0};
    void *bytes = mmap(NULL, f->size, PROT_READ, MAP_SHARED, f->descriptor, 0);
    if (bytes != MAP_FAILED) return (mapping){bytes, f->size};
    fail_from_errno(f->ct, f->path, "map it into memory");
    return (mapping){0};
}

void unmap(mapping m) {
    if (m.bytes) munmap((void *)m.bytes, m.size);
}

void release_pages(mapping m) {
    if (m.bytes) madvise((void *)m.bytes, m.size, MADV_DONTNEED);
}

static bool fail_to_spool(const spool *s) {
    char action[PATH_MAX];
    int cause = errno;
    snprintf(action, sizeof action, "write a temporary copy in %s (TMPDIR names another folder)",
             s->folder);
    errno = cause;
    return fail_from_errno(s->ct, s->path, action);
}

/* /tmp comes last, because it is often held in memory. */
static const char *temporary_folder(void) {
    const char *chosen = getenv("TMPDIR");
    if (chosen && *chosen) return chosen;
    return access("/var/tmp", W_OK) == 0 ? "/var/tmp" : "/tmp";
}

spool spool_open(ct_context *ct, const char *path) {
    spool s = {ct, path, .folder = temporary_folder()};
    if (ct_failed(ct)) return s;
    char name[PATH_MAX];
    snprintf(name, sizeof name, "%s/cotan-XXXXXX", s.folder);
    int descriptor = mkstemp(name);
    if (descriptor >= 0) {
        unlink(name);
        fcntl(descriptor, F_SETFD, FD_CLOEXEC);
        s.file = fdopen(descriptor, "w+");
    }
    if (!s.file) fail_to_spool(&s);
    if (!s.file && descriptor >= 0) close(descriptor);
    return s;
}

bool spool_write(spool *s, const void *data, size_t size) {
    if (ct_failed(s->ct)) return false;
    s->size += size;
    return !size || fwrite(data, size, 1, s->file) == 1 || fail_to_spool(s);
}

mapping spool_finish(spool *s) {
    if (!s->file) return (mapping){0};
    if (fflush(s->file) != 0) fail_to_spool(s);
    mapping m = map_file(&(input_file){s->ct, s->path, fileno(s->file), .size = s->size});
    fclose(s->file);
    s->file = NULL;
    return m;
}
