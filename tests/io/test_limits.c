/* Small files that ask for too much. docs/limits.md lists the limits. */
#include "data/npy.h"
#include "data/stream.h"
#include "data/table.h"
#include "io/capped.h"

#include <png.h>
#include <zip.h>
#include <zlib.h>

enum { MIB = 1 << 20 };

static void load_npy(void) { ct_load_npy(cx, path); }
static void load_npz(void) { ct_load_npz(cx, path); }
static void load_idx(void) { ct_load_idx(cx, path); }
static void load_image(void) { ct_load_image(cx, path); }
static void load_safetensors(void) { ct_load_safetensors(cx, path, NULL); }
static void open_arrays(void) { array_file_open(&(array_file){0}, cx, path); }

static void read_table(void) {
    table t;
    if (table_open(&t, cx, path, "y"))
        while (table_next(&t)) continue;
}

/* The file is `start`, and then `middle` so many times, and then `end`, with ' for ". */
static void write_repeated(const char *start, const char *middle, int count, const char *end) {
    FILE *file = fopen(path, "wb");
    assert_non_null(file);
    for (int i = -1; i <= count; i++)
        for (const char *c = i < 0 ? start : i < count ? middle : end; *c; c++)
            putc(*c == '\'' ? '"' : *c, file);
    assert_int_equal(fclose(file), 0);
}

/* ---- Compressed files ---- */

static contents gzipped(const void *bytes, size_t size) {
    gzFile file = gzopen(path, "wb9");
    assert_int_equal(gzwrite(file, bytes, (unsigned)size), size);
    assert_int_equal(gzclose(file), Z_OK);
    return read_file();
}

/* So many mebibytes of 8 bytes over and over, each of which ends with `last`. zlib is several times
 * slower on a run of one byte. */
static void write_gzipped_run(const char unit[8], char last, int mebibytes) {
    static char run[MIB];
    for (int i = 0; i < MIB; i++) run[i] = unit[i % 8];
    run[MIB - 1] = last;
    contents member = gzipped(run, MIB);
    FILE *file = fopen(path, "ab");
    assert_non_null(file);
    for (int i = 1; i < mebibytes; i++) fwrite(member.bytes, member.size, 1, file);
    assert_int_equal(fclose(file), 0);
}

TEST(a_gzipped_array_is_refused_by_its_header) {
    gzipped("\0\0\x08\1\x40\0\0\1", 8);
    expect_capped(load_idx, LITTLE_MEMORY, CT_ERROR_LIMIT, "over 1 GiB, and over 500 times");
    expect_capped(open_arrays, LITTLE_MEMORY, CT_ERROR_LIMIT, "unpack it first");
    char header[NPY_HEADER_ROOM];
    gzipped(header, npy_format_header(CT_U8, CT_DIMS((1 << 30) + 1), header));
    expect_capped(open_arrays, LITTLE_MEMORY, CT_ERROR_LIMIT, "unpack it first");
    gzipped(header, npy_format_header(CT_U8, CT_DIMS(1 << 30), header));
    expect_capped(open_arrays, LITTLE_MEMORY, CT_ERROR_FILE, "truncated");
}

static void read_stream(void) {
    static char chunk[MIB];
    stream *s = stream_open(cx, path);
    while (s && stream_read(s, chunk, sizeof chunk)) continue;
}

TEST(a_gzipped_stream_is_cut_off) {
    write_gzipped_run("abcdefgh", 'h', 2048);
    expect_capped(read_stream, LITTLE_MEMORY, CT_ERROR_LIMIT, "unpack it first");
}

/* Two deflated arrays of 1 MiB, whose entries in the archive's list have this size. */
static void write_archive(uint32_t listed_size) {
    enum { SIZE_AT = 24 };
    static char array[NPY_HEADER_ROOM + MIB];
    size_t size = npy_format_header(CT_U8, CT_DIMS(MIB), array) + MIB;
    zip_t *archive = zip_open(path, ZIP_CREATE | ZIP_TRUNCATE, NULL);
    zip_file_add(archive, "a.npy", zip_source_buffer(archive, array, size, 0), 0);
    zip_file_add(archive, "b.npy", zip_source_buffer(archive, array, size, 0), 0);
    assert_int_equal(zip_close(archive), 0);
    contents c = read_file();
    for (char *at = c.bytes; at < c.bytes + c.size; at++)
        if (memcmp(at, "PK\1\2", 4) == 0) memcpy(at + SIZE_AT, &listed_size, sizeof listed_size);
    write_bytes(c.bytes, c.size);
}

TEST(an_archive_is_refused_by_the_sum_of_its_sizes_and_held_to_them) {
    write_archive(513 * MIB);
    expect_capped(load_npz, LITTLE_MEMORY, CT_ERROR_LIMIT, "save it with numpy.savez");
    expect_capped(open_arrays, LITTLE_MEMORY, CT_ERROR_LIMIT, "save it with numpy.savez");
    write_archive(1000);
    expect_capped(load_npz, LITTLE_MEMORY, CT_ERROR_FILE, "longer than the archive says");
}

static void write_png_start(uint32_t width, uint32_t height) {
    FILE *file = fopen(path, "wb");
    png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, NULL, NULL, NULL);
    png_infop info = png_create_info_struct(png);
    png_init_io(png, file);
    png_set_user_limits(png, width, height);
    png_set_IHDR(png, info, width, height, 8, PNG_COLOR_TYPE_RGB, 0, 0, 0);
    png_write_info(png, info);
    png_write_chunk(png, (png_const_bytep) "IDAT", NULL, 0);
    png_destroy_write_struct(&png, &info);
    assert_int_equal(fclose(file), 0);
}

TEST(an_image_is_refused_by_its_header) {
    write_png_start(25000, 10001);
    expect_capped(load_image, LITTLE_MEMORY, CT_ERROR_LIMIT, "the limit of 250000000");
    write_png_start(1000001, 1);
    expect_capped(load_image, LITTLE_MEMORY, CT_ERROR_LIMIT, "more than 1000000 pixels");
}

/* ---- Headers ---- */

static void write_npy(const char *shape) {
    contents c = {0};
    c.size = (size_t)snprintf(
        c.bytes, sizeof c.bytes,
        NPY_MAGIC "\1%c%c%c{'descr':'<f8','fortran_order':False,'shape':%-64s}", 0, 110, 0, shape);
    write_bytes(c.bytes, c.size);
}

TEST(a_shape_has_limits_even_with_no_elements) {
    write_npy("(0,1,1,1,1,1,1,1,1)");
    expect_capped(load_npy, LITTLE_MEMORY, CT_ERROR_LIMIT, "more axes than the 8");
    write_npy("(0,281474976710657)");
    expect_capped(load_npy, LITTLE_MEMORY, CT_ERROR_LIMIT, "at most 2^48 elements");
    write_npy("(0,4294967296,4294967296)");
    expect_capped(open_arrays, LITTLE_MEMORY, CT_ERROR_FILE, "impossibly large");
}

TEST(a_header_has_a_limit) {
    write_bytes(NPY_MAGIC "\2\0\1\0\x10\0", 12);
    expect_capped(load_npy, LITTLE_MEMORY, CT_ERROR_LIMIT, "longer than 1 MiB");
    write_bytes(&(uint64_t){100000001}, sizeof(uint64_t));
    assert_int_equal(truncate(path, 200000000), 0);
    expect_capped(load_safetensors, LITTLE_MEMORY, CT_ERROR_FILE, "of at most 100000000");
}

static void tokenize_run(int64_t length) {
    ct_call1(ct_load_tokenizer(cx, path, 0), ct_full(cx, CT_U8, CT_DIMS(length), 'a'));
}

static void tokenize_short_text(void) { tokenize_run(10000); }
static void tokenize_long_text(void) { tokenize_run(MIB / 4); }

TEST(json_nests_only_so_deep) {
    enum { LEVELS = 2049 };
    write_repeated("{'x':", "[", LEVELS - 1, "");
    expect_capped(tokenize_short_text, LITTLE_MEMORY, CT_ERROR_FILE, "maximum parsing depth");
    expect_capped(read_table, LITTLE_MEMORY, CT_ERROR_FILE, "maximum parsing depth");
    contents c = {sizeof(uint64_t) + LEVELS, ""};
    memcpy(c.bytes, &(uint64_t){LEVELS}, sizeof(uint64_t));
    memset(c.bytes + sizeof(uint64_t), '[', LEVELS);
    write_bytes(c.bytes, c.size);
    expect_capped(load_safetensors, LITTLE_MEMORY, CT_ERROR_FILE, "maximum parsing depth");
}

/* ---- Tables ---- */

TEST(a_table_holds_only_so_much_at_once) {
    write_gzipped_run("abcdefgh", 'h', 1000);
    expect_capped(read_table, 256, CT_ERROR_LIMIT, "longer than 64 MiB");
    write_gzipped_run("       \t", '\n', 1000);
    expect_capped(read_table, 1024, CT_ERROR_LIMIT, "take over 256 MiB");
    write_gzipped_run("\t\t\t\t\t\t\t\t", '\t', 5);
    gzFile file = gzopen(path, "ab");
    assert_int_equal(gzputs(file, "y\n"), 2);
    assert_int_equal(gzclose(file), Z_OK);
    expect_capped(read_table, 512, CT_ERROR_LIMIT, "over 4194304 columns");
}

TEST(a_name_of_many_accents_takes_linear_time) {
    write_repeated("y,x", "\u0301\u0323", MIB / 4, "\n1,2\n");
    expect_capped(read_table, LITTLE_MEMORY, CT_OK, "");
}

/* ---- Tokenizers ---- */

#define MODEL "{'model': {'vocab': {'a': 0}, 'merges': []}, "
#define DOUBLING "{'type': 'Replace', 'pattern': {'String': 'a'}, 'content': 'aa'}"
#define NORMALIZERS MODEL "'normalizer': {'type': 'Sequence', 'normalizers': ["
#define SPLIT(regex) MODEL "'pre_tokenizer': {'type': 'Split', 'pattern': {'Regex': '" regex "'}}}"

static void tokenize_word(void) {
    ct_call1(ct_load_tokenizer(cx, path, 0), ct_tensor_new(cx, CT_U8, CT_DIMS(4), "a \xc3\xa9"));
}

TEST(a_tokenizer_lengthens_a_text_only_so_much) {
    static const char cause[] = "makes a text over 32 times as long";
    write_repeated(NORMALIZERS, DOUBLING ",", 31, DOUBLING "]}}");
    expect_capped(tokenize_word, LITTLE_MEMORY, CT_ERROR_LIMIT, cause);
    write_repeated(NORMALIZERS, DOUBLING ",", 32, DOUBLING "]}}");
    expect_capped(tokenize_word, LITTLE_MEMORY, CT_ERROR_LIMIT, "over 32 steps");
    write_repeated(MODEL "'pre_tokenizer': {'type': 'Sequence', 'pretokenizers': [",
                   "{'type': 'ByteLevel', 'add_prefix_space': false, 'use_regex': false},", 31,
                   "null]}}");
    expect_capped(tokenize_word, LITTLE_MEMORY, CT_ERROR_LIMIT, cause);
    write_repeated(NORMALIZERS "{'type': 'Replace', 'pattern': {'String': 'a'}, 'content': '", "b",
                   100000, "'}]}}");
    expect_capped(tokenize_short_text, LITTLE_MEMORY, CT_ERROR_LIMIT, cause);
}

TEST(a_regular_expression_takes_only_so_much) {
    write_repeated(SPLIT("((((((((a))))))))+"), "", 0, "");
    /* The cap leaves room for all that the match would take. */
    expect_capped(tokenize_long_text, 4096, CT_ERROR_LIMIT, "too much time or memory");
    write_repeated(SPLIT("(?#\\\\p{)\\\\C(?#})"), "", 0, "");
    expect_capped(tokenize_word, LITTLE_MEMORY, CT_ERROR_UNSUPPORTED, "using \\C is disabled");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FOLDER_CASE(a_gzipped_array_is_refused_by_its_header),
        FOLDER_CASE(a_gzipped_stream_is_cut_off),
        FOLDER_CASE(an_archive_is_refused_by_the_sum_of_its_sizes_and_held_to_them),
        FOLDER_CASE(an_image_is_refused_by_its_header),
        FOLDER_CASE(a_shape_has_limits_even_with_no_elements),
        FOLDER_CASE(a_header_has_a_limit),
        FOLDER_CASE(json_nests_only_so_deep),
        FOLDER_CASE(a_table_holds_only_so_much_at_once),
        FOLDER_CASE(a_name_of_many_accents_takes_linear_time),
        FOLDER_CASE(a_tokenizer_lengthens_a_text_only_so_much),
        FOLDER_CASE(a_regular_expression_takes_only_so_much),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
