/* What loading makes of odd and damaged files. */
#include "onnx/messages.h"

#define SPARSE(values, indices, dims)                                                              \
    MODEL(NODE("Identity", "1'w'", "y", "") "12{1'y'} 15{1{" values " 8'w'} 2{" indices "} " dims  \
                                            "}")

static ct_tensor output_of(const char *fields) {
    return ct_get(run_example(load_fields(fields)), "y");
}

static void expect_refusal(const char *where, ct_status code, const char *cause) {
    ct_load_onnx(cx, where, NULL);
    assert_memory_equal(ct_error_message(cx), where, strlen(where));
    expect_error(code, cause);
    assert_true(memory.largest < 1 << 20);
}

TEST(odd_but_valid_tensors_load) {
    EXPECT(output_of(ONE_TENSOR("1:3 2:9 9<0002ff>")), 0, 1, 1);
    EXPECT(output_of(ONE_TENSOR("1:2 2:9 5:256 5:0")), 1, 0);
    EXPECT(output_of(ONE_TENSOR("1<0102> 2:3 5:-3 5:4")), -3, 4);
    EXPECT(output_of(ONE_TENSOR("2:1 4#1 9<>")), 1);
    expect_type(output_of(ONE_TENSOR("1:2 1:0 2:1")), "f32[2,0]");
    EXPECT(output_of(SPARSE("1:2 2:1 9#2", "1:2 2:7 7:1 7:2", "3:2 3:2")), 0, 1, 2, 0);
    EXPECT(output_of(SPARSE("1:1 2:1 9#1", "1:1 1:2 2:3 9<0100>", "3:2 3:2")), 0, 0, 1, 0);
}

TEST(only_a_call_refuses_a_tensor_that_cotan_cannot_hold) {
    static const char *const cases[][2] = {
        {ONE_TENSOR("2:8 6'text'"), "STRING"},
        {ONE_TENSOR("1:2 2:22 9<11>"), "INT4"},
        {ONE_TENSOR("2:1000"), "UNKNOWN"},
        {ONE_TENSOR("1<010101010101010101> 2:1 9#1"), "9 axes"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        ct_function model = load_fields(cases[i][0]);
        expect_ok(cx);
        run_example(model);
        expect_error(CT_ERROR_UNSUPPORTED, cases[i][1]);
    }
}

TEST(a_damaged_file_is_refused_with_its_cause) {
    static const char *const cases[][2] = {
        {"1:8 8{2:18}", "it has no graph"},
        {"1:8 7{}", "it has no opset"},
        {"1:8 7{} 7{}", "byte 4 is given twice"},
        {"1:8 7:1", "byte 2 has the wrong type"},
        {"1:8 7<0a05>", "byte 4 is longer than what holds it"},
        {"1:8 7<00>", "no valid tag"},
        {"1:8 7<10ffffffffffffffffffff>", "a number with no end"},
        {"1:8 7<0affffffffffffffffff01>", "no valid length"},
        {ONE_TENSOR("2:1 4<000000>"), "a list of numbers"},
        {ONE_TENSOR("2:1 100000:0 100001:4"), "has the wrong type"},
        {ONE_TENSOR("9#1"), "\"w\" has no element type"},
        {ONE_TENSOR("1:-1 2:1"), "impossible size -1 on axis 0"},
        {ONE_TENSOR("1:0 1:4294967296 1:4294967296 2:1"), "impossible size 4294967296 on axis 2"},
        {ONE_TENSOR("1:2000000000 2:1 9#1"), "has 4 bytes, but its type and shape need 8000000000"},
        {ONE_TENSOR("1:2000000000 2:1 9#256"), "has 1024 bytes, but"},
        {ONE_TENSOR("1:2 2:7 4#2"), "has 0 bytes, but"},
        {SPARSE("1:1 2:1 9#1", "1:1 2:7 7:4", "3:4"), "index out of range"},
        {SPARSE("1:1 2:1 9#1", "1:1 1:2 2:7 7:0 7:2", "3:2 3:2"), "index out of range"},
        {SPARSE("1:2 2:1 9#2", "1:1 2:7 7:0", "3:4"), "indices of the wrong type or shape"},
        {SPARSE("2:1 9#1", "1:1 2:7 7:0", "3:4"), "is not a list"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        write_fields(cases[i][0]);
        expect_refusal(path, CT_ERROR_FILE, cases[i][1]);
    }
}

TEST(deep_nesting_is_refused_before_it_is_unpacked) {
    /* A graph in an attribute in a node, a thousand times over, with lengths of two bytes. */
    enum { LEVELS = 3000, FIELD = 3 };
    static const char tags[] = {0x32, 0x0a, 0x2a};
    char bytes[LEVELS * FIELD];
    for (size_t i = 0; i < LEVELS; i++) {
        size_t length = (LEVELS - 1 - i) * FIELD;
        const char field[] = {tags[i % 3], (char)(length | 128), (char)(length / 128)};
        memcpy(bytes + i * FIELD, field, FIELD);
    }
    bytes[0] = 0x3a;
    write_bytes(bytes, sizeof bytes);
    expect_refusal(path, CT_ERROR_LIMIT, "nest more than 100 deep");
}

#define BYTES(text) text, sizeof(text) - 1

TEST(a_foreign_file_is_named) {
    static const struct {
        const char *bytes;
        size_t size;
        const char *cause;
    } cases[] = {
        {BYTES(""), "the file is empty"},
        {BYTES("version https://git-lfs.github.com/spec/v1\noid sha256:0\n"), "`git lfs pull`"},
        {BYTES("PK\3\4\0\0\10\10"), "a zip archive, as PyTorch's"},
        {BYTES("\x80\2\x8a\nl\xfc"), "a Python pickle"},
        {BYTES("\x08\0\0\0\0\0\0\0{\"a\":{}}"), "a safetensors file"},
        {BYTES("\x1f\x8b\10\0\0\0\0\0"), "gzipped"},
        {BYTES("\x14\0\0\0ORTM\0\0\0\0"), ".ort format"},
        {BYTES("\n<!DOCTYPE html>"), "a web page"},
        {BYTES("{\"model_type\": \"gpt2\"}"), "it seems to be text"},
        {BYTES("<\n  ir_version: 8\n>\ng (float x) => (float y) {}"), "it seems to be text"},
        {BYTES("\x89PNG\r\n\x1a\n\0\0\0\r"), "not an ONNX model"},
    };
    expect_refusal(path, CT_ERROR_FILE, "No such file");
    expect_refusal(folder, CT_ERROR_FILE, "it is a folder");
    assert_int_equal(mkfifo(in_folder("pipe").path, 0600), 0);
    expect_refusal(in_folder("pipe").path, CT_ERROR_FILE, "not a regular file");
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        write_bytes(cases[i].bytes, cases[i].size);
        expect_refusal(path, CT_ERROR_FILE, cases[i].cause);
    }
}

#define PAIR(entries) ONE_TENSOR("1:2 2:1" entries)

TEST(external_data_has_an_offset_and_a_length) {
    write_data("a..b");
    EXPECT(output_of(PAIR(EXTERNAL("a..b"))), 0, 1);
    EXPECT(output_of(PAIR(EXTERNAL("./a..b") ENTRY("offset", "4088") ENTRY("length", "8"))), 1022,
           1023);
    write_bytes_to(in_folder("pointer").path, BYTES("version https://git-lfs.github.com/spec/v1"));
    assert_int_equal(mkfifo(in_folder("pipe").path, 0600), 0);
    static const char *const cases[][2] = {
        {PAIR(" 14:1"), "no location"},
        {PAIR(EXTERNAL("absent")), "absent: cannot open this file of external data: No such file"},
        {PAIR(EXTERNAL("pipe")), "not a regular file"},
        {PAIR(EXTERNAL(".")), "it is a folder"},
        {PAIR(EXTERNAL("a..b") ENTRY("offset", "4089")), "truncated: it has 4096 bytes"},
        {PAIR(EXTERNAL("a..b") ENTRY("offset", "-1")), "\"-1\" for the offset"},
        {PAIR(EXTERNAL("a..b") ENTRY("length", "99999999999999999999")), "for the length"},
        {PAIR(EXTERNAL("a..b") ENTRY("length", "4")), "has 4 bytes, but"},
        {ONE_TENSOR("1:2000000000 2:1" EXTERNAL("a..b")), "needs 8000000000 from byte 0"},
        {ONE_TENSOR("1:256 2:1" EXTERNAL("pointer")), "a Git LFS pointer"},
        {PAIR(EXTERNAL("pointer")), "a Git LFS pointer"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        write_fields(cases[i][0]);
        expect_refusal(path, CT_ERROR_FILE, cases[i][1]);
    }
}

static void make_link(const char *name, const char *target) {
    assert_int_equal(symlink(target, in_folder(name).path), 0);
}

static void make_folders(const char *const *names) {
    for (; *names; names++) assert_int_equal(mkdir(in_folder(*names).path, 0700), 0);
}

static void write_model(const char *name, const char *location) {
    char fields[1024];
    snprintf(fields, sizeof fields, PAIR(EXTERNAL("%s")), location);
    write_fields(fields);
    assert_int_equal(rename(path, in_folder(name).path), 0);
}

TEST(external_data_stays_in_the_models_folder) {
    make_folders((const char *[]){"m", "m/inner", "m2", NULL});
    write_data("m2/private");
    write_data("m/inner/data");
    make_link("m/out", "../m2/private");
    make_link("m/up", "..");
    make_link("m/in", "inner/data");
    const char *const outside[] = {"../m2/private", "inner/../../m2/private", "..\\m2\\private",
                                   "out", "up/m2/private"};
    for (size_t i = 0; i < sizeof outside / sizeof *outside; i++) {
        write_model("m/model", outside[i]);
        expect_refusal(in_folder("m/model").path, CT_ERROR_FILE, "outside the model's folder");
    }
    write_model("m/model", in_folder("m2/private").path);
    expect_refusal(in_folder("m/model").path, CT_ERROR_FILE, "outside the model's folder");
    write_model("m/model", "in");
    EXPECT(weight_of(ct_load_onnx(cx, in_folder("m/up/m/model").path, NULL), "w"), 0, 1);
}

TEST(a_cache_may_link_model_and_data_into_one_folder) {
    make_folders((const char *[]){"blobs", "snapshot", NULL});
    write_model("blobs/1f", "model.onnx_data");
    write_data("blobs/2e");
    make_link("snapshot/model.onnx", "../blobs/1f");
    make_link("snapshot/model.onnx_data", "../blobs/2e");
    EXPECT(weight_of(ct_load_onnx(cx, in_folder("snapshot/model.onnx").path, NULL), "w"), 0, 1);
}

/* Small models of each kind of structure. */
static const char *const samples[] = {
    MODEL(NODE("Gemm", "1'x' 1'w' 1'b'", "h", "5{1'transB' 3:1 20:2}")
              NODE("Reshape", "1'h' 1's'", "r", "")
                  NODE("Softmax", "1'r'", "y",
                       "") "5{1:2 1:3 2:1 8'w' 9#6} 5{1:2 2:1 4#2 8'b'} 5{1:1 2:7 7:-1 8's'}"
                           "11{1'x' 2{1{1:1 2{1{2'n'} 1{1:3}}}}} 12{1'y'}"),
    MODEL(NODE(
        "If", "1'c'", "y",
        "5{1'then_branch' 6{" NODE(
            "Mul", "1'x' 1'w'", "a",
            "") "12{1'a'}} 20:5}"
                "5{1'else_branch' 6{" NODE(
                    "Constant", "", "b",
                    "5{1'value' 5{1:2 2:1 9#2} 20:4}") "12{1'b'}} 20:5}") "11{" FLOATS("x",
                                                                                       2) "} "
                                                                                          "11{1'c' "
                                                                                          "2{1{1:9 "
                                                                                          "2{}}}} "
                                                                                          "12{1'y'}"
                                                                                          "15{1{1:"
                                                                                          "1 2:1 "
                                                                                          "8'w' "
                                                                                          "9#1} "
                                                                                          "2{1:1 "
                                                                                          "2:7 "
                                                                                          "7:1} "
                                                                                          "3:2}"),
    "1:8 25{1'f' 4'p' 5'q' 7{1'p' 1'p' 2'q' 4'Add'} 9{2:18} 10'd'} 8{2:18} 8{1'd' 2:1}"
    "7{" NODE("f", "1'w'", "y", "7'd'") "5{1:2 2:1 8'w'" EXTERNAL("data")
        ENTRY("offset", "8") "}"
                             "12{1'y'}}",
};

TEST(a_cut_at_any_length_is_refused) {
    for (size_t i = 0; i < sizeof samples / sizeof *samples; i++) {
        for (contents c = write_fields(samples[i]); --c.size;) {
            write_bytes(c.bytes, c.size);
            expect_refusal(path, CT_ERROR_FILE, "truncated");
        }
    }
}

TEST(a_changed_model_runs_or_is_refused) {
    write_data("data");
    uint64_t seed = (uint64_t)first_program();
    int ran = 0;
    for (int i = 0; i < 10 * program_count(); i++) {
        contents c = write_fields(samples[i % 3]);
        for (int changes = i < 3 ? 0 : 1 + i % 2; changes > 0; changes--) {
            int step =
                random_below(&seed, 2) ? random_below(&seed, 256) : random_below(&seed, 5) - 2;
            char *byte = &c.bytes[random_below(&seed, (int)c.size)];
            *byte = (char)(*byte + step);
        }
        write_bytes(c.bytes, c.size);
        ct_scope scope = ct_scope_open(cx);
        ct_function model = ct_load_onnx(cx, path, NULL);
        if (ct_failed(cx)) assert_memory_equal(ct_error_message(cx), path, strlen(path));
        if (!ct_failed(cx) && i % 5 == 0) {
            ct_save_onnx(path, model);
            ct_load_onnx(cx, path, NULL);
            expect_ok(cx);
        }
        run_example(model);
        if (i < 3 || ct_error_code(cx) == CT_ERROR_INTERNAL) expect_ok(cx);
        ran += !ct_failed(cx);
        ct_clear_error(cx);
        ct_scope_close(scope);
    }
    assert_true(ran > 3);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FILES_CASE(odd_but_valid_tensors_load),
        FILES_CASE(only_a_call_refuses_a_tensor_that_cotan_cannot_hold),
        FILES_CASE(a_damaged_file_is_refused_with_its_cause),
        FILES_CASE(deep_nesting_is_refused_before_it_is_unpacked),
        FILES_CASE(a_foreign_file_is_named),
        FILES_CASE(external_data_has_an_offset_and_a_length),
        FILES_CASE(external_data_stays_in_the_models_folder),
        FILES_CASE(a_cache_may_link_model_and_data_into_one_folder),
        FILES_CASE(a_cut_at_any_length_is_refused),
        FILES_CASE(a_changed_model_runs_or_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
