/* A copy in memory of all that is in a folder, at any depth. */
#ifndef COTAN_TESTS_FAULTS_FILES_H
#define COTAN_TESTS_FAULTS_FILES_H

#include <stdbool.h>
#include <sys/types.h>

enum { MOST_FILES = 32 };

typedef struct file_copy {
    char path[256];
    mode_t mode;
    size_t size;
    char *bytes;
} file_copy;

typedef struct files {
    int count;
    file_copy items[MOST_FILES]; /* A folder comes before what it holds. */
} files;

files copy_files(const char *folder);
void free_files(const files *all);
/* Makes the folder as it was. */
void restore_files(const char *folder, const files *earlier);

/* NULL if there is none. */
const file_copy *file_at(const files *all, const char *path);
/* Whether it is among them, with the same bytes and permissions. */
bool is_among(const file_copy *f, const files *all);

#endif
