/* A run's checkpoint is one safetensors file: the variables, with the history in its metadata. */
#include "data/checkpoint.h"
#include "data/folder.h"
#include "data/json_file.h"
#include "data/version.h"
#include "tune/run.h"

#include <cotan/io.h>
#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

static const char *const run_key = "cotan.run";

/* The caller frees it. */
static char *file_in(ct_context *ct, const char *folder) {
    return path_in(ct, folder, "checkpoint.safetensors");
}

/* Makes each folder on the way to the file. */
static bool make_folders(ct_context *ct, char *path) {
    for (char *slash = path; !ct_failed(ct) && (slash = strchr(slash + 1, '/'));) {
        *slash = 0;
        bool is_last = !strchr(slash + 1, '/');
        make_folder(ct, path);
        *slash = '/';
        char after = slash[1];
        slash[1] = 0;
        if (is_last && access(path, W_OK | X_OK) != 0) fail_from_errno(ct, path, "write there");
        slash[1] = after;
    }
    return !ct_failed(ct);
}

static ct_value state_of(const run *r) {
    ct_value parts[] = {r->setup.learner.forward, r->stepper.optimizer, r->stepper.head_optimizer,
                        r->best};
    return ct_tuple(r->setup.ct, parts, sizeof parts / sizeof *parts);
}

static void write_file(const run *r, const char *path) {
    safetensors_writer w = checkpoint_writer(r->setup.ct, path);
    safetensors_add_json(&w, run_key,
                         json_pack("{si sI sO}", "version", RUN_VERSION, "step",
                                   (json_int_t)r->step, "history", r->history));
    ct_value tensors = ct_snapshot(state_of(r));
    for (size_t i = 0; i < ct_length(tensors); i++)
        safetensors_add(&w, ct_dict_key(tensors, i), ct_at(tensors, i));
    atomic_tidy_path(w.ct, path);
    safetensors_finish(&w);
}

static void write_checkpoint(const run *r, const char *folder) {
    char *path = file_in(r->setup.ct, folder);
    if (path && make_folders(r->setup.ct, path)) write_file(r, path);
    ct_free(r->setup.ct, path);
}

bool save_checkpoint(const run *r, const char *folder) {
    ct_context *ct = r->setup.ct;
    ct_scope scope = ct_scope_open(ct);
    if (make_whole(&r->setup, state_of(r)) && is_first_rank(&r->setup)) write_checkpoint(r, folder);
    ct_scope_close(scope);
    return ranks_meet(&r->setup, "saving a checkpoint");
}

/* NULL if it has none, or that is damaged. */
static json_t *read_json(ct_context *ct, ct_value metadata) {
    json_t *all = NULL;
    for (size_t i = 0; !all && i < ct_length(metadata); i++) {
        if (strcmp(ct_dict_key(metadata, i), run_key) != 0) continue;
        size_t length = (size_t)ct_count(ct_at(metadata, i));
        char *text = ct_alloc(ct, length, 1);
        if (ct_copy_to(ct_at(metadata, i), text, length))
            all = parse_json(ct, text, length, 0, NULL);
        ct_free(ct, text);
    }
    return all;
}

/* NULL if the objects are equal. */
static const char *first_difference(json_t *a, json_t *b) {
    const char *key;
    json_t *value;
    json_object_foreach(a, key, value) {
        if (!json_equal(value, json_object_get(b, key))) return key;
    }
    json_object_foreach(b, key, value) {
        if (!json_object_get(a, key)) return key;
    }
    return NULL;
}

static bool check_same(const run *r, const char *path, json_t *history, const char *part) {
    json_t *then = json_object_get(history, part), *now = json_object_get(r->history, part);
    const char *key = first_difference(now, then);
    if (!key) return true;
    char a[64] = "", b[64] = "";
    if (strcmp(part, "settings") == 0) {
        size_t flags = JSON_ENCODE_ANY | JSON_REAL_PRECISION(12);
        json_dumpb(json_object_get(then, key), a, sizeof a - 1, flags);
        json_dumpb(json_object_get(now, key), b, sizeof b - 1, flags);
    }
    return fail_on_file(r->setup.ct, path, CT_ERROR_ARGUMENT,
                        "it is of another run, whose %s was %s%s%s; resume with the same model, "
                        "data and settings, or choose another folder",
                        key, *a ? a : "different", *b ? " and not " : "", b);
}

static bool take_history(run *r, const char *path, json_t *all) {
    ct_context *ct = r->setup.ct;
    json_int_t step = 0, stride = 0;
    json_t *history = json_object_get(all, "history");
    if (all && !check_format_version(ct, path, "run", json_object_get(all, "version"), RUN_VERSION))
        return false;
    errno = 0;
    if (json_unpack(all, "{sI s{s{} s{} sI s[] s[]}}", "step", &step, "history", "settings",
                    "marks", "stride", &stride, "loss", "validation") != 0 ||
        step < 1 || stride < 1 || stride > step)
        return had_memory(ct) &&
               fail_on_file(ct, path, CT_ERROR_FILE, "it is no checkpoint of a fine-tuning run");
    if (!check_same(r, path, history, "settings") || !check_same(r, path, history, "marks"))
        return false;
    if (step > r->settings.o.steps)
        return fail_on_file(ct, path, CT_ERROR_ARGUMENT,
                            "it is at step %lld, past this run's %" PRId64 " steps", step,
                            r->settings.o.steps);
    json_decref(r->history);
    r->history = json_incref(history);
    r->step = step;
    return true;
}

static void resume_from(run *r, const char *path) {
    ct_context *ct = r->setup.ct;
    ct_scope scope = ct_scope_open(ct);
    ct_value metadata, tensors = ct_load_safetensors(ct, path, &metadata);
    json_t *all = read_json(ct, metadata);
    if (!ct_failed(ct) && take_history(r, path, all) && !ct_restore(state_of(r), tensors, NULL))
        blame_file(ct, path);
    json_decref(all);
    ct_scope_close(scope);
    task_note(&r->setup.task, "Resuming after step %" PRId64 ", from %s.", r->step, path);
}

bool open_checkpoints(run *r) {
    const ct_tune_options *o = &r->settings.o;
    ct_context *ct = r->setup.ct;
    char *path = o->checkpoint ? file_in(ct, o->checkpoint) : NULL;
    bool exists = path && (!is_first_rank(&r->setup) || make_folders(ct, path)) &&
                  path_exists(ct, path, &(struct stat){0});
    if (exists && o->resume)
        resume_from(r, path);
    else if (exists)
        fail_on_file(ct, path, CT_ERROR_FILE,
                     "an earlier run left this checkpoint; go on from it with --resume, or choose "
                     "another folder");
    else if (o->resume)
        task_note(&r->setup.task, "There is no checkpoint in %s yet, so this run starts afresh.",
                  o->checkpoint);
    ct_free(ct, path);
    return !ct_failed(ct);
}
