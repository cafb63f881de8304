/* tests/python/test_numpy_files.py has what needs NumPy itself. */
#include "io/folder.h"
#include "support/failing.h"

#include <zip.h>

#define HEADER(descr, shape) "{'descr': " descr ", 'fortran_order': False, 'shape': " shape ", }\n"

/* The elements' bytes are 1, 2, 3 and so on. */
static contents array_of(const char *header, size_t elements) {
    contents c = {.size = 10, .bytes = "\x93NUMPY\1"};
    c.bytes[8] = (char)strlen(header);
    while (*header) c.bytes[c.size++] = *header++;
    for (size_t i = 1; i <= elements; i++) c.bytes[c.size++] = (char)i;
    return c;
}

static ct_tensor load_array(const char *header, size_t elements) {
    contents c = array_of(header, elements);
    write_bytes(c.bytes, c.size);
    return ct_load_npy(cx, path);
}

/* Each member is deflated. */
static void write_archive(const char *const *names, size_t count, const contents *member) {
    zip_t *archive = zip_open(path, ZIP_CREATE | ZIP_TRUNCATE, NULL);
    for (size_t i = 0; i < count; i++) {
        zip_source_t *source = zip_source_buffer(archive, member->bytes, member->size, 0);
        assert_true(zip_file_add(archive, names[i], source, 0) >= 0);
    }
    assert_int_equal(zip_close(archive), 0);
}

static void expect_refusal(ct_status code, const char *cause) {
    assert_memory_equal(ct_error_message(cx), path, strlen(path));
    expect_error(code, cause);
    assert_true(memory.largest < 1 << 20);
}

static ct_value two_arrays(void) {
    ct_tensor x[] = {ct_iota(cx, CT_DIMS(2, 3)), ct_scalar(cx, CT_BF16, 1.5)};
    return ct_dict(cx, (const char *[]){"a", "b"}, x, 2);
}

TEST(orders_of_bytes_and_axes_are_undone) {
    EXPECT(load_array(HEADER("'<i2'", "(2,)"), 4), 0x201, 0x403);
    EXPECT(load_array(HEADER("'>i2'", "(2L,)"), 4), 0x102, 0x304);
    EXPECT(load_array(HEADER("'|b1'", "(3,)"), 3), 1, 1, 1);
    expect_type(load_array(HEADER("'<V2'", "()"), 2), "bf16[]");
    ct_tensor x = load_array("{\"shape\":(2,3),\"fortran_order\":True,\"descr\":\"|u1\"}", 6);
    expect_type(x, "u8[2,3]");
    EXPECT(x, 1, 3, 5, 2, 4, 6);
}

TEST(a_bad_array_is_refused_with_its_cause) {
    static const struct {
        const char *header;
        ct_status code;
        const char *cause;
    } cases[] = {
        {"", CT_ERROR_FILE, "header is malformed at byte 0"},
        {"{'descr': '<f4', 'descr': '<f4', 'shape': ()}", CT_ERROR_FILE, "malformed"},
        {"{'descr': '<f4', 'shape': ()}", CT_ERROR_FILE, "malformed"},
        {HEADER("'<f4'", "(-1,)"), CT_ERROR_FILE, "malformed"},
        {HEADER("'<f4'", "()") "x", CT_ERROR_FILE, "malformed"},
        {HEADER("'<i2'", "()"), CT_ERROR_FILE, "trailing bytes"},
        {HEADER("'<f4'", "(9000000000,)"), CT_ERROR_FILE, "has 4 of the 36000000000 bytes"},
        {HEADER("'<f4'", "(4294967296, 4294967296)"), CT_ERROR_FILE, "impossibly large"},
        {HEADER("'|u1'", "(9223372036854775807, 2)"), CT_ERROR_FILE, "impossibly large"},
        {HEADER("'|u1'", "(9223372036854775807,)"), CT_ERROR_FILE, "truncated"},
        {HEADER("'<f4'", "(1,1,1,1,1,1,1,1,1)"), CT_ERROR_LIMIT, "more axes than the 8"},
        {HEADER("'|O'", "()"), CT_ERROR_UNSUPPORTED, "Python objects (|O)"},
        {HEADER("'|V2'", "(2,)"), CT_ERROR_UNSUPPORTED, "(|V2)"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        load_array(cases[i].header, 4);
        expect_refusal(cases[i].code, cases[i].cause);
        contents c = array_of(cases[i].header, 4);
        write_archive((const char *[]){"x.npy"}, 1, &c);
        ct_load_npz(cx, path);
        assert_non_null(strstr(ct_error_message(cx), ": \"x\": "));
        expect_refusal(cases[i].code, cases[i].cause);
    }
    contents c = array_of(HEADER("'<f4'", "()"), 4);
    c.bytes[6] = 4;
    write_bytes(c.bytes, c.size);
    ct_load_npy(cx, path);
    expect_refusal(CT_ERROR_UNSUPPORTED, "version 4.0");
}

TEST(a_foreign_file_is_named) {
    ct_load_npz(cx, path);
    expect_refusal(CT_ERROR_FILE, "No such file");
    EXPECT(load_array(HEADER("'|u1'", "()"), 1), 1);
    ct_load_npz(cx, path);
    expect_refusal(CT_ERROR_FILE, "not an .npz file: it seems to be a NumPy array");
    contents c = read_file();
    write_archive((const char *[]){"model/data.pkl"}, 1, &c);
    ct_load_npz(cx, path);
    expect_refusal(CT_ERROR_FILE, "PyTorch's");
    ct_load_npy(cx, path);
    expect_refusal(CT_ERROR_FILE, "not a NumPy array: it seems to be a zip archive");
}

TEST(a_cut_at_any_length_is_refused) {
    ct_save_npz(path, two_arrays());
    const contents files[] = {read_file(), array_of(HEADER("'<f4'", "(2,)"), 8)};
    for (size_t i = 0; i < 2; i++) {
        for (size_t size = 0; size < files[i].size; size++) {
            write_bytes(files[i].bytes, size);
            (i ? ct_load_npy : ct_load_npz)(cx, path);
            expect_refusal(CT_ERROR_FILE, size ? "truncated" : "empty");
        }
    }
}

TEST(a_changed_archive_never_gives_other_elements) {
    contents member = array_of(HEADER("'|u1'", "(4,)"), 4);
    write_archive((const char *[]){"a.npy"}, 1, &member);
    contents files[2] = {read_file()};
    ct_save_npz(path, ct_load_npz(cx, path));
    files[1] = read_file();
    int checksums = 0;
    uint64_t seed = 1;
    for (int i = 0; i < 2000; i++) {
        contents c = files[i % 2];
        c.bytes[random_below(&seed, (int)c.size)] = (char)next_random(&seed);
        write_bytes(c.bytes, c.size);
        ct_value arrays = ct_load_npz(cx, path);
        if (ct_length(arrays)) EXPECT(ct_at(arrays, 0), 1, 2, 3, 4);
        checksums += strstr(ct_error_message(cx), "its checksum is wrong") != NULL;
        ct_clear_error(cx);
    }
    assert_true(checksums > 0 && memory.largest < 1 << 20);
}

TEST(every_type_and_odd_shapes_come_back) {
    for (ct_dtype dtype = CT_BOOL; ct_dtype_size(dtype); dtype++) {
        if (dtype == CT_BF16) continue;
        ct_tensor x[] = {ct_cast(ct_iota(cx, CT_DIMS(3, 1, 5)), dtype), ct_scalar(cx, dtype, 1),
                         ct_full(cx, dtype, CT_DIMS(2, 0), 0)};
        ct_value tensors = ct_dict(cx, (const char *[]){"/a/b::0", "", "\xc3\xa9"}, x, 3);
        assert_true(ct_save_npz(path, tensors));
        expect_close(ct_load_npz(cx, path), tensors, 0, ct_dtype_name(dtype));
    }
    assert_true(ct_save_npz(path, two_arrays()));
    expect_type(ct_get(ct_load_npz(cx, path), "b"), "f32[]");
    assert_true(ct_save_npz(path, ct_dict(cx, NULL, NULL, 0)));
    assert_int_equal(ct_length(ct_load_npz(cx, path)), 0);
}

TEST(a_save_that_fails_leaves_the_earlier_file) {
    ct_value arrays = two_arrays(), x = ct_at(arrays, 0);
    assert_true(ct_save_npz(path, arrays));
    contents c = read_file();
    for (rlim_t size = 0; size < c.size; size += 40) {
        rlim_t usual = limit_files(size);
        bool saved = ct_save_npz(path, arrays);
        limit_files(usual);
        assert_false(saved);
        expect_refusal(CT_ERROR_FILE, "cannot write: File too large");
    }
    ct_save_npz(path, ct_dict(cx, (const char *[]){"\xff"}, &x, 1));
    expect_refusal(CT_ERROR_ARGUMENT, "UTF-8");
    ct_save_npz(path, ct_dict(cx, (const char *[]){"inner"}, &arrays, 1));
    expect_refusal(CT_ERROR_ARGUMENT, "\"inner\" is not a tensor");
    ct_save_npz(path, x);
    expect_error(CT_ERROR_ARGUMENT, "a dictionary");
    expect_file(&c);
}

static double save_and_load(void) {
    ct_save_npz(path, two_arrays());
    ct_tensor b = ct_get(ct_load_npz(cx, path), "b");
    contents c = array_of("{'descr':'>u2','fortran_order':True,'shape':(2,4000)}", 0);
    c.size += 16000; /* Zeros, so many times the size of the archive. */
    write_archive((const char *[]){"a.npy", "b.npy"}, 2, &c);
    ct_load_npz(cx, path);
    return ct_item(b);
}

TEST(each_allocation_may_fail) { fail_each_allocation(save_and_load); }

int main(void) {
    const struct CMUnitTest tests[] = {
        FOLDER_CASE(orders_of_bytes_and_axes_are_undone),
        FOLDER_CASE(a_bad_array_is_refused_with_its_cause),
        FOLDER_CASE(a_foreign_file_is_named),
        FOLDER_CASE(a_cut_at_any_length_is_refused),
        FOLDER_CASE(a_changed_archive_never_gives_other_elements),
        FOLDER_CASE(every_type_and_odd_shapes_come_back),
        FOLDER_CASE(a_save_that_fails_leaves_the_earlier_file),
        FOLDER_CASE(each_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
