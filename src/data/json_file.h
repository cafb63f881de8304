#ifndef COTAN_DATA_JSON_FILE_H
#define COTAN_DATA_JSON_FILE_H

#include <cotan/types.h>
#include <jansson.h>

/* A file's JSON, for the caller to json_decref, or NULL and an error with the path and the line.
 * It may start with a byte-order mark, and its strings may hold zeros. */
json_t *read_json_file(ct_context *ct, const char *path);

#endif
