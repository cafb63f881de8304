/* Errors about files, which start with the path. */
#ifndef COTAN_DATA_ERRORS_H
#define COTAN_DATA_ERRORS_H

#include <cotan/context.h>

/* These three return false. */

bool fail_on_file(ct_context *ct, const char *path, ct_status code, const char *format, ...)
    CT_PRINTF(4, 5);
/* "PATH: cannot ACTION: CAUSE" */
bool fail_from_errno(ct_context *ct, const char *path, const char *action);
/* Puts the path before the pending error, which came from the file's contents, unless that
 * starts with it already. */
bool blame_file(ct_context *ct, const char *path);

/* Whether an errno tells of trouble in the system, and so nothing of the file. Code that can do
 * without a file must still fail on these, or a passing fault would change its result. */
bool is_system_fault(int cause);
/* For Jansson and libzip, which may take a lack of memory for bad input. Set errno to 0 before the
 * call, and ask this after it has failed. If memory was short, it fails too. */
bool had_memory(ct_context *ct);

#endif
