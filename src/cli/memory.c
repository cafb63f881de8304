/* The memory of a training step, from the plan of one. */
#include "inspect.h"

/* AdamW fills its state with zeros when it is traced, which is not worth doing past this size. */
enum { MOST_STATE_BYTES = 256 << 20 };

static int64_t bytes_of(ct_tensor x) {
    return ct_count(x) * (int64_t)ct_dtype_size(ct_dtype_of(x));
}

static void count_weights(const job *j, training_memory *memory) {
    const ct_onnx_weight *w = NULL;
    for (size_t i = 0; (w = ct_onnx_weight_at(j->model, i)); i++) {
        if (w->tied_to || !w->value.context) continue;
        memory->weights += bytes_of(w->value);
        if (!is_trainable(w)) continue;
        memory->weight_count++;
        memory->parameters += ct_count(w->value);
        memory->gradients += bytes_of(w->value);
        size_t moment = ct_dtype_size(ct_dtype_of(w->value) == CT_F64 ? CT_F64 : CT_F32);
        memory->optimizer += 2 * (int64_t)moment * ct_count(w->value);
    }
}

/* Stands for any loss: its gradient needs the outputs, and reaches every weight. */
static ct_value mean_squares(const ct_value *args, void *user) {
    job *j = user;
    entries outputs = {0};
    add_dict(j, &outputs, ct_call1(j->model, args[0]));
    outputs = flattened(j, &outputs);
    ct_tensor loss = CT_NONE;
    for (size_t i = 0; i < outputs.count; i++) {
        if (!ct_dtype_is_float(ct_dtype_of(outputs.values[i]))) continue;
        ct_tensor term = ct_cast(ct_mean(ct_square(outputs.values[i]), CT_ALL_AXES, false), CT_F32);
        loss = loss.context ? ct_add(loss, term) : term;
    }
    return loss.context ? loss : ct_fail(j->ct, CT_ERROR_ARGUMENT, "no output holds floats");
}

/* Adam's first step, which needs no state. Like the later ones, it reads each gradient whole and
 * updates its weight in place. */
static ct_value step_by_signs(const ct_value *args, void *user) {
    (void)user;
    for (size_t i = 0; i < ct_length(args[0]); i++) {
        ct_value pair = ct_at(args[0], i);
        ct_variable weight = ct_at(pair, 0);
        ct_assign(weight, ct_sub(weight, ct_sign(ct_at(pair, 1))));
    }
    return CT_NONE;
}

static int64_t workspace_bytes(job *j, const training_memory *memory) {
    ct_context *ct = j->ct;
    ct_function optimizer = memory->optimizer <= MOST_STATE_BYTES
                                ? ct_adamw(ct, NULL)
                                : ct_function_new(ct, 1, step_by_signs, NULL, NULL);
    ct_function step = ct_trainer(ct_function_new(ct, 1, mean_squares, j, NULL), optimizer, NULL);
    ct_explain_options options = CT_EXPLAIN_DEFAULTS;
    options.ir = false;
    double bytes = ct_report_figure(ct_explain(step, &memory->inputs, 1, &options), "arena_bytes");
    return ct_failed(ct) ? 0 : (int64_t)bytes;
}

/* Returns why it cannot, or NULL. Only the caller's own inputs or sizes can fail the job. */
static const char *plan_step(job *j, training_memory *memory) {
    bool chosen = has_option(j, "inputs") || has_option(j, "size");
    if (chosen) memory->inputs = load_inputs(j, j->model);
    if (ct_failed(j->ct)) return NULL;
    if (ct_onnx_unsupported_at(j->model, 0)) return "the model has unsupported operators";
    if (!memory->weight_count) return "no weight is trainable";

    if (!chosen) memory->inputs = load_inputs(j, j->model);
    memory->workspace = workspace_bytes(j, memory);
    if (!ct_failed(j->ct)) return NULL;
    const char *cause = job_text(j, "%s", ct_error_message(j->ct));
    ct_clear_error(j->ct);
    return cause;
}

training_memory plan_training(job *j) {
    training_memory memory = {0};
    count_weights(j, &memory);
    memory.unplanned_because = plan_step(j, &memory);
    memory.total = memory.weights + memory.optimizer +
                   (memory.unplanned_because ? memory.gradients : memory.workspace);
    return memory;
}
