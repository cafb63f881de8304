/* Saving and loading a sharded checkpoint, in steps that the ranks take together. Whatever goes
 * wrong, a rank goes on to the next cti_mesh_agree, so that no other waits for it in vain. */
#include "shards.h"

#include "checkpoint.h"
#include "json_file.h"

#include <cotan-private/rows.h>
#include <cotan-private/stored.h>
#include <cotan-private/transport.h>
#include <cotan/cache.h>
#include <cotan/cotan.h>
#include <cotan/io.h>
#include <inttypes.h>
#include <jansson.h>
#include <string.h>
#include <zlib.h>

typedef struct saver {
    ct_context *ct;
    const char *folder;
    const ct_mesh *mesh;
    int64_t rank;
    manifest manifest;
    ct_value variables;

    /* This rank's file. */
    safetensors_writer writer;
    json_t *places;
    ct_variable *cached;
    size_t cached_count;
    int64_t *loads; /* The bytes of whole variables that each rank has so far. */
} saver;

static bool agree(ct_context *ct, const ct_mesh *mesh, const char *what) {
    return mesh ? cti_mesh_agree(mesh, what) : !ct_failed(ct);
}

/* The mesh's, if there is one, since that is where the other ranks look for an error. */
static ct_context *check_call(const char *who, const char *folder, ct_value model,
                              const ct_mesh *mesh) {
    ct_context *ct = mesh ? ct_mesh_context(mesh) : model.context;
    if (!folder || !*folder) ct_fail(ct, CT_ERROR_ARGUMENT, "%s: the folder has no name", who);
    if (model.context != ct)
        ct_fail(ct, CT_ERROR_ARGUMENT, "%s: it takes a model from the mesh's context", who);
    if (ct_tracing(ct))
        ct_fail(ct, CT_ERROR_ARGUMENT, "%s: it cannot be called while tracing", who);
    return ct;
}

/* Gives a checksum of their names and types, and of how they are cached. */
static unsigned long list_variables(saver *s, ct_value model) {
    s->variables = ct_failed(s->ct) ? CT_NONE : variables_to_save("save_shards", model);
    unsigned long sum = 0;
    for (size_t i = 0; i < ct_length(s->variables); i++) {
        ct_variable v = ct_at(s->variables, i);
        const char *name = ct_variable_name(v);
        const ct_mesh *split = split_of(v);
        if (split && split != s->mesh)
            ct_fail(s->ct, CT_ERROR_ARGUMENT,
                    "save_shards: \"%s\" is split over a mesh; pass that one", name);
        char type[200];
        ct_type_text(v, type, sizeof type);
        sum = crc32_z(sum, (const Bytef *)name, strlen(name) + 1);
        sum = crc32_z(sum, (const Bytef *)type, strlen(type));
        sum = crc32_z(sum, (const Bytef[]){is_cached(v), split != NULL}, 2);
    }
    return sum;
}

/* Each whole variable goes to the rank that has least so far. */
static bool takes_whole(saver *s, ct_variable v) {
    int64_t lightest = 0;
    for (int64_t rank = 1; rank < s->manifest.ranks; rank++)
        if (s->loads[rank] < s->loads[lightest]) lightest = rank;
    s->loads[lightest] += ct_count(v) * (int64_t)ct_dtype_size(ct_dtype_of(v));
    return lightest == s->rank;
}

static void note_place(const saver *s, ct_variable v, const ct_part *where) {
    ct_dims whole = ct_shape(v);
    int64_t start[CT_MAX_RANK];
    for (int64_t i = 0; i < whole.count; i++) start[i] = where->ranges[i].start;
    safetensors_put(&s->writer, s->places, ct_variable_name(v),
                    json_pack("{s:o, s:o}", "whole", json_of_dims(whole), "start",
                              json_of_dims((ct_dims){start, whole.count})));
}

/* No rank has a part of a variable with no elements, so that counts as a whole one. */
static void choose_part(saver *s, ct_variable v) {
    ct_part where = CT_PART_DEFAULTS;
    ct_tensor part = ct_read_part(v, &where);
    if (!ct_count(v)) part = ct_tensor_new(s->ct, ct_dtype_of(v), ct_shape(v), NULL);
    bool is_whole = !where.sharded || !ct_count(v);
    if (is_whole ? !takes_whole(s, v) : !where.first_copy || !part.context) return;
    if (!is_whole) note_place(s, v, &where);
    safetensors_add(&s->writer, ct_variable_name(v), part);
}

/* A table that is not split comes from one rank, with all that travels with it. Its name chooses
 * the rank, since the ranks need not agree on how many rows have changed. */
static void choose_rows(saver *s, ct_variable v) {
    const char *name = ct_variable_name(cti_cached_table(v));
    int64_t owner = (int64_t)crc32_z(0, (const Bytef *)name, strlen(name)) % s->manifest.ranks;
    if (split_of(v) || owner == s->rank) s->cached[s->cached_count++] = v;
}

static void write_shard(saver *s) {
    ct_context *ct = s->ct;
    shard_name name = name_shard(s->manifest.generation, s->rank);
    char *path = path_in(ct, s->folder, name.text);
    if (!path) return;
    size_t count = ct_length(s->variables);
    s->writer = checkpoint_writer(ct, path);
    s->places = json_object();
    s->cached = ct_alloc(ct, count, sizeof *s->cached);
    s->loads = ct_alloc(ct, (size_t)s->manifest.ranks, sizeof *s->loads);
    for (size_t i = 0; i < count && !ct_failed(ct); i++) {
        ct_variable v = ct_at(s->variables, i);
        (is_cached(v) ? choose_rows : choose_part)(s, v);
    }
    add_cached_rows(&s->writer, ct_tuple(ct, s->cached, s->cached_count));
    safetensors_add_json(&s->writer, PARTS_KEY, s->places);
    safetensors_add_text(&s->writer, SHARD_KEY, name.text);
    safetensors_finish(&s->writer);
    ct_free(ct, s->loads);
    ct_free(ct, s->cached);
    ct_free(ct, path);
}

/* Only a generation that would load takes the place of the one before. */
static void commit(const saver *s) {
    shard_set set;
    bool loads = shards_open(&set, s->ct, s->folder, s->manifest);
    shards_close(&set);
    if (loads) commit_generation(s->ct, s->folder, s->manifest);
}

bool ct_save_shards(const char *folder, ct_value model, const ct_mesh *mesh) {
    ct_context *ct = check_call("save_shards", folder, model, mesh);
    ct_scope scope = ct_scope_open(ct);
    saver s = {ct, folder, mesh, ct_mesh_rank(mesh, NULL),
               .manifest.ranks = ct_mesh_size(mesh, NULL)};
    unsigned long checksum = list_variables(&s, model);
    s.manifest.generation = begin_generation(ct, folder);
    /* So ranks that see different folders, or have different models, do not agree. */
    char what[128];
    snprintf(what, sizeof what,
             "save_shards (generation %" PRId64
             " of its folder, %zu variables with checksum %08lx)",
             s.manifest.generation, ct_length(s.variables), checksum);

    bool ok = agree(ct, mesh, what);
    if (ok) write_shard(&s);
    ok = ok && agree(ct, mesh, "save_shards");
    if (ok && !s.rank) commit(&s);
    ct_scope_close(scope);
    return ok && agree(ct, mesh, "save_shards");
}

bool ct_load_shards(const char *folder, ct_value model, const ct_mesh *mesh,
                    const ct_restore_options *options) {
    ct_context *ct = check_call("load_shards", folder, model, mesh);
    manifest m = {0};
    shard_set set = {.ct = ct};
    ct_scope scope = ct_scope_open(ct);
    if (!ct_failed(ct) && read_manifest(ct, folder, &m)) shards_open(&set, ct, folder, m);
    char what[128];
    snprintf(what, sizeof what, "load_shards (generation %" PRId64 " of its folder)", m.generation);

    bool ok = agree(ct, mesh, what);
    size_t count = set.stored.size / sizeof(cti_stored);
    if (ok && !cti_restore_parts(model, set.stored.data, count, options)) blame_file(ct, folder);
    shards_close(&set);
    ct_scope_close(scope);
    return ok && agree(ct, mesh, "load_shards");
}
