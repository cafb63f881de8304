/* tokenizer.json. One that loads then encodes a fixed text, and its own file. */
#include "fuzz/target.h"

#include <cotan/io.h>

static void seed_tokenizers(seed_sink *add) {
    add_quoted(
        add,
        "{'truncation': {'max_length': 77}, 'padding': {'pad_id': 0}, 'added_tokens': ["
        "{'content': '[SEP]', 'special': true, 'rstrip': true}, {'content': 'AB', "
        "'single_word': true}], 'normalizer': {'type': 'BertNormalizer', 'lowercase': true, "
        "'strip_accents': false}, 'pre_tokenizer': {'type': 'BertPreTokenizer'}, "
        "'post_processor': {'type': 'BertProcessing', 'cls': ['[CLS]', 4], 'sep': ['[SEP]', 5]}, "
        "'model': {'type': 'WordPiece', 'unk_token': '?', 'continuing_subword_prefix': '##', "
        "'max_input_chars_per_word': 9, 'vocab': {'?': 0, 'a': 1, '##b': 2, '\\u4e2d': 3}}}");
    add_quoted(
        add,
        "{'added_tokens': [{'content': '<pad>', 'normalized': false, 'lstrip': true}], "
        "'normalizer': {'type': 'Sequence', 'normalizers': [{'type': 'NFKC'}, {'type': 'Strip'}, "
        "{'type': 'Replace', 'pattern': {'String': 'c'}, 'content': 'b '}]}, "
        "'pre_tokenizer': {'type': 'Sequence', 'pretokenizers': [{'type': 'Split', 'pattern': "
        "{'Regex': '(?i:a|\\\\u0062)+|[^\\\\s[\\\\p{Han}]\\\\w]{1,3}|\\\\W\\\\v?'}, "
        "'behavior': 'MergedWithNext', 'invert': false}, {'type': 'ByteLevel'}]}, "
        "'post_processor': {'type': 'TemplateProcessing', 'special_tokens': {'x': {'ids': [8]}}, "
        "'single': [{'Sequence': {'id': 'A'}}], 'pair': [{'Sequence': {'id': 'A'}}, "
        "{'SpecialToken': {'id': 'x'}}, {'Sequence': {'id': 'B', 'type_id': 1}}]}, "
        "'model': {'vocab': {'a': 0, 'b': 1, 'ab': 2, 'abb': 3}, "
        "'merges': [['a', 'b'], 'ab b']}}");
    add_quoted(
        add,
        "{'normalizer': {'type': 'Sequence', 'normalizers': [{'type': 'NFD'}, "
        "{'type': 'StripAccents'}, {'type': 'Lowercase'}]}, 'pre_tokenizer': {'type': 'Sequence', "
        "'pretokenizers': [{'type': 'WhitespaceSplit'}, {'type': 'Whitespace'}, {'type': 'Digits', "
        "'individual_digits': true}, {'type': 'Punctuation', 'behavior': 'Contiguous'}]}, "
        "'post_processor': {'type': 'Sequence', 'processors': [{'type': 'ByteLevel'}, "
        "{'type': 'RobertaProcessing', 'cls': ['<s>', 4], 'sep': ['</s>', 5]}]}, "
        "'model': {'type': 'BPE', 'unk_token': '?', 'fuse_unk': true, 'ignore_merges': true, "
        "'continuing_subword_prefix': '#', 'end_of_word_suffix': '$', "
        "'vocab': {'?': 0, 'a': 1, '#b$': 2, 'ab$': 3}, 'merges': ['#version', 'a #b$']}}");
}

static ct_tensor text_of(const char *text, size_t size) {
    return ct_tensor_new(cx, CT_U8, CT_DIMS((int64_t)size), text);
}

static bool run_tokenizer(byte_span input) {
    enum { LONGEST_TEXT = 200, MOST_TOKENS = 48 };
    static const char text[] = " AB abb c  <pad> [SEP] A\u0301\u0323\u0130 \u4e2d\ud55c\u11a7 "
                               "\ufdfa 12.5!?\t\0\U0001f600 ";
    ct_function tokenize = ct_load_tokenizer(cx, scratch_file("tokenizer", input), MOST_TOKENS);
    if (!was_read()) return false;
    ct_tensor fixed = text_of(text, sizeof text - 1);
    ct_call1(tokenize, fixed);
    ct_tensor own = text_of(input.data, min_size(input.size, LONGEST_TEXT));
    assert_true(ct_count(ct_at(ct_call1(tokenize, ct_pair(own, fixed)), 0)) <= MOST_TOKENS);
    return !ct_failed(cx);
}

const fuzz_target tokenizer_target = {"tokenizer", seed_tokenizers, run_tokenizer,
                                      .mutate = mutate_text};
