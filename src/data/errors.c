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
    strerror_r(errno, cause, sizeof cause);
    return fail_on_file(ct, path, CT_ERROR_FILE, "cannot %s: %s", action, cause);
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
