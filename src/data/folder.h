/* Folders, and the paths of their files. Failures become the context's error, and while one is
 * pending nothing is done. */
#ifndef COTAN_DATA_FOLDER_H
#define COTAN_DATA_FOLDER_H

#include <cotan/types.h>
#include <sys/stat.h>

/* The caller passes it to ct_free. */
char *path_in(ct_context *ct, const char *folder, const char *name);
/* Whether the path leads to anything, which `status` then describes. It is an error if a fault in
 * the system leaves that open. */
bool path_exists(ct_context *ct, const char *path, struct stat *status);
/* Makes the folder unless it exists. Its parent must exist. */
bool make_folder(ct_context *ct, const char *folder);

#endif
