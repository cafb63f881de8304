/* Which value of a model is its prediction, and in what shape. */
#include "tune/learner_state.h"

#include "onnx/inputs.h"

/* How likely an output is to be the prediction. 0 if it cannot be. */
static int likelihood(const ct_onnx_port *port) {
    bool is_tensor = port->dtype || cti_name_matches("?*", port->type); /* Or it does not say. */
    if (!is_tensor || cti_name_matches("present*|past*|*cache*", port->name)) return 0;
    if (port->dtype && !ct_dtype_is_float(port->dtype)) return 1;
    if (cti_name_matches("logits", port->name)) return 5;
    if (cti_name_matches("*logit*|*prob*|*score*|*pred*", port->name)) return 4;
    return cti_name_matches("*loss*", port->name) ? 2 : 3;
}

static onnx_value *likeliest_output(const learner_state *s) {
    /* Integers can only be written out as they are. */
    int least = s->loss == CT_LOSS_STORED ? 1 : 2, best = 0;
    const char *name = NULL;
    onnx_listing all = {0};
    const ct_onnx_port *port;
    for (size_t i = 0; (port = ct_onnx_output_at(s->task->model, i)); i++) {
        int own = likelihood(port);
        if (own >= least) onnx_list(&all, "\"%s\"", port->name);
        if (own >= least && own > best) best = own, name = port->name;
    }
    if (!name)
        refuse(s, "none of its outputs holds scores or values; name an inner one with --output");
    if (name && all.count > 1)
        task_note(s->task, "Of the outputs %s, \"%s\" is used; --output chooses another.",
                  onnx_listing_text(&all), name);
    return name ? onnx_find(s->model, name) : NULL;
}

onnx_value *choose_output(const learner_state *s) {
    const char *name = s->task->options.output;
    if (!name) name = json_string_value(json_object_get(s->task->stored, "output"));
    if (!name) return likeliest_output(s);
    onnx_value *v = onnx_find(s->model, name);
    if (v) return v;
    onnx_listing all = {0};
    for (size_t i = 0; i < s->model->graph->output_count; i++)
        onnx_list(&all, "\"%s\"", s->model->graph->outputs[i]->name);
    refuse(s, "it has no value \"%s\"; --output takes that of any node, or one of the outputs %s",
           name, onnx_listing_text(&all));
    return NULL;
}

bool use_output(learner_state *s, onnx_value *output) {
    const onnx_node *last = ending_of(output);
    int64_t implied = is_op(last, "Sigmoid") ? CT_LOSS_BCE : CT_LOSS_CROSS_ENTROPY;
    if (last && s->loss == CT_LOSS_STORED) s->loss = implied;
    int64_t own = s->loss == CT_LOSS_CAUSAL_LM ? CT_LOSS_CROSS_ENTROPY : s->loss;
    s->ending = own == implied ? last : NULL;
    if (s->function) onnx_function_release(s->function);
    s->function = onnx_function_new(s->model, &output, 1);
    return s->function;
}

/* Shaping. Only axes of size 1 come and go, so nothing is broadcast or mixed up. */

/* The first axis of both is the rows', and its size does not count. */
static bool match_axes(shaping *how, ct_dims have, ct_dims wanted) {
    int64_t next = 1;
    how->rank = wanted.count;
    how->from[0] = 0;
    for (int64_t i = 1; i < wanted.count; i++) {
        int64_t size = wanted.values[i];
        while (size != 1 && next < have.count && have.values[next] == 1) next++;
        bool found = next < have.count && have.values[next] == size;
        if (!found && size != 1) return false;
        how->from[i] = found ? next++ : -1;
    }
    while (next < have.count && have.values[next] == 1) next++;
    return next == have.count;
}

static bool match_target(shaping *how, int64_t loss, ct_tensor y, ct_tensor target) {
    if (how->moves_classes) y = move_axis(y, 1, rank_of(y) - 1);
    ct_dims have = ct_shape(y), wanted = ct_shape(target);
    if (!is_entropy(loss) || ct_dtype_is_float(ct_dtype_of(target)))
        return match_axes(how, have, wanted);
    if (have.count < 2 || wanted.count == CT_MAX_RANK) return false;
    have.count--;
    if (!match_axes(how, have, wanted)) return false;
    how->from[how->rank++] = have.count;
    return true;
}

/* With no target to go by, a row that has one axis longer than 1, or none, becomes a vector. */
static void match_nothing(shaping *how, ct_tensor y) {
    ct_dims have = ct_shape(y);
    shaping vector = {0};
    if (have.count && match_axes(&vector, have, CT_DIMS(-1, ct_count(y) / have.values[0])))
        *how = vector;
}

bool find_shaping(learner_state *s, ct_tensor y) {
    ct_tensor target = s->target;
    shaping *how = &s->shaping;
    bool may_move = s->loss == CT_LOSS_CROSS_ENTROPY && rank_of(y) > 2;
    const json_t *stored = json_object_get(s->task->stored, "classes_first");
    bool first = stored && !s->options ? json_is_true(stored)
                                       : is_channels_first(s->function->outputs[0], rank_of(y));
    *how = (shaping){.moves_classes = may_move && first};
    if (ct_failed(s->ct) || ct_dim(y, 0) != s->group) return false;
    if (!target.context) {
        if (s->loss != CT_LOSS_CAUSAL_LM) match_nothing(how, y);
        return true;
    }
    if (match_target(how, s->loss, y, target)) return true;
    how->moves_classes = may_move && !first;
    return match_target(how, s->loss, y, target);
}

ct_tensor shaped(const shaping *how, ct_tensor y) {
    if (how->moves_classes) y = move_axis(y, 1, rank_of(y) - 1);
    int64_t sizes[CT_MAX_RANK];
    for (int64_t i = 0; i < how->rank; i++)
        sizes[i] = how->from[i] < 0 ? 1 : ct_dim(y, how->from[i]);
    if (how->rank) y = ct_reshape(y, (ct_dims){sizes, how->rank});
    return is_half(y) ? ct_cast(y, CT_F32) : y;
}
