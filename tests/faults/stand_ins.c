#define _GNU_SOURCE /* NOLINT(cert-dcl37-c): for RTLD_NEXT and dladdr. */
#include "faults/stand_ins.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

/* Some are called before a sanitizer has started. */
#define EARLY __attribute__((no_sanitize("address", "thread", "undefined")))
/* The linker knows it by the C library's name. */
#define STAND_IN(type, name, parameters)                                                           \
    __attribute__((visibility("default"))) type stand_in_##name parameters __asm__(#name);         \
    EARLY type stand_in_##name parameters
#define REAL(name) (__extension__(__typeof__(stand_in_##name) *) dlsym(RTLD_NEXT, #name))

enum { MOST_MAPPINGS = 32 };

static _Atomic fault_kind planned;
static atomic_long countdown;
static void *_Atomic mappings[MOST_MAPPINGS];
static fault first;

void begin_fault(fault_kind kind, long n) {
    first = (fault){0};
    countdown = n;
    planned = kind;
}

fault end_fault(void) {
    planned = NO_FAULT;
    return first;
}

long open_mappings(void) {
    long count = 0;
    for (int i = 0; i < MOST_MAPPINGS; i++) count += mappings[i] != NULL;
    return count;
}

static bool is_due(const char *call, int cause) {
    long left = --countdown;
    if (!left) first = (fault){call, cause};
    return !left || (left < 0 && planned == ALL_LATER_CALLS);
}

static bool fail_with(int cause) {
    errno = cause;
    return true;
}

/* ---- Memory ---- */

/* The C library's own allocations show as calls that fail, below, and a sanitizer's must not fail.
 * Jansson's parser does not notice if its buffer cannot grow, which it does by doubling from 16. */
static bool is_spared(const void *caller, size_t size) {
    Dl_info where;
    if (!dladdr(caller, &where)) return true;
    if (strstr(where.dli_fname, "/libjansson")) return size > 16 && !(size & (size - 1));
    return strstr(where.dli_fname, "/libc.") || strstr(where.dli_fname, "/ld-") ||
           strstr(where.dli_fname, "san.so");
}

EARLY static bool is_short(fault_kind kind, const char *call, const void *caller, size_t size) {
    return planned == kind && is_due(call, ENOMEM) && !is_spared(caller, size) && fail_with(ENOMEM);
}

/* dlsym may allocate, so these go by the other names that a sanitizer or glibc has for them. */
#define ALLOCATOR(name, glibc_name, kind, size, parameters, arguments)                             \
    __attribute__((weak)) void *sanitizer_##name parameters __asm__("__interceptor_" #name);       \
    void *glibc_##name parameters __asm__(glibc_name);                                             \
    STAND_IN(void *, name, parameters) {                                                           \
        if (is_short(kind, #name, __builtin_return_address(0), size)) return NULL;                 \
        return sanitizer_##name ? sanitizer_##name arguments : glibc_##name arguments;             \
    }

ALLOCATOR(malloc, "__libc_malloc", LIBRARY_MEMORY, size, (size_t size), (size))
ALLOCATOR(calloc, "__libc_calloc", LIBRARY_MEMORY, size, (size_t n, size_t size), (n, size))
ALLOCATOR(realloc, "__libc_realloc", LIBRARY_MEMORY, size, (void *old, size_t size), (old, size))
ALLOCATOR(aligned_alloc, "__libc_memalign", CONTEXT_MEMORY, size, (size_t by, size_t size),
          (by, size))

/* libzip 1.7 loses a block of its own when the allocation after that fails. */
STAND_IN(const char *, __lsan_default_suppressions, (void)) { return "leak:libzip.so"; }

/* ---- Files ---- */

enum effect { LOOKS, CHANGES };

EARLY static bool fails(const char *call, enum effect effect, int cause) {
    if (planned == DEATH && effect == CHANGES && is_due(call, 0)) raise(SIGKILL);
    return (planned == ONE_CALL || planned == ALL_LATER_CALLS) && is_due(call, cause) &&
           fail_with(cause);
}

/* NOLINTBEGIN(bugprone-macro-parentheses): the lists bring their own. */
#define CALL(type, name, effect, cause, failure, parameters, arguments)                            \
    STAND_IN(type, name, parameters) {                                                             \
        return fails(#name, effect, cause) ? (failure) : REAL(name) arguments;                     \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

CALL(int, stat, LOOKS, EIO, -1, (const char *path, struct stat *out), (path, out))
CALL(int, fstat, LOOKS, EIO, -1, (int file, struct stat *out), (file, out))
CALL(int, access, LOOKS, EIO, -1, (const char *path, int mode), (path, mode))
CALL(char *, realpath, LOOKS, EIO, NULL, (const char *path, char *out), (path, out))
CALL(int, flock, LOOKS, ENOLCK, -1, (int file, int how), (file, how))
CALL(DIR *, opendir, LOOKS, EMFILE, NULL, (const char *path), (path))
CALL(DIR *, fdopendir, LOOKS, ENOMEM, NULL, (int folder), (folder))
CALL(struct dirent *, readdir, LOOKS, EIO, NULL, (DIR * listing), (listing))
CALL(int, scandir, LOOKS, EIO, -1, (const char *path, void *out, void *filter, void *order),
     (path, out, filter, order))
CALL(FILE *, fopen, LOOKS, EMFILE, NULL, (const char *path, const char *mode), (path, mode))
CALL(FILE *, fdopen, LOOKS, ENOMEM, NULL, (int file, const char *mode), (file, mode))

CALL(int, mkdir, CHANGES, ENOSPC, -1, (const char *path, mode_t mode), (path, mode))
CALL(int, mkstemp, CHANGES, ENOSPC, -1, (char *pattern), (pattern))
CALL(int, fchmod, CHANGES, EIO, -1, (int file, mode_t mode), (file, mode))
CALL(int, ftruncate, CHANGES, EIO, -1, (int file, off_t size), (file, size))
CALL(size_t, fwrite, CHANGES, ENOSPC, 0, (const void *data, size_t size, size_t n, FILE *file),
     (data, size, n, file))
CALL(int, fflush, CHANGES, ENOSPC, EOF, (FILE * file), (file))
CALL(int, rename, CHANGES, EIO, -1, (const char *from, const char *to), (from, to))
CALL(int, renameat, CHANGES, EIO, -1, (int in, const char *from, int at, const char *to),
     (in, from, at, to))
CALL(int, linkat, CHANGES, EIO, -1, (int in, const char *from, int at, const char *to, int how),
     (in, from, at, to, how))
CALL(int, unlinkat, CHANGES, EIO, -1, (int in, const char *name, int how), (in, name, how))

/* No test cuts the power, so the disk need not be waited for. */
STAND_IN(int, fsync, (int file)) {
    struct stat status;
    if (REAL(fstat)(file, &status) != 0) return -1;
    return fails("fsync", CHANGES, S_ISDIR(status.st_mode) ? EIO : ENOSPC) ? -1 : 0;
}

EARLY static bool creates(int flags) { return flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE; }

STAND_IN(int, openat, (int in, const char *path, int flags, ...)) {
    va_list more;
    va_start(more, flags);
    mode_t mode = creates(flags) ? va_arg(more, mode_t) : 0;
    va_end(more);
    if (creates(flags) ? fails("openat", CHANGES, ENOSPC) : fails("openat", LOOKS, EMFILE))
        return -1;
    return REAL(openat)(in, path, flags, mode);
}

STAND_IN(int, open, (const char *path, int flags, ...)) {
    va_list more;
    va_start(more, flags);
    mode_t mode = creates(flags) ? va_arg(more, mode_t) : 0;
    va_end(more);
    return stand_in_openat(AT_FDCWD, path, flags, mode);
}

EARLY static void replace_mapping(void *old, void *new) {
    for (int i = 0; i < MOST_MAPPINGS; i++)
        if (atomic_compare_exchange_strong(&mappings[i], &(void *){old}, new)) return;
}

STAND_IN(void *, mmap, (void *at, size_t size, int access, int flags, int file, off_t offset)) {
    if (file >= 0 && fails("mmap", LOOKS, ENOMEM)) return MAP_FAILED;
    void *bytes = REAL(mmap)(at, size, access, flags, file, offset);
    if (file >= 0 && bytes != MAP_FAILED) replace_mapping(NULL, bytes);
    return bytes;
}

STAND_IN(int, munmap, (void *at, size_t size)) {
    replace_mapping(at, NULL);
    return REAL(munmap)(at, size);
}

/* Otherwise it may make the transfer smaller. */
EARLY static bool is_interrupted(const char *call, size_t *size) {
    if (planned != SMALL_TRANSFERS) return false;
    static _Thread_local size_t turn;
    is_due(call, EINTR);
    if (++turn % 2) return fail_with(EINTR);
    if (*size > turn % 13 + 1) *size = turn % 13 + 1;
    return false;
}

/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define TRANSFER(name, effect, cause, parameters, arguments)                                       \
    STAND_IN(ssize_t, name, parameters) {                                                          \
        if (fails(#name, effect, cause) || is_interrupted(#name, &size)) return -1;                \
        return REAL(name) arguments;                                                               \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

TRANSFER(read, LOOKS, EIO, (int file, void *data, size_t size), (file, data, size))
TRANSFER(pread, LOOKS, EIO, (int file, void *data, size_t size, off_t at), (file, data, size, at))
TRANSFER(write, CHANGES, ENOSPC, (int file, const void *data, size_t size), (file, data, size))
TRANSFER(pwrite, CHANGES, ENOSPC, (int file, const void *data, size_t size, off_t at),
         (file, data, size, at))
