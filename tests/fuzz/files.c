/* The files through which inputs reach a parser, and seeds leave a writer. */
#include "fuzz/target.h"

#include <dirent.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static char folder[PATH_MAX / 2];

static void remove_folder(void) {
    DIR *listing = opendir(folder);
    if (!listing) return;
    for (const struct dirent *e; (e = readdir(listing));) unlinkat(dirfd(listing), e->d_name, 0);
    closedir(listing);
    rmdir(folder);
}

const char *scratch_folder(void) {
    if (*folder) return folder;
    const char *parent = getenv("TMPDIR");
    snprintf(folder, sizeof folder, "%s/cotan-fuzz-XXXXXX", parent && *parent ? parent : "/tmp");
    if (!mkdtemp(folder) || atexit(remove_folder) != 0) fail_test("cannot make %s", folder);
    return folder;
}

const char *scratch_path(const char *name) {
    static char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", scratch_folder(), name);
    return path;
}

const char *scratch_file(const char *name, byte_span contents) {
    const char *path = scratch_path(name);
    unlink(path); /* Some file systems sync a file that is cut to nothing and written again. */
    FILE *file = fopen(path, "wb");
    if (!file || fwrite(contents.data, 1, contents.size, file) != contents.size || fclose(file))
        fail_test("cannot write %s", path);
    return path;
}

byte_span read_whole(const char *path) {
    struct stat status;
    FILE *file = fopen(path, "rb");
    if (!file || fstat(fileno(file), &status) != 0) fail_test("cannot open %s", path);
    size_t size = (size_t)status.st_size;
    char *data = calloc(size + 1, 1);
    if (!data || fread(data, 1, size, file) != size) fail_test("cannot read %s", path);
    fclose(file);
    return (byte_span){data, size};
}

void add_file(seed_sink *add, const char *path) {
    expect_ok(cx);
    byte_span seed = read_whole(path);
    add(seed, true);
    free((char *)seed.data);
}

void add_quoted(seed_sink *add, const char *text) {
    char *copy = strdup(text);
    if (!copy) fail_test("out of memory");
    for (char *quote = copy; (quote = strchr(quote, '\''));) *quote = '"';
    add((byte_span){copy, strlen(copy)}, true);
    free(copy);
}

bool was_read(void) {
    if (!ct_failed(cx)) return true;
    if (ct_error_code(cx) != CT_ERROR_MEMORY &&
        strncmp(ct_error_message(cx), folder, strlen(folder)) != 0)
        fail_test("the error names no file: %s", ct_error_message(cx));
    return false;
}
