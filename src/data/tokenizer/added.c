#include "parts.h"

typedef struct added_token {
    int32_t id;
    bool single_word, strips_left, strips_right;
} added_token;

/* As in the `tokenizers` package, the id that the file gives does not count: a token that the model
 * lacks gets the next number. */
static int32_t id_for(added_tokens *a, const token_model *m, text_span content) {
    int32_t id = trie_find(&a->contents, TRIE_ROOT, content);
    if (id == NO_ID) id = trie_find(&m->vocabulary, TRIE_ROOT, content);
    return id == NO_ID ? a->next_id++ : id;
}

static bool read_token(ct_context *ct, added_tokens *a, const json_t *json, const token_model *m,
                       steps *normalizer) {
    const json_t *content = json_object_get(json, "content");
    if (!json_is_string(content)) return refuse_damage(ct, "an added token has no content");
    text_span key = json_span(content);
    if (!key.length) return true;
    added_token token = {id_for(a, m, key), flag_of(json, "single_word", false),
                         flag_of(json, "lstrip", false), flag_of(json, "rstrip", false)};
    bool normalized = flag_of(json, "normalized", !flag_of(json, "special", false));
    int32_t position = (int32_t)(a->list.size / sizeof token);
    return trie_set(ct, &a->contents, key, token.id) &&
           buffer_append(ct, &a->list, &token, sizeof token) &&
           (!normalized || normalize(ct, normalizer, &key)) &&
           trie_set(ct, normalized ? &a->normalized : &a->raw, key, position);
}

bool read_added_tokens(ct_context *ct, added_tokens *a, json_t *json, const token_model *m,
                       steps *normalizer) {
    if (!is_absent(json) && !json_is_array(json))
        return refuse_damage(ct, "\"added_tokens\" is no list");
    a->next_id = m->count;
    for (size_t i = 0; i < json_array_size(json); i++)
        if (!read_token(ct, a, json_array_get(json, i), m, normalizer)) return false;
    return true;
}

static size_t character_before(text_span text, size_t at) {
    for (at--; is_continuation(text.bytes[at]);) at--;
    return at;
}

static bool stands_alone(text_span text, size_t start, size_t end) {
    return !(start && is_word_character(character_at(text, character_before(text, start)))) &&
           !(end < text.length && is_word_character(character_at(text, end)));
}

static text_span without_last_spaces(text_span text) {
    while (text.length && is_white_space(character_at(text, character_before(text, text.length))))
        text.length = character_before(text, text.length);
    return text;
}

static size_t after_spaces(text_span text, size_t at) {
    while (at < text.length && is_white_space(character_at(text, at))) at = character_end(text, at);
    return at;
}

/* `done` passes `at` where a token has taken the spaces after it, which are still searched. */
int32_t next_added_token(added_search *s, text_span *before) {
    text_span text = s->text;
    while (s->at < text.length) {
        int32_t position = 0;
        size_t start = s->at;
        size_t length =
            trie_longest(s->keys, TRIE_ROOT, slice(text, start, text.length), &position);
        s->at += length ? length : 1;
        if (!length) continue;
        const added_token *token = (const added_token *)s->tokens->list.data + position;
        if (token->single_word && !stands_alone(text, start, s->at)) continue;
        if (token->strips_left && s->at <= s->done) continue;

        *before = slice(text, s->done, start > s->done ? start : s->done);
        if (token->strips_left) *before = without_last_spaces(*before);
        size_t end = s->at > s->done ? s->at : s->done;
        s->done = token->strips_right ? after_spaces(text, end) : s->at;
        return token->id;
    }
    *before = slice(text, s->done, text.length);
    return NO_ID;
}

void added_tokens_free(ct_context *ct, added_tokens *a) {
    trie_free(ct, &a->contents);
    trie_free(ct, &a->raw);
    trie_free(ct, &a->normalized);
    ct_free(ct, a->list.data);
}
