#ifndef COTAN_DATA_JSON_FILE_H
#define COTAN_DATA_JSON_FILE_H

#include <cotan/types.h>
#include <jansson.h>

/* A file's JSON, for the caller to json_decref, or NULL and an error with the path and the line.
 * It may start with a byte-order mark, and its strings may hold zeros. */
json_t *read_json_file(ct_context *ct, const char *path);

/* A new list of the numbers, or NULL if memory is short. */
json_t *json_of_dims(ct_dims dims);
/* Whether it is a list of `count` whole numbers, none of them negative, which go to `out`. */
bool json_to_dims(const json_t *list, int64_t count, int64_t *out);

#endif
