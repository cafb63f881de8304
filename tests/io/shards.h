/* A test declared with SHARDS_CASE may use `path` as the folder of a sharded checkpoint. */
#ifndef COTAN_TESTS_IO_SHARDS_H
#define COTAN_TESTS_IO_SHARDS_H

#include "io/folder.h"
#include "support/ranks.h"

#include <dirent.h>

/* Counts the files in that folder, and removes them if asked to. */
static inline int sweep_shards(bool removes) {
    int count = 0;
    DIR *listing = opendir(path);
    if (!listing) return 0;
    for (const struct dirent *e; (e = readdir(listing));) {
        if (!strcmp(e->d_name, ".") || !strcmp(e->d_name, "..")) continue;
        if (removes) unlinkat(dirfd(listing), e->d_name, 0);
        count++;
    }
    closedir(listing);
    return count;
}

static inline int close_shards(void **state) {
    sweep_shards(true);
    return close_folder(state);
}

#define SHARDS_CASE(name) cmocka_unit_test_setup_teardown(name, open_folder, close_shards)

#endif
