#include "tune/learner_state.h"

#include "onnx/edit.h"

#include <stdlib.h>

/* In a tuned model's metadata: the names of the classes, as a JSON list in the output's order. */
#define LABELS_KEY "labels"

/* (variables, inputs). The first are bound only so that ct_variables finds them. */
static ct_value forward(const ct_value *args, void *user) {
    learner_state *s = user;
    int64_t rows = ct_dim(ct_at(args[1], 0), 0);
    ct_tensor y = run_plainly(s, s->function, args[1]);
    return ct_failed(s->ct) ? y : shaped(&s->shaping, by_rows(y, rows));
}

static ct_function bind_forward(learner_state *s) {
    ct_function_options o = CT_FUNCTION_DEFAULTS;
    o.name = "the model";
    ct_value variables = ct_pair(ct_variables(s->task->model), s->model->draws);
    return ct_bind(ct_function_new(s->ct, 2, forward, s, &o), &variables, 1);
}

bool learner_open(learner *l, const task *t, const ct_tune_options *options, ct_value sample) {
    *l = (learner){0};
    const onnx_function *whole = onnx_function_of(t->model, "tune");
    learner_state *s = l->state = whole ? ct_alloc(t->ct, 1, sizeof *s) : NULL;
    if (!s) return false;
    *s = (learner_state){t->ct,     t, options, .loss = t->options.loss, .model = whole->model,
                         .group = 1};
    s->model->references++;
    ct_scope scope = ct_scope_open(t->ct);
    s->inputs = ct_at(sample, 0), s->target = ct_at(sample, 1);
    const ct_onnx_port *first = ct_onnx_input(t->model, 0);
    if (first && first->shape.count > 0 && first->shape.values[0] > 0)
        l->fixed_rows = s->group = first->shape.values[0];
    onnx_value *output = choose_output(s);
    if (output && use_output(s, output)) {
        ct_tensor y = by_rows(probe(s, output), s->group);
        if (!find_shaping(s, y)) refuse(s, "its output does not fit the target");
        y = shaped(&s->shaping, y);
        l->width = rank_of(y) > 1 ? ct_dim(y, -1) : 1;
        l->forward = ct_keep(bind_forward(s));
        l->loss = s->loss;
    }
    ct_scope_close(scope);
    return !ct_failed(t->ct);
}

void learner_close(learner *l) {
    learner_state *s = l->state;
    if (!s) return;
    ct_drop(l->forward);
    if (s->function) onnx_function_release(s->function);
    onnx_model_release(s->model);
    ct_free(s->ct, s);
    *l = (learner){0};
}

/* NULL removes the entry. */
static void set_json(onnx_edit *e, const char *key, const json_t *value) {
    char *text = value ? json_dumps(value, JSON_COMPACT | JSON_SORT_KEYS) : NULL;
    if (value && !text) ct_fail(e->ct, CT_ERROR_MEMORY, "out of memory for the model's metadata");
    onnx_set_metadata(e, key, text);
    free(text);
}

ct_function learner_finish(learner *l, const task *t, const ct_tune_options *options) {
    (void)options;
    if (ct_failed(t->ct)) return onnx_handle_for(t->ct, NULL);
    onnx_edit e = onnx_edit_begin(l->state->model);
    set_json(&e, LABELS_KEY, json_object_get(t->recipe, "classes"));
    set_json(&e, RECIPE_KEY, t->recipe);
    onnx_model *m = onnx_edit_finish(&e);
    onnx_function *f = m ? onnx_function_new(m, NULL, 0) : NULL;
    onnx_model_release(m);
    return onnx_handle_for(t->ct, f);
}
