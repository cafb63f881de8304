/* Writes the tables of docs/operators.md from the registry, and checks the committed page.
 * tests/python/test_operator_page.py compares the page with ONNX's own schemas. */
#include "onnx/ops/operator.h"
#include "support/support.h"

#include <stdlib.h>
#include <string.h>

#define PAGE COTAN_SOURCE_DIR "/docs/operators.md"

/* What comes before this line is written by hand. */
static const char marker[] = "<!-- The rest is generated. -->\n";

/* clang-format off */
static const char *const standard_names[] = {
    "Abs", "Acos", "Acosh", "Add", "AffineGrid", "And", "ArgMax", "ArgMin", "Asin", "Asinh",
    "Atan", "Atanh", "Attention", "AveragePool", "BatchNormalization", "Bernoulli", "BitCast",
    "BitShift", "BitwiseAnd", "BitwiseNot", "BitwiseOr", "BitwiseXor", "BlackmanWindow", "Cast",
    "CastLike", "CausalConvWithState", "Ceil", "Celu", "CenterCropPad", "Clip", "Col2Im",
    "Compress", "Concat", "ConcatFromSequence", "Constant", "ConstantOfShape", "Conv",
    "ConvInteger", "ConvTranspose", "Cos", "Cosh", "CumProd", "CumSum", "DFT", "DeformConv",
    "DepthToSpace", "DequantizeLinear", "Det", "Div", "Dropout", "DynamicQuantizeLinear", "Einsum",
    "Elu", "Equal", "Erf", "Exp", "Expand", "EyeLike", "Flatten", "Floor", "GRU", "Gather",
    "GatherElements", "GatherND", "Gelu", "Gemm", "GlobalAveragePool", "GlobalLpPool",
    "GlobalMaxPool", "Greater", "GreaterOrEqual", "GridSample", "GroupNormalization",
    "HammingWindow", "HannWindow", "HardSigmoid", "HardSwish", "Hardmax", "Identity", "If",
    "ImageDecoder", "InstanceNormalization", "IsInf", "IsNaN", "LRN", "LSTM", "LayerNormalization",
    "LeakyRelu", "Less", "LessOrEqual", "LinearAttention", "Log", "LogSoftmax", "Loop",
    "LpNormalization", "LpPool", "MatMul", "MatMulInteger", "Max", "MaxPool", "MaxRoiPool",
    "MaxUnpool", "Mean", "MeanVarianceNormalization", "MelWeightMatrix", "Min", "Mish", "Mod",
    "Mul", "Multinomial", "Neg", "NegativeLogLikelihoodLoss", "NonMaxSuppression", "NonZero",
    "Not", "OneHot", "Optional", "OptionalGetElement", "OptionalHasElement", "Or", "PRelu", "Pad",
    "Pow", "QLinearConv", "QLinearMatMul", "QuantizeLinear", "RMSNormalization", "RNN",
    "RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike", "Range",
    "Reciprocal", "ReduceL1", "ReduceL2", "ReduceLogSum", "ReduceLogSumExp", "ReduceMax",
    "ReduceMean", "ReduceMin", "ReduceProd", "ReduceSum", "ReduceSumSquare", "RegexFullMatch",
    "Relu", "Reshape", "Resize", "ReverseSequence", "RoiAlign", "RotaryEmbedding", "Round", "STFT",
    "Scan", "Scatter", "ScatterElements", "ScatterND", "Selu", "SequenceAt", "SequenceConstruct",
    "SequenceEmpty", "SequenceErase", "SequenceInsert", "SequenceLength", "SequenceMap", "Shape",
    "Shrink", "Sigmoid", "Sign", "Sin", "Sinh", "Size", "Slice", "Softmax",
    "SoftmaxCrossEntropyLoss", "Softplus", "Softsign", "SpaceToDepth", "Split", "SplitToSequence",
    "Sqrt", "Squeeze", "StringConcat", "StringNormalizer", "StringSplit", "Sub", "Sum", "Swish",
    "Tan", "Tanh", "TensorScatter", "TfIdfVectorizer", "ThresholdedRelu", "Tile", "TopK",
    "Transpose", "Trilu", "Unique", "Unsqueeze", "Upsample", "Where", "Xor",
};
/* clang-format on */

static int by_name(const void *a, const void *b) {
    return strcmp((*(const onnx_op *const *)a)->name, (*(const onnx_op *const *)b)->name);
}

static void write_row(FILE *page, const onnx_op *op, bool standard) {
    fprintf(page, "| %s | ", op->name);
    if (standard)
        fprintf(page, "%d to %d", op->since ? op->since : ONNX_OLDEST_OPSET, ONNX_NEWEST_OPSET);
    else
        fputs("1", page);
    const char *quote = *op->inputs ? "`" : "";
    fprintf(page, " | %s%s%s | %s | %s |\n", quote, op->inputs, quote,
            op->attributes ? op->attributes : "", op->limits ? op->limits : "");
}

static void write_table(FILE *page, const char *title, const char *wanted_domain) {
    const onnx_op *ops[512];
    size_t count = 0;
    const char *domain;
    for (size_t i = 0; onnx_op_at(i, &domain); i++) {
        if (strcmp(domain, wanted_domain) != 0) continue;
        assert_true(count < ONNX_COUNT(ops));
        ops[count++] = onnx_op_at(i, &domain);
    }
    qsort((void *)ops, count, sizeof(const onnx_op *), by_name);
    fprintf(page, "\n## %s\n\n%zu operators.\n\n", title, count);
    fputs("| Operator | Opsets | Inputs | Attributes | Limits |\n|---|---|---|---|---|\n", page);
    for (size_t i = 0; i < count; i++) write_row(page, ops[i], !*wanted_domain);
}

static void write_tables(FILE *page) {
    fputs("\n## Missing from the standard's domain\n\n", page);
    for (size_t i = 0; i < ONNX_COUNT(standard_names); i++)
        if (!onnx_find_op("", standard_names[i])) fprintf(page, "- %s\n", standard_names[i]);
    write_table(page, "The standard's domain", "");
    write_table(page, "com.microsoft", "com.microsoft");
}

static FILE *opened(FILE *file) {
    if (!file) fail_test("cannot open " PAGE ", or a temporary file");
    return file;
}

static void copy_introduction(FILE *from, FILE *to) {
    for (char line[256] = ""; strcmp(line, marker) != 0; fputs(line, to))
        if (!fgets(line, sizeof line, from)) fail_test(PAGE " lacks the line %s", marker);
}

static bool have_same_text(FILE *a, FILE *b) {
    rewind(a);
    rewind(b);
    for (;;) {
        int letter = fgetc(a);
        if (letter != fgetc(b)) return false;
        if (letter == EOF) return true;
    }
}

static void replace_page(FILE *fresh) {
    FILE *page = opened(fopen(PAGE, "w"));
    rewind(fresh);
    for (int letter = fgetc(fresh); letter != EOF; letter = fgetc(fresh)) fputc(letter, page);
    assert_int_equal(fclose(page), 0);
}

TEST(the_page_is_up_to_date) {
    FILE *committed = opened(fopen(PAGE, "r")), *fresh = opened(tmpfile());
    copy_introduction(committed, fresh);
    write_tables(fresh);
    bool is_stale = !have_same_text(committed, fresh), updates = getenv("COTAN_UPDATE");
    fclose(committed);
    if (is_stale && updates) replace_page(fresh);
    fclose(fresh);
    if (is_stale && !updates)
        fail_test(PAGE " is out of date; run this test with COTAN_UPDATE=1 to write it");
}

TEST(each_operator_has_one_row_and_one_function) {
    const char *domain;
    for (size_t i = 0; onnx_op_at(i, &domain); i++) {
        const onnx_op *op = onnx_op_at(i, &domain);
        if (onnx_find_op(domain, op->name) != op) fail_test("%s has two rows", op->name);
        if (!!op->run + !!op->unary + !!op->binary != 1)
            fail_test("%s must have exactly one function", op->name);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(the_page_is_up_to_date),
        CASE(each_operator_has_one_row_and_one_function),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
