/* Saving and loading a sharded checkpoint, in steps that the ranks take together. Whatever goes
 * wrong, a rank goes on to the next ct_mesh_agree, so that no other waits for it in vain. */
#include "shards.h"

#include "errors.h"

#include <cotan/cotan.h>
#include <cotan/io.h>
#include <inttypes.h>
#include <jansson.h>
#include <string.h>
#include <zlib.h>

typedef struct saver {
    ct_context *ct;
    const char *folder;
    int64_t rank;
    manifest manifest;
    ct_value variables;

    /* This rank's file. */
    const char **names;
    ct_tensor *tensors;
    size_t count;
    json_t *places;
    int64_t *loads; /* The bytes of whole variables that each rank has so far. */
} saver;

static bool agree(ct_context *ct, const ct_mesh *mesh, const char *what) {
    return mesh ? ct_mesh_agree(mesh, what) : !ct_failed(ct);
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

/* Gives a checksum of their names and types. */
static unsigned long list_variables(saver *s, ct_value model) {
    s->variables = ct_failed(s->ct) ? CT_NONE : ct_variables(model);
    size_t count = ct_length(s->variables);
    if (!count)
        ct_fail(s->ct, CT_ERROR_ARGUMENT,
                "save_shards: the model holds no variables; pass a training step, or layers");
    unsigned long sum = 0;
    const char *previous = NULL;
    for (size_t i = 0; i < count; i++) {
        ct_variable v = ct_at(s->variables, i);
        const char *name = ct_variable_name(v);
        if (previous && !strcmp(name, previous))
            ct_fail(s->ct, CT_ERROR_ARGUMENT,
                    "save_shards: two variables are named \"%s\"; give each layer, optimizer and "
                    "trainer a name of its own",
                    name);
        char type[200];
        ct_type_text(v, type, sizeof type);
        sum = crc32_z(sum, (const Bytef *)name, strlen(name) + 1);
        sum = crc32_z(sum, (const Bytef *)type, strlen(type));
        previous = name;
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
    ct_dims shape = ct_shape(v);
    json_t *whole = json_array(), *start = json_array();
    bool ok = true;
    for (int64_t i = 0; ok && i < shape.count; i++)
        ok = json_array_append_new(whole, json_integer(shape.values[i])) == 0 &&
             json_array_append_new(start, json_integer(where->ranges[i].start)) == 0;
    json_t *place = json_pack("{s:o, s:o}", "whole", whole, "start", start);
    if (json_object_set_new(s->places, ct_variable_name(v), place) != 0 || !ok)
        fail_on_file(s->ct, s->folder, CT_ERROR_ARGUMENT,
                     "cannot write \"%s\": it is not valid UTF-8, or memory is short",
                     ct_variable_name(v));
}

/* No rank has a part of a variable with no elements, so that counts as a whole one. */
static void choose_part(saver *s, ct_variable v) {
    ct_part where = CT_PART_DEFAULTS;
    ct_tensor part = ct_read_part(v, &where);
    if (!ct_count(v)) part = ct_tensor_new(s->ct, ct_dtype_of(v), ct_shape(v), NULL);
    bool is_whole = !where.sharded || !ct_count(v);
    if (is_whole ? !takes_whole(s, v) : !where.first_copy || !part.context) return;
    if (!is_whole) note_place(s, v, &where);
    s->names[s->count] = ct_variable_name(v);
    s->tensors[s->count++] = part;
}

static ct_value describe_shard(const saver *s, const char *name) {
    size_t length = json_dumpb(s->places, NULL, 0, JSON_COMPACT);
    char *places = ct_alloc(s->ct, length, 1);
    if (places && (!length || json_dumpb(s->places, places, length, JSON_COMPACT) != length))
        fail_on_file(s->ct, s->folder, CT_ERROR_MEMORY, "out of memory for a shard's header");
    ct_tensor texts[] = {ct_tensor_new(s->ct, CT_U8, CT_DIMS((int64_t)strlen(name)), name),
                         ct_tensor_new(s->ct, CT_U8, CT_DIMS((int64_t)length), places)};
    ct_free(s->ct, places);
    return ct_dict(s->ct, (const char *[]){SHARD_KEY, PARTS_KEY}, texts, 2);
}

static void write_shard(saver *s) {
    ct_context *ct = s->ct;
    size_t count = ct_length(s->variables);
    s->names = (const char **)ct_alloc(ct, count, sizeof *s->names);
    s->tensors = ct_alloc(ct, count, sizeof *s->tensors);
    s->loads = ct_alloc(ct, (size_t)s->manifest.ranks, sizeof *s->loads);
    s->places = json_object();
    for (size_t i = 0; i < count && !ct_failed(ct); i++) choose_part(s, ct_at(s->variables, i));

    shard_name name = name_shard(s->manifest.generation, s->rank);
    char *path = path_in(ct, s->folder, name.text);
    ct_save_safetensors(path, ct_dict(ct, s->names, s->tensors, s->count),
                        describe_shard(s, name.text));
    ct_free(ct, path);
    json_decref(s->places);
    ct_free(ct, s->loads);
    ct_free(ct, s->tensors);
    ct_free(ct, (void *)s->names);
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
    saver s = {ct, folder, ct_mesh_rank(mesh, NULL), .manifest.ranks = ct_mesh_size(mesh, NULL)};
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
    if (!ct_failed(ct) && read_manifest(ct, folder, &m)) shards_open(&set, ct, folder, m);
    char what[128];
    snprintf(what, sizeof what, "load_shards (generation %" PRId64 " of its folder)", m.generation);

    bool ok = agree(ct, mesh, what);
    if (ok && !ct_restore_parts(model, set.stored, set.count, options)) blame_file(ct, folder);
    shards_close(&set);
    return ok && agree(ct, mesh, "load_shards");
}
