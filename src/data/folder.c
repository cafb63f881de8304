#include "folder.h"

#include "errors.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

char *path_in(ct_context *ct, const char *folder, const char *name) {
    size_t length = strlen(folder), size = length + strlen(name) + 2;
    char *path = ct_alloc(ct, size, 1);
    if (path)
        snprintf(path, size, "%s%s%s", folder, length && folder[length - 1] == '/' ? "" : "/",
                 name);
    return path;
}

bool path_exists(ct_context *ct, const char *path, struct stat *status) {
    if (ct_failed(ct)) return false;
    if (stat(path, status) == 0) return true;
    return is_system_fault(errno) && fail_from_errno(ct, path, "look for it");
}

/* A new folder lasts through a crash only once its parent is on the disk. */
bool make_folder(ct_context *ct, const char *folder) {
    if (ct_failed(ct)) return false;
    if (mkdir(folder, 0777) != 0)
        return errno == EEXIST || fail_from_errno(ct, folder, "make the folder");
    char *path = path_in(ct, folder, "..");
    int parent = path ? open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    if (path && (parent < 0 || fsync(parent) != 0) && is_system_fault(errno))
        fail_from_errno(ct, folder, "sync the folder above it");
    if (parent >= 0) close(parent);
    ct_free(ct, path);
    return !ct_failed(ct);
}
