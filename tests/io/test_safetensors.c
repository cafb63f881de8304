#include "io/folder.h"

#include <sys/stat.h>

/* The header has ' for ". The elements' bytes are 1, 2, 3 and so on. */
static contents file_of(const char *header, size_t elements) {
    uint64_t length = strlen(header);
    contents c = {.size = sizeof length};
    memcpy(c.bytes, &length, sizeof length);
    for (; *header; header++) c.bytes[c.size++] = (char)(*header == '\'' ? '"' : *header);
    for (size_t i = 1; i <= elements; i++) c.bytes[c.size++] = (char)i;
    return c;
}

static contents small_file(void) {
    return file_of(
        "{'__metadata__':{'by':'me'},'b':{'dtype':'I16','shape':[1],'data_offsets':[0,2]},"
        "'a':{'dtype':'U8','shape':[1,2],'data_offsets':[2,4]}} ",
        4);
}

static ct_value one_tensor(const char *name, ct_value x) { return ct_dict(cx, &name, &x, 1); }

static void expect_refusal(ct_status code, const char *cause) {
    ct_load_safetensors(cx, path, NULL);
    assert_memory_equal(ct_error_message(cx), path, strlen(path));
    expect_error(code, cause);
    assert_true(memory.largest < 1 << 20);
}

TEST(it_reads_and_writes_the_formats_bytes) {
    contents c = small_file();
    write_bytes(c.bytes, c.size);
    ct_value metadata, tensors = ct_load_safetensors(cx, path, &metadata);
    expect_type(ct_get(tensors, "a"), "u8[1,2]");
    EXPECT(ct_get(tensors, "a"), 3, 4);
    EXPECT(ct_get(tensors, "b"), 0x201);
    EXPECT(ct_get(metadata, "by"), 'm', 'e');
    remove(path);
    assert_true(ct_save_safetensors(path, tensors, metadata));
    expect_file(&c);
}

TEST(every_type_and_odd_shapes_come_back) {
    for (ct_dtype dtype = CT_BOOL; ct_dtype_size(dtype); dtype++) {
        ct_tensor x[] = {ct_cast(ct_iota(cx, CT_DIMS(3, 1, 5)), dtype), ct_scalar(cx, dtype, 1),
                         ct_full(cx, dtype, CT_DIMS(2, 0), 0)};
        ct_value tensors = ct_dict(cx, (const char *[]){"\"q\"\n", "", "\xc3\xa9"}, x, 3), metadata;
        assert_true(ct_save_safetensors(path, tensors, CT_NONE));
        expect_close(ct_load_safetensors(cx, path, &metadata), tensors, 0, ct_dtype_name(dtype));
        assert_int_equal(ct_length(metadata), 0);
    }
    assert_true(ct_save_safetensors(path, ct_dict(cx, NULL, NULL, 0), metadata_of("", "")));
    assert_int_equal(ct_length(ct_load_safetensors(cx, path, NULL)), 0);
}

#define ENTRY(name, dtype, shape, offsets)                                                         \
    "'" name "':{'dtype':'" dtype "','shape':" shape ",'data_offsets':[" offsets "]}"
#define ONE(dtype, shape, offsets) "{" ENTRY("a", dtype, shape, offsets) "}"
#define TWO(name, offsets)                                                                         \
    "{" ENTRY("a", "U8", "[2]", "0,2") "," ENTRY(name, "U8", "[2]", offsets) "}"

TEST(a_damaged_file_is_refused_with_its_cause) {
    static const struct {
        const char *header;
        size_t elements;
        ct_status code;
        const char *cause;
    } cases[] = {
        {"", 0, CT_ERROR_FILE, "header's JSON"},
        {"{'a':", 0, CT_ERROR_FILE, "byte 5 of the header's JSON"},
        {"[]", 0, CT_ERROR_FILE, "not a JSON object"},
        {"{'a':{'dtype':'U8'}}", 0, CT_ERROR_FILE, "the entry of \"a\""},
        {"{'__metadata__':{'k':1}}", 0, CT_ERROR_FILE, "\"k\" is not a string"},
        {"{'__metadata__':[]}", 0, CT_ERROR_FILE, "metadata is not a JSON object"},
        {TWO("a", "2,4"), 4, CT_ERROR_FILE, "duplicate"},
        {TWO("b", "1,3"), 3, CT_ERROR_FILE, "\"b\" overlaps \"a\""},
        {TWO("b", "3,5"), 5, CT_ERROR_FILE, "a gap before \"b\""},
        {TWO("b", "2,4"), 7, CT_ERROR_FILE, "3 trailing bytes"},
        {ONE("U8", "[2]", "2,0"), 2, CT_ERROR_FILE, "the offsets 2 to 0"},
        {ONE("U8", "2", "0,2"), 2, CT_ERROR_FILE, "not a list"},
        {ONE("U8", "[-2]", "0,2"), 2, CT_ERROR_FILE, "impossible size on axis 0"},
        {ONE("U8", "[2.0]", "0,2"), 2, CT_ERROR_FILE, "impossible size on axis 0"},
        {ONE("U8", "[4294967296,4294967296]", "0,0"), 0, CT_ERROR_FILE,
         "impossible size on axis 1"},
        {ONE("U8", "[0,4294967296,4294967296]", "0,0"), 0, CT_ERROR_FILE, "size on axis 2"},
        {ONE("U8", "[0,4294967296,16777216]", "0,0"), 0, CT_ERROR_LIMIT, "4294967296"},
        {ONE("U8", "[9000000000]", "0,9000000000"), 2, CT_ERROR_FILE, "2 of its 9000000000 bytes"},
        {ONE("F32", "[2]", "0,2"), 2, CT_ERROR_FILE, "has 2 bytes, but its type and shape need 8"},
        {ONE("BOOL", "[2]", "0,2"), 2, CT_ERROR_ARGUMENT, "bool"},
        {ONE("F8_E4M3", "[2]", "0,2"), 2, CT_ERROR_UNSUPPORTED, "the element type F8_E4M3"},
        {ONE("U8", "[1,1,1,1,1,1,1,1,1]", "0,1"), 1, CT_ERROR_LIMIT, "has 9 axes"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        contents c = file_of(cases[i].header, cases[i].elements);
        write_bytes(c.bytes, c.size);
        expect_refusal(cases[i].code, cases[i].cause);
    }
    contents c = small_file();
    while (c.size--) {
        write_bytes(c.bytes, c.size);
        expect_refusal(CT_ERROR_FILE, c.size ? "truncated" : "empty");
    }
}

TEST(a_foreign_file_is_named) {
    static const char *const cases[][2] = {
        {"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n", "a Git LFS pointer"},
        {"PK\3\4 and more", "a zip archive"},
        {"<!DOCTYPE html>", "a web page"},
        {"{\"model_type\": \"gpt2\"}", "not a safetensors file"},
    };
    expect_refusal(CT_ERROR_FILE, "No such file");
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        write_bytes(cases[i][0], strlen(cases[i][0]));
        expect_refusal(CT_ERROR_FILE, cases[i][1]);
    }
    ct_load_safetensors(cx, folder, NULL);
    expect_error(CT_ERROR_FILE, "not a regular file");
}

TEST(a_save_that_fails_leaves_the_earlier_file) {
    contents c = small_file();
    write_bytes(c.bytes, c.size);
    ct_value x = ct_full(cx, CT_F32, CT_DIMS(1000), 0), tensors = one_tensor("x", x);

    rlim_t usual = limit_files(1000);
    bool saved = ct_save_safetensors(path, tensors, CT_NONE);
    limit_files(usual);
    assert_false(saved);
    expect_error(CT_ERROR_FILE, "/file: cannot write: File too large");

    ct_fail(cx, CT_ERROR_INDEX, "an earlier error");
    assert_false(ct_save_safetensors(path, tensors, CT_NONE));
    expect_error(CT_ERROR_INDEX, "an earlier error");
    ct_save_safetensors(path, one_tensor("__metadata__", x), CT_NONE);
    expect_error(CT_ERROR_ARGUMENT, "is reserved");
    ct_save_safetensors(path, one_tensor("\xff", x), CT_NONE);
    expect_error(CT_ERROR_ARGUMENT, "not valid UTF-8");
    ct_save_safetensors(path, one_tensor("inner", tensors), CT_NONE);
    expect_error(CT_ERROR_ARGUMENT, "\"inner\" is not a tensor");
    ct_save_safetensors(path, tensors, tensors);
    expect_error(CT_ERROR_ARGUMENT, "\"x\" is not a u8 vector");
    ct_save_safetensors(NULL, tensors, CT_NONE);
    expect_error(CT_ERROR_ARGUMENT, "it takes a path");
    ct_save_safetensors(folder, tensors, CT_NONE);
    expect_error(CT_ERROR_FILE, "not a regular file");
    expect_file(&c);

    char inside[sizeof path];
    snprintf(inside, sizeof inside, "%s/nowhere/x", folder);
    ct_save_safetensors(inside, tensors, CT_NONE);
    expect_error(CT_ERROR_FILE, "cannot open its folder: No such file");
}

TEST(permissions_follow_the_umask_and_then_the_earlier_file) {
    ct_value tensors = one_tensor("x", VECTOR(CT_F32, 1));
    struct stat status;
    mode_t mask = umask(027);
    assert_true(ct_save_safetensors(path, tensors, CT_NONE));
    umask(mask);
    assert_true(stat(path, &status) == 0 && (status.st_mode & 0777) == 0640);
    assert_true(ct_save_safetensors(path, tensors, CT_NONE));
    assert_true(stat(path, &status) == 0 && (status.st_mode & 0777) == 0640);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FOLDER_CASE(it_reads_and_writes_the_formats_bytes),
        FOLDER_CASE(every_type_and_odd_shapes_come_back),
        FOLDER_CASE(a_damaged_file_is_refused_with_its_cause),
        FOLDER_CASE(a_foreign_file_is_named),
        FOLDER_CASE(a_save_that_fails_leaves_the_earlier_file),
        FOLDER_CASE(permissions_follow_the_umask_and_then_the_earlier_file),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
