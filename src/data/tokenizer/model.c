/* The vocabulary, and WordPiece. */
#include "parts.h"

/* Older files do not say, but their fields show it. */
static const char *kind_of(const json_t *json) {
    if (*part_type(json)) return part_type(json);
    if (json_object_get(json, "merges")) return "BPE";
    if (json_object_get(json, "max_input_chars_per_word")) return "WordPiece";
    return json_is_array(json_object_get(json, "vocab")) ? "Unigram" : "WordLevel";
}

static bool read_vocabulary(ct_context *ct, token_model *m, json_t *vocabulary) {
    if (!json_object_size(vocabulary)) return refuse_damage(ct, "it has no vocabulary");
    const char *token;
    json_t *number;
    json_object_foreach(vocabulary, token, number) {
        int32_t id = 0;
        if (!read_id(ct, number, &id) || !trie_set(ct, &m->vocabulary, span_of(token), id))
            return false;
        m->count++;
    }
    return true;
}

bool read_model(ct_context *ct, token_model *m, json_t *json) {
    const char *kind = kind_of(json);
    m->is_bpe = strcmp(kind, "BPE") == 0;
    if (!m->is_bpe && strcmp(kind, "WordPiece") != 0) return refuse_part(ct, "model", kind);
    if (!read_vocabulary(ct, m, json_object_get(json, "vocab"))) return false;

    text_span prefix = json_span(json_object_get(json, "continuing_subword_prefix"));
    m->inner = trie_walk(&m->vocabulary, TRIE_ROOT, prefix);
    m->unknown =
        trie_find(&m->vocabulary, TRIE_ROOT, json_span(json_object_get(json, "unk_token")));
    if (m->is_bpe) return read_bpe(ct, m, json, prefix.length);

    const json_t *longest = json_object_get(json, "max_input_chars_per_word");
    m->longest_word = (size_t)json_integer_value(longest);
    return json_integer_value(longest) > 0 ||
           refuse_damage(ct, "\"max_input_chars_per_word\" is not a positive number");
}

bool emit_id(ct_context *ct, token_model *m, int32_t id) {
    if (id == NO_ID) return refuse_damage(ct, "this text needs its \"unk_token\", which has no id");
    return buffer_append(ct, &m->ids, &id, sizeof id);
}

static size_t count_characters(text_span text) {
    size_t count = 0;
    for (size_t i = 0; i < text.length; i++) count += !is_continuation(text.bytes[i]);
    return count;
}

/* Takes the longest piece each time. A word that cannot be finished so is unknown as a whole. */
bool encode_word_pieces(ct_context *ct, void *model, text_span word) {
    token_model *m = model;
    if (count_characters(word) > m->longest_word) return emit_id(ct, m, m->unknown);
    size_t before = m->ids.size;
    for (size_t at = 0, length; at < word.length; at += length) {
        int32_t id = NO_ID, node = at ? m->inner : TRIE_ROOT;
        length = trie_longest(&m->vocabulary, node, slice(word, at, word.length), &id);
        if (!length) {
            m->ids.size = before;
            return emit_id(ct, m, m->unknown);
        }
        if (!emit_id(ct, m, id)) return false;
    }
    return true;
}

void token_model_free(ct_context *ct, token_model *m) {
    trie_free(ct, &m->vocabulary);
    ct_free(ct, m->ids.data);
    ct_free(ct, m->ranks.slots);
    ct_free(ct, m->merged.data);
    ct_free(ct, m->suffix.data);
    ct_free(ct, m->symbols.data);
    ct_free(ct, m->queue.data);
}
