/* Finds out how many rows a model takes. What a file declares is not trusted: a batch counts only
 * if each row comes out as it does alone. */
#include "tune/learner_spread.h"

#include <inttypes.h>

/* An export with a dynamic batch may still have the size of its example baked in. */
enum { LARGEST_EXAMPLE = 4 };

/* Or 0 if it is dynamic. */
static int64_t declared_rows(const learner_state *s) {
    const onnx_inputs *inputs = &s->function->inputs;
    for (size_t i = 0; i < inputs->count; i++) {
        const ct_onnx_port *port = &inputs->ports[i];
        if (!port->optional && port->shape.count > 0 && port->shape.values[0] > 0)
            return port->shape.values[0];
    }
    return 0;
}

ct_tensor find_group(learner_state *s) {
    onnx_value *output = s->function->outputs[0];
    int64_t declared = declared_rows(s);
    for (s->group = 1; !declared && s->group <= LARGEST_EXAMPLE && !ct_failed(s->ct); s->group++) {
        ct_tensor y = probe(s, output);
        if (!ct_failed(s->ct)) return by_rows(y, s->group);
        shrug_off(s->ct);
    }
    s->group = declared ? declared : 1;
    return by_rows(probe(s, output), s->group);
}

ct_tensor run_batch(learner_state *s, ct_value inputs) {
    int64_t rows = ct_dim(ct_at(inputs, 0), 0), whole = (rows + s->group - 1) / s->group * s->group;
    if (!s->spread) return by_rows(run_plainly(s, s->function, inputs), rows);
    if (whole > rows) inputs = take_rows(inputs, 0, whole);
    ct_tensor y = whole == s->group ? by_rows(run_plainly(s, s->function, inputs), whole)
                                    : run_spread(s, inputs, step_as_planned);
    return whole > rows ? ct_slice(y, 0, 0, rows) : y;
}

/* The check. */

typedef struct trial {
    ct_value inputs; /* A group for each row of the sample, which starts at that row. */
    int64_t groups;
    ct_tensor expected; /* What they give one by one. */
    ct_tensor draws;    /* Each run starts from this count, and so gets the same random numbers. */
    bool outputs_differ;
} trial;

/* Where the first two groups are equal, as masks often are, one could stand in for the other
 * unseen. So the second keeps only its first token or feature. */
static ct_tensor trial_input(ct_tensor sample, int64_t group, int64_t groups) {
    ct_tensor first = rows_of(sample, 0, group), all = first;
    for (int64_t i = 1; i < groups; i++) {
        ct_tensor x = rows_of(sample, i, group);
        if (i == 1 && rank_of(x) > 1 && ct_count(x) && are_close(x, first))
            x = ct_pad(ct_slice(x, -1, 0, 1), -1, 0, ct_dim(x, -1) - 1);
        all = ct_concat((ct_tensor[]){all, x}, 2, 0);
    }
    return all;
}

static bool groups_differ(ct_value inputs, int64_t group) {
    for (size_t i = 0; i < ct_length(inputs); i++) {
        ct_tensor x = ct_at(inputs, i);
        if (!are_close(rows_of(x, 0, group), rows_of(x, group, group))) return true;
    }
    return false;
}

static ct_tensor run_trial(learner_state *s, const trial *t, ct_value inputs) {
    ct_assign(s->model->draws, t->draws);
    return run_batch(s, inputs);
}

static trial make_trial(learner_state *s) {
    trial t = {.groups = ct_dim(ct_at(s->inputs, 0), 0), .draws = ct_read(s->model->draws)};
    t.inputs = map_dict(s->inputs, trial_input, s->group, t.groups);
    ct_tensor first = t.expected = run_trial(s, &t, take_rows(t.inputs, 0, s->group));
    for (int64_t i = 1; i < t.groups; i++) {
        ct_tensor y = run_trial(s, &t, take_rows(t.inputs, i * s->group, s->group));
        t.outputs_differ |= !are_close(y, first);
        t.expected = ct_concat((ct_tensor[]){t.expected, y}, 2, 0);
    }
    return t;
}

static bool passes(learner_state *s, const trial *t) {
    return are_close(run_trial(s, t, t->inputs), t->expected);
}

/* Either it passes, or the error says why not. */
static void try_spreading(learner_state *s, const trial *t) {
    if (!groups_differ(t->inputs, s->group))
        ct_fail(s->ct, CT_ERROR_ARGUMENT, "the first rows are too much alike to check for more");
    if (plan_spread(s, take_rows(t->inputs, 0, 2 * s->group)) && !passes(s, t))
        ct_fail(s->ct, CT_ERROR_ARGUMENT, "a larger batch changes their results");
}

bool takes_any_batch(learner_state *s) {
    bool seems_dynamic = s->group == 1 && !declared_rows(s);
    /* With no data the rows are made up, and the plan is only explained. */
    if (seems_dynamic && !s->task->options.data) return true;
    if (ct_dim(ct_at(s->inputs, 0), 0) < 2) return false;
    trial t = make_trial(s);
    if (!ct_failed(s->ct) && seems_dynamic && t.outputs_differ) {
        if (passes(s, &t)) return true;
        shrug_off(s->ct);
    }
    try_spreading(s, &t);
    if (!ct_failed(s->ct)) return true;
    char reason[512];
    snprintf(reason, sizeof reason, "%s", ct_error_message(s->ct));
    s->spread = NULL;
    shrug_off(s->ct);
    task_note(s->task, "Rows go through the model %" PRId64 " at a time, which is slower: %s.",
              s->group, reason);
    return false;
}
