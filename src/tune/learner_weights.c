/* Which of a model's weights are trained, and in what type. */
#include "tune/learner_state.h"

#include "onnx/inputs.h"

static bool is_parameter(const ct_onnx_weight *w) { return !w->fixed_because && !w->tied_to; }

static bool has_halves(const onnx_model *m) {
    for (size_t i = 0; i < m->weight_count; i++)
        if (is_parameter(&m->weights[i]) && is_half(m->weights[i].value)) return true;
    return false;
}

bool widen_model(learner_state *s) {
    onnx_model *old = s->model;
    if (!has_halves(old)) return true;
    ct_onnx_options options = old->options;
    options.floats = CT_F32;
    onnx_model *wide = onnx_model_load(s->ct, old->path, &options);
    if (!wide) return false;
    if (wide->stamp != old->stamp || wide->weight_count != old->weight_count)
        refuse(s, "it has changed since it was loaded; load it with `floats` set to f32");
    for (size_t i = 0; i < old->weight_count && !ct_failed(s->ct); i++) {
        if (!is_parameter(&old->weights[i])) continue;
        ct_variable from = old->weights[i].value, to = wide->weights[i].value;
        ct_scope scope = ct_scope_open(s->ct);
        ct_assign(to, ct_cast(from, CT_F32));
        ct_set_trainable(to, ct_is_trainable(from));
        ct_scope_close(scope);
    }
    s->model = wide;
    onnx_model_release(old);
    task_note(s->task, "The weights are of half precision: they are trained in f32, and written "
                       "back in their own type.");
    return !ct_failed(s->ct);
}

static void mark_reads(const onnx_node *node, bool *read) {
    for (size_t i = 0; i < read_count(node); i++)
        if (node->inputs[i]) read[node->inputs[i]->index] = true;
    for (size_t i = 0; i < node->attribute_count; i++) {
        const onnx_graph *g = node->attributes[i].graph;
        for (size_t k = 0; g && k < g->node_count; k++) mark_reads(g->nodes[k], read);
    }
}

/* The tuple of the parameters that some values hold, by index, or for NULL all. LoRA's are in it.
 */
static ct_value parameters_in(const learner_state *s, const bool *chosen) {
    const onnx_model *m = s->model;
    ct_value *items = ct_alloc(s->ct, m->value_count + 2 * m->weight_count, sizeof *items);
    size_t count = 0;
    for (size_t i = 0; items && i < m->value_count; i++)
        if ((!chosen || chosen[i]) && ct_kind_of(m->values[i]->held) == CT_KIND_VARIABLE)
            items[count++] = m->values[i]->held;
    for (const adapter *a = s->adapters; items && a; a = a->next)
        items[count++] = a->a, items[count++] = a->b;
    ct_value all = ct_variables(ct_tuple(s->ct, items, count));
    ct_free(s->ct, items);
    return all;
}

ct_value used_parameters(const learner_state *s) {
    const onnx_model *m = s->model;
    bool *read = ct_alloc(s->ct, m->value_count, sizeof *read);
    for (size_t i = 0; read && i < m->node_count; i++)
        if (s->function->stages[i]) mark_reads(m->nodes[i], read);
    ct_value used = parameters_in(s, read);
    ct_free(s->ct, read);
    return used;
}

/* The tuple of those that are trainable. */
static ct_value trainable_of(ct_value parameters) {
    ct_context *ct = parameters.context;
    ct_value *items = ct_alloc(ct, ct_length(parameters), sizeof *items);
    size_t count = 0;
    for (size_t i = 0; items && i < ct_length(parameters); i++)
        if (ct_is_trainable(items[count] = ct_at(parameters, i))) count++;
    ct_value all = ct_tuple(ct, items, count);
    ct_free(ct, items);
    return all;
}

/* Returns whether the pattern matches. */
static bool freeze_if_named(const learner_state *s, ct_variable parameter, const char *name) {
    if (!cti_name_matches(s->options->freeze, name)) return false;
    if (!cti_name_matches(s->new_head, ct_variable_name(parameter)))
        ct_set_trainable(parameter, false);
    return true;
}

/* A weight whose name is made up goes by that of its module too. */
static bool freeze_by_module(const learner_state *s, const onnx_node *node) {
    bool any = false;
    for (size_t i = 1; i < node->input_count && node->inputs[1]; i++) {
        ct_variable parameter = parameter_behind(node->inputs[i]);
        if (!parameter.context || !is_made_up(ct_variable_name(parameter))) continue;
        const char *part = rank_of(parameter) > 1 ? "weight" : "bias";
        any |=
            freeze_if_named(s, parameter, onnx_text(s->model, "%s.%s", module_of(s, node), part));
    }
    return any;
}

static bool freeze_matching(const learner_state *s) {
    const onnx_model *m = s->model;
    onnx_listing names = {0};
    bool any = false;
    for (size_t i = 0; i < m->weight_count; i++) {
        const ct_onnx_weight *w = &m->weights[i];
        if (w->fixed_because) continue;
        any |= freeze_if_named(s, w->value, w->name);
        onnx_list(&names, "%s", w->name);
    }
    for (size_t i = 0; i < m->node_count; i++) any |= freeze_by_module(s, m->nodes[i]);
    return any || refuse(s, "--freeze \"%s\" matches no weight; those are %s", s->options->freeze,
                         onnx_listing_text(&names));
}

static void freeze_all_but(const learner_state *s, linear_layer head) {
    ct_variable weight = parameter_behind(head.product ? head.product->inputs[1] : NULL);
    ct_variable bias = parameter_behind(head.bias);
    for (size_t i = 0; i < ct_length(s->were_trainable); i++) {
        ct_variable parameter = ct_at(s->were_trainable, i);
        bool is_head = (weight.context && ct_same(parameter, weight)) ||
                       (bias.context && ct_same(parameter, bias));
        if (!is_head) ct_set_trainable(parameter, false);
    }
}

static size_t quantized_count(const onnx_model *m) {
    size_t count = 0;
    for (size_t i = 0; i < m->weight_count; i++) count += m->weights[i].quantized;
    return count;
}

static bool has_any_to_train(const learner_state *s) {
    return ct_length(trainable_of(used_parameters(s))) > 0;
}

bool choose_trained(learner_state *s) {
    const ct_tune_options *o = s->options;
    bool had_any = has_any_to_train(s);
    s->were_trainable = ct_keep(trainable_of(parameters_in(s, NULL)));
    if (o->freeze && !freeze_matching(s)) return false;
    if (!o->lora_rank && (o->lora_alpha != 0 || o->lora_targets || o->lora_out))
        return refuse(s, "--lora-alpha, --lora-targets and --lora-out need --lora RANK");
    linear_layer head = last_layer(s->function->outputs[0]);
    if (o->lora_rank && !add_adapters(s, head.product)) return false;

    size_t quantized = quantized_count(s->model);
    /* The scales were measured for the old weights, and rounding passes on no good gradient. */
    bool only_head = quantized && json_object_get(s->task->recipe, "head");
    bool trains_head = s->loss != CT_LOSS_CAUSAL_LM &&
                       !(head.product && s->adapter_of && s->adapter_of[head.product->index]);
    if (o->lora_rank || only_head) freeze_all_but(s, trains_head ? head : (linear_layer){0});
    if (!has_any_to_train(s))
        return refuse(
            s, "there is nothing to train: %s",
            had_any     ? "--freeze matches every weight"
            : quantized ? "its weights are quantised; use the model from before that, or --head new"
                        : "it has no trainable weights; --head new gives it some");
    if (quantized)
        task_note(s->task,
                  "%zu of the weights are quantised and cannot be trained, so only %s; the model "
                  "from before quantisation would learn more.",
                  quantized, only_head ? "the head is" : "the others are");
    return !ct_failed(s->ct);
}
