/* Files of arrays, which are loaded as tensors, and also read in place as rows to train on. */
#include "data/array_view.h"
#include "data/npy.h"
#include "fuzz/target.h"

#include <stdlib.h>
#include <string.h>
#include <zip.h>
#include <zlib.h>

static void read_last_row(const stored_array *a) {
    array_view v = view_of(a);
    int64_t row = v.shape[0] - 1, size = view_row_size(&v);
    if (row < 0 || !size) return;
    char text[64];
    view_prefetch(&v, row);
    view_text(&v, view_at(&v, row, size - 1), text, sizeof text);
    double *values = v.characters ? NULL : ct_alloc(cx, (size_t)size, sizeof *values);
    if (values) view_read(&v, row, CT_F64, values);
    ct_free(cx, values);
}

/* Whether that, or the load before it, has succeeded. */
static bool read_in_place(const char *path) {
    bool was_loaded = was_read();
    ct_clear_error(cx);
    array_file f;
    array_file_open(&f, cx, path);
    for (size_t i = 0; i < f.count && !ct_failed(cx); i++)
        if (array_locate(&f, &f.arrays[i]) && f.arrays[i].header.rank) read_last_row(&f.arrays[i]);
    array_file_close(&f);
    return was_read() || was_loaded;
}

static void add_plain_and_gzipped(seed_sink *add, byte_span seed) {
    add(seed, true);
    gzFile file = gzopen(scratch_path("arrays"), "wb");
    assert_int_equal(gzwrite(file, seed.data, (unsigned)seed.size), seed.size);
    assert_int_equal(gzclose(file), Z_OK);
    add_file(add, scratch_path("arrays"));
}

static ct_value some_tensors(void) {
    ct_tensor tensors[] = {ct_cast(ct_iota(cx, CT_DIMS(2, 3)), CT_F32), VECTOR(CT_BOOL, 1, 0),
                           ct_full(cx, CT_I16, CT_DIMS(2, 0, 3), 0), ct_scalar(cx, CT_F16, 1)};
    return ct_dict(cx, (const char *[]){"a", "b", "c", "d"}, tensors, COUNT_OF(tensors));
}

static void seed_npy(seed_sink *add) {
    enum { BYTES = 24 };
    static const char *const headers[] = {
        "{'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }",
        "{'descr': '>i2', 'fortran_order': True, 'shape': (2L, 3L, 2L)}",
        "{'shape': (3,), 'descr': '<U2', 'fortran_order': False}",
        "{'descr': '|b1', 'fortran_order': True, 'shape': (2, 12)}",
    };
    char file[NPY_HEADER_ROOM + BYTES];
    for (size_t i = 0; i < COUNT_OF(headers); i++) {
        int size = snprintf(file, sizeof file, NPY_MAGIC "\1%c%c%c%s%*s", 0,
                            (int)strlen(headers[i]), 0, headers[i], BYTES, "elements");
        add_plain_and_gzipped(add, (byte_span){file, (size_t)size});
    }
    add((byte_span){file, npy_format_header(CT_F16, CT_DIMS(2, 0, 3), file)}, true);
}

static bool run_npy(byte_span input) {
    const char *path = scratch_file("arrays", input);
    ct_load_npy(cx, path);
    return read_in_place(path);
}

const fuzz_target npy_target = {"npy", seed_npy, run_npy, .mutate = mutate_text};

static void seed_npz(seed_sink *add) {
    const char *path = scratch_path("arrays");
    ct_save_npz(path, some_tensors());
    add_file(add, path);
    zip_t *archive = zip_open(path, 0, NULL);
    assert_int_equal(zip_set_file_compression(archive, 0, ZIP_CM_DEFLATE, 0), 0);
    assert_int_equal(zip_close(archive), 0);
    add_file(add, path);
}

static bool run_npz(byte_span input) {
    const char *path = scratch_file("arrays", input);
    ct_load_npz(cx, path);
    return read_in_place(path);
}

const fuzz_target npz_target = {"npz", seed_npz, .run = run_npz};

static void seed_safetensors(seed_sink *add) {
    ct_value metadata = ct_dict(cx, (const char *[]){"key"}, (ct_value[]){VECTOR(CT_U8, 'v')}, 1);
    ct_save_safetensors(scratch_path("arrays"), some_tensors(), metadata);
    add_file(add, scratch_path("arrays"));
}

static bool run_safetensors(byte_span input) {
    const char *path = scratch_file("arrays", input);
    ct_value metadata;
    ct_load_safetensors(cx, path, &metadata);
    return read_in_place(path);
}

const fuzz_target safetensors_target = {"safetensors", seed_safetensors, run_safetensors,
                                        .mutate = mutate_text};

static void seed_idx(seed_sink *add) {
    static const char labels[] = "\0\0\x08\1\0\0\0\3abc", empty[] = "\0\0\x0e\2\0\0\0\0\0\0\0\7",
                      shorts[] = "\0\0\x0b\3\0\0\0\2\0\0\0\1\0\0\0\2ghijklmn";
    add_plain_and_gzipped(add, (byte_span){labels, sizeof labels - 1});
    add_plain_and_gzipped(add, (byte_span){empty, sizeof empty - 1});
    add_plain_and_gzipped(add, (byte_span){shorts, sizeof shorts - 1});
}

static bool run_idx(byte_span input) {
    const char *path = scratch_file("arrays", input);
    ct_load_idx(cx, path);
    return read_in_place(path);
}

const fuzz_target idx_target = {"idx", seed_idx, .run = run_idx};
