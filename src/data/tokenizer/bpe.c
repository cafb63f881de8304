/* Byte-pair encoding. A word is a linked list of symbols, and a heap holds the merges that they
 * allow, the earliest in the file first and then the leftmost. So n characters take n log n. */
#include "parts.h"

#define NO_SYMBOL SIZE_MAX

typedef struct symbol {
    int32_t id; /* NO_ID once it is merged into the one before it. */
    size_t previous, next;
} symbol;

typedef struct candidate {
    int32_t rank;
    size_t left;
} candidate;

/* A merge is a pair of tokens, or in older files one string with a space between them. */
static bool parts_of(const json_t *merge, text_span *left, text_span *right) {
    *left = json_span(json_array_get(merge, 0));
    *right = json_span(json_array_get(merge, 1));
    if (json_is_array(merge)) return json_array_size(merge) == 2;
    text_span both = json_span(merge);
    size_t space = strcspn(both.bytes, " ");
    if (space == both.length) return false;
    *left = slice(both, 0, space);
    *right = slice(both, space + 1, both.length);
    return true;
}

static bool read_merge(ct_context *ct, token_model *m, const json_t *merge, size_t prefix) {
    text_span left, right;
    if (!parts_of(merge, &left, &right) || right.length < prefix)
        return refuse_damage(ct, "a merge is not a pair of tokens");
    const trie *v = &m->vocabulary;
    int32_t first = trie_find(v, TRIE_ROOT, left), second = trie_find(v, TRIE_ROOT, right);
    int32_t both = trie_find(v, trie_walk(v, TRIE_ROOT, left), slice(right, prefix, right.length));
    if (first == NO_ID || second == NO_ID || both == NO_ID)
        return refuse_damage(ct, "a merge takes or gives a token that is not in the vocabulary");
    return buffer_append(ct, &m->merged, &both, sizeof both) &&
           pair_map_set(ct, &m->ranks, first, second, (int32_t)(m->merged.size / sizeof both));
}

bool read_bpe(ct_context *ct, token_model *m, json_t *json, size_t prefix) {
    if (flag_of(json, "byte_fallback", false)) return refuse_part(ct, "option", "byte_fallback");
    if (json_number_value(json_object_get(json, "dropout")) != 0)
        return refuse_part(ct, "option", "dropout");
    m->drops_unknown = is_absent(json_object_get(json, "unk_token"));
    m->fuses_unknown = flag_of(json, "fuse_unk", false);
    m->ignores_merges = flag_of(json, "ignore_merges", false);

    const json_t *merges = json_object_get(json, "merges");
    if (!json_is_array(merges)) return refuse_damage(ct, "it has no list of merges");
    for (size_t i = 0; i < json_array_size(merges); i++) {
        const json_t *merge = json_array_get(merges, i);
        bool is_heading = strncmp(json_span(merge).bytes, "#version", strlen("#version")) == 0;
        if (!is_heading && !read_merge(ct, m, merge, prefix)) return false;
    }
    text_span suffix = json_span(json_object_get(json, "end_of_word_suffix"));
    return buffer_append(ct, &m->suffix, suffix.bytes, suffix.length);
}

static bool precedes(candidate a, candidate b) {
    return a.rank != b.rank ? a.rank < b.rank : a.left < b.left;
}

static bool push(ct_context *ct, buffer *queue, candidate c) {
    size_t at = queue->size / sizeof c;
    if (!buffer_append(ct, queue, &c, sizeof c)) return false;
    candidate *heap = queue->data;
    for (; at && precedes(c, heap[(at - 1) / 2]); at = (at - 1) / 2) heap[at] = heap[(at - 1) / 2];
    heap[at] = c;
    return true;
}

static candidate pop(buffer *queue) {
    candidate *heap = queue->data, first = heap[0];
    queue->size -= sizeof first;
    size_t count = queue->size / sizeof first, at = 0;
    for (size_t child = 1; child < count; at = child, child = 2 * at + 1) {
        if (child + 1 < count && precedes(heap[child + 1], heap[child])) child++;
        if (!precedes(heap[child], heap[count])) break;
        heap[at] = heap[child];
    }
    heap[at] = heap[count];
    return first;
}

/* The rank of the merge of a symbol with the next, or 0. */
static int32_t rank_at(const token_model *m, size_t left) {
    const symbol *s = m->symbols.data;
    if (left == NO_SYMBOL || s[left].id == NO_ID || s[left].next == NO_SYMBOL) return 0;
    return pair_map_get(&m->ranks, s[left].id, s[s[left].next].id);
}

static bool consider(ct_context *ct, token_model *m, size_t left) {
    int32_t rank = rank_at(m, left);
    return !rank || push(ct, &m->queue, (candidate){rank, left});
}

static bool add_symbol(ct_context *ct, token_model *m, int32_t id) {
    if (id == NO_ID) return emit_id(ct, m, id);
    size_t at = m->symbols.size / sizeof(symbol);
    symbol s = {id, at ? at - 1 : NO_SYMBOL, NO_SYMBOL};
    if (!buffer_append(ct, &m->symbols, &s, sizeof s)) return false;
    if (at) ((symbol *)m->symbols.data)[at - 1].next = at;
    return consider(ct, m, s.previous);
}

static bool add_characters(ct_context *ct, token_model *m, text_span word) {
    bool after_unknown = false;
    for (size_t at = 0, end; at < word.length; at = end) {
        end = character_end(word, at);
        int32_t node = trie_walk(&m->vocabulary, at ? m->inner : TRIE_ROOT, slice(word, at, end));
        text_span suffix = {m->suffix.data, end == word.length ? m->suffix.size : 0};
        int32_t id = trie_find(&m->vocabulary, node, suffix);
        bool skipped = id == NO_ID && (m->drops_unknown || (m->fuses_unknown && after_unknown));
        after_unknown = id == NO_ID;
        if (!skipped && !add_symbol(ct, m, id == NO_ID ? m->unknown : id)) return false;
    }
    return true;
}

static bool merge_all(ct_context *ct, token_model *m) {
    const int32_t *merged = m->merged.data;
    symbol *symbols = m->symbols.data;
    while (m->queue.size) {
        candidate c = pop(&m->queue);
        /* Other merges may have come first. It stands if the pair there gives the same token. */
        int32_t rank = rank_at(m, c.left);
        if (!rank || merged[rank - 1] != merged[c.rank - 1]) continue;
        symbol *left = &symbols[c.left], *right = &symbols[left->next];
        left->id = merged[rank - 1];
        left->next = right->next;
        right->id = NO_ID;
        if (left->next != NO_SYMBOL) symbols[left->next].previous = c.left;
        if (!consider(ct, m, left->previous) || !consider(ct, m, c.left)) return false;
    }
    return true;
}

bool encode_bpe(ct_context *ct, void *model, text_span word) {
    token_model *m = model;
    int32_t whole = m->ignores_merges ? trie_find(&m->vocabulary, TRIE_ROOT, word) : NO_ID;
    if (whole != NO_ID) return emit_id(ct, m, whole);
    m->symbols.size = m->queue.size = 0;
    if (!add_characters(ct, m, word) || !merge_all(ct, m)) return false;
    const symbol *symbols = m->symbols.data;
    for (size_t at = m->symbols.size ? 0 : NO_SYMBOL; at != NO_SYMBOL; at = symbols[at].next)
        if (!emit_id(ct, m, symbols[at].id)) return false;
    return true;
}
