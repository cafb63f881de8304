/* The IDX reader, on files that the tests write. */
#include <cotan/cotan.h>
#include <cotan/io.h>

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

#include <cmocka.h>

typedef struct bytes {
    const unsigned char *data;
    size_t size;
} bytes;

#define BYTES(...)                                                                                 \
    ((bytes){(const unsigned char[]){__VA_ARGS__}, sizeof((const unsigned char[]){__VA_ARGS__})})
#define TWO_BY_THREE BYTES(0, 0, 0x08, 2, 0, 0, 0, 2, 0, 0, 0, 3, 1, 2, 3, 4, 5, 255)

/* A context whose allocator keeps count and can fail, and a file of its own. */
typedef struct fixture {
    ct_context *ct;
    char path[64];
    size_t largest_block;
    int live_blocks;
    int fail_in; /* the allocation that fails, counting from 1; 0 for none */
} fixture;

static void *allocate(void *user, size_t size, size_t alignment) {
    fixture *f = user;
    if (f->fail_in > 0 && --f->fail_in == 0) return NULL;
    if (size > f->largest_block) f->largest_block = size;
    f->live_blocks++;
    return aligned_alloc(alignment, size);
}

static void release(void *user, void *block) {
    ((fixture *)user)->live_blocks--;
    free(block);
}

static int set_up(void **state) {
    fixture *f = *state = test_calloc(1, sizeof(fixture));
    ct_context_options options = CT_CONTEXT_DEFAULTS;
    options.allocator = &(ct_allocator){allocate, release, f};
    f->ct = ct_context_new(&options);
    snprintf(f->path, sizeof f->path, "/tmp/cotan-test-idx-XXXXXX");
    return close(mkstemp(f->path));
}

static int tear_down(void **state) {
    fixture *f = *state;
    ct_context_free(f->ct);
    remove(f->path);
    assert_int_equal(f->live_blocks, 0);
    test_free(f);
    return 0;
}

/* `mode` is gzopen's: "w" or "a" for a gzip member, with "T" for plain bytes. */
static void write_file(const fixture *f, const char *mode, bytes b) {
    gzFile file = gzopen(f->path, mode);
    assert_non_null(file);
    assert_int_equal(gzwrite(file, b.data, (unsigned)b.size), b.size);
    assert_int_equal(gzclose(file), Z_OK);
}

static bytes read_back(const fixture *f, unsigned char *buffer, size_t capacity) {
    FILE *file = fopen(f->path, "rb");
    assert_non_null(file);
    size_t size = fread(buffer, 1, capacity, file);
    fclose(file);
    return (bytes){buffer, size};
}

static void expect_tensor(const fixture *f, const char *type, const void *elements, size_t size) {
    char text[64];
    ct_tensor x = ct_load_idx(f->ct, f->path);
    assert_string_equal(ct_error_message(f->ct), "");
    assert_string_equal(ct_type_text(x, text, sizeof text), type);
    void *got = test_malloc(size + 1);
    assert_true(ct_copy_to(x, got, size));
    assert_memory_equal(got, elements, size);
    test_free(got);
}

static void expect_error(const fixture *f, ct_status code, const char *cause) {
    ct_tensor x = ct_load_idx(f->ct, f->path);
    const char *message = ct_error_message(f->ct);
    if (!strstr(message, f->path) || !strstr(message, cause))
        fail_msg("\"%s\" should name the path and \"%s\"", message, cause);
    assert_int_equal(ct_error_code(f->ct), code);
    ct_clear_error(f->ct);
    assert_int_equal(ct_kind_of(x), CT_KIND_NONE);
    ct_clear_error(f->ct);
}

/* These two try the file both plain and gzipped. */

static void check_loads(const fixture *f, bytes b, const char *type, const void *elements,
                        size_t size) {
    write_file(f, "wT", b);
    expect_tensor(f, type, elements, size);
    write_file(f, "w", b);
    expect_tensor(f, type, elements, size);
}

static void check_refused(const fixture *f, bytes b, ct_status code, const char *cause) {
    write_file(f, "wT", b);
    expect_error(f, code, cause);
    write_file(f, "w", b);
    expect_error(f, code, cause);
}

static void every_element_type(void **state) {
    check_loads(*state, TWO_BY_THREE, "u8[2,3]", (uint8_t[]){1, 2, 3, 4, 5, 255}, 6);
    check_loads(*state, BYTES(0, 0, 0x09, 1, 0, 0, 0, 3, 0x7f, 0x80, 0xff), "i8[3]",
                (int8_t[]){127, -128, -1}, 3);
    check_loads(*state, BYTES(0, 0, 0x0b, 1, 0, 0, 0, 2, 0x01, 0x82, 0x80, 0x00), "i16[2]",
                (int16_t[]){0x182, -32768}, 4);
    check_loads(*state, BYTES(0, 0, 0x0c, 1, 0, 0, 0, 2, 1, 2, 3, 4, 0xff, 0xff, 0xff, 0xfe),
                "i32[2]", (int32_t[]){0x01020304, -2}, 8);
    check_loads(*state, BYTES(0, 0, 0x0d, 1, 0, 0, 0, 2, 0x3d, 0xcc, 0xcc, 0xcd, 0xc0, 0x20, 0, 0),
                "f32[2]", (float[]){0.1F, -2.5F}, 8);
    check_loads(*state,
                BYTES(0, 0, 0x0e, 1, 0, 0, 0, 1, 0xbf, 0xb9, 0x99, 0x99, 0x99, 0x99, 0x99, 0x9a),
                "f64[1]", (double[]){-0.1}, 8);
}

static void scalars_and_empty_tensors(void **state) {
    check_loads(*state, BYTES(0, 0, 0x08, 0, 7), "u8[]", (uint8_t[]){7}, 1);
    check_loads(*state, BYTES(0, 0, 0x0b, 2, 0, 0, 0, 0, 0, 0, 1, 0), "i16[0,256]", "", 0);
}

static void a_file_larger_than_the_buffers(void **state) {
    enum { HEADER = 8, COUNT = 0x050301 };
    static unsigned char file[HEADER + COUNT] = {0, 0, 0x08, 1, 0, 0x05, 0x03, 0x01};
    uint32_t noise = 1;
    for (size_t i = HEADER; i < sizeof file; i++) {
        noise = noise * 1664525 + 1013904223;
        file[i] = (unsigned char)(noise >> 24);
    }
    check_loads(*state, (bytes){file, sizeof file}, "u8[328449]", file + HEADER, COUNT);
}

static void gzip_members_are_joined(void **state) {
    write_file(*state, "w", BYTES(0, 0, 0x08, 1, 0, 0));
    write_file(*state, "a", BYTES(0, 2, 8, 9));
    expect_tensor(*state, "u8[2]", (uint8_t[]){8, 9}, 2);
}

static void missing_file_and_directory(void **state) {
    fixture *f = *state;
    remove(f->path);
    expect_error(f, CT_ERROR_FILE, "No such file");
    snprintf(f->path, sizeof f->path, "/tmp/cotan-test-idx-XXXXXX");
    assert_non_null(mkdtemp(f->path));
    expect_error(f, CT_ERROR_FILE, "Is a directory");
}

static void other_formats(void **state) {
    check_refused(*state, BYTES('<', 'h', 't', 'm', 'l', '>'), CT_ERROR_FILE, "not an IDX file");
    check_refused(*state, BYTES(0x1f), CT_ERROR_FILE, "not an IDX file");
    check_refused(*state, BYTES(0, 0, 0x0a, 0, 1), CT_ERROR_FILE, "no element type 0a");
}

static void cut_anywhere(void **state) {
    unsigned char buffer[128];
    bytes plain = TWO_BY_THREE;
    for (size_t size = 0; size < plain.size; size++)
        check_refused(*state, (bytes){plain.data, size}, CT_ERROR_FILE,
                      size ? "truncated" : "empty");

    write_file(*state, "w", plain);
    bytes packed = read_back(*state, buffer, sizeof buffer);
    for (size_t size = 2; size < packed.size; size++) {
        write_file(*state, "wT", (bytes){packed.data, size});
        expect_error(*state, CT_ERROR_FILE, "truncated");
    }
}

static void damaged_gzip(void **state) {
    unsigned char buffer[128];
    write_file(*state, "w", TWO_BY_THREE);
    bytes packed = read_back(*state, buffer, sizeof buffer);
    /* The compression method, the first block's type, the checksum and the length. */
    const size_t places[] = {2, 10, packed.size - 8, packed.size - 1};
    for (size_t i = 0; i < sizeof places / sizeof places[0]; i++) {
        buffer[places[i]] ^= 4;
        write_file(*state, "wT", packed);
        expect_error(*state, CT_ERROR_FILE, "gzip data is damaged");
        buffer[places[i]] ^= 4;
    }
}

static void trailing_bytes(void **state) {
    check_refused(*state, BYTES(0, 0, 0x08, 1, 0, 0, 0, 1, 5, 6), CT_ERROR_FILE, "trailing bytes");
    write_file(*state, "w", TWO_BY_THREE);
    write_file(*state, "aT", BYTES('\n'));
    expect_error(*state, CT_ERROR_FILE, "trailing bytes");
}

static void shapes_past_the_limits(void **state) {
    check_refused(*state, BYTES(0, 0, 0x08, 9), CT_ERROR_LIMIT, "9 dimensions are too many");
    check_refused(*state, BYTES(0, 0, 0x08, 2, 255, 255, 255, 255, 255, 255, 255, 255),
                  CT_ERROR_LIMIT, "overflow");
    check_refused(*state, BYTES(0, 0, 0x0e, 3, 0, 0, 0, 0, 64, 0, 0, 0, 64, 0, 0, 0),
                  CT_ERROR_LIMIT, "overflow");
}

static void a_huge_claim_allocates_little(void **state) {
    fixture *f = *state;
    write_file(f, "wT", BYTES(0, 0, 0x08, 2, 0, 16, 0, 0, 0, 16, 0, 0, 1, 2, 3));
    expect_error(f, CT_ERROR_FILE, "3 of the 1099511627776 bytes");
    /* The most that a small gzipped file may claim. */
    check_refused(f, BYTES(0, 0, 0x08, 1, 64, 0, 0, 0, 1, 2, 3), CT_ERROR_FILE,
                  "3 of the 1073741824 bytes");
    assert_true(f->largest_block < 1 << 20);
}

static void any_allocation_may_fail(void **state) {
    fixture *f = *state;
    write_file(f, "w", BYTES(0, 0, 0x09, 1, 0, 0, 0, 1, 0xff));
    for (int nth = 1;; nth++) {
        f->fail_in = nth;
        ct_load_idx(f->ct, f->path);
        if (f->fail_in > 0) break;
        assert_int_equal(ct_error_code(f->ct), CT_ERROR_MEMORY);
        ct_clear_error(f->ct);
    }
    assert_false(ct_failed(f->ct));
}

static void bad_arguments_and_pending_errors(void **state) {
    fixture *f = *state;
    ct_load_idx(NULL, f->path);
    ct_load_idx(f->ct, NULL);
    ct_load_idx(f->ct, f->path);
    assert_string_equal(ct_error_message(f->ct), "load_idx: the path is NULL");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(every_element_type),
        TEST(scalars_and_empty_tensors),
        TEST(a_file_larger_than_the_buffers),
        TEST(gzip_members_are_joined),
        TEST(missing_file_and_directory),
        TEST(other_formats),
        TEST(cut_anywhere),
        TEST(damaged_gzip),
        TEST(trailing_bytes),
        TEST(shapes_past_the_limits),
        TEST(a_huge_claim_allocates_little),
        TEST(any_allocation_may_fail),
        TEST(bad_arguments_and_pending_errors),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
