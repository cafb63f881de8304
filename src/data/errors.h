/* Errors about files, which start with the path. These all return false. */
#ifndef COTAN_DATA_ERRORS_H
#define COTAN_DATA_ERRORS_H

#include <cotan/context.h>

bool fail_on_file(ct_context *ct, const char *path, ct_status code, const char *format, ...)
    CT_PRINTF(4, 5);
/* "PATH: cannot ACTION: CAUSE" */
bool fail_from_errno(ct_context *ct, const char *path, const char *action);
/* Puts the path before the pending error, which came from the file's contents, unless that
 * starts with it already. */
bool blame_file(ct_context *ct, const char *path);

#endif
