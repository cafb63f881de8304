/* The training step, for a report or for export. */
#include "tune/run.h"

#include <cotan-private/models.h>
#include <string.h>

/* With no data, the model stays as it is, and gets a target that fits it. */
static ct_value made_up_batch(setup *s, ct_value inputs) {
    inputs = cti_onnx_prepare(s->task.model, inputs);
    if (s->task.options.batch) inputs = take_rows(take_rows(inputs, 0, 1), 0, s->batch);
    s->task.purpose = TO_PREDICT;
    if (ct_failed(s->ct) || !learner_open(&s->learner, &s->task, NULL, ct_pair(inputs, CT_NONE)))
        return CT_NONE;
    ct_tensor target = ct_zeros_like(setup_forward(s, inputs));
    s->batch = ct_dim(target, 0);
    bool labels = is_entropy(s->task.options.loss);
    return ct_pair(inputs, labels ? ct_argmax(target, -1, false) : target);
}

/* A training step and a batch for it, which nothing runs. */
typedef struct idle_step {
    setup setup;
    settings settings;
    stepper stepper;
    ct_value batch;
} idle_step;

/* Call setup_close afterwards, even on failure. */
static bool read_request(idle_step *step, ct_function model, const ct_task_options *task_options,
                         const ct_tune_options *options) {
    return setup_open(&step->setup, model, task_options, TO_TRAIN) &&
           read_settings(step->setup.ct, options, &step->settings);
}

static bool make_step(idle_step *step, ct_value inputs) {
    setup *s = &step->setup;
    if (!s->task.options.data)
        step->batch = made_up_batch(s, inputs);
    else if (setup_load(s, &step->settings.o))
        step->batch = setup_sample(s, s->batch);
    if (s->learner.needs_tape)
        fail_on_file(
            s->ct, s->task.model_path, CT_ERROR_UNSUPPORTED,
            "its shapes depend on data, so it trains on the tape, and the step has no plan");
    if (!ct_failed(s->ct) && !s->batch)
        ct_fail(s->ct, CT_ERROR_ARGUMENT, "the prediction has no rows");
    s->task.options.note = NULL; /* Nothing is trained. */
    return !ct_failed(s->ct) &&
           choose_defaults(s, s->source ? s->source->rows : s->batch, &step->settings) &&
           stepper_open(&step->stepper, s, &step->settings);
}

ct_report cti_tune_explain(ct_function model, const ct_task_options *task_options,
                           const ct_tune_options *options, ct_value inputs,
                           const ct_explain_options *how) {
    idle_step step;
    bool ok = read_request(&step, model, task_options, options) && make_step(&step, inputs);
    return setup_close(&step.setup, ok ? stepper_explain(&step.stepper, step.batch, how) : CT_NONE);
}

/* Without data, nothing but `steps` tells how long training takes. */
static bool settle_length(idle_step *step) {
    ct_tune_options *o = &step->settings.o;
    const char *fault = NULL;
    if (step->setup.task.options.data) fault = "it takes the model as it is, and no data";
    if (!o->steps && o->schedule && strcmp(o->schedule, "constant") != 0)
        fault = "a schedule needs the number of steps";
    if (fault) ct_fail(step->setup.ct, CT_ERROR_ARGUMENT, "export: %s", fault);
    if (!o->steps) o->schedule = "constant";
    if (!o->steps && o->warmup < 0) o->warmup = 0;
    return !fault;
}

ct_value cti_tune_export(ct_function model, const ct_task_options *task_options,
                         const ct_tune_options *options, ct_value inputs,
                         const ct_export_options *how) {
    idle_step step;
    bool ok = read_request(&step, model, task_options, options) && settle_length(&step) &&
              make_step(&step, inputs);
    return setup_close(&step.setup, ok ? stepper_export(&step.stepper, step.batch, how) : CT_NONE);
}
