/* The names of a model's classes: those in its recipe, or else what the model itself tells. */
#include "data/json_file.h"
#include "tune/source.h"

#include <inttypes.h>
#include <string.h>

size_t class_count(const task *t) { return json_array_size(json_object_get(t->recipe, "classes")); }

const char *class_name(const task *t, int64_t number, number_text *room) {
    const char *name =
        json_string_value(json_array_get(json_object_get(t->recipe, "classes"), (size_t)number));
    if (name) return name;
    snprintf(room->text, sizeof room->text, "%" PRId64, number);
    return room->text;
}

int64_t model_class_count(const task *t) {
    const char *wanted = t->options.output;
    const ct_onnx_port *port;
    for (size_t i = 0; (port = ct_onnx_output_at(t->model, i)); i++) {
        if (wanted && strcmp(port->name, wanted) != 0) continue;
        /* Any other vector for each token is more likely an encoder's. */
        ct_dims shape = port->shape;
        if (shape.count == 2 || (shape.count > 2 && strcmp(port->name, "logits") == 0))
            return shape.values[shape.count - 1] > 0 ? shape.values[shape.count - 1] : 0;
    }
    return 0;
}

json_t *configured_classes(const task *t) {
    char path[PATH_MAX];
    if (!task_find_file(t, "config.json", path)) return NULL;
    json_t *config = read_json_if_any(t->ct, path, 0), *names = json_array();
    const json_t *by_number = json_object_get(config, "id2label");
    size_t count = json_object_size(by_number);
    for (size_t i = 0; i < count; i++) {
        char key[32];
        snprintf(key, sizeof key, "%zu", i);
        json_t *name = json_object_get(by_number, key);
        /* These stand in where nobody gave names. */
        snprintf(key, sizeof key, "LABEL_%zu", i);
        if (!json_is_string(name) || strcmp(json_string_value(name), key) == 0) break;
        if (json_array_append(names, name) != 0)
            ct_fail(t->ct, CT_ERROR_MEMORY, "out of memory for the names of the classes");
    }
    json_decref(config);
    if (count > 1 && json_array_size(names) == count && (int64_t)count == model_class_count(t))
        return names;
    json_decref(names);
    return NULL;
}

bool record_numbered_classes(const task *t, int64_t count) {
    json_t *names = json_array();
    for (int64_t i = 0; names && i < count; i++) {
        if (json_array_append_new(names, json_sprintf("%" PRId64, i)) == 0) continue;
        json_decref(names);
        names = NULL;
    }
    return recipe_set(t, "classes", names);
}
