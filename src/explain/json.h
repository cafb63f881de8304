/* Writes JSON. A `key` is NULL for an item of an array, and for the outermost value. No name here
 * may be one of Jansson's, which static builds link too. */
#ifndef COTAN_EXPLAIN_JSON_H
#define COTAN_EXPLAIN_JSON_H

#include "base/text.h"

/* Start one as `(json){.out = t}`. */
typedef struct json {
    text *out;
    bool needs_comma;
} json;

/* The brackets are those of an object or of an array. */
void json_open(json *j, const char *key, char bracket);
void json_close(json *j, char bracket);

void json_add_string(json *j, const char *key, const char *value);
/* For a finite value, to six decimals. */
void json_add_number(json *j, const char *key, double value);
void json_add_bool(json *j, const char *key, bool value);
/* For a value that is JSON already. */
void json_add_raw(json *j, const char *key, const char *value);

/* As a JSON string, which is fit for a terminal too: control characters are escaped, and each byte
 * that is not UTF-8 becomes U+FFFD. */
void add_quoted(text *out, const char *string);

#endif
