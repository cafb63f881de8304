#include "gradient.h"

#include "print.h"

#include <cotan-private/models.h>
#include <string.h>

static bool is_container(ct_value x) {
    return ct_kind_of(x) == CT_KIND_LIST || ct_kind_of(x) == CT_KIND_TUPLE;
}

static void require_floats(job *j, const char *name, ct_value x, const char *consequence) {
    if (is_container(x)) {
        for (size_t i = 0; i < ct_length(x); i++) require_floats(j, name, ct_at(x, i), consequence);
    } else if (!ct_dtype_is_float(ct_dtype_of(x))) {
        ct_fail(j->ct, CT_ERROR_ARGUMENT, "\"%s\" is %s and holds no floats, so %s", name,
                type_text(j, x), consequence);
    }
}

/* The objective. */

static ct_tensor weighted(const gradient *g, const char *name, ct_tensor x,
                          const entries *cotangents) {
    job *j = g->job;
    if (!has_option(j, "cotangents")) return x;
    ct_tensor weights = find_entry(cotangents, name);
    if (weights.context) weights = ct_cast(weights, ct_dtype_of(x));
    if (weights.context && strcmp(type_text(j, weights), type_text(j, x)) == 0)
        return ct_mul(x, weights);
    return ct_fail(j->ct, CT_ERROR_ARGUMENT, "%s: expected an array \"%s\" like %s",
                   option_text(j, "cotangents"), name, type_text(j, x));
}

static ct_tensor sum_of(const gradient *g, ct_value outputs, ct_value cotangents) {
    job *j = g->job;
    entries values = {0}, weights = {0};
    add_dict(j, &values, outputs);
    add_dict(j, &weights, cotangents);
    values = flattened(j, &values);
    ct_tensor total = ct_scalar(j->ct, CT_F64, 0);
    for (size_t i = 0; i < values.count; i++) {
        require_floats(j, values.names[i], values.values[i], "it has no gradient");
        ct_tensor terms = weighted(g, values.names[i], values.values[i], &weights);
        total = ct_add(total, ct_cast(ct_sum(terms, CT_ALL_AXES, false), CT_F64));
    }
    return total;
}

static ct_tensor only_value(job *j, ct_value outputs) {
    if (ct_length(outputs) != 1 || is_container(ct_at(outputs, 0)))
        return ct_fail(j->ct, CT_ERROR_ARGUMENT, "--jacobian takes one tensor with --of");
    require_floats(j, ct_dict_key(outputs, 0), ct_at(outputs, 0), "it has no Jacobian");
    return ct_at(outputs, 0);
}

static ct_value objective(const ct_value *args, void *user) {
    const gradient *g = user;
    entries sources = {0}, inputs = {0};
    add_dict(g->job, &sources, args[SOURCES]);
    add_dict(g->job, &inputs, args[OTHER_INPUTS]);
    /* The model reads its parameters by itself. */
    for (size_t i = 0; i < sources.count; i++)
        if (ct_kind_of(sources.values[i]) != CT_KIND_VARIABLE)
            add_entry(g->job, &inputs, sources.names[i], sources.values[i]);
    ct_value outputs = ct_call1(g->model, as_dict(g->job, &inputs));
    return has_option(g->job, "jacobian") ? only_value(g->job, outputs)
                                          : sum_of(g, outputs, args[COTANGENTS]);
}

/* Its sources. */

static entries default_sources(job *j) {
    entries names = trainable_names(j);
    if (!names.count)
        ct_fail(j->ct, CT_ERROR_ARGUMENT, "the model has no trainable weights%s",
                count_quantized(j)
                    ? ", since they are quantised; use the model from before quantisation"
                    : "; name inputs or other weights with --wrt");
    return names;
}

static entries source_names(job *j) {
    if (!has_option(j, "wrt")) return default_sources(j);
    entries known = input_names(j);
    const ct_onnx_weight *w = NULL;
    for (size_t i = 0; (w = ct_onnx_weight_at(j->model, i)); i++) add_name(j, &known, w->name);
    return split_names(j, option_text(j, "wrt"), &known, "input or weight");
}

static ct_value source_of(job *j, const char *name, const entries *inputs) {
    const ct_onnx_weight *w = find_weight(j, name);
    if (is_trainable(w) && !has_name(inputs, name)) return w->value;
    if (w && (w->quantized || !w->value.context))
        return ct_fail(j->ct, CT_ERROR_ARGUMENT, "the weight \"%s\" %s, so it has no gradient",
                       name, w->quantized ? "is quantised" : "has an unsupported element type");
    ct_value x = w && !has_name(inputs, name) ? oriented(w, w->value) : find_entry(inputs, name);
    require_floats(j, name, x, "there is no gradient with respect to it");
    return x;
}

/* A gradient has its input's shape, so that is needed even where the values do not depend on it. */
static ct_value load_all_inputs(job *j, const entries *values, const entries *sources) {
    entries needed = {0};
    for (size_t i = 0; i < values->count; i++) add_name(j, &needed, values->names[i]);
    for (size_t i = 0; i < sources->count; i++)
        if (!find_weight(j, sources->names[i]) && !has_name(&needed, sources->names[i]))
            add_name(j, &needed, sources->names[i]);
    ct_function model = select_values(j, &needed);
    return in_batches(j, model, load_inputs(j, model));
}

gradient *set_up_gradient(job *j) {
    gradient *g = job_alloc(j, 1, sizeof *g);
    entries values = value_names(j, "of"), sources = source_names(j);
    *g = (gradient){.job = j, .model = select_values(j, &values)};
    g->inputs = load_all_inputs(j, &values, &sources);

    entries inputs = {0}, others = {0}, cotangents = {0};
    add_dict(j, &inputs, g->inputs);
    for (size_t i = 0; i < sources.count; i++)
        sources.values[i] = source_of(j, sources.names[i], &inputs);
    for (size_t i = 0; i < inputs.count; i++)
        if (!has_name(&sources, inputs.names[i]))
            add_entry(j, &others, inputs.names[i], inputs.values[i]);
    if (has_option(j, "cotangents")) cotangents = read_arrays(j, option_text(j, "cotangents"));
    g->args[SOURCES] = as_dict(j, &sources);
    g->args[OTHER_INPUTS] = as_dict(j, &others);
    g->args[COTANGENTS] = as_dict(j, &cotangents);

    if (count_quantized(j) && !ct_failed(j->ct))
        tell("note: the model is quantised: those weights get no gradient, and none passes through "
             "rounding; use the model from before quantisation");

    ct_function_options options = CT_FUNCTION_DEFAULTS;
    options.name = "sum";
    g->objective = ct_function_new(j->ct, OBJECTIVE_ARITY, objective, g, &options);
    return g;
}

bool needs_tape(const gradient *g) {
    cti_onnx_compile(g->model, g->inputs);
    return ct_onnx_eager_at(g->model, 0) != NULL;
}
