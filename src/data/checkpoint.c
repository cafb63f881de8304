/* A checkpoint is a snapshot in a safetensors file. docs/files.md describes the names in it. */
#include "errors.h"

#include <cotan/cotan.h>
#include <cotan/io.h>
#include <string.h>

static const char *const version_key = "cotan.checkpoint";
static const char version[] = "1";

bool ct_save_checkpoint(const char *path, ct_value model) {
    ct_context *ct = model.context;
    if (!path) ct_fail(ct, CT_ERROR_ARGUMENT, "save_checkpoint: the path is NULL");
    ct_scope scope = ct_scope_open(ct);
    ct_value snapshot = ct_snapshot(model);
    if (!ct_length(snapshot))
        ct_fail(ct, CT_ERROR_ARGUMENT,
                "save_checkpoint: the model holds no variables; pass a training step, or layers");
    ct_tensor text = ct_tensor_new(ct, CT_U8, CT_DIMS(sizeof version - 1), version);
    bool saved = ct_save_safetensors(path, snapshot, ct_dict(ct, &version_key, &text, 1));
    ct_scope_close(scope);
    return saved;
}

/* A file with no version holds plain weights. */
static bool check_version(const char *path, ct_value metadata) {
    for (size_t i = 0; i < ct_length(metadata); i++) {
        if (strcmp(ct_key_at(metadata, i), version_key) != 0) continue;
        char found[32] = "";
        ct_tensor text = ct_at(metadata, i);
        if ((size_t)ct_count(text) < sizeof found) ct_copy_to(text, found, (size_t)ct_count(text));
        if (strcmp(found, version) != 0)
            fail_on_file(metadata.context, path, CT_ERROR_UNSUPPORTED,
                         "the checkpoint has format version \"%s\", but Cotan %s reads only "
                         "version %s; use a newer Cotan",
                         found, ct_version(), version);
    }
    return !ct_failed(metadata.context);
}

bool ct_load_checkpoint(const char *path, ct_value model, const ct_restore_options *options) {
    ct_context *ct = model.context;
    if (!path) ct_fail(ct, CT_ERROR_ARGUMENT, "load_checkpoint: the path is NULL");
    ct_scope scope = ct_scope_open(ct);
    ct_value metadata, tensors = ct_load_safetensors(ct, path, &metadata);
    if (check_version(path, metadata) && !ct_restore(model, tensors, options)) blame_file(ct, path);
    ct_scope_close(scope);
    return !ct_failed(ct);
}
