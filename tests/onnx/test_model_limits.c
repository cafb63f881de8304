/* Small models that ask for too much. docs/limits.md lists the limits. */
#include "io/capped.h"
#include "onnx/messages.h"

static char fields[1 << 15];

static CT_PRINTF(1, 2) void add(const char *format, ...) {
    size_t length = strlen(fields);
    va_list args;
    va_start(args, format);
    length += (size_t)vsnprintf(fields + length, sizeof fields - length, format, args);
    va_end(args);
    assert_true(length < sizeof fields);
}

static void add_repeated(const char *text, int count) {
    for (int i = 0; i < count; i++) add("%s", text);
}

static void write_model(void) {
    write_fields(fields);
    *fields = 0;
}

static void load(void) { ct_load_onnx(cx, path, NULL); }
static void load_and_call(void) { run_example(ct_load_onnx(cx, path, NULL)); }

/* Each function calls the next one twice. The last has a node with an attribute of so long a name.
 */
static void write_doubling_functions(int levels, int name_length) {
    add(MODEL(NODE("f0", "", "y", "") "12{1'y'}"));
    for (int i = 1; i <= levels; i++)
        add("25{1'f%d' 5'y' 7{2'x' 4'f%d'} 7{2'y' 4'f%d'}}", i - 1, i, i);
    add("25{1'f%d' 5'y' 7{2'y' 4'Constant' 5{1'", levels);
    add_repeated("a", name_length);
    add("'}}}");
    write_model();
}

TEST(functions_stand_for_only_so_many_nodes) {
    write_doubling_functions(40, 1);
    expect_capped(load, 512, CT_ERROR_LIMIT, "over 8388608 nodes");
    write_doubling_functions(18, 12000);
    expect_capped(load, 256, CT_ERROR_LIMIT, "over 8388608 nodes");
    write_doubling_functions(48, 1);
    expect_capped(load, LITTLE_MEMORY, CT_ERROR_LIMIT, "over 48 deep");
}

/* Loops within loops, of which the innermost cannot be run. */
static void write_nested_loops(int levels) {
    add("1:8 8{2:18} 7{5{2:7 7:2 8'n'} 11{" FLOATS("x", 2) "} 12{1'y'}");
    add_repeated("1{1'n' 1'' 1'x' 2'y' 4'Loop' 5{1'body' 20:5 6{"
                 "11{1'i'} 11{1'go'} 11{1'x'} 12{1'go'} 12{1'y'}",
                 levels);
    add(NODE("Det", "1'x'", "y", ""));
    add_repeated("}}}", levels);
    add("}");
    write_model();
}

TEST(subgraphs_nest_only_so_deep_and_are_tried_only_so_often) {
    write_nested_loops(33);
    expect_capped(load, LITTLE_MEMORY, CT_ERROR_LIMIT, "nest more than 100 deep");
    write_nested_loops(24);
    expect_capped(load_and_call, 256, CT_ERROR_ARGUMENT, "(Loop)");
}

TEST(lists_that_each_node_searches_are_short) {
    add(MODEL(""));
    add_repeated("8{}", 256);
    write_model();
    expect_capped(load, LITTLE_MEMORY, CT_ERROR_LIMIT, "over 256 opsets");
    add("1:8 8{2:18} 7{1{");
    add_repeated("5{}", 257);
    add("}}");
    write_model();
    expect_capped(load, LITTLE_MEMORY, CT_ERROR_LIMIT, "over 256 attributes of one node");
    add(MODEL("") "25{");
    add_repeated("11{}", 257);
    add("}");
    write_model();
    expect_capped(load, LITTLE_MEMORY, CT_ERROR_LIMIT, "over 256 attributes of one function");
}

TEST(only_so_many_unknown_operators_are_listed) {
    add("1:8 8{2:18} 7{");
    for (int i = 0; i < 300; i++) add("1{2'y%d' 4'Op%d'} 12{1'y%d'}", i, i, i);
    add("}");
    write_model();
    ct_function model = ct_load_onnx(cx, path, NULL);
    assert_string_equal(ct_onnx_unsupported_at(model, 255)->op, "Op255");
    assert_null(ct_onnx_unsupported_at(model, 256));
}

#define SPARSE_BYTES(name, size) "15{1{1:0 2:2 8'" name "'} 3:" #size "}"

TEST(sparse_tensors_are_refused_by_their_dense_sizes_together) {
    write_fields(MODEL(SPARSE_BYTES("a", 2147483648) SPARSE_BYTES("b", 2147483649)));
    expect_capped(load, LITTLE_MEMORY, CT_ERROR_LIMIT, "up to \"b\", would take over 4 GiB");
}

/* Each tensor is the whole of one file, under a name of its own. */
static void write_sharing_tensors(int count, int mebibytes, int element_type) {
    count_files(folder, true);
    folder_path data = in_folder("data");
    write_bytes_to(data.path, "", 0);
    assert_int_equal(truncate(data.path, mebibytes << 20), 0);
    add("1:8 8{2:18} 7{12{1'0'}");
    for (int i = 0; i < count; i++) {
        char name[16];
        snprintf(name, sizeof name, "%d", i);
        assert_int_equal(link(data.path, in_folder(name).path), 0);
        add("5{1:%d 2:%d 8'%s'" EXTERNAL("%s") "}", mebibytes << 20, element_type, name, name);
    }
    add("}");
    write_model();
}

TEST(tensors_name_the_same_external_bytes_only_so_often) {
    enum { UINT8 = 2, FLOAT8 = 17 };
    const char *refusal = "would take over 1 GiB, and over 64 times";
    write_sharing_tensors(4, 1, UINT8);
    expect_capped(load, LITTLE_MEMORY, CT_OK, "");
    /* At either limit, it is only the cap that stops the load. */
    write_sharing_tensors(128, 8, UINT8);
    expect_capped(load, LITTLE_MEMORY, CT_ERROR_MEMORY, "out of memory");
    write_sharing_tensors(64, 32, UINT8);
    expect_capped(load, LITTLE_MEMORY, CT_ERROR_MEMORY, "out of memory");
    write_sharing_tensors(129, 8, UINT8);
    expect_capped(load, LITTLE_MEMORY, CT_ERROR_LIMIT, refusal);
    write_sharing_tensors(65, 32, FLOAT8);
    expect_capped(load, LITTLE_MEMORY, CT_ERROR_LIMIT, refusal);
}

TEST(an_empty_tensor_with_vast_axes_is_refused_with_the_path) {
    write_fields(ONE_TENSOR("1:0 1:281474976710657 2:1"));
    expect_capped(load, LITTLE_MEMORY, CT_ERROR_LIMIT, path);
}

#define FILLED(size)                                                                               \
    MODEL(NODE("ConstantOfShape", "1's'", "y", "") "5{1:1 2:7 7:" #size " 8's'} 12{1'y'}")

TEST(loading_computes_no_constant) {
    write_fields(FILLED(1099511627776));
    expect_capped(load, LITTLE_MEMORY, CT_OK, "");
    expect_capped(load_and_call, LITTLE_MEMORY, CT_ERROR_MEMORY, "out of memory");
    write_fields(FILLED(281474976710657));
    expect_capped(load_and_call, LITTLE_MEMORY, CT_ERROR_LIMIT, "at most 2^48 elements");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FILES_CASE(functions_stand_for_only_so_many_nodes),
        FILES_CASE(subgraphs_nest_only_so_deep_and_are_tried_only_so_often),
        FILES_CASE(lists_that_each_node_searches_are_short),
        FILES_CASE(only_so_many_unknown_operators_are_listed),
        FILES_CASE(sparse_tensors_are_refused_by_their_dense_sizes_together),
        FILES_CASE(tensors_name_the_same_external_bytes_only_so_often),
        FILES_CASE(an_empty_tensor_with_vast_axes_is_refused_with_the_path),
        FILES_CASE(loading_computes_no_constant),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
