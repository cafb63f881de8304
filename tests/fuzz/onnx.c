/* ONNX files. One that loads is called on its example inputs, since its attributes are read only
 * then. Its size chooses whether it is also compiled, trained or saved, all of which take longer.
 */
#include "fuzz/target.h"
#include "onnx/messages.h"
#include "onnx/ops/operator.h"

#include <ctype.h>
#include <glob.h>
#include <limits.h>

static void add_fields(seed_sink *add, const char *fields, bool is_valid) {
    contents c = {0};
    append_fields(&c, (char *)fields);
    add((byte_span){c.bytes, c.size}, is_valid);
}

#define INPUT_X "11{1'x' 2{1{1:1 2{1{2'n'} 1{1:2}}}}} "
#define OUTPUT_Y "12{1'y'} "
#define GRAPH(name, fields) "5{1'" name "' 6{" fields "} 20:5} "
#define NOTE(field, key, text) field "{1'" key "' 2<" text ">} "

/* clang-format off */
static const char *const models[] = {
    MODEL(NODE("Gemm", "1'x' 1'w' 1'b'", "h", "5{1'transB' 3:1 20:2}")
          NODE("Identity", "1'b'", "c", "") NODE("Add", "1'h' 1'c'", "a", "")
          NODE("Reshape", "1'a' 1's'", "r", "") NODE("Softmax", "1'r'", "y", "")
          "5{1:3 1:2 2:1 8'w' 9#6} 5{1:3 2:1 4#3 8'b'} 5{1:1 2:7 7:-1 8's'}" INPUT_X OUTPUT_Y),
    MODEL(NODE("If", "1'c'", "y",
               GRAPH("then_branch", NODE("Mul", "1'x' 1'w'", "a", "") "12{1'a'}")
               GRAPH("else_branch", NODE("Constant", "", "b", "5{1'value' 5{1:2 2:1 9#2} 20:4}")
                                    "12{1'b'}"))
          "15{1{1:1 2:1 8'w' 9#1} 2{1:1 2:7 7:1} 3:2} 11{1'c' 2{1{1:9 2{}}}}" INPUT_X OUTPUT_Y),
    MODEL(NODE("Loop", "1'n' 1'' 1'x' 2'last'", "y",
               GRAPH("body", NODE("Mul", "1's' 1'w'", "t", "")
                             "11{1'i'} 11{1'go'} 11{1's'} 12{1'go'} 12{1't'} 12{1's'}"))
          "5{2:7 9<0300000000000000> 8'n'} 5{1:2 2:1 9#2 8'w'}" INPUT_X OUTPUT_Y),
    MODEL(NODE("Scan", "1'w' 1'x' 2'last'", "y", "5{1'num_scan_inputs' 3:1 20:2}"
               GRAPH("body", NODE("Add", "1's' 1'e'", "t", "")
                             "11{1's'} 11{1'e'} 12{1't'} 12{1's'}"))
          "5{1:2 2:1 9#2 8'w'}" INPUT_X OUTPUT_Y),
    MODEL(NODE("f", "1'w'", "y", "7'd' 5{1'a' 3:0 20:2}")
          "5{1:2 2:1 8'w'" EXTERNAL("data") ENTRY("offset", "8") "}" OUTPUT_Y)
    "25{1'f' 4'p' 5'q' 7{1'p' 2'q' 4'Softmax' 5{1'axis' 21'a' 20:2}} 9{2:18} 10'd'} 8{1'd' 2:1}",
    MODEL(NODE("Concat", "1'past.0' 1'past.0'", "y", "5{1'axis' 3:1 20:2}") OUTPUT_Y
          "11{1'past.0' 2{1{1:1 2{1{2'batch'} 1{2'past'} 1{1:2}}}}}"
          "11{1'attention_mask' 2{1{1:7 2{1{2'batch'} 1{2'all'}}}}}"
          "11{1'ids' 2{1{1:7 2{1{2'batch'} 1{2'new'}}}}} 11{1'use_cache_branch' 2{1{1:9}}}"
          "11{1'list' 2{4{1{1{1:1}}}}} 11{1'maybe' 2{9{1{1{1:1}}}}}"),
    /* PyTorch's notes. The first is "p: PARAMETER target='w'" and the same for q and v. */
    MODEL(NODE("Mul", "1'x' 1'w'", "h", "9{1'pkg.torch.onnx.fx_node' 2'(%x, %p)'}")
          NODE("Mul", "1'h' 1'w'", "y", "9{1'pkg.torch.onnx.fx_node' 2'(%h, %q)'}")
          NOTE("16", "pkg.torch.export.ExportedProgram.graph_signature",
               "703a20504152414d45544552207461726765743d2777270a"
               "713a20504152414d45544552207461726765743d277627")
          "13{1'w'" NOTE("4", "pkg.onnxscript.optimizer.folded_from", "5b2776275d") "}"
          "5{1:2 2:1 9#2 8'w'}" INPUT_X OUTPUT_Y),
};
/* clang-format on */

/* One node, with an image for each input that it needs, or a number for a setting. */
static void add_operator(seed_sink *add, const onnx_op *op, const char *domain) {
    char inputs[256] = "", fields[1024];
    for (size_t i = 0; isupper(op->inputs[i]); i++)
        snprintf(inputs + 4 * i, sizeof inputs - 4 * i, "1'%c'", op->inputs[i] == 'S' ? 's' : 'x');
    snprintf(fields, sizeof fields,
             "1:8 8{2:%d} 7{1{%s 2'y' 4'%s' 7'%s'} 5{1:1 1:2 1:2 1:2 2:1 9#8 8'x'}"
             "5{1:1 2:7 9<0100000000000000> 8's'}" OUTPUT_Y "}",
             ONNX_NEWEST_OPSET, inputs, op->name, domain);
    add_fields(add, fields, false);
}

static void seed_models(seed_sink *add) {
    for (size_t i = 0; i < COUNT_OF(models); i++) add_fields(add, models[i], true);
    const char *domain;
    const onnx_op *op;
    for (size_t i = 0; (op = onnx_op_at(i, &domain)); i++) add_operator(add, op, domain);
}

/* A case of ONNX's node tests, with its inputs as initializers, where the mutator finds them. */
static void add_node_test(seed_sink *add, const char *model_path) {
    enum { LARGEST_SEED = 3000, MOST_INPUTS = 16 };
    Onnx__Model *model = onnx_read_message(cx, model_path, &onnx__model__descriptor);
    Onnx__Tensor *inputs[MOST_INPUTS];
    size_t count = 0;
    for (; model && count < min_size(model->graph->n_input, MOST_INPUTS); count++) {
        char input[PATH_MAX];
        snprintf(input, sizeof input, "%.*s/test_data_set_0/input_%zu.pb",
                 (int)(strrchr(model_path, '/') - model_path), model_path, count);
        inputs[count] = onnx_read_message(cx, input, &onnx__tensor__descriptor);
    }
    if (model && !ct_failed(cx) && !model->graph->n_initializer) {
        Onnx__Model seed = *model;
        Onnx__Graph graph = *model->graph;
        seed.graph = &graph, graph.initializer = inputs, graph.n_initializer = count;
        uint8_t packed[LARGEST_SEED];
        if (onnx__model__get_packed_size(&seed) <= sizeof packed)
            add((byte_span){(char *)packed, onnx__model__pack(&seed, packed)}, false);
    }
    while (count) onnx_free_message(cx, inputs[--count]);
    onnx_free_message(cx, model);
    ct_clear_error(cx);
}

static void borrow_node_tests(seed_sink *add) {
    const char *tests = getenv("COTAN_NODE_TESTS");
    if (!tests) return;
    char pattern[PATH_MAX];
    snprintf(pattern, sizeof pattern, "%s/*/model.onnx", tests);
    glob_t found = {0};
    glob(pattern, 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) add_node_test(add, found.gl_pathv[i]);
    globfree(&found);
}

static ct_value sum_of_first_output(const ct_value *inputs, void *model) {
    return total(ct_at(ct_call1(*(ct_function *)model, inputs[0]), 0));
}

static void expect_to_load_again(ct_function model) {
    ct_save_onnx(scratch_path("saved.onnx"), model);
    ct_load_onnx(cx, scratch_path("saved.onnx"), NULL);
    if (ct_error_code(cx) != CT_ERROR_MEMORY) expect_ok(cx);
}

static bool run_onnx(byte_span input) {
    enum { COMPILED, COMPILED_IN_F64, TRAINED, SAVED, WAYS = 8 };
    static const char external_data[64] = "";
    scratch_file("data", (byte_span){external_data, sizeof external_data});
    size_t way = input.size % WAYS;
    ct_onnx_options options = CT_ONNX_DEFAULTS;
    options.eager = way > TRAINED;
    if (way == COMPILED_IN_F64) options.floats = CT_F64;
    ct_function model = ct_load_onnx(cx, scratch_file("model.onnx", input), &options);
    if (!was_read()) return false;
    if (way == SAVED) expect_to_load_again(model);

    start_clock();
    ct_value inputs = ct_onnx_example(model, CT_NONE);
    ct_call1(model, inputs);
    if (ct_failed(cx)) return false;
    if (way == TRAINED)
        ct_call1(ct_trainer(function_of(1, sum_of_first_output, &model), ct_sgd(cx, NULL), NULL),
                 inputs);
    return true;
}

const fuzz_target onnx_target = {"onnx", seed_models, run_onnx, mutate_onnx, borrow_node_tests};
