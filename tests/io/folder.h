/* A test declared with FOLDER_CASE gets an empty folder, and `path`, the name of a file in it. It
 * must leave nothing else there. */
#ifndef COTAN_TESTS_IO_FOLDER_H
#define COTAN_TESTS_IO_FOLDER_H

#include "support/support.h"

#include <cotan/io.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

static char folder[64], path[128];

static inline int open_folder(void **state) {
    snprintf(folder, sizeof folder, "/tmp/cotan-test-XXXXXX");
    assert_non_null(mkdtemp(folder));
    snprintf(path, sizeof path, "%s/file", folder);
    return open_context(state);
}

static inline int close_folder(void **state) {
    int result = close_context(state);
    remove(path);
    assert_int_equal(rmdir(folder), 0);
    return result;
}

#define FOLDER_CASE(name) cmocka_unit_test_setup_teardown(name, open_folder, close_folder)

typedef struct folder_path {
    char path[512];
} folder_path;

static inline folder_path in_folder(const char *name) {
    folder_path p;
    snprintf(p.path, sizeof p.path, "%s/%s", folder, name);
    return p;
}

typedef struct contents {
    size_t size;
    char bytes[1 << 14];
} contents;

static inline contents read_file(void) {
    contents c = {0};
    FILE *file = fopen(path, "rb");
    if (!file) fail_test("%s is missing", path);
    c.size = fread(c.bytes, 1, sizeof c.bytes, file);
    fclose(file);
    assert_true(c.size < sizeof c.bytes);
    return c;
}

static inline void write_bytes_to(const char *where, const void *bytes, size_t size) {
    FILE *file = fopen(where, "wb");
    if (!file) fail_test("cannot write %s", where);
    assert_int_equal(fwrite(bytes, 1, size, file), size);
    assert_int_equal(fclose(file), 0);
}

static inline void write_bytes(const void *bytes, size_t size) {
    write_bytes_to(path, bytes, size);
}

/* Writes past this size then fail, as on a full disk. Returns the earlier limit. */
static inline rlim_t limit_files(rlim_t size) {
    struct rlimit limit;
    getrlimit(RLIMIT_FSIZE, &limit);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){size, limit.rlim_max});
    return limit.rlim_cur;
}

static inline void expect_file(const contents *expected) {
    contents actual = read_file();
    assert_memory_equal(&actual, expected, sizeof actual);
}

/* A dictionary of one text. */
static inline ct_value metadata_of(const char *key, const char *text) {
    ct_tensor bytes = ct_tensor_new(cx, CT_U8, CT_DIMS((int64_t)strlen(text)), text);
    return ct_dict(cx, &key, &bytes, 1);
}

#endif
