/* Puts a model's files in place.
 *
 * Two files cannot be replaced at once, and nothing tells which other models read a file of
 * external data. So that file is named for its contents, is in place before the model that names
 * it, and is never removed. */
#include "onnx/write.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

enum {
    PAGE = 4096,             /* Other programs map the elements. */
    LARGEST_FILE = INT32_MAX /* That Google's protobuf reads. */
};

typedef struct data_file {
    atomic_file file;
    uint64_t size, hash;
} data_file;

static void mix(data_file *data, uint64_t word) {
    data->hash = (data->hash ^ word) * 0x9e3779b97f4a7c15u;
    data->hash = (data->hash ^ data->hash >> 32) * 0xd6e8feb86659fd93u;
    data->hash ^= data->hash >> 32;
}

static void append(void *user, const void *bytes, size_t size) {
    data_file *data = user;
    atomic_write(&data->file, bytes, size);
    data->size += size;
    mix(data, size);
    for (size_t at = 0; at < size; at += sizeof(uint64_t)) {
        uint64_t word = 0;
        memcpy(&word, (const char *)bytes + at, size - at < sizeof word ? size - at : sizeof word);
        mix(data, word);
    }
}

static void append_large(data_file *data, onnx_draft *d, const char *location) {
    static const char padding[PAGE];
    for (onnx_swap *swap = d->swaps; swap < d->swaps + d->swap_count; swap++) {
        if (swap->length < LARGE_TENSOR) continue;
        append(data, padding, -data->size % PAGE);
        swap->location = location, swap->offset = data->size;
        onnx_pour(swap, append, data);
    }
}

static bool has_large(const onnx_draft *d) {
    for (size_t i = 0; i < d->swap_count; i++)
        if (d->swaps[i].length >= LARGE_TENSOR) return true;
    return false;
}

/* Both files are whole before either is in place. */
static void write_with_data(onnx_draft *d, atomic_file *file) {
    char name[NAME_MAX + 1];
    /* It is opened under the model's path, to get that one's folder and permissions. */
    data_file data = {.file = atomic_open(file->ct, file->path)};
    append_large(&data, d, name);
    snprintf(name, sizeof name, "%.*s.%016" PRIx64 ".data",
             (int)(sizeof name - sizeof ".0123456789abcdef.data"), file->name, data.hash);
    data.file.name = name;
    onnx_pack(d, file);
    atomic_sync(file);
    atomic_finish(&data.file);
}

bool onnx_write(onnx_draft *d, const char *path) {
    atomic_file file = atomic_open(d->model->ct, path);
    if (has_large(d) && (d->model->had_external_data || onnx_packed_size(d) > LARGEST_FILE))
        write_with_data(d, &file);
    else
        onnx_pack(d, &file);
    return atomic_finish(&file);
}
