#include "tune/setup.h"

enum { SAMPLE_ROWS = 4 };

bool setup_open(setup *s, ct_function model, const ct_task_options *options, task_purpose purpose) {
    *s = (setup){.ct = model.context, .scope = ct_scope_open(model.context)};
    if (!task_open(&s->task, model, options, purpose)) return false;
    if (ct_tracing(s->ct)) ct_fail(s->ct, CT_ERROR_ARGUMENT, "a task cannot run while tracing");
    if (s->task.options.batch < 0) ct_fail(s->ct, CT_ERROR_ARGUMENT, "the batch size is negative");
    s->batch = s->task.options.batch ? s->task.options.batch : DEFAULT_BATCH;
    return !ct_failed(s->ct);
}

ct_value setup_sample(const setup *s, int64_t count) {
    row_list list = all_rows(s->ct, count < s->source->rows ? count : s->source->rows);
    for (int64_t i = 0; i < list.count; i++) list.rows[i] *= s->source->rows / list.count;
    feed *f = feed_new(s->ct, s->source);
    bool requested = f && feed_request(f, &(batch){.rows = list.rows, .count = list.count});
    ct_value sample = requested ? feed_take(f) : CT_NONE;
    feed_free(f);
    ct_free(s->ct, list.rows);
    return sample;
}

/* The softmax of one score is always 1. */
static bool check_width(const setup *s) {
    return s->learner.loss != CT_LOSS_CROSS_ENTROPY || s->learner.width > 1 ||
           fail_on_file(s->ct, s->task.model_path, CT_ERROR_ARGUMENT,
                        "it gives one score, and cross entropy needs one for each class; for a "
                        "yes or no, use --loss bce");
}

bool setup_load(setup *s, const ct_tune_options *options) {
    const char *path = s->task.options.data;
    if (!path) ct_fail(s->ct, CT_ERROR_ARGUMENT, "no data is given");
    s->source = path ? source_open(&s->task, path, s->task.purpose == TO_TRAIN) : NULL;
    if (!s->source) return false;
    if (s->batch > s->source->rows) s->batch = s->source->rows;
    ct_value sample = setup_sample(s, SAMPLE_ROWS);
    return !ct_failed(s->ct) && learner_open(&s->learner, &s->task, options, sample) &&
           check_width(s);
}

ct_value setup_close(setup *s, ct_value result) {
    result = ct_scope_return(s->scope, result);
    learner_close(&s->learner);
    source_close(s->source);
    task_close(&s->task);
    return result;
}

/* [groups, rows, ...], filled up with copies of the last row. */
static ct_tensor in_groups(ct_tensor x, int64_t groups, int64_t rows) {
    int64_t shape[CT_MAX_RANK + 1] = {groups, rows}, missing = groups * rows - ct_dim(x, 0);
    ct_dims dims = ct_shape(x);
    for (int64_t i = 1; i < dims.count; i++) shape[i + 1] = dims.values[i];
    if (missing) x = ct_pad_border(x, 0, 0, missing, CT_BORDER_EDGE);
    return ct_reshape(x, (ct_dims){shape, dims.count + 1});
}

static ct_tensor ungrouped(ct_tensor x, int64_t count) {
    int64_t shape[CT_MAX_RANK] = {ct_dim(x, 0) * ct_dim(x, 1)};
    ct_dims dims = ct_shape(x);
    for (int64_t i = 2; i < dims.count; i++) shape[i - 1] = dims.values[i];
    return ct_slice(ct_reshape(x, (ct_dims){shape, dims.count - 1}), 0, 0, count);
}

static ct_value forward_group(const ct_value *args, void *forward) {
    return ct_pair(CT_NONE, ct_call1(*(ct_function *)forward, args[1]));
}

/* A scan over the groups adds up their gradients, so the loss need not know of them. */
ct_tensor setup_forward(const setup *s, ct_value inputs) {
    ct_function forward = s->learner.forward;
    int64_t rows = s->learner.fixed_rows, count = ct_dim(ct_at(inputs, 0), 0);
    if (!rows || rows == count) return ct_call1(forward, inputs);
    ct_value groups = map_dict(inputs, in_groups, (count + rows - 1) / rows, rows);
    ct_function body = ct_function_new(s->ct, 2, forward_group, &forward, NULL);
    return ungrouped(ct_at(ct_scan(body, CT_NONE, groups, NULL), 1), count);
}

ct_function setup_function(const setup *s, const char *name, size_t arity, ct_callback body,
                           void *user, const ct_jit_options *how) {
    ct_function_options o = CT_FUNCTION_DEFAULTS;
    o.name = name;
    ct_function f = ct_function_new(s->ct, arity, body, user, &o);
    return s->learner.needs_tape ? f : ct_jit_with(f, how);
}
