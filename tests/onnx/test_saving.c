/* tests/python/test_model_files.py has ONNX's own programs read what is saved. */
#include "onnx/messages.h"
#include "support/failing.h"

/* y = x w, where w has these fields. */
#define SCALED(fields)                                                                             \
    MODEL(NODE("Mul", "1'x' 1'w'", "y", "") "5{1:256 " fields "} 11{" FLOATS("x", 256) "} "        \
                                                                                       "12{1'y'}")

/* With a field that Cotan does not read at each level, and bytes that a C string cannot hold. */
static const char *const ornate =
    "1:8 2'' 5:3 6'doc' 7{"
    "1{1'x' 1'w' 2'h' 3<6100c080c0> 4'Mul' 6'doc' 9{1'k'}}"
    "1{1'w' 2'v' 4'Identity'} 1{1'h' 1'b' 1's' 2'y' 4'Sum'}"
    "1{1'h' 2'z' 4'Own' 5{1'blob' 4<00ff00> 13'doc' 20:3} 5{1't' 10{1:256 2:1 9#256} 20:9} 7'd'}"
    "2'g' 5{1:256 2:1 8'w' 9#256 12'doc' 16{1'k'}} 5{1:1 2:1 4#1 8'b'} 5{1:1024 2:19 8'e' 9#256}"
    "5{1:2 2:9 8'c' 9<0207>} 5{1:1024 2:9 8'bools' 9#256} 5{2:6 5<ffffffffffffffffff01> 8'i'}"
    "5{1:256 2:10 8'nans' 9#128} 5{1:256 2:11 8'doubles' 9#512} 10'doc'"
    "11{1'x' 2{1{1:1 2{1{1:256 3'axis'}}} 6'kind'} 3'doc'} 12{1'y'} 14{1'w'}"
    "15{1{1:1 2:1 8's' 9#1} 2{1:1 2:7 7<01>} 3:256}}"
    "8{1'' 2:18} 8{1'd' 2:1} 14{1'k' 2'v'} 20{1{5{1:256 2:1 9#256}} 3{1'k'}} 1000:1";

static ct_function load_as(ct_dtype floats) {
    ct_onnx_options options = CT_ONNX_DEFAULTS;
    options.floats = floats;
    return ct_load_onnx(cx, path, &options);
}

static void add_one(ct_variable w) { ct_assign(w, ct_add(w, ct_scalar_like(w, 1))); }

static double first_of(ct_tensor x) { return ct_item(ct_slice(x, 0, 0, 1)); }

static double saved_weight(const char *where) {
    return first_of(weight_of(ct_load_onnx(cx, where, NULL), "w"));
}

TEST(an_untouched_model_comes_back_byte_for_byte) {
    contents c = write_fields(ornate);
    const ct_dtype floats[] = {CT_NO_DTYPE, CT_F16, CT_BF16, CT_F32, CT_F64};
    for (size_t i = 0; i < sizeof floats / sizeof *floats; i++) {
        ct_function model = load_as(floats[i]);
        for (int repeat = 0; repeat < 2; repeat++) {
            remove(path);
            ct_save_onnx(path, model);
            expect_ok(cx);
            expect_file(&c);
        }
    }
}

TEST(new_weights_are_written_in_the_files_type) {
    static const char *const files[] = {SCALED("2:1 8'w' 9#256"), SCALED("2:1 4#256 8'w'")};
    for (int i = 0; i < 6; i++) {
        write_fields(files[i % 2]);
        ct_function model = load_as((ct_dtype[]){CT_NO_DTYPE, CT_F16, CT_F64}[i / 2]);
        add_one(weight_of(model, "w"));
        assert_true(ct_save_onnx(path, model));
        ct_tensor w = weight_of(load_as(CT_NO_DTYPE), "w");
        expect_type(w, "f32[256]");
        expect_close(ct_read(w), ct_cast(weight_of(model, "w"), CT_F32), 0, "w");
        assert_true(first_of(w) == 2);
    }
}

TEST(saving_over_external_data_harms_no_other_model) {
    write_data("data");
    ct_function model = load_fields(SCALED("2:1 8'w'" EXTERNAL("data")));
    for (int round = 0; round < 3; round++) {
        contents copy = read_file();
        write_bytes_to(in_folder("copy").path, copy.bytes, copy.size);
        add_one(weight_of(model, "w"));
        assert_true(ct_save_onnx(path, model) && ct_save_onnx(path, model));
        assert_true(read_file().size < 1024);
        assert_true(saved_weight(path) == round + 1);
        assert_true(saved_weight(in_folder("copy").path) == round);
        assert_int_equal(count_files(folder, false), 4 + round);
    }
}

TEST(a_loaded_model_needs_its_files_no_more) {
    write_data("data");
    ct_function model = load_fields(
        MODEL(NODE("Own", "1'w'", "y",
                   "5{1't' 5{1:2 2:1" EXTERNAL("data") "} 20:4}") "5{1:2 2:1 8'w'" EXTERNAL("data")
                  ENTRY("offset", "4") "} 12{1'y'}"));
    contents expected = write_fields(
        MODEL(NODE("Own", "1'w'", "y",
                   "5{1't' 5{1:2 2:1 9<000000000000803f>} 20:4}") "5{1:2 2:1 8'w' 9#2} 12{1'y'}"));
    count_files(folder, true);
    assert_true(ct_save_onnx(path, model));
    expect_file(&expected);
}

TEST(a_save_that_fails_leaves_the_earlier_files) {
    write_data("data");
    /* The data takes 1024 bytes, and the doc string makes the model's file larger than that. */
    ct_function model = load_fields("6#512 " SCALED("2:1 8'w'" EXTERNAL("data")));
    contents c = read_file();
    add_one(weight_of(model, "w"));
    for (rlim_t size = 500; size < 2000; size += 1000) {
        rlim_t usual = limit_files(size);
        bool saved = ct_save_onnx(path, model);
        limit_files(usual);
        assert_false(saved);
        expect_error(CT_ERROR_FILE, "cannot write: File too large");
    }
    assert_false(ct_save_onnx(folder, model));
    expect_error(CT_ERROR_FILE, "not a regular file");
    expect_file(&c);
    assert_int_equal(count_files(folder, false), 2);
}

/* An untied weight, a tied one, external data, and a sparse tensor. */
static double load_change_and_save(void) {
    write_data("data");
    write_fields(
        MODEL(NODE("Identity", "1'w'", "v", "") NODE("MatMul", "1'x' 1'w'", "a", "")
                  NODE("MatMul", "1'a' 1'v'", "b", "") NODE("MatMul", "1'b' 1'p'", "c", "")
                      NODE("MatMul", "1'c' 1'q'", "y", "") "5{1:16 1:16 2:1 8'w'" EXTERNAL(
                          "data") "} 5{1:16 1:1 2:1 8'p' 9#16}"
                                  "5{1:1 1:16 2:1 8'q' 9#16} 5{1:1024 2:19 8'e' 9#256} 11{" FLOATS(
                                      "x", 16) "} 12{1'y'}"
                                               "15{1{1:1 2:1 8's' 9#1} 2{1:1 2:7 7:1} 3:2}"));
    ct_function model = load_as(CT_F64);
    add_one(weight_of(model, "v"));
    int files = count_files(folder, false);
    if (!ct_save_onnx(path, model)) assert_int_equal(count_files(folder, false), files);
    return ct_item(total(weight_of(model, "v")));
}

TEST(each_allocation_may_fail) { fail_each_allocation(load_change_and_save); }

int main(void) {
    const struct CMUnitTest tests[] = {
        FILES_CASE(an_untouched_model_comes_back_byte_for_byte),
        FILES_CASE(new_weights_are_written_in_the_files_type),
        FILES_CASE(saving_over_external_data_harms_no_other_model),
        FILES_CASE(a_loaded_model_needs_its_files_no_more),
        FILES_CASE(a_save_that_fails_leaves_the_earlier_files),
        FILES_CASE(each_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
