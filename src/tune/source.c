/* What a file holds decides how it is read, since names are often wrong or missing. */
#include "tune/source.h"

#include "data/array_file.h"
#include "data/stream.h"

#include <string.h>
#include <sys/stat.h>

#define WANTED "data that Cotan reads"

enum { START_SIZE = 64 };

typedef source *opener(const task *t, const char *path, bool deciding);

static bool is_image(const char *start) {
    return memcmp(start, "\x89PNG", 4) == 0 || memcmp(start, "\xff\xd8\xff", 3) == 0;
}

static bool is_named_as_arrays(const char *path) {
    const char *dot = strrchr(path, '.');
    return dot && (!strcmp(dot, ".npy") || !strcmp(dot, ".npz") || !strcmp(dot, ".safetensors"));
}

static opener *opener_for_file(ct_context *ct, const char *path) {
    char start[START_SIZE] = "";
    size_t size = stream_peek(ct, path, start, sizeof start);
    /* The reader of arrays can best say what is wrong with a damaged one. */
    if (array_format_of(start, size) || (is_named_as_arrays(path) && memchr(start, 0, size)))
        return open_arrays;
    if (is_image(start)) return open_images;
    input_file file = input_open(ct, path);
    check_may_be_text(&file, WANTED);
    input_close(&file);
    return open_table;
}

static opener *opener_for(ct_context *ct, const char *path) {
    struct stat status;
    if (stat(path, &status) != 0) {
        fail_from_errno(ct, path, "open");
        return NULL;
    }
    if (S_ISDIR(status.st_mode)) return open_images;
    /* A pipe can be read only once, and only a table is read that way. */
    return S_ISREG(status.st_mode) ? opener_for_file(ct, path) : open_table;
}

source *source_open(const task *t, const char *path, bool deciding) {
    opener *open_it = opener_for(t->ct, path);
    if (!open_it || ct_failed(t->ct)) return NULL;
    if (t->purpose == TO_PREDICT && !json_object_get(t->recipe, "classes")) {
        json_t *names = configured_classes(t);
        if (names) recipe_set(t, "classes", names);
    }
    return ct_failed(t->ct) ? NULL : open_it(t, path, deciding);
}

void source_close(source *s) {
    if (s) s->kind->close(s);
}
