#include "parts.h"

text_span json_span(const json_t *string) {
    if (!json_is_string(string)) return span_of("");
    return (text_span){json_string_value(string), json_string_length(string)};
}

const char *part_type(const json_t *part) { return json_span(json_object_get(part, "type")).bytes; }

bool has_type(const json_t *part, const char *type) { return strcmp(part_type(part), type) == 0; }

bool is_absent(const json_t *value) { return !value || json_is_null(value); }

bool flag_of(const json_t *part, const char *key, bool otherwise) {
    const json_t *flag = json_object_get(part, key);
    return json_is_boolean(flag) ? json_is_true(flag) : otherwise;
}

bool read_id(ct_context *ct, const json_t *number, int32_t *id) {
    json_int_t value = json_integer_value(number);
    if (!json_is_integer(number) || value < 0 || value > MAX_ID)
        return refuse_damage(ct, "a token's id is not a whole number from 0 to 2^30");
    *id = (int32_t)value;
    return true;
}

bool refuse_damage(ct_context *ct, const char *what) {
    ct_fail(ct, CT_ERROR_FILE, "the tokenizer is damaged: %s", what);
    return false;
}

bool refuse_part(ct_context *ct, const char *what, const char *name) {
    ct_fail(ct, CT_ERROR_UNSUPPORTED,
            "Cotan reads WordPiece and byte-level BPE tokenizers, and lacks this one's %s "
            "\"%.200s\"; tokenize the texts elsewhere, and give the ids as arrays",
            what, name);
    return false;
}
