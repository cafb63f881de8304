/* A checkpoint is a model's variables in a safetensors file. docs/files.md describes the names in
 * it. The file is read, not mapped, so it never counts as the process's memory. */
#include "checkpoint.h"

#include "saved_rows.h"
#include "version.h"

#include <cotan-private/stored.h>
#include <cotan/cotan.h>
#include <string.h>

safetensors_writer checkpoint_writer(ct_context *ct, const char *path) {
    char version[16];
    snprintf(version, sizeof version, "%d", CHECKPOINT_VERSION);
    safetensors_writer w = {ct, .path = path};
    safetensors_add_text(&w, CHECKPOINT_KEY, version);
    return w;
}

ct_value variables_to_save(const char *who, ct_value model) {
    ct_context *ct = model.context;
    ct_value variables = ct_variables(model);
    if (!ct_length(variables))
        ct_fail(ct, CT_ERROR_ARGUMENT,
                "%s: the model holds no variables; pass a training step, or layers", who);
    const char *previous = NULL;
    for (size_t i = 0; i < ct_length(variables); i++) {
        const char *name = ct_variable_name(ct_at(variables, i));
        if (previous && !strcmp(name, previous))
            ct_fail(ct, CT_ERROR_ARGUMENT,
                    "%s: two variables are named \"%s\"; give each layer, optimizer and trainer a "
                    "name of its own",
                    who, name);
        if (!strncmp(name, CACHED_PREFIX, strlen(CACHED_PREFIX)))
            ct_fail(ct, CT_ERROR_ARGUMENT,
                    "%s: a variable is named \"%s\", but names that start with \"" CACHED_PREFIX
                    "\" are reserved",
                    who, name);
        previous = name;
    }
    return variables;
}

static void add_variables(safetensors_writer *w, ct_value variables) {
    ct_variable *cached = ct_alloc(w->ct, ct_length(variables), sizeof *cached);
    size_t count = 0;
    for (size_t i = 0; cached && i < ct_length(variables); i++) {
        ct_variable v = ct_at(variables, i);
        if (split_of(v))
            ct_fail(w->ct, CT_ERROR_ARGUMENT,
                    "save_checkpoint: \"%s\" is split over ranks, so this one has only some of its "
                    "rows; call ct_save_shards on every rank",
                    ct_variable_name(v));
        if (is_cached(v))
            cached[count++] = v;
        else
            safetensors_add(w, ct_variable_name(v), ct_read(v));
    }
    add_cached_rows(w, ct_tuple(w->ct, cached, count));
    ct_free(w->ct, cached);
}

bool ct_save_checkpoint(const char *path, ct_value model) {
    ct_context *ct = model.context;
    if (!path) ct_fail(ct, CT_ERROR_ARGUMENT, "save_checkpoint: the path is NULL");
    if (!path || ct_failed(ct)) return false;
    ct_scope scope = ct_scope_open(ct);
    bool recording = ct_record(ct, false);
    safetensors_writer w = checkpoint_writer(ct, path);
    add_variables(&w, variables_to_save("save_checkpoint", model));
    atomic_tidy_path(ct, path);
    safetensors_finish(&w);
    ct_record(ct, recording);
    ct_scope_close(scope);
    return !ct_failed(ct);
}

typedef struct array_in_file {
    const input_file *input;
    const array_header *header;
} array_in_file;

static ct_tensor read_array(const ct_range *ranges, void *user) {
    const array_in_file *a = user;
    return safetensors_rows(a->input, a->header, a->header->rank ? ranges[0] : (ct_range){0});
}

static void restore_from(const array_file *f, const input_file *input, ct_value model,
                         const ct_restore_options *options) {
    array_in_file *arrays = ct_alloc(f->ct, f->count, sizeof *arrays);
    buffer stored = {0};
    for (size_t i = 0; arrays && i < f->count; i++) {
        const array_header *h = &f->arrays[i].header;
        arrays[i] = (array_in_file){input, h};
        cti_stored s = {
            f->arrays[i].name, h->dtype, {h->shape, h->rank}, read_array, .user = &arrays[i]};
        if (!is_of_cached_table(f, &f->arrays[i])) buffer_append(f->ct, &stored, &s, sizeof s);
    }
    saved_rows rows = {f->ct, .path = f->path};
    if (saved_rows_add(&rows, f, input) && saved_rows_list(&rows, &stored) &&
        !cti_restore_stored(model, stored.data, stored.size / sizeof(cti_stored), options))
        blame_file(f->ct, f->path);
    saved_rows_free(&rows);
    ct_free(f->ct, stored.data);
    ct_free(f->ct, arrays);
}

bool ct_load_checkpoint(const char *path, ct_value model, const ct_restore_options *options) {
    ct_context *ct = model.context;
    if (!path) ct_fail(ct, CT_ERROR_ARGUMENT, "load_checkpoint: the path is NULL");
    ct_scope scope = ct_scope_open(ct);
    input_file input = input_open(ct, path);
    array_file f = {ct, path, .format = SAFETENSORS_FILE};
    if (safetensors_list(&f, &input)) restore_from(&f, &input, model, options);
    array_file_close(&f);
    input_close(&input);
    ct_scope_close(scope);
    return !ct_failed(ct);
}
