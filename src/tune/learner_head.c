/* Decides whether a model needs a new head, and where that goes.
 *
 * The recipe's "head" says what Cotan has added, so that a later head can take its place. */
#include "tune/learner_head.h"

#include "onnx/inputs.h"
#include "tune/source.h"

#include <inttypes.h>
#include <string.h>

/* Whether the output fits. */

static bool has_labels(const learner_state *s) {
    return s->loss == CT_LOSS_CROSS_ENTROPY && !ct_dtype_is_float(ct_dtype_of(s->target));
}

/* What an earlier tuning called its classes means nothing for another kind of target. */
static void forget_stale_classes(const learner_state *s) {
    int64_t count = (int64_t)class_count(s->task);
    bool used = s->loss == CT_LOSS_BCE ? count == 2
                                       : s->loss == CT_LOSS_CROSS_ENTROPY &&
                                             (has_labels(s) || count == ct_dim(s->target, -1));
    if (!used) json_object_del(s->task->recipe, "classes");
}

static bool are_numbered(const json_t *names) {
    for (size_t i = 0; i < json_array_size(names); i++) {
        char number[32];
        snprintf(number, sizeof number, "%zu", i);
        const char *name = json_string_value(json_array_get(names, i));
        if (!name || strcmp(name, number) != 0) return false;
    }
    return true;
}

/* The layer that makes an output's scores. An embedding may end in a linear layer too. */
static const onnx_node *classifier_of(const onnx_value *v) {
    bool is_embedding = cti_name_matches("*embed*|*hidden*|*feature*|*pool*", v->name);
    return v->declared && !is_embedding ? last_layer(v).product : NULL;
}

/* Numbered classes that the data happens to lack are added. */
static bool fits(learner_state *s, ct_tensor y) {
    bool insists = s->options->head == CT_HEAD_KEEP;
    const json_t *names = json_object_get(s->task->recipe, "classes"),
                 *known = json_object_get(s->task->stored, "classes");
    if (!find_shaping(s, y) || (names && known && !insists && !json_equal(names, known)))
        return false;
    int64_t count = (int64_t)json_array_size(names), width = ct_dim(shaped(&s->shaping, y), -1);
    if (!has_labels(s) || !count || count == width) return true;
    const onnx_value *output = s->function->outputs[0];
    bool gives_scores =
        s->ending || classifier_of(output) || cti_name_matches("*logit*", output->name);
    return count < width && are_numbered(names) &&
           (insists || (gives_scores && width <= 2 * count)) &&
           record_numbered_classes(s->task, width);
}

/* Where the head goes. */

static const char *earlier(const learner_state *s, const char *key) {
    return json_string_value(json_object_get(json_object_get(s->task->stored, "head"), key));
}

static bool starts_with(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static bool is_taken(const onnx_model *m, const char *name, bool as_prefix) {
    for (size_t i = 0; i < m->value_count; i++) {
        const char *own = m->values[i]->name;
        if (as_prefix ? starts_with(own, name) : strcmp(own, name) == 0) return true;
    }
    for (size_t i = 0; as_prefix && i < m->node_count; i++)
        if (starts_with(m->nodes[i]->name, name)) return true;
    return false;
}

/* Returns the value that an earlier head is on, whose names are then free, or NULL. */
static onnx_value *choose_names(const learner_state *s, head *h) {
    h->prefix = earlier(s, "prefix"), h->output = earlier(s, "output");
    onnx_value *on = earlier(s, "on") ? onnx_find(s->model, earlier(s, "on")) : NULL;
    if (on && h->output && cti_name_matches("new_head*.", h->prefix)) return on;
    h->prefix = "new_head.";
    for (int i = 2; h->prefix && is_taken(s->model, h->prefix, true); i++)
        h->prefix = onnx_text(s->model, "new_head%d.", i);
    h->output = "logits";
    for (int i = 1; h->output && is_taken(s->model, h->output, false); i++)
        h->output = onnx_text(s->model, i > 1 ? "new_logits%d" : "new_logits", i);
    return NULL;
}

static bool has_rows(const learner_state *s, ct_tensor x) {
    return rank_of(x) > 1 && ct_dim(x, 0) == s->group;
}

static bool find_features(learner_state *s, head *h, onnx_value *v, bool may_step_back) {
    h->features = probe(s, v);
    /* A layer's input may have been flattened to a matrix for Gemm. */
    while (may_step_back && !has_rows(s, h->features) && producer_among(v, RESHAPING))
        h->features = probe(s, v = v->producer->inputs[0]);
    h->on = v;
    h->channels_first = is_channels_first(v, rank_of(h->features));
    char type[ONNX_LONGEST_TYPE];
    if (!has_rows(s, h->features) || !ct_dtype_is_float(ct_dtype_of(h->features)))
        refuse(s,
               "a new head needs floats for each row, but \"%s\" is %s for %" PRId64
               "; choose another value with --output",
               v->name, ct_type_text(h->features, type, sizeof type), s->group);
    return !ct_failed(s->ct);
}

static const char *find_mask(const learner_state *s, int64_t tokens) {
    for (size_t i = 0; i < ct_length(s->inputs); i++) {
        const char *name = ct_dict_key(s->inputs, i);
        ct_tensor x = ct_at(s->inputs, i);
        if (cti_name_matches(MASK_NAMES, name) && rank_of(x) == 2 && ct_dim(x, 1) == tokens &&
            !cti_name_matches("*padding*|*special*|*global*", name))
            return name;
    }
    return NULL;
}

static void fit_target(const learner_state *s, head *h) {
    ct_tensor t = s->target;
    int64_t rank = rank_of(t), each = ct_count(ct_slice(t, 0, 0, 1));
    bool in_maps = h->channels_first && rank > 2 && s->loss != CT_LOSS_CROSS_ENTROPY;
    int64_t values = has_labels(s) || rank < 2 ? 1 : ct_dim(t, in_maps ? 1 : -1);
    h->width = has_labels(s) ? (int64_t)class_count(s->task) : values;
    h->pools = each == values && rank_of(h->features) > 2;
    if (h->pools && rank_of(h->features) == 3)
        h->mask = find_mask(s, ct_dim(h->features, h->channels_first ? 2 : 1));
}

/* Putting it there. */

/* What follows from a layer that is no longer trained would be wrong, with nothing to show it. */
static void remove_outputs_after(const onnx_node *layer, const onnx_model *m, onnx_edit *e) {
    bool *follows = ct_alloc(m->ct, m->node_count, sizeof *follows);
    if (!follows) return;
    follows[layer->index] = true;
    for (size_t i = 0; i < m->graph->node_count; i++) {
        const onnx_node *node = m->graph->nodes[i];
        for (size_t k = 0; k < read_count(node); k++)
            if (node->inputs[k] && node->inputs[k]->producer)
                follows[node->index] |= follows[node->inputs[k]->producer->index];
    }
    for (size_t i = 0; i < m->graph->output_count; i++) {
        const onnx_value *v = m->graph->outputs[i];
        if (v->producer && follows[v->producer->index]) onnx_remove_output(e, v->name);
    }
    ct_free(m->ct, follows);
}

static void announce(const learner_state *s, const head *h, ct_tensor y, const char *replaced) {
    char type[ONNX_LONGEST_TYPE];
    const char *pooling = h->mask ? "the masked mean of " : h->pools ? "the mean of " : "";
    task_note(s->task,
              "The output \"%s\", %s, %s, so a new head of width %" PRId64 " goes on %s\"%s\"%s%s "
              "and gives \"%s\"; --output chooses another value, and --head new|keep decides.",
              s->function->outputs[0]->name, ct_type_text(y, type, sizeof type),
              s->options->head == CT_HEAD_NEW ? "is to be replaced" : "does not fit the target",
              h->width, pooling, h->on->name, replaced ? " in place of " : "",
              replaced ? replaced : "", h->output);
}

/* With pooling of its own, the head could not take the place of that module in PyTorch. */
static void record_head(const learner_state *s, const head *h, const char *module) {
    /* With the format "s*", Jansson would also leave out a string that it has no memory for. */
    const char *format = module && !h->pools ? "{ss ss ss ss}" : "{ss ss ss}";
    recipe_set(s->task, "head",
               json_pack(format, "on", h->on->name, "prefix", h->prefix, "output", h->output,
                         "module", module));
}

static bool add_head(learner_state *s, ct_tensor y) {
    head h = {0};
    onnx_value *output = s->function->outputs[0], *earlier_base = choose_names(s, &h);
    if (ct_failed(s->ct)) return false;
    bool is_ours =
        earlier_base && output->producer && starts_with(output->producer->name, h.prefix);
    const onnx_node *layer = is_ours ? NULL : classifier_of(output);
    if (!find_features(s, &h, is_ours ? earlier_base : layer ? layer->inputs[0] : output, layer))
        return false;
    fit_target(s, &h);
    const char *module = layer ? module_of(s, layer) : is_ours ? earlier(s, "module") : NULL;
    const char *replaced = earlier_base ? "the earlier one" : NULL;
    announce(s, &h, y, layer ? onnx_text(s->model, "the layer \"%s\"", module) : replaced);
    record_head(s, &h, module);
    s->new_head = onnx_text(s->model, "%s*", h.prefix);

    onnx_edit e = onnx_edit_begin(s->model);
    if (layer) remove_outputs_after(layer, s->model, &e);
    if (earlier_base) onnx_remove(&e, s->new_head), onnx_remove_output(&e, h.output);
    write_head(s, &e, &h);
    onnx_model *edited = onnx_edit_finish(&e);
    if (!edited) return false;
    onnx_model_release(s->model);
    s->model = edited;
    return use_output(s, onnx_find(edited, h.output));
}

bool fit_head(learner_state *s, ct_tensor y) {
    int64_t choice = s->options->head;
    forget_stale_classes(s);
    if (s->loss == CT_LOSS_CAUSAL_LM)
        return choice == CT_HEAD_NEW && refuse(s, "a language model cannot get a new head");
    if (choice != CT_HEAD_NEW && fits(s, y)) return false;
    if (choice != CT_HEAD_KEEP) return add_head(s, y);
    /* Another shape is reported later, as it is when scoring. */
    if (find_shaping(s, y))
        refuse(s,
               "its output \"%s\" has %" PRId64 " classes, and the data %zu; leave out --head keep",
               s->function->outputs[0]->name, ct_dim(shaped(&s->shaping, y), -1),
               class_count(s->task));
    return false;
}
