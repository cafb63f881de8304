/* The parts of a tokenizer. A text is cut at its added tokens, normalized, cut into words by the
 * pre-tokenizer and turned into ids by the model. A layout then puts special tokens around them.
 *
 * Each part starts as zeros, and can be freed however far its reading got. Texts are valid UTF-8.
 */
#ifndef COTAN_DATA_TOKENIZER_PARTS_H
#define COTAN_DATA_TOKENIZER_PARTS_H

#include "data/buffer.h"
#include "data/tokenizer.h"

#include <string.h>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

enum { NO_ID = -1, MAX_ID = 1 << 30, MAX_STEPS = 32, MAX_LAYOUT = 32 };

static inline text_span span_of(const char *text) { return (text_span){text, strlen(text)}; }

static inline text_span slice(text_span text, size_t start, size_t end) {
    return (text_span){text.bytes + start, end - start};
}

static inline bool is_continuation(char byte) { return (byte & 0xc0) == 0x80; }

/* Where the character that starts at `at` ends. */
static inline size_t character_end(text_span text, size_t at) {
    for (at++; at < text.length && is_continuation(text.bytes[at]);) at++;
    return at;
}

/* fields.c: reading the JSON. Errors lack the file's name, which tokenizer_new puts before them. */

/* "" for what is no string. */
text_span json_span(const json_t *string);
/* "" if it has none. */
const char *part_type(const json_t *part);
bool has_type(const json_t *part, const char *type);
bool is_absent(const json_t *value);
bool flag_of(const json_t *part, const char *key, bool otherwise);
bool read_id(ct_context *ct, const json_t *number, int32_t *id);
/* These two fail, and return false. */
bool refuse_damage(ct_context *ct, const char *what);
bool refuse_part(ct_context *ct, const char *what, const char *name);

/* maps.c */

/* From pairs of numbers to numbers other than 0. */
typedef struct pair_map {
    struct pair_slot *slots;
    size_t count, capacity;
} pair_map;

/* 0 if the pair is absent. */
int32_t pair_map_get(const pair_map *m, int32_t first, int32_t second);
bool pair_map_set(ct_context *ct, pair_map *m, int32_t first, int32_t second, int32_t value);

/* From texts to ids. */
typedef struct trie {
    pair_map edges; /* From a node and a byte to a node. */
    buffer ids;     /* An int32_t for each node. */
} trie;

enum { TRIE_ROOT = 0, NO_NODE = -1 };

bool trie_set(ct_context *ct, trie *t, text_span key, int32_t id);
/* The node that `text` leads to from `node`. These take NO_NODE. */
int32_t trie_walk(const trie *t, int32_t node, text_span text);
/* The id at that node, or NO_ID. */
int32_t trie_find(const trie *t, int32_t node, text_span text);
/* The length of the longest start of `text` that leads to an id, or 0. */
size_t trie_longest(const trie *t, int32_t node, text_span text, int32_t *id);
void trie_free(ct_context *ct, trie *t);

/* pattern.c: regular expressions, which files give in Oniguruma's syntax. */

typedef struct pattern {
    pcre2_code *code;
    pcre2_match_data *match;
    pcre2_match_context *limits;
} pattern;

typedef struct match {
    size_t start, end;
    bool found;
} match;

bool pattern_compile(ct_context *ct, pattern *p, text_span source, bool literal);
/* Moves on from a match, or from {0} to the first. Returns false at the end, and on failure. */
bool pattern_next(ct_context *ct, const pattern *p, text_span text, match *m);
void pattern_free(pattern *p);

/* unicode.c: these that write append to `out`. */

/* The length of the longest start of `text` that is UTF-8. */
size_t valid_length(text_span text);
int32_t character_at(text_span text, size_t at);
bool is_white_space(int32_t c);
bool is_word_character(int32_t c);
bool write_lowercase(ct_context *ct, text_span text, buffer *out);
/* Each byte as the printable character that stands for it in a byte-level vocabulary. */
bool write_byte_characters(ct_context *ct, text_span text, buffer *out);
bool write_normal_form(ct_context *ct, text_span text, bool compatible, bool composed, buffer *out);

/* steps.c and steps_read.c: a normalizer or a pre-tokenizer, as a list of a few kinds of step. */

typedef enum step_kind {
    STEP_NORMAL_FORM,
    STEP_LOWERCASE,
    STEP_REPLACE,
    STEP_SURROUND, /* Puts a space on either side of each match. */
    STEP_LEADING_SPACE,
    STEP_BYTES,
    STEP_SPLIT
} step_kind;

/* What a split does with the matches. */
typedef enum behavior { REMOVED, ISOLATED, WITH_PREVIOUS, WITH_NEXT, CONTIGUOUS } behavior;

typedef struct step {
    step_kind kind;
    bool compatible, composed;
    pattern pattern;
    buffer replacement;
    behavior behavior;
    bool inverted;
    buffer result;
} step;

typedef struct steps {
    step list[MAX_STEPS];
    size_t count;
    size_t room; /* The bytes that they may still add to the present text. */
} steps;

typedef bool (*word_sink)(ct_context *ct, void *user, text_span word);

bool read_normalizer(ct_context *ct, steps *s, json_t *json);
bool read_pre_tokenizer(ct_context *ct, steps *s, json_t *json);
/* Replaces `text` by one that lives until the next call. */
bool normalize(ct_context *ct, steps *s, text_span *text);
/* Passes on each word that is not empty. */
bool pre_tokenize(ct_context *ct, steps *s, text_span text, word_sink sink, void *user);
void steps_free(ct_context *ct, steps *s);

/* model.c and bpe.c */

typedef struct token_model {
    bool is_bpe;
    trie vocabulary;
    int32_t count; /* Of the tokens. */
    int32_t inner; /* The node from which tokens inside a word start. */
    int32_t unknown;
    buffer ids; /* The int32_t results. */

    size_t longest_word; /* For WordPiece, in characters. */

    pair_map ranks; /* Of the merges of two ids, from 1. */
    buffer merged;  /* The int32_t id that each merge gives. */
    buffer suffix;  /* Of a word's last token. */
    bool drops_unknown, fuses_unknown, ignores_merges;
    buffer symbols, queue;
} token_model;

bool read_model(ct_context *ct, token_model *m, json_t *json);
/* `prefix` is the length of what marks a token inside a word. */
bool read_bpe(ct_context *ct, token_model *m, json_t *json, size_t prefix);
/* Fails for NO_ID, which is an unknown token that the vocabulary lacks. */
bool emit_id(ct_context *ct, token_model *m, int32_t id);
/* Two word sinks, for a token_model. */
bool encode_word_pieces(ct_context *ct, void *model, text_span word);
bool encode_bpe(ct_context *ct, void *model, text_span word);
void token_model_free(ct_context *ct, token_model *m);

/* added.c: tokens that are found in the text itself, before or after it is normalized. */

typedef struct added_tokens {
    trie contents, raw, normalized; /* The first gives ids, and the others positions in `list`. */
    buffer list;
    int32_t next_id;
} added_tokens;

/* A search starts with its first three fields. */
typedef struct added_search {
    const added_tokens *tokens;
    const trie *keys;
    text_span text;
    size_t at, done;
} added_search;

bool read_added_tokens(ct_context *ct, added_tokens *a, json_t *json, const token_model *m,
                       steps *normalizer);
/* Gives the text up to the next token, and its id. The last call gives the rest and NO_ID. */
int32_t next_added_token(added_search *s, text_span *before);
void added_tokens_free(ct_context *ct, added_tokens *a);

/* layout.c: what a post-processor makes of one text or of two. */

enum { FIRST_TEXT = -1, SECOND_TEXT = -2 };

typedef struct layout {
    struct layout_item {
        int32_t id; /* Or one of the texts, each at most once. */
        uint8_t type;
    } items[MAX_LAYOUT];
    size_t count;
} layout;

bool read_layouts(ct_context *ct, layout *single, layout *pair, json_t *json);

#endif
