#include "base/error.h"

#include <stdio.h>
#include <string.h>

bool vfail(error *e, ct_status code, const char *who, const char *format, va_list args) {
    if (failed(e)) return false;
    e->code = code;
    size_t used = who ? (size_t)snprintf(e->message, sizeof e->message, "%.200s: ", who) : 0;
    vsnprintf(e->message + used, sizeof e->message - used, format, args);
    return false;
}

bool fail(error *e, ct_status code, const char *format, ...) {
    va_list args;
    va_start(args, format);
    vfail(e, code, NULL, format, args);
    va_end(args);
    return false;
}

bool error_prefix(error *e, const char *format, ...) {
    char prefix[200];
    va_list args;
    va_start(args, format);
    vsnprintf(prefix, sizeof prefix, format, args);
    va_end(args);

    error cause = *e;
    e->code = CT_OK;
    return fail(e, cause.code, "%s: %s", prefix, cause.message);
}

void error_blame(error *e, const char *who) {
    if (!failed(e) || !who) return;
    size_t length = strlen(who);
    if (strncmp(e->message, who, length) != 0 || e->message[length] != ':')
        error_prefix(e, "%s", who);
}
