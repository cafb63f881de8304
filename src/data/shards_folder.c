/* The names in a sharded checkpoint's folder, and its manifest. */
#include "atomic_file.h"
#include "errors.h"
#include "json_file.h"
#include "shards.h"
#include "version.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define MANIFEST "cotan-shards.json"
#define VERSION_KEY "cotan.shards"
#define SHARD_PREFIX "cotan-shard-"

shard_name name_shard(int64_t generation, int64_t rank) {
    shard_name name;
    snprintf(name.text, sizeof name.text, SHARD_PREFIX "%" PRId64 "-%" PRId64 ".safetensors",
             generation, rank);
    return name;
}

/* It is 0 unless name_shard can give this very name. */
static int64_t generation_of(const char *name) {
    if (strncmp(name, SHARD_PREFIX, strlen(SHARD_PREFIX)) != 0) return 0;
    char *end;
    int64_t generation = strtoll(name + strlen(SHARD_PREFIX), &end, 10);
    int64_t rank = *end ? strtoll(end + 1, NULL, 10) : -1;
    bool is_ours = generation > 0 && rank >= 0 && !strcmp(name, name_shard(generation, rank).text);
    return is_ours ? generation : 0;
}

int64_t begin_generation(ct_context *ct, const char *folder) {
    if (!make_folder(ct, folder)) return 0;
    atomic_tidy_folder(folder);
    DIR *listing = opendir(folder);
    if (!listing) return fail_from_errno(ct, folder, "open the folder");
    int64_t latest = 0;
    for (const struct dirent *e; errno = 0, (e = readdir(listing));)
        if (generation_of(e->d_name) > latest) latest = generation_of(e->d_name);
    if (errno) fail_from_errno(ct, folder, "list the folder");
    closedir(listing);
    if (latest < INT64_MAX) return latest + 1;
    return fail_on_file(ct, folder, CT_ERROR_LIMIT,
                        "a shard has the last generation that there can be; use another folder");
}

static bool parse_manifest(ct_context *ct, const char *path, json_t *json, manifest *out) {
    const json_t *version = json_object_get(json, VERSION_KEY);
    if (!json_is_integer(version))
        return fail_on_file(ct, path, CT_ERROR_FILE,
                            "not a manifest of shards: it has no whole number \"" VERSION_KEY "\"");
    if (!check_format_version(ct, path, "sharded checkpoint", version, SHARDS_VERSION))
        return false;
    *out = (manifest){json_integer_value(json_object_get(json, "generation")),
                      json_integer_value(json_object_get(json, "ranks"))};
    return (out->generation > 0 && out->ranks > 0) ||
           fail_on_file(ct, path, CT_ERROR_FILE, "damaged: \"%s\" must be a whole number above 0",
                        out->generation > 0 ? "ranks" : "generation");
}

bool read_manifest(ct_context *ct, const char *folder, manifest *out) {
    char *path = path_in(ct, folder, MANIFEST);
    struct stat status;
    if (path && stat(folder, &status) != 0)
        fail_from_errno(ct, folder, "open the folder");
    else if (path && !S_ISDIR(status.st_mode))
        fail_on_file(ct, folder, CT_ERROR_FILE, "it is not a folder, as a sharded checkpoint is");
    else if (path && stat(path, &status) != 0 && errno == ENOENT)
        fail_on_file(ct, folder, CT_ERROR_FILE,
                     "it has no " MANIFEST ", so no checkpoint has been completed there");
    json_t *json = read_json_file(ct, path);
    bool ok = json && parse_manifest(ct, path, json, out);
    json_decref(json);
    ct_free(ct, path);
    return ok;
}

/* The checkpoint is safe by now, so a file that will not go is left for the next time. */
static void remove_others(const char *folder, int64_t kept) {
    DIR *listing = opendir(folder);
    if (!listing) return;
    for (const struct dirent *e; (e = readdir(listing));) {
        int64_t generation = generation_of(e->d_name);
        if (generation && generation != kept) unlinkat(dirfd(listing), e->d_name, 0);
    }
    closedir(listing);
}

bool commit_generation(ct_context *ct, const char *folder, manifest m) {
    char text[128], *path = path_in(ct, folder, MANIFEST);
    if (!path) return false;
    snprintf(text, sizeof text,
             "{\"" VERSION_KEY "\": %d, \"generation\": %" PRId64 ", \"ranks\": %" PRId64 "}\n",
             SHARDS_VERSION, m.generation, m.ranks);
    atomic_file file = atomic_open(ct, path);
    atomic_write(&file, text, strlen(text));
    if (atomic_finish(&file)) remove_others(folder, m.generation);
    ct_free(ct, path);
    return !ct_failed(ct);
}
