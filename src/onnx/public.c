/* The functions of cotan/onnx.h. */
#include "data/errors.h"
#include "onnx/function.h"
#include "onnx/link.h"

#include <cotan-private/models.h>
#include <cotan-private/support.h>
#include <string.h>

/* Gives `result`, with the file's path before an error. */
static ct_value blamed(const onnx_function *f, ct_value result) {
    if (ct_failed(f->model->ct)) blame_file(f->model->ct, f->model->path);
    return result;
}

/* `use` is onnx_function_call or onnx_function_compile. */
static ct_value use_model(onnx_function *f, ct_value given,
                          ct_value (*use)(onnx_function *, ct_value)) {
    ct_value inputs = onnx_prepare(&f->inputs, given);
    if (ct_failed(f->model->ct)) return blamed(f, inputs);
    ct_value result = use(f, inputs);
    onnx_blame_axes(&f->inputs, inputs);
    return blamed(f, result);
}

/* (parameters, inputs). The first are bound only so that ct_variables finds them. */
static ct_value call_model(const ct_value *args, void *user) {
    return use_model(user, args[1], onnx_function_call);
}

static ct_value parameters_of(const onnx_model *m) {
    ct_value *items = ct_alloc(m->ct, m->weight_count, sizeof *items);
    size_t count = 0;
    for (size_t i = 0; items && i < m->weight_count; i++)
        if (!m->weights[i].fixed_because && !m->weights[i].tied_to)
            items[count++] = m->weights[i].value;
    ct_value all = ct_tuple(m->ct, items, count);
    ct_free(m->ct, items);
    return all;
}

static ct_value poison(ct_context *ct) { return ct_fail(ct, CT_ERROR_INTERNAL, "onnx: it failed"); }

ct_function onnx_handle_for(ct_context *ct, onnx_function *f) {
    if (!f) return poison(ct);
    ct_scope scope = ct_scope_open(ct);
    ct_value parameters = parameters_of(f->model);
    ct_function_options o = CT_FUNCTION_DEFAULTS;
    o.name = "the model";
    o.destroy = onnx_function_release;
    ct_function unbound = ct_function_new(ct, 2, call_model, f, &o);
    return ct_scope_return(scope, ct_bind(unbound, &parameters, 1));
}

onnx_function *onnx_function_of(ct_function model, const char *who) {
    onnx_function *f = cti_user_data(model, call_model);
    if (!f)
        ct_fail(model.context, CT_ERROR_ARGUMENT, "%s: this is no model from ct_load_onnx", who);
    return f;
}

ct_function ct_load_onnx(ct_context *ct, const char *path, const ct_onnx_options *options) {
    onnx_model *m = onnx_model_load(ct, path, options);
    onnx_function *f = m ? onnx_function_new(m, NULL, 0) : NULL;
    onnx_model_release(m);
    return onnx_handle_for(ct, f);
}

bool ct_save_onnx(const char *path, ct_function model) {
    const onnx_function *f = onnx_function_of(model, "save_onnx");
    if (!path) ct_fail(model.context, CT_ERROR_ARGUMENT, "save_onnx: the path is NULL");
    return f && path && onnx_save(f->model, path);
}

ct_function ct_onnx_select(ct_function model, const char *const *names, size_t count) {
    ct_context *ct = model.context;
    const onnx_function *f = onnx_function_of(model, "onnx_select");
    if (!names || !count) return ct_fail(ct, CT_ERROR_ARGUMENT, "onnx_select: there are no names");
    onnx_value **values = f ? ct_alloc(ct, count, sizeof(onnx_value *)) : NULL;
    for (size_t i = 0; values && i < count; i++) {
        const char *name = names[i] ? names[i] : "";
        values[i] = onnx_find(f->model, name);
        if (!values[i])
            fail_on_file(ct, f->model->path, CT_ERROR_ARGUMENT, "it has no value \"%s\"", name);
    }
    onnx_function *part =
        values && !ct_failed(ct) ? onnx_function_new(f->model, values, count) : NULL;
    ct_free(ct, values);
    return onnx_handle_for(ct, part);
}

const ct_onnx_info *ct_onnx_info_of(ct_function model) {
    const onnx_function *f = onnx_function_of(model, "onnx_info_of");
    return f ? &f->model->info : NULL;
}

const char *ct_onnx_metadata(ct_function model, const char *key) {
    const onnx_function *f = onnx_function_of(model, "onnx_metadata");
    for (size_t i = 0; f && key && i < f->model->proto->n_metadata_props; i++) {
        const Onnx__Entry *entry = f->model->proto->metadata_props[i];
        if (strcmp(entry->key, key) == 0) return entry->value;
    }
    return NULL;
}

const ct_onnx_port *ct_onnx_input_at(ct_function model, size_t index) {
    const onnx_function *f = onnx_function_of(model, "onnx_input_at");
    return f && index < f->inputs.count ? &f->inputs.ports[index] : NULL;
}

const ct_onnx_port *ct_onnx_output_at(ct_function model, size_t index) {
    const onnx_function *f = onnx_function_of(model, "onnx_output_at");
    return f && index < f->output_count ? &f->ports[index] : NULL;
}

const ct_onnx_weight *ct_onnx_weight_at(ct_function model, size_t index) {
    const onnx_function *f = onnx_function_of(model, "onnx_weight_at");
    return f && index < f->model->weight_count ? &f->model->weights[index] : NULL;
}

const char *ct_onnx_value_name_at(ct_function model, size_t index) {
    const onnx_function *f = onnx_function_of(model, "onnx_value_name_at");
    return f && index < f->model->name_count ? f->model->names[index].text : NULL;
}

const ct_onnx_note *ct_onnx_unsupported_at(ct_function model, size_t index) {
    const onnx_function *f = onnx_function_of(model, "onnx_unsupported_at");
    return f && index < f->unsupported.count ? &f->unsupported.items[index] : NULL;
}

const ct_onnx_note *ct_onnx_eager_at(ct_function model, size_t index) {
    const onnx_function *f = onnx_function_of(model, "onnx_eager_at");
    return f && index < f->eager.count ? &f->eager.items[index] : NULL;
}

static ct_value with_inputs(ct_function model, const char *who, ct_value argument,
                            ct_value (*make)(const onnx_inputs *, ct_value)) {
    const onnx_function *f = onnx_function_of(model, who);
    if (!f) return poison(model.context);
    ct_scope scope = ct_scope_open(model.context);
    return ct_scope_return(scope, blamed(f, make(&f->inputs, argument)));
}

ct_value ct_onnx_example(ct_function model, ct_value sizes) {
    return with_inputs(model, "onnx_example", sizes, onnx_example);
}

ct_value cti_onnx_prepare(ct_function model, ct_value inputs) {
    return with_inputs(model, "onnx_prepare", inputs, onnx_prepare);
}

ct_function cti_onnx_compile(ct_function model, ct_value inputs) {
    onnx_function *f = onnx_function_of(model, "onnx_compile");
    if (!f) return poison(model.context);
    ct_scope scope = ct_scope_open(model.context);
    return ct_scope_return(scope, use_model(f, inputs, onnx_function_compile));
}
