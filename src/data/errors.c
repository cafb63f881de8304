#include "errors.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { LONGEST_CAUSE = 1024 };

bool fail_on_file(ct_context *ct, const char *path, ct_status code, const char *format, ...) {
    char cause[LONGEST_CAUSE];
    va_list args;
    va_start(args, format);
    vsnprintf(cause, sizeof cause, format, args);
    va_end(args);
    ct_fail(ct, code, "%s: %s", path, cause);
    return false;
}

bool fail_from_errno(ct_context *ct, const char *path, const char *action) {
    char cause[LONGEST_CAUSE] = "unknown error";
    ct_status code = errno == ENOMEM ? CT_ERROR_MEMORY : CT_ERROR_FILE;
    strerror_r(errno, cause, sizeof cause);
    return fail_on_file(ct, path, code, "cannot %s: %s", action, cause);
}

bool blame_file(ct_context *ct, const char *path) {
    char cause[LONGEST_CAUSE];
    snprintf(cause, sizeof cause, "%s", ct_error_message(ct));
    size_t length = strlen(path);
    if (!strncmp(cause, path, length) && (cause[length] == ':' || cause[length] == '/'))
        return false;
    ct_status code = ct_error_code(ct);
    ct_clear_error(ct);
    return fail_on_file(ct, path, code, "%s", cause);
}

bool is_system_fault(int cause) {
    static const int faults[] = {EIO,    ENOMEM, EMFILE,    ENFILE,   ENOSPC,
                                 EDQUOT, ESTALE, ETIMEDOUT, ENOTCONN, EINTR};
    for (size_t i = 0; i < sizeof faults / sizeof *faults; i++)
        if (cause == faults[i]) return true;
    return false;
}

bool had_memory(ct_context *ct) {
    if (errno != ENOMEM) return true;
    ct_fail(ct, CT_ERROR_MEMORY, "out of memory");
    return false;
}
