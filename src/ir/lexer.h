/* Reading the pieces of the IR's text: words, numbers, types and attributes. Every function skips
 * white space and comments first. One that fails records "line N: ..." and returns false. */
#ifndef COTAN_IR_LEXER_H
#define COTAN_IR_LEXER_H

#include "base/arena.h"
#include "ir/attr.h"

typedef struct lexer {
    const char *at;
    int line;
    error *error;
} lexer;

typedef struct word {
    const char *start;
    size_t length;
} word;

bool word_is(word w, const char *text);

bool lex_fail(lexer *l, const char *format, ...) CT_PRINTF(2, 3);

/* The next character, or 0 at the end. */
char lex_peek(lexer *l);
/* Consumes `c` if it comes next. */
bool lex_accept(lexer *l, char c);
bool lex_expect(lexer *l, char c);
/* Letters, digits and underscores. */
bool lex_word(lexer *l, word *out);
bool lex_type(lexer *l, ir_type *out);
/* A literal's elements go into the arena. */
bool lex_attr(lexer *l, attr_kind kind, arena *a, void *out);

#endif
