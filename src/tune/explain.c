#include "tune/run.h"

/* With no data, the model stays as it is, and gets a target that fits it. */
static ct_value made_up_batch(setup *s, ct_value inputs) {
    inputs = ct_onnx_prepare(s->task.model, inputs);
    if (s->task.options.batch) inputs = repeat_first_row(inputs, s->batch);
    s->task.purpose = TO_PREDICT;
    if (ct_failed(s->ct) || !learner_open(&s->learner, &s->task, NULL, ct_pair(inputs, CT_NONE)))
        return CT_NONE;
    ct_tensor target = ct_zeros_like(setup_forward(s, inputs));
    s->batch = ct_dim(target, 0);
    ct_loss_kind kind = s->task.options.loss;
    bool labels = kind == CT_LOSS_CROSS_ENTROPY || kind == CT_LOSS_CAUSAL_LM;
    return ct_pair(inputs, labels ? ct_argmax(target, -1, false) : target);
}

ct_report ct_tune_explain(ct_function model, const ct_task_options *task_options,
                          const ct_tune_options *options, ct_value inputs,
                          const ct_explain_options *how) {
    setup s;
    settings set;
    stepper st;
    ct_value taken = CT_NONE;
    if (setup_open(&s, model, task_options, TO_TRAIN) && read_settings(s.ct, options, &set)) {
        if (!s.task.options.data)
            taken = made_up_batch(&s, inputs);
        else if (setup_load(&s, &set.o))
            taken = setup_sample(&s, s.batch);
    }
    if (s.learner.needs_tape)
        fail_on_file(
            s.ct, s.task.model_path, CT_ERROR_UNSUPPORTED,
            "its shapes depend on data, so it trains on the tape, and the step has no plan");
    if (!ct_failed(s.ct) && !s.batch)
        ct_fail(s.ct, CT_ERROR_ARGUMENT, "the prediction has no rows");
    s.task.options.note = NULL; /* Nothing is trained. */
    bool ok = !ct_failed(s.ct) && choose_defaults(&s, s.source ? s.source->rows : s.batch, &set) &&
              stepper_open(&st, &s, &set);
    return setup_close(&s, ok ? stepper_explain(&st, taken, how) : CT_NONE);
}
