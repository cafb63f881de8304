#include "tune/learner_state.h"

#include "data/json_file.h"
#include "onnx/edit.h"
#include "onnx/inputs.h"

/* In a tuned model's metadata: the names of the classes, as a JSON list in the output's order. */
#define LABELS_KEY "labels"

/* (variables, inputs). The first are bound only so that ct_variables finds them. */
static ct_value forward(const ct_value *args, void *user) {
    learner_state *s = user;
    ct_tensor y = shaped(&s->shaping, run_batch(s, args[1]));
    if (ct_failed(s->ct)) blame_file(s->ct, s->task->model_path);
    return y;
}

static ct_function bind_forward(learner_state *s) {
    ct_function_options o = CT_FUNCTION_DEFAULTS;
    o.name = "the model";
    ct_value variables = ct_pair(used_parameters(s), s->model->draws);
    return ct_bind(ct_function_new(s->ct, 2, forward, s, &o), &variables, 1);
}

static bool needs_tape(learner_state *s, ct_function f) {
    ct_jit_options quickly = CT_JIT_DEFAULTS;
    quickly.optimize = false;
    ct_value inputs = take_rows(s->inputs, 0, s->group);
    ct_compile(ct_jit_with(f, &quickly), &inputs, 1);
    if (s->needs_data) shrug_off(s->ct);
    return s->needs_data;
}

static bool refuse_shape(const learner_state *s, ct_tensor y) {
    char output[ONNX_LONGEST_TYPE], target[ONNX_LONGEST_TYPE] = "the rows";
    if (s->target.context) ct_type_text(s->target, target, sizeof target);
    bool is_kept = s->options && s->options->head == CT_HEAD_KEEP;
    return refuse(s,
                  "its output \"%s\", %s, does not fit the target, %s, in the axes after the "
                  "first; %scheck --target and --loss, or choose another value with --output",
                  s->function->outputs[0]->name, ct_type_text(y, output, sizeof output), target,
                  is_kept ? "leave out --head keep, " : "");
}

static bool record_output(const learner_state *s) {
    json_object_del(s->task->recipe, "classes_first");
    return recipe_set(s->task, "output", json_string(s->function->outputs[0]->name)) &&
           (!s->shaping.moves_classes || recipe_set(s->task, "classes_first", json_true()));
}

static bool find_prediction(learner *l, learner_state *s) {
    onnx_value *output = choose_output(s);
    if (!output || !use_output(s, output)) return false;
    ct_tensor y = find_group(s);
    if (s->options && !ct_failed(s->ct) && fit_head(s, y)) y = probe(s, s->function->outputs[0]);
    if (ct_failed(s->ct)) return false;
    if (!find_shaping(s, y)) return refuse_shape(s, y);
    y = shaped(&s->shaping, y);
    l->width = rank_of(y) > 1 ? ct_dim(y, -1) : 1;
    l->loss = s->loss;
    l->new_head = s->new_head;
    return !s->options || record_output(s);
}

static bool prepare(learner *l, learner_state *s) {
    if (s->options && !widen_model(s)) return false;
    s->notes = read_torch_notes(s->model);
    ct_tensor draws = ct_read(s->model->draws);
    s->checking = true;
    if (!find_prediction(l, s)) return false;
    l->fixed_rows = takes_any_batch(s) ? 0 : s->group;
    s->checking = false;
    ct_assign(s->model->draws, draws);
    if (ct_failed(s->ct) || (s->options && !choose_trained(s))) return false;
    l->forward = ct_keep(bind_forward(s));
    l->needs_tape = needs_tape(s, l->forward);
    return !ct_failed(s->ct);
}

bool learner_open(learner *l, const task *t, const ct_tune_options *options, ct_value sample) {
    *l = (learner){0};
    const onnx_function *whole = onnx_function_of(t->model, "tune");
    learner_state *s = l->state = whole ? ct_alloc(t->ct, 1, sizeof *s) : NULL;
    if (!s) return false;
    *s = (learner_state){t->ct, t, options, .loss = t->options.loss, .model = whole->model};
    s->model->references++;
    ct_scope scope = ct_scope_open(t->ct);
    s->inputs = ct_at(sample, 0), s->target = ct_at(sample, 1);
    bool ok = !ct_failed(t->ct) && prepare(l, s);
    ct_scope_close(scope);
    return ok;
}

/* So that the model can be tuned again, after a failure too. No call works while an error is
 * pending, so that is set aside. */
static void thaw(const learner_state *s) {
    char message[FAULT_SIZE];
    snprintf(message, sizeof message, "%s", ct_error_message(s->ct));
    ct_status status = ct_error_code(s->ct);
    ct_clear_error(s->ct);
    ct_scope scope = ct_scope_open(s->ct);
    for (size_t i = 0; i < ct_length(s->were_trainable); i++)
        ct_set_trainable(ct_at(s->were_trainable, i), true);
    ct_scope_close(scope);
    if (status == CT_OK) return;
    ct_clear_error(s->ct);
    ct_fail(s->ct, status, "%s", message);
}

void learner_close(learner *l) {
    learner_state *s = l->state;
    if (!s) return;
    if (s->were_trainable.context) thaw(s);
    ct_drop(s->were_trainable);
    ct_drop(l->forward);
    for (const adapter *a = s->adapters; a; a = a->next) ct_drop(a->a), ct_drop(a->b);
    if (s->function) onnx_function_release(s->function);
    onnx_model_release(s->model);
    ct_free(s->ct, s);
    *l = (learner){0};
}

/* NULL removes the entry. */
static void set_json(onnx_edit *e, const char *key, const json_t *value) {
    char *text = value ? print_json_text(e->ct, value, JSON_COMPACT) : NULL;
    onnx_set_metadata(e, key, text);
    ct_free(e->ct, text);
}

ct_function learner_finish(learner *l, const task *t, const ct_tune_options *options) {
    if (ct_failed(t->ct)) return onnx_handle_for(t->ct, NULL);
    if (options->lora_out) save_adapters(l->state, options->lora_out);
    merge_adapters(l->state);
    onnx_edit e = onnx_edit_begin(l->state->model);
    set_json(&e, LABELS_KEY, json_object_get(t->recipe, "classes"));
    set_json(&e, RECIPE_KEY, t->recipe);
    onnx_model *m = onnx_edit_finish(&e);
    onnx_function *f = m ? onnx_function_new(m, NULL, 0) : NULL;
    onnx_model_release(m);
    return onnx_handle_for(t->ct, f);
}
