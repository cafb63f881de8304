/* Each kind of load. */
#include "faults/table.h"

#include <jpeglib.h>
#include <zip.h>

#define LOAD(name, ...)                                                                            \
    static ct_value name(ct_value prepared __attribute__((unused))) { return __VA_ARGS__; }

/* ---- Arrays ---- */

static const char npy_file[] = "\x93NUMPY\1\0\x37\0"
                               "{'descr': '|u1', 'fortran_order': False, 'shape': (3,)}\1\2\3";

LOAD(load_npy, ct_load_npy(cx, path))
LOAD(load_npz, ct_load_npz(cx, path))
LOAD(load_idx, ct_load_idx(cx, path))

TEST(npy) {
    write_bytes(npy_file, sizeof npy_file - 1);
    sweep_faults(folder, (scenario){.act = load_npy});
}

TEST(npz_stored_and_deflated) {
    zip_t *archive = zip_open(path, ZIP_CREATE, NULL);
    for (zip_uint64_t i = 0; i < 2; i++) {
        zip_source_t *source = zip_source_buffer(archive, npy_file, sizeof npy_file - 1, 0);
        zip_file_add(archive, i ? "a.npy" : "b.npy", source, 0);
        zip_set_file_compression(archive, i, i ? ZIP_CM_DEFLATE : ZIP_CM_STORE, 0);
    }
    assert_int_equal(zip_close(archive), 0);
    sweep_faults(folder, (scenario){.act = load_npz});
}

TEST(idx_gzipped) {
    write_gzipped("file", "\0\0\x08\1\0\0\0\2ab", 10);
    sweep_faults(folder, (scenario){.act = load_idx});
}

static ct_value load_safetensors(ct_value metadata) {
    ct_value tensors = ct_load_safetensors(cx, path, &metadata);
    return ct_pair(tensors, metadata);
}

TEST(safetensors) {
    ct_save_safetensors(path, metadata_of("a", "elements"), metadata_of("by", "me"));
    sweep_faults(folder, (scenario){.act = load_safetensors});
}

/* ---- Images and texts ---- */

LOAD(load_image, ct_load_image(cx, path))

TEST(png) {
    write_png("file", 1);
    sweep_faults(folder, (scenario){.act = load_image});
}

static void write_jpeg(void) {
    struct jpeg_error_mgr errors;
    struct jpeg_compress_struct jpeg = {.err = jpeg_std_error(&errors)};
    FILE *file = fopen(path, "wb");
    jpeg_create_compress(&jpeg);
    jpeg_stdio_dest(&jpeg, file);
    jpeg.image_width = 2, jpeg.image_height = 1;
    jpeg.input_components = 3, jpeg.in_color_space = JCS_RGB;
    jpeg_set_defaults(&jpeg);
    jpeg_start_compress(&jpeg, TRUE);
    jpeg_write_scanlines(&jpeg, (JSAMPROW[]){(JSAMPLE[]){200, 0, 0, 0, 0, 200}}, 1);
    jpeg_finish_compress(&jpeg);
    jpeg_destroy_compress(&jpeg);
    fclose(file);
}

TEST(jpeg) {
    write_jpeg();
    sweep_faults(folder, (scenario){.act = load_image});
}

LOAD(tokenize, ct_call1(ct_load_tokenizer(cx, IN("tokenizer.json"), 0),
                        ct_tensor_new(cx, CT_U8, CT_DIMS(5), "b a z")))

TEST(tokenizer) {
    write_tokenizer();
    sweep_faults(folder, (scenario){.act = tokenize});
}

static ct_value load_strategy(ct_value none) {
    char *text = ct_load_strategy(cx, path);
    ct_value result = text ? metadata_of("text", text) : none;
    ct_free(cx, text);
    return result;
}

TEST(strategy) {
    write_text("file", "cotan-strategy 1\nmesh\nend\n");
    sweep_faults(folder, (scenario){.act = load_strategy});
}

/* ---- Models ---- */

LOAD(load_and_call, ct_call1(ct_load_onnx(cx, path, NULL), ct_full(cx, CT_F32, CT_DIMS(256), 2)))

TEST(onnx_with_external_data) {
    write_model_with_data();
    sweep_faults(folder, (scenario){.act = load_and_call});
}

static ct_value new_model(void) { return table_and_bias(1); }

static ct_value load_checkpoint(ct_value model) {
    ct_load_checkpoint(path, model, NULL);
    return CT_NONE;
}

static ct_value load_shards(ct_value model) {
    ct_load_shards(path, model, NULL, NULL);
    return CT_NONE;
}

TEST(checkpoint) {
    ct_scope scope = ct_scope_open(cx);
    ct_save_checkpoint(path, table_and_bias(2));
    ct_scope_close(scope);
    ct_clear_caches(cx);
    sweep_faults(folder, (scenario){load_checkpoint, new_model, .variables = values_of_both});
}

TEST(shards) {
    ct_scope scope = ct_scope_open(cx);
    ct_save_shards(path, table_and_bias(2), NULL);
    ct_scope_close(scope);
    ct_clear_caches(cx);
    sweep_faults(folder, (scenario){load_shards, new_model, .variables = values_of_both});
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FILES_CASE(npy),
        FILES_CASE(npz_stored_and_deflated),
        FILES_CASE(idx_gzipped),
        FILES_CASE(safetensors),
        FILES_CASE(png),
        FILES_CASE(jpeg),
        FILES_CASE(tokenizer),
        FILES_CASE(strategy),
        FILES_CASE(onnx_with_external_data),
        FILES_CASE(checkpoint),
        FILES_CASE(shards),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
