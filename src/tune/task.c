#include "tune/task.h"

#include "data/folder.h"
#include "data/json_file.h"
#include "data/version.h"
#include "onnx/function.h"

#include <stdarg.h>
#include <string.h>

static const char *const loss_names[] = {"", "cross-entropy", "mse", "bce", "causal-lm"};

void task_note(const task *t, const char *format, ...) {
    if (!t->options.note || ct_failed(t->ct)) return;
    char text[1024];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    t->options.note(text, t->options.user);
}

bool find_file_near(ct_context *ct, const char *other, const char *name, char path[PATH_MAX]) {
    const char *slash = strrchr(other, '/');
    int folder = slash ? (int)(slash + 1 - other) : 0;
    for (int up = 0; up < 2; up++) {
        struct stat status;
        snprintf(path, PATH_MAX, "%.*s%s%s", folder, other, up ? "../" : "", name);
        if (path_exists(ct, path, &status) && S_ISREG(status.st_mode)) return true;
    }
    return false;
}

bool task_find_file(const task *t, const char *name, char path[PATH_MAX]) {
    return find_file_near(t->ct, t->model_path, name, path);
}

bool recipe_set(const task *t, const char *key, json_t *value) {
    if (json_object_set_new(t->recipe, key, value) != 0)
        ct_fail(t->ct, CT_ERROR_MEMORY, "out of memory for the model's \"%s\"", key);
    return !ct_failed(t->ct);
}

static bool read_recipe(task *t) {
    const char *text = ct_onnx_metadata(t->model, RECIPE_KEY);
    json_error_t error = {.text = "it is no object"};
    t->stored = text ? parse_json(t->ct, text, strlen(text), 0, &error) : json_object();
    if (text && !json_is_object(t->stored))
        return fail_on_file(t->ct, t->model_path, CT_ERROR_FILE,
                            "its metadata \"" RECIPE_KEY "\" is damaged: %s", error.text);
    const json_t *version = json_object_get(t->stored, "version");
    if (version && !check_format_version(t->ct, t->model_path, "recipe", version, RECIPE_VERSION))
        return false;
    t->recipe = json_object(); /* json_copy would drop the keys that it has no memory for. */
    if (json_object_update(t->recipe, t->stored) != 0)
        ct_fail(t->ct, CT_ERROR_MEMORY, "out of memory for the model's metadata");
    return recipe_set(t, "version", json_integer(RECIPE_VERSION));
}

/* Takes an option that is not given from the recipe, and records one that is. */
static bool settle_text(task *t, const char *key, const char **option) {
    if (!*option) *option = json_string_value(json_object_get(t->stored, key));
    if (!*option || t->purpose != TO_TRAIN) return true;
    json_t *text = json_of_text(t->ct, *option, strlen(*option));
    if (!text) ct_fail(t->ct, CT_ERROR_ARGUMENT, "the option \"%s\" is not UTF-8", key);
    return text && recipe_set(t, key, text);
}

static bool settle_loss(task *t) {
    int64_t *loss = &t->options.loss;
    if (*loss < CT_LOSS_STORED || *loss > CT_LOSS_CAUSAL_LM)
        return fail_on_file(t->ct, t->model_path, CT_ERROR_ARGUMENT, "there is no such loss");
    const char *name = *loss ? loss_names[*loss] : NULL;
    if (!settle_text(t, "loss", &name)) return false;
    for (int64_t i = CT_LOSS_CROSS_ENTROPY; name && i <= CT_LOSS_CAUSAL_LM; i++)
        if (strcmp(name, loss_names[i]) == 0) *loss = i;
    return *loss || t->purpose == TO_PREDICT ||
           fail_on_file(t->ct, t->model_path, CT_ERROR_ARGUMENT,
                        "it does not say which loss it was tuned with, so give one");
}

bool task_open(task *t, ct_function model, const ct_task_options *options, task_purpose purpose) {
    static const char *const names[] = {"tune", "score", "predict"};
    *t = (task){model.context, model, .purpose = purpose, .options = CT_TASK_DEFAULTS};
    const onnx_function *f = onnx_function_of(model, names[purpose]);
    ct_task_options *o = &t->options;
    if (!f || !cti_read_options(t->ct, names[purpose], options, o)) return false;
    t->model_path = f->model->path;
    return read_recipe(t) && settle_loss(t) && settle_text(t, "target", &o->target) &&
           settle_text(t, "text", &o->text) && settle_text(t, "text_pair", &o->text_pair);
}

void task_close(task *t) {
    json_decref(t->recipe);
    json_decref(t->stored);
}

int required_inputs(const task *t, const ct_onnx_port **ports, int most) {
    int count = 0;
    const ct_onnx_port *port;
    for (size_t i = 0; count < most && (port = ct_onnx_input_at(t->model, i)); i++)
        if (!port->optional) ports[count++] = port;
    return count;
}

ct_dtype float_target_dtype(const task *t) {
    const ct_onnx_port *output = ct_onnx_output_at(t->model, 0);
    return output && output->dtype == CT_F64 ? CT_F64 : CT_F32;
}
