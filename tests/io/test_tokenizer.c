/* What tests/python/test_tokenizer.py cannot see: the facts for training, and failures. */
#include "data/tokenizer.h"
#include "folder.h"

#include <cotan/cotan.h>

/* With ' for ", and a part of each kind. */
static const char sample[] =
    "{'truncation': {'max_length': 77}, 'added_tokens': ["
    "  {'content': '</s>'}, {'content': '<pad>', 'normalized': false, 'lstrip': true}],"
    " 'normalizer': {'type': 'Sequence', 'normalizers': [{'type': 'BertNormalizer'},"
    "  {'type': 'NFC'}, {'type': 'Replace', 'pattern': {'String': 'c'}, 'content': 'b'}]},"
    " 'pre_tokenizer': {'type': 'Sequence', 'pretokenizers': [{'type': 'ByteLevel'},"
    "  {'type': 'Split', 'pattern': {'Regex': '[!]'}, 'behavior': 'Removed'}]},"
    " 'post_processor': {'type': 'TemplateProcessing', 'special_tokens': {'x': {'ids': [8]}},"
    "  'single': [{'Sequence': {'id': 'A'}}], 'pair': [{'Sequence': {'id': 'A'}},"
    "  {'SpecialToken': {'id': 'x'}}, {'Sequence': {'id': 'B', 'type_id': 1}}]},"
    " 'model': {'vocab': {'a': 0, 'b': 1, 'ab': 2}, 'merges': [['a', 'b']]}}";

static json_t *write_sample(void) {
    char text[sizeof sample];
    memcpy(text, sample, sizeof sample);
    for (char *quote = text; (quote = strchr(quote, '\''));) *quote = '"';
    write_bytes(text, strlen(text));
    return json_loads(text, 0, NULL);
}

static ct_tensor text_of(const char *text) {
    return ct_tensor_new(cx, CT_U8, CT_DIMS((int64_t)strlen(text)), text);
}

static ct_value tokenize_pair(void) {
    ct_value texts = ct_pair(text_of("A\u0301\u0323c!a <pad>"), text_of("b</S>"));
    return ct_call1(ct_load_tokenizer(cx, path, 0), texts);
}

TEST(it_knows_its_special_ids_and_lengths) {
    json_t *json = write_sample();
    tokenizer *t = tokenizer_new(cx, json, "sample");
    assert_int_equal(tokenizer_end_id(t), 3);
    assert_int_equal(tokenizer_pad_id(t), 4);
    assert_int_equal(tokenizer_max_length(t), 77);
    for (size_t length = 1; length <= 2; length++) {
        encoding e;
        assert_true(tokenizer_encode(t, (text_span){"ba", 2}, (text_span){0}, length, &e));
        assert_int_equal(e.length, length);
        assert_int_equal(e.truncated, length < 2);
    }
    tokenizer_free(t);

    json_object_del(json, "added_tokens");
    json_object_set_new(json, "padding", json_pack("{si}", "pad_id", 1));
    t = tokenizer_new(cx, json, "sample");
    assert_int_equal(tokenizer_end_id(t), -1);
    assert_int_equal(tokenizer_pad_id(t), 1);
    tokenizer_free(t);
    json_decref(json);
}

TEST(it_takes_only_texts) {
    json_decref(write_sample());
    ct_function f = ct_load_tokenizer(cx, path, 0);
    expect_type(ct_at(ct_call1(f, text_of("")), 0), "i64[0]");
    const ct_value others[] = {VECTOR(CT_I32, 97), ct_scalar(cx, CT_U8, 97),
                               ct_pair(text_of("a"), f), ct_tuple(cx, NULL, 0)};
    for (size_t i = 0; i < sizeof others / sizeof *others; i++) {
        ct_call1(f, others[i]);
        expect_error(CT_ERROR_ARGUMENT, "a u8 vector of UTF-8, or a pair");
    }
    ct_load_tokenizer(cx, NULL, 0);
    expect_error(CT_ERROR_ARGUMENT, "the path is NULL");
}

TEST(any_allocation_may_fail) {
    json_decref(write_sample());
    ct_value result;
    for (long call = 1;; call++) {
        memory.fail_at = memory.calls + call;
        result = tokenize_pair();
        if (memory.calls < memory.fail_at) break;
        expect_error(CT_ERROR_MEMORY, "memory");
    }
    memory.fail_at = 0;
    expect_numbers(ct_at(result, 0), NUMBERS(2, 0, 4, 8, 1, 3), 0);
    expect_numbers(ct_at(result, 1), NUMBERS(0, 0, 0, 0, 1, 1), 0);
}

/* Whether it was refused, which must be for the file's contents. */
static bool is_refused(json_t *json) {
    tokenizer *t = tokenizer_new(cx, json, "sample");
    text_span text = {"abc! <pad>", 10};
    bool refused = !t || !tokenizer_encode(t, text, text, 5, &(encoding){0});
    tokenizer_free(t);
    if (refused)
        expect_error(ct_error_code(cx) == CT_ERROR_FILE ? CT_ERROR_FILE : CT_ERROR_UNSUPPORTED, "");
    return refused;
}

/* Puts `other` in the place of each value under `part` in turn, and counts the refusals. */
static int count_refusals(json_t *whole, json_t *part, json_t *other) {
    int count = 0;
    for (size_t i = 0; i < json_array_size(part); i++) {
        json_t *item = json_incref(json_array_get(part, i));
        json_array_set(part, i, other);
        count += is_refused(whole);
        json_array_set_new(part, i, item);
        count += count_refusals(whole, item, other);
    }
    for (void *at = json_object_iter(part); at; at = json_object_iter_next(part, at)) {
        json_t *item = json_incref(json_object_iter_value(at));
        json_object_iter_set(part, at, other);
        count += is_refused(whole);
        json_object_iter_set_new(part, at, item);
        count += count_refusals(whole, item, other);
    }
    return count;
}

TEST(any_value_may_be_of_another_type) {
    json_t *json = write_sample();
    json_t *others = json_loads("[null, -1, 4294967296, \"\", \"\\\\\", [], {}]", 0, NULL);
    assert_int_equal(json_array_size(others), 7);
    for (size_t i = 0; i < json_array_size(others); i++)
        assert_true(count_refusals(json, json, json_array_get(others, i)) > 20);
    json_decref(others);
    json_decref(json);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FOLDER_CASE(it_knows_its_special_ids_and_lengths),
        FOLDER_CASE(it_takes_only_texts),
        FOLDER_CASE(any_allocation_may_fail),
        FOLDER_CASE(any_value_may_be_of_another_type),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
