#include "data/errors.h"
#include "parts.h"

struct tokenizer {
    ct_context *ct;
    steps normalizer, pre_tokenizer;
    token_model model;
    added_tokens added;
    layout single, pair;
    int32_t pad_id;
    size_t max_length;
    buffer ids, types;
};

/* The file does not say what its added tokens are for, so they are known by their usual names. */
static int32_t first_of(const tokenizer *t, const char *const *names) {
    int32_t id = NO_ID;
    while (id == NO_ID && *names) id = trie_find(&t->added.contents, TRIE_ROOT, span_of(*names++));
    return id;
}

static bool read_lengths(tokenizer *t, const json_t *json) {
    const json_t *truncation = json_object_get(json, "truncation");
    json_int_t length = json_integer_value(json_object_get(truncation, "max_length"));
    t->max_length = length > 0 ? (size_t)length : 0;
    const json_t *pad_id = json_object_get(json_object_get(json, "padding"), "pad_id");
    if (pad_id) return read_id(t->ct, pad_id, &t->pad_id);
    int32_t named = first_of(t, (const char *[]){"[PAD]", "<pad>", "<|pad|>", "<|padding|>", NULL});
    t->pad_id = named == NO_ID ? 0 : named;
    return true;
}

static bool read_parts(tokenizer *t, json_t *json) {
    ct_context *ct = t->ct;
    json_t *model = json_object_get(json, "model");
    if (!json_is_object(model)) {
        ct_fail(ct, CT_ERROR_FILE, "not a tokenizer.json: it has no \"model\"");
        return false;
    }
    return read_model(ct, &t->model, model) &&
           read_normalizer(ct, &t->normalizer, json_object_get(json, "normalizer")) &&
           read_pre_tokenizer(ct, &t->pre_tokenizer, json_object_get(json, "pre_tokenizer")) &&
           read_added_tokens(ct, &t->added, json_object_get(json, "added_tokens"), &t->model,
                             &t->normalizer) &&
           read_layouts(ct, &t->single, &t->pair, json_object_get(json, "post_processor")) &&
           read_lengths(t, json);
}

tokenizer *tokenizer_new(ct_context *ct, json_t *json, const char *where) {
    tokenizer *t = ct_failed(ct) ? NULL : ct_alloc(ct, 1, sizeof *t);
    if (!t) return NULL;
    t->ct = ct;
    if (read_parts(t, json)) return t;
    tokenizer_free(t);
    blame_file(ct, where);
    return NULL;
}

void tokenizer_free(tokenizer *t) {
    if (!t) return;
    steps_free(t->ct, &t->normalizer);
    steps_free(t->ct, &t->pre_tokenizer);
    token_model_free(t->ct, &t->model);
    added_tokens_free(t->ct, &t->added);
    ct_free(t->ct, t->ids.data);
    ct_free(t->ct, t->types.data);
    ct_free(t->ct, t);
}

typedef bool (*encoder)(tokenizer *t, text_span text);

/* Emits the added tokens among `keys`, and passes what lies between them to `rest`. */
static bool encode_around(tokenizer *t, const trie *keys, text_span text, encoder rest) {
    for (added_search search = {&t->added, keys, .text = text};;) {
        text_span before;
        int32_t id = next_added_token(&search, &before);
        if (!rest(t, before)) return false;
        if (id == NO_ID) return true;
        if (!emit_id(t->ct, &t->model, id)) return false;
    }
}

static bool encode_words(tokenizer *t, text_span text) {
    word_sink encode = t->model.is_bpe ? encode_bpe : encode_word_pieces;
    return pre_tokenize(t->ct, &t->pre_tokenizer, text, encode, &t->model);
}

static bool encode_normalized(tokenizer *t, text_span text) {
    return normalize(t->ct, &t->normalizer, &text) &&
           (!text.length || encode_around(t, &t->added.normalized, text, encode_words));
}

/* The ids of one text, among the model's. */
typedef struct id_range {
    size_t start, count;
} id_range;

static bool encode_text(tokenizer *t, text_span text, id_range *range) {
    size_t valid = text.length ? valid_length(text) : 0;
    if (valid < text.length) {
        ct_fail(t->ct, CT_ERROR_ARGUMENT, "the text is not UTF-8 at its byte %zu", valid + 1);
        return false;
    }
    range->start = t->model.ids.size / sizeof(int32_t);
    if (text.length && !encode_around(t, &t->added.raw, text, encode_normalized)) return false;
    range->count = t->model.ids.size / sizeof(int32_t) - range->start;
    return true;
}

/* Cuts the longer text first. Of two that are as long, the second keeps an odd token. */
static bool truncate_texts(id_range *first, id_range *second, size_t room) {
    if (first->count + second->count <= room) return false;
    id_range *shorter = first->count > second->count ? second : first;
    id_range *longer = shorter == first ? second : first;
    if (shorter->count > room / 2) shorter->count = room / 2;
    longer->count = room - shorter->count;
    return true;
}

static bool append_ids(tokenizer *t, const int32_t *ids, size_t count, uint8_t type) {
    for (size_t i = 0; i < count; i++)
        if (!buffer_append(t->ct, &t->types, &type, 1)) return false;
    return buffer_append(t->ct, &t->ids, ids, count * sizeof *ids);
}

static bool lay_out(tokenizer *t, const layout *l, id_range first, id_range second) {
    t->ids.size = t->types.size = 0;
    for (const struct layout_item *item = l->items; item < l->items + l->count; item++) {
        id_range text = item->id == FIRST_TEXT ? first : second;
        const int32_t *ids = text.count ? (int32_t *)t->model.ids.data + text.start : NULL;
        bool ok = item->id >= 0 ? append_ids(t, &item->id, 1, item->type)
                                : append_ids(t, ids, text.count, item->type);
        if (!ok) return false;
    }
    return true;
}

bool tokenizer_encode(tokenizer *t, text_span text, text_span pair, size_t max_length,
                      encoding *out) {
    const layout *l = pair.bytes ? &t->pair : &t->single;
    size_t specials = 0;
    for (size_t i = 0; i < l->count; i++) specials += l->items[i].id >= 0;
    if (max_length < specials)
        ct_fail(t->ct, CT_ERROR_ARGUMENT,
                "a length of at most %zu leaves no room for the %zu special tokens", max_length,
                specials);
    id_range first = {0}, second = {0};
    t->model.ids.size = 0;
    if (ct_failed(t->ct) || !encode_text(t, text, &first) ||
        (pair.bytes && !encode_text(t, pair, &second)))
        return false;
    bool truncated = truncate_texts(&first, &second, max_length - specials);
    if (!lay_out(t, l, first, second)) return false;
    *out = (encoding){t->ids.data, t->types.data, t->types.size, truncated};
    return true;
}

int32_t tokenizer_pad_id(const tokenizer *t) { return t->pad_id; }

int32_t tokenizer_end_id(const tokenizer *t) {
    return first_of(
        t, (const char *[]){"<|endoftext|>", "<|end_of_text|>", "</s>", "<eos>", "[SEP]", NULL});
}

size_t tokenizer_max_length(const tokenizer *t) { return t->max_length; }
