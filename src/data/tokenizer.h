/* A tokenizer.json of the WordPiece or the byte-level BPE kind. */
#ifndef COTAN_DATA_TOKENIZER_H
#define COTAN_DATA_TOKENIZER_H

#include <cotan/types.h>
#include <jansson.h>

typedef struct tokenizer tokenizer;

/* UTF-8, which may hold zeros. */
typedef struct text_span {
    const char *bytes;
    size_t length;
} text_span;

typedef struct encoding {
    /* They live until the next call. */
    const int32_t *ids;
    const uint8_t *types;
    size_t length;
    bool truncated;
} encoding;

/* `where` names the JSON in errors. Another kind is CT_ERROR_UNSUPPORTED. NULL on failure. */
tokenizer *tokenizer_new(ct_context *ct, json_t *json, const char *where);
/* Takes NULL. */
void tokenizer_free(tokenizer *t);

/* With its special tokens, and at most `max_length` tokens in all. `pair.bytes` may be NULL. The
 * file's own padding and truncation are not applied. An error, such as for bytes that are not
 * UTF-8, goes to the tokenizer's context and names no file. */
bool tokenizer_encode(tokenizer *t, text_span text, text_span pair, size_t max_length,
                      encoding *out);

/* 0 if it names none. */
int32_t tokenizer_pad_id(const tokenizer *t);
/* The token that ends a document, or -1. */
int32_t tokenizer_end_id(const tokenizer *t);
/* The length that the file truncates to, or 0. */
size_t tokenizer_max_length(const tokenizer *t);

#endif
