/* ct_load_image on damaged files. tests/python/test_images.py compares whole ones with Pillow. */
#include "io/folder.h"

#include <jpeglib.h>
#include <png.h>
#include <zlib.h>

enum { WIDTH = 19, HEIGHT = 11, MUTATIONS = 400, PNG_KINDS = 4, JPEG_KINDS = 4 };

/* Orientation 6: the top is at the left. */
static uint8_t exif[] = "Exif\0\0MM\0*\0\0\0\10\0\1\1\22\0\3\0\0\0\1\0\6\0\0\0\0\0";
enum { EXIF_PREFIX = 6, MANY_SCANS = JPEG_KINDS };

static void fill_randomly(uint8_t *bytes, size_t size, uint64_t *seed) {
    for (size_t i = 0; i < size; i++) bytes[i] = (uint8_t)next_random(seed);
}

static void write_png(FILE *file, int kind, uint64_t *seed) {
    static const int colours[] = {PNG_COLOR_TYPE_GRAY, PNG_COLOR_TYPE_PALETTE, PNG_COLOR_TYPE_RGB,
                                  PNG_COLOR_TYPE_RGBA},
                     depths[] = {2, 4, 8, 16};
    png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, NULL, NULL, NULL);
    png_infop info = png_create_info_struct(png);
    png_init_io(png, file);
    png_set_IHDR(png, info, WIDTH, HEIGHT, depths[kind], colours[kind], kind % 2, 0, 0);
    uint8_t row[WIDTH * 8];
    fill_randomly(row, sizeof row, seed);
    if (colours[kind] == PNG_COLOR_TYPE_PALETTE) {
        png_set_PLTE(png, info, (png_colorp)row, 16);
        png_set_tRNS(png, info, row, 16, NULL);
    }
    png_set_eXIf_1(png, info, sizeof exif - EXIF_PREFIX, exif + EXIF_PREFIX);
    png_write_info(png, info);
    for (int rows = HEIGHT * png_set_interlace_handling(png); rows > 0; rows--)
        png_write_row(png, row);
    png_write_end(png, NULL);
    png_destroy_write_struct(&png, &info);
}

/* Grey, with one bit of one coefficient in each scan. */
static void use_many_scans(j_compress_ptr jpeg) {
    static jpeg_scan_info scans[DCTSIZE2 * 8];
    for (int i = 0; i < DCTSIZE2 * 8; i++)
        scans[i] = (jpeg_scan_info){1, {0}, i / 8, i / 8, i % 8 ? 8 - i % 8 : 0, 7 - i % 8};
    jpeg->scan_info = scans, jpeg->num_scans = DCTSIZE2 * 8;
}

static void write_jpeg(FILE *file, int kind, uint64_t *seed) {
    static const J_COLOR_SPACE colours[] = {JCS_RGB, JCS_RGB, JCS_GRAYSCALE, JCS_CMYK,
                                            JCS_GRAYSCALE};
    static const int channels[] = {3, 3, 1, 4, 1};
    struct jpeg_error_mgr errors;
    struct jpeg_compress_struct jpeg = {.err = jpeg_std_error(&errors)};
    jpeg_create_compress(&jpeg);
    jpeg_stdio_dest(&jpeg, file);
    jpeg.image_width = WIDTH, jpeg.image_height = HEIGHT;
    jpeg.in_color_space = colours[kind], jpeg.input_components = channels[kind];
    jpeg_set_defaults(&jpeg);
    if (kind % 2) jpeg_simple_progression(&jpeg);
    if (kind == MANY_SCANS) use_many_scans(&jpeg);
    jpeg_start_compress(&jpeg, TRUE);
    jpeg_write_marker(&jpeg, JPEG_APP0 + 1, exif, sizeof exif);
    for (int y = 0; y < HEIGHT; y++) {
        uint8_t row[WIDTH * 4];
        fill_randomly(row, sizeof row, seed);
        jpeg_write_scanlines(&jpeg, &(JSAMPROW){row}, 1);
    }
    jpeg_finish_compress(&jpeg);
    jpeg_destroy_compress(&jpeg);
}

static void write_sample(int kind) {
    uint64_t seed = (uint64_t)kind + 1;
    FILE *file = fopen(path, "wb");
    if (!file) fail_test("cannot write %s", path);
    if (kind < PNG_KINDS)
        write_png(file, kind, &seed);
    else
        write_jpeg(file, kind - PNG_KINDS, &seed);
    fclose(file);
}

static contents sample(int kind) {
    write_sample(kind);
    return read_file();
}

/* So that a mutation gets past a PNG's checksums. */
static void mend_chunks(contents *c) {
    uint8_t *bytes = (uint8_t *)c->bytes;
    for (size_t at = 8, length; at + 12 <= c->size; at += length + 12) {
        length = png_get_uint_32(bytes + at);
        if (length > c->size - at - 12) return;
        png_save_uint_32(bytes + at + 8 + length,
                         (png_uint_32)crc32_z(0, bytes + at + 4, length + 4));
    }
}

static char *frame_header(contents *c) {
    for (size_t at = 0; at + 1 < c->size; at++)
        if (memcmp(c->bytes + at, "\xff\xc0", 2) == 0) return c->bytes + at;
    fail_test("the JPEG has no baseline frame");
}

static ct_tensor load_bytes(const void *bytes, size_t size) {
    remove(path); /* Writing over a file makes ext4 wait for the disk. */
    write_bytes(bytes, size);
    return ct_load_image(cx, path);
}

static void expect_refusal(const void *bytes, size_t size, ct_status code, const char *part) {
    load_bytes(bytes, size);
    assert_non_null(strstr(ct_error_message(cx), path));
    expect_error(code, part);
}

TEST(every_kind_loads_upright) {
    for (int kind = 0; kind < PNG_KINDS + JPEG_KINDS; kind++) {
        write_sample(kind);
        expect_type(ct_load_image(cx, path), "u8[19,11,3]");
    }
}

TEST(a_cut_anywhere_is_an_error) {
    for (int kind = 0; kind < PNG_KINDS + JPEG_KINDS; kind++) {
        contents c = sample(kind);
        for (size_t size = 4; size < c.size; size++)
            expect_refusal(c.bytes, size, CT_ERROR_FILE, "truncated");
    }
}

TEST(a_cut_jpeg_with_an_end_mark_is_an_error) {
    contents c = sample(PNG_KINDS);
    c.bytes[c.size - 42] = '\xff', c.bytes[c.size - 41] = (char)JPEG_EOI;
    expect_refusal(c.bytes, c.size - 40, CT_ERROR_FILE, "premature end");
}

TEST(bytes_after_the_end_are_ignored) {
    for (int kind = 0; kind <= PNG_KINDS; kind += PNG_KINDS) {
        contents c = sample(kind);
        ct_tensor whole = ct_load_image(cx, path);
        expect_close(load_bytes(c.bytes, c.size + 100), whole, 0, "the image");
    }
}

TEST(too_many_pixels_are_refused) {
    contents c = sample(0);
    png_save_uint_32((png_bytep)c.bytes + 16, 900000);
    png_save_uint_32((png_bytep)c.bytes + 20, 800000);
    mend_chunks(&c);
    expect_refusal(c.bytes, c.size, CT_ERROR_LIMIT, "900000x800000 pixels");
    c = sample(PNG_KINDS);
    memset(frame_header(&c) + 5, 0x7f, 4);
    expect_refusal(c.bytes, c.size, CT_ERROR_LIMIT, "32639x32639 pixels");
}

TEST(too_many_scans_are_refused) {
    write_sample(PNG_KINDS + MANY_SCANS);
    ct_load_image(cx, path);
    expect_error(CT_ERROR_LIMIT, "500 scans");
}

TEST(other_files_are_named) {
    expect_refusal("", 0, CT_ERROR_FILE, "empty");
    expect_refusal("my notes", 8, CT_ERROR_FILE, "not a PNG or JPEG image");
    expect_refusal("\0\0\0\30ftypheic", 12, CT_ERROR_UNSUPPORTED, "HEIC");
    expect_refusal("version https://git-lfs.", 24, CT_ERROR_FILE, "git lfs pull");
    ct_load_image(cx, folder);
    expect_error(CT_ERROR_FILE, "not a regular file");
    remove(path);
    ct_load_image(cx, path);
    expect_error(CT_ERROR_FILE, "No such file");
    ct_load_image(cx, NULL);
    expect_error(CT_ERROR_ARGUMENT, "NULL");
}

TEST(a_mutated_file_loads_or_is_an_error) {
    uint64_t seed = 7;
    for (int kind = 0; kind < PNG_KINDS + JPEG_KINDS; kind++) {
        const contents whole = sample(kind);
        int loaded = 0;
        for (int i = 0; i < MUTATIONS; i++) {
            contents c = whole;
            for (int k = 0; k <= i % 3; k++)
                c.bytes[random_below(&seed, (int)c.size)] = (char)next_random(&seed);
            if (kind < PNG_KINDS) mend_chunks(&c);
            ct_tensor x = load_bytes(c.bytes, c.size);
            if (ct_failed(cx)) {
                expect_error(ct_error_code(cx), path);
                continue;
            }
            assert_int_equal(ct_dim(x, 2), 3);
            ct_drop(x);
            loaded++;
        }
        assert_in_range(loaded, 1, MUTATIONS - 1);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FOLDER_CASE(every_kind_loads_upright),
        FOLDER_CASE(a_cut_anywhere_is_an_error),
        FOLDER_CASE(a_cut_jpeg_with_an_end_mark_is_an_error),
        FOLDER_CASE(bytes_after_the_end_are_ignored),
        FOLDER_CASE(too_many_pixels_are_refused),
        FOLDER_CASE(too_many_scans_are_refused),
        FOLDER_CASE(other_files_are_named),
        FOLDER_CASE(a_mutated_file_loads_or_is_an_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
