#include "parts.h"

typedef struct pair_slot {
    int32_t first, second, value;
} pair_slot;

/* The pair's slot, or the empty one where it belongs. */
static pair_slot *slot_of(const pair_map *m, int32_t first, int32_t second) {
    uint64_t hash = ((uint64_t)second << 32 | (uint32_t)first) * 0x9e3779b97f4a7c15u;
    for (size_t i = hash >> 32;; i++) {
        pair_slot *s = &m->slots[i & (m->capacity - 1)];
        if (!s->value || (s->first == first && s->second == second)) return s;
    }
}

static bool enlarge(ct_context *ct, pair_map *m) {
    pair_map larger = {.count = m->count, .capacity = m->capacity ? 2 * m->capacity : 256};
    larger.slots = ct_alloc(ct, larger.capacity, sizeof *larger.slots);
    if (!larger.slots) return false;
    for (size_t i = 0; i < m->capacity; i++) {
        pair_slot s = m->slots[i];
        if (s.value) *slot_of(&larger, s.first, s.second) = s;
    }
    ct_free(ct, m->slots);
    *m = larger;
    return true;
}

int32_t pair_map_get(const pair_map *m, int32_t first, int32_t second) {
    return m->count ? slot_of(m, first, second)->value : 0;
}

bool pair_map_set(ct_context *ct, pair_map *m, int32_t first, int32_t second, int32_t value) {
    if (2 * m->count >= m->capacity && !enlarge(ct, m)) return false;
    pair_slot *s = slot_of(m, first, second);
    m->count += !s->value;
    *s = (pair_slot){first, second, value};
    return true;
}

static int32_t child_of(const trie *t, int32_t node, char byte) {
    int32_t child = pair_map_get(&t->edges, node, (uint8_t)byte);
    return child ? child : NO_NODE;
}

static int32_t id_at(const trie *t, int32_t node) {
    return node == NO_NODE || !t->ids.size ? NO_ID : ((const int32_t *)t->ids.data)[node];
}

static int32_t add_node(ct_context *ct, trie *t) {
    size_t node = t->ids.size / sizeof(int32_t);
    if (node > MAX_ID) ct_fail(ct, CT_ERROR_LIMIT, "the vocabulary is too large");
    if (node > MAX_ID || !buffer_append(ct, &t->ids, &(int32_t){NO_ID}, sizeof(int32_t)))
        return NO_NODE;
    return (int32_t)node;
}

bool trie_set(ct_context *ct, trie *t, text_span key, int32_t id) {
    if (!t->ids.size && add_node(ct, t) == NO_NODE) return false;
    int32_t node = TRIE_ROOT;
    for (size_t i = 0; i < key.length; i++) {
        int32_t child = child_of(t, node, key.bytes[i]);
        if (child == NO_NODE) {
            child = add_node(ct, t);
            if (child == NO_NODE) return false;
            if (!pair_map_set(ct, &t->edges, node, (uint8_t)key.bytes[i], child)) return false;
        }
        node = child;
    }
    ((int32_t *)t->ids.data)[node] = id;
    return true;
}

int32_t trie_walk(const trie *t, int32_t node, text_span text) {
    for (size_t i = 0; i < text.length && node != NO_NODE; i++)
        node = child_of(t, node, text.bytes[i]);
    return node;
}

int32_t trie_find(const trie *t, int32_t node, text_span text) {
    return id_at(t, trie_walk(t, node, text));
}

size_t trie_longest(const trie *t, int32_t node, text_span text, int32_t *id) {
    size_t longest = 0;
    for (size_t i = 0; i < text.length && node != NO_NODE; i++) {
        node = child_of(t, node, text.bytes[i]);
        if (id_at(t, node) != NO_ID) *id = id_at(t, node), longest = i + 1;
    }
    return longest;
}

void trie_free(ct_context *ct, trie *t) {
    ct_free(ct, t->edges.slots);
    ct_free(ct, t->ids.data);
}
