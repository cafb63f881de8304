/* The versions of Cotan's own formats. docs/formats.md lists them, and says how to change one. */
#ifndef COTAN_DATA_VERSION_H
#define COTAN_DATA_VERSION_H

#include <cotan/types.h>
#include <jansson.h>

/* In the metadata of every safetensors file that holds variables under a checkpoint's names. The
 * exporter writes it too, in export/weights.c. */
#define CHECKPOINT_KEY "cotan.checkpoint"

enum { CHECKPOINT_VERSION = 1, SHARDS_VERSION = 1, RUN_VERSION = 1, RECIPE_VERSION = 1 };

/* Fails unless `found` is a whole number from 1 to `newest`, or the text of one. `format` is a name
 * such as "checkpoint". */
bool check_format_version(ct_context *ct, const char *path, const char *format, const json_t *found,
                          int64_t newest);

#endif
