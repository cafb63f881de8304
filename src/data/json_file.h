#ifndef COTAN_DATA_JSON_FILE_H
#define COTAN_DATA_JSON_FILE_H

#include <cotan/types.h>
#include <jansson.h>

/* json_loadb and json_stringn, but a lack of memory is the context's error. Bad input gives NULL
 * with none. `error` may be NULL. */
json_t *parse_json(ct_context *ct, const char *text, size_t length, size_t flags,
                   json_error_t *error);
json_t *json_of_text(ct_context *ct, const char *text, size_t length);
/* The value's text, for ct_free, or NULL and an error. A NULL value is one that could not be made.
 */
char *print_json_text(ct_context *ct, const json_t *value, size_t flags);

/* A file's JSON, for the caller to json_decref, or NULL and an error with the path and the line.
 * It may start with a byte-order mark, and its strings may hold zeros. */
json_t *read_json_file(ct_context *ct, const char *path);
/* The same for a file that may be anything, or anyone's. If it is no JSON that this user can read,
 * the result is NULL with no error. */
json_t *read_json_if_any(ct_context *ct, const char *path, size_t flags);

/* A new list of the numbers, or NULL if memory is short. */
json_t *json_of_dims(ct_dims dims);
/* Whether it is a list of `count` whole numbers, none of them negative, which go to `out`. */
bool json_to_dims(const json_t *list, int64_t count, int64_t *out);

#endif
