/* A sharded checkpoint: a folder with a safetensors file for each rank, and a manifest that says
 * which generation of those is complete. docs/files.md describes the format. The manifest holds
 * only numbers, so it cannot lead to a file elsewhere. Failures become the context's error. */
#ifndef COTAN_DATA_SHARDS_H
#define COTAN_DATA_SHARDS_H

#include "folder.h"
#include "saved_rows.h"

/* In a shard's metadata: its own name, and where its parts lie in their variables. */
#define SHARD_KEY "cotan.shard"
#define PARTS_KEY "cotan.parts"

typedef struct manifest {
    int64_t generation, ranks;
} manifest;

/* shards_folder.c */

typedef struct shard_name {
    char text[64];
} shard_name;

shard_name name_shard(int64_t generation, int64_t rank);
/* Makes the folder if need be, and gives a generation that none of its files has. */
int64_t begin_generation(ct_context *ct, const char *folder);
bool read_manifest(ct_context *ct, const char *folder, manifest *out);
/* Puts the manifest in place, and then removes the shards of other generations. */
bool commit_generation(ct_context *ct, const char *folder, manifest m);

/* shards_read.c */

/* The files of one generation. */
typedef struct shard_set {
    ct_context *ct;
    const char *folder;
    struct shard *last; /* Each leads to the one before. */
    buffer parts;
    struct assembly *assemblies;
    saved_rows rows;
    buffer stored; /* A cti_stored for each variable, in the order of their names. */
} shard_set;

/* Checks that the parts make up whole variables, and reads no elements yet. It makes handles in
 * the present scope. Call shards_close afterwards, even on failure. */
bool shards_open(shard_set *s, ct_context *ct, const char *folder, manifest m);
void shards_close(shard_set *s);

#endif
