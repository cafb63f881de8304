/* The sticky error: the first one recorded stays until it is cleared. */
#ifndef COTAN_BASE_ERROR_H
#define COTAN_BASE_ERROR_H

#include <cotan/types.h>
#include <stdarg.h>

typedef struct error {
    ct_status code;
    char message[1024];
} error;

/* Records an error unless one is pending. Always returns false, so a check can end in
 * `return fail(...)`. */
bool fail(error *e, ct_status code, const char *format, ...) CT_PRINTF(3, 4);
/* The same, with "`who`: " before the message unless `who` is NULL. */
bool vfail(error *e, ct_status code, const char *who, const char *format, va_list args)
    CT_PRINTF(4, 0);

/* Puts "PREFIX: " before the pending message, to say where it happened. Returns false. */
bool error_prefix(error *e, const char *format, ...) CT_PRINTF(2, 3);
/* The same, unless no error is pending, or `who` is NULL or already starts the message. */
void error_blame(error *e, const char *who);

static inline bool failed(const error *e) { return e->code != CT_OK; }

#endif
