#include "onnx/messages.h"
#include "tune/source.h"

#define TOKENIZER                                                                                  \
    "{\"model\": {\"type\": \"WordPiece\", \"unk_token\": \"?\", "                                 \
    "\"continuing_subword_prefix\": \"##\", \"max_input_chars_per_word\": 9, \"vocab\": {\"?\": "  \
    "0, \"a\": "                                                                                   \
    "1}}}"

/* A lack of memory must not pass for a bad row, which would be skipped. */
static void fail_each_allocation(const char *model_fields, const char *contents_of_table) {
    ct_function model = load_fields(model_fields);
    ct_task_options options = CT_TASK_DEFAULTS;
    options.data = path, options.target = "y", options.loss = CT_LOSS_CROSS_ENTROPY;
    options.skip_bad_rows = true;
    write_bytes(contents_of_table, strlen(contents_of_table));
    for (long failing = 1;; failing++) {
        task t;
        assert_true(task_open(&t, model, &options, TO_TRAIN));
        memory.fail_at = memory.calls + failing;
        source *s = open_table(&t, path, true);
        bool was_reached = memory.calls >= memory.fail_at;
        memory.fail_at = 0;
        int64_t rows = s ? s->rows : 0;
        source_close(s);
        task_close(&t);
        if (!was_reached) {
            assert_int_equal(rows, 2);
            break;
        }
        expect_error(CT_ERROR_MEMORY, "");
    }
}

TEST(each_allocation_for_numbers_may_fail) {
    const char *model = MODEL(NODE("Identity", "1'x'", "z", "") "11{1'x'} 12{1'z'}");
    fail_each_allocation(model, "Title\na;y;b\n1,5;cat;2\n\"?\"?;cat;2\n3;dog;4\n");
    fail_each_allocation(model, "{\"x\": [1, 2], \"y\": 0}\n?\n{\"x\": [3, 4], \"y\": 1}\n");
}

TEST(each_allocation_for_text_may_fail) {
    write_bytes_to(in_folder("tokenizer.json").path, TOKENIZER, strlen(TOKENIZER));
    fail_each_allocation(MODEL(NODE("Identity", "1'x'", "z", "") "11{1'x' 2{1{1:7}}} 12{1'z'}"),
                         "text,y\na,cat\n,cat\nb,dog\n");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FILES_CASE(each_allocation_for_numbers_may_fail),
        FILES_CASE(each_allocation_for_text_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
