/* Spells each kind of normalizer and pre-tokenizer as steps, most of them with a pattern. */
#include "parts.h"

#define CONTROL "(?![\\t\\n\\r])[\\p{Cc}\\p{Cf}\\p{Co}\\x{fffd}]"
#define CHINESE                                                                                    \
    "[\\x{3400}-\\x{4dbf}\\x{4e00}-\\x{9fff}\\x{f900}-\\x{faff}\\x{20000}-\\x{2a6df}"              \
    "\\x{2a700}-\\x{2b81f}\\x{2b920}-\\x{2ceaf}\\x{2f800}-\\x{2fa1f}]"
#define PUNCTUATION "[\\p{P}$+<=>^`|~]"
#define WORD_OR_SIGNS "[\\w\\x{200c}\\x{200d}]+|[^\\w\\x{200c}\\x{200d}\\s]+"
#define GPT2_WORD "'(?:[stmd]|re|ve|ll)| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+"

/* The functions that add steps do nothing once an error is pending. */
typedef struct builder {
    ct_context *ct;
    steps *steps;
} builder;

static step *add(builder b, step s) {
    if (b.steps->count == MAX_STEPS)
        ct_fail(b.ct, CT_ERROR_LIMIT, "the tokenizer has a sequence of over %d steps", MAX_STEPS);
    if (ct_failed(b.ct)) return NULL;
    b.steps->list[b.steps->count] = s;
    return &b.steps->list[b.steps->count++];
}

static step *add_matching(builder b, step how, const char *regex) {
    step *s = add(b, how);
    return s && pattern_compile(b.ct, &s->pattern, span_of(regex), false) ? s : NULL;
}

/* The same with the file's own pattern. */
static step *add_given(builder b, step how, const json_t *json) {
    const json_t *given = json_object_get(json, "pattern");
    const json_t *literal = json_object_get(given, "String");
    const json_t *source = literal ? literal : json_object_get(given, "Regex");
    if (!json_is_string(source)) refuse_damage(b.ct, "a pattern is neither a String nor a Regex");
    step *s = add(b, how);
    return s && pattern_compile(b.ct, &s->pattern, json_span(source), literal) ? s : NULL;
}

static void set_replacement(builder b, step *s, text_span text) {
    if (s) buffer_append(b.ct, &s->replacement, text.bytes, text.length);
}

static void add_removal(builder b, const char *regex) {
    add_matching(b, (step){.kind = STEP_REPLACE}, regex);
}

static void add_split(builder b, const char *regex, behavior how) {
    add_matching(b, (step){STEP_SPLIT, .behavior = how}, regex);
}

static void add_sequence(builder b, json_t *list, bool (*read)(ct_context *, steps *, json_t *)) {
    if (!json_is_array(list)) refuse_damage(b.ct, "a Sequence has no list");
    for (size_t i = 0; i < json_array_size(list); i++) read(b.ct, b.steps, json_array_get(list, i));
}

static void add_bert_normalizer(builder b, const json_t *json) {
    bool lowercase = flag_of(json, "lowercase", true);
    if (flag_of(json, "clean_text", true)) {
        add_removal(b, CONTROL);
        set_replacement(b, add_matching(b, (step){.kind = STEP_REPLACE}, "[^\\S ]"), span_of(" "));
    }
    if (flag_of(json, "handle_chinese_chars", true))
        add_matching(b, (step){.kind = STEP_SURROUND}, CHINESE);
    if (flag_of(json, "strip_accents", lowercase)) {
        add(b, (step){.kind = STEP_NORMAL_FORM});
        add_removal(b, "\\p{Mn}");
    }
    if (lowercase) add(b, (step){.kind = STEP_LOWERCASE});
}

static void add_strip(builder b, const json_t *json) {
    if (flag_of(json, "strip_left", true)) add_removal(b, "\\A\\s+");
    /* Looking behind keeps it from trying a long run of spaces from each of them. */
    if (flag_of(json, "strip_right", true)) add_removal(b, "(?<!\\s)\\s++\\z");
}

bool read_normalizer(ct_context *ct, steps *s, json_t *json) {
    builder b = {ct, s};
    bool compatible = has_type(json, "NFKC") || has_type(json, "NFKD");
    bool composed = has_type(json, "NFKC") || has_type(json, "NFC");
    if (compatible || composed || has_type(json, "NFD"))
        add(b, (step){STEP_NORMAL_FORM, .compatible = compatible, .composed = composed});
    else if (has_type(json, "Sequence"))
        add_sequence(b, json_object_get(json, "normalizers"), read_normalizer);
    else if (has_type(json, "BertNormalizer"))
        add_bert_normalizer(b, json);
    else if (has_type(json, "Lowercase"))
        add(b, (step){.kind = STEP_LOWERCASE});
    else if (has_type(json, "StripAccents"))
        add_removal(b, "\\p{M}");
    else if (has_type(json, "Strip"))
        add_strip(b, json);
    else if (has_type(json, "Replace"))
        set_replacement(b, add_given(b, (step){.kind = STEP_REPLACE}, json),
                        json_span(json_object_get(json, "content")));
    else if (!is_absent(json))
        refuse_part(ct, "normalizer", part_type(json));
    return !ct_failed(ct);
}

static behavior behavior_of(builder b, const json_t *json) {
    static const char *const names[] = {"Removed", "Isolated", "MergedWithPrevious",
                                        "MergedWithNext", "Contiguous"};
    const json_t *name = json_object_get(json, "behavior");
    for (behavior how = REMOVED; how <= CONTIGUOUS; how++)
        if (strcmp(json_span(name).bytes, names[how]) == 0) return how;
    if (name) refuse_part(b.ct, "way to split", json_span(name).bytes);
    return ISOLATED;
}

static void add_byte_level(builder b, const json_t *json) {
    if (flag_of(json, "add_prefix_space", true)) add(b, (step){.kind = STEP_LEADING_SPACE});
    if (flag_of(json, "use_regex", true)) add_split(b, GPT2_WORD, ISOLATED);
    add(b, (step){.kind = STEP_BYTES});
}

static void add_given_split(builder b, const json_t *json) {
    bool inverted = flag_of(json, "invert", false);
    add_given(b, (step){STEP_SPLIT, .behavior = behavior_of(b, json), .inverted = inverted}, json);
}

static void add_bert_pre_tokenizer(builder b) {
    add_split(b, "\\s+", REMOVED);
    add_split(b, PUNCTUATION, ISOLATED);
}

bool read_pre_tokenizer(ct_context *ct, steps *s, json_t *json) {
    builder b = {ct, s};
    if (has_type(json, "Sequence"))
        add_sequence(b, json_object_get(json, "pretokenizers"), read_pre_tokenizer);
    else if (has_type(json, "BertPreTokenizer"))
        add_bert_pre_tokenizer(b);
    else if (has_type(json, "ByteLevel"))
        add_byte_level(b, json);
    else if (has_type(json, "Split"))
        add_given_split(b, json);
    else if (has_type(json, "Whitespace"))
        add_matching(b, (step){STEP_SPLIT, .behavior = REMOVED, .inverted = true}, WORD_OR_SIGNS);
    else if (has_type(json, "WhitespaceSplit"))
        add_split(b, "\\s+", REMOVED);
    else if (has_type(json, "Punctuation"))
        add_split(b, PUNCTUATION, behavior_of(b, json));
    else if (has_type(json, "Digits"))
        add_split(b, flag_of(json, "individual_digits", false) ? "\\p{N}" : "\\p{N}+", ISOLATED);
    else if (!is_absent(json))
        refuse_part(ct, "pre-tokenizer", part_type(json));
    return !ct_failed(ct);
}
