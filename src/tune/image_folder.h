/* The images under a folder. */
#ifndef COTAN_TUNE_IMAGE_FOLDER_H
#define COTAN_TUNE_IMAGE_FOLDER_H

#include "data/buffer.h"
#include "tune/task.h"

typedef struct folder_entry {
    const char *path;
    uint64_t size;
    int64_t label; /* For the caller to set. */
} folder_entry;

typedef struct image_folder {
    ct_context *ct;
    folder_entry *images; /* Sorted by their bytes, and a folder at a time. */
    size_t count;
    buffer paths;
    size_t name_start; /* Where the part of a path below the folder starts. */
} image_folder;

/* Finds at least one image, and decodes each to be sure of it. It notes what it skips. Unless the
 * task is to predict, each lies in a class's folder; otherwise `path` may be one image. Call
 * image_folder_close afterwards, even on failure. */
bool image_folder_open(image_folder *f, const task *t, const char *path);
void image_folder_close(const image_folder *f);

static inline const char *image_name(const image_folder *f, size_t index) {
    return f->images[index].path + f->name_start;
}

#endif
