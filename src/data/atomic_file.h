/* Writes a file under a temporary name in its folder, and renames it once it is on the disk.
 * Failures become the context's error, and while one is pending nothing is written. */
#ifndef COTAN_DATA_ATOMIC_FILE_H
#define COTAN_DATA_ATOMIC_FILE_H

#include <cotan/types.h>

typedef struct atomic_file {
    ct_context *ct;
    const char *path, *name; /* Borrowed. The name starts as the path's last part. */
    int folder, file;        /* Or -1. */
    char temporary[48];      /* Or "" while it has no name. */
    bool is_synced;
} atomic_file;

/* Call atomic_finish afterwards, even on failure. */
atomic_file atomic_open(ct_context *ct, const char *path);
void atomic_write(const atomic_file *f, const void *data, size_t size);
/* The bytes written so far. */
uint64_t atomic_size(const atomic_file *f);
/* Ends the writing, which is when a full disk may first show. For files that go together, call it
 * on all before the first is put in place. */
void atomic_sync(atomic_file *f);
/* Puts the file in place or, if an error is pending, removes it. */
bool atomic_finish(atomic_file *f);

/* These remove the temporary files that killed processes have left, for one path or for all in a
 * folder. They read the whole folder, so they are for files that are large and saved often. */
void atomic_tidy_path(ct_context *ct, const char *path);
void atomic_tidy_folder(const char *folder);

#endif
