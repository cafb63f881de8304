#include "gradient.h"

static ct_value from_tape(gradient *g) {
    ct_context *ct = g->job->ct;
    ct_record(ct, true);
    g->args[SOURCES] = ct_watch(g->args[SOURCES]);
    ct_tensor sum = ct_call(g->objective, g->args, OBJECTIVE_ARITY);
    ct_record(ct, false);
    return ct_gradients(sum, g->args[SOURCES], NULL);
}

static void grad(job *j) {
    gradient *g = set_up_gradient(j);
    entries gradients = {0};
    add_dict(j, &gradients,
             has_option(j, "eager") || needs_tape(g)
                 ? from_tape(g)
                 : ct_call(ct_grad(g->objective, NULL), g->args, OBJECTIVE_ARITY));
    for (size_t i = 0; i < gradients.count; i++) {
        const ct_onnx_weight *w = find_weight(j, gradients.names[i]);
        if (ct_kind_of(ct_at(g->args[SOURCES], i)) == CT_KIND_VARIABLE)
            gradients.values[i] = oriented(w, gradients.values[i]);
    }
    write_arrays(j, option_text(j, "out"), &gradients);
}

static const option options[] = {
    INPUTS_OPTION(true),
    {"of", OPTION_TEXT, "VALUE,...", "The outputs or inner values to differentiate",
     .required = true},
    WRT_OPTION,
    {"out", OPTION_WRITE, "FILE.npz", "Where to write the gradients", .required = true},
    {"cotangents", OPTION_READ, "FILE.npz",
     .help = "Multiply each value by its array here before summing"},
    EAGER_OPTION,
    TRAINABLE_OPTION,
    FLOATS_OPTION,
    DEVICE_OPTION,
    THREADS_OPTION,
    {0},
};

const command grad_command = {
    .name = "grad",
    .summary = "Compute the gradient of an output or an inner value",
    .description = "Differentiates the sum of a value's elements, and writes each gradient under\n"
                   "the name of its input or weight.",
    .example = "cotan grad model.onnx --inputs in.npz --of logits --out grads.npz",
    .run = grad,
    .options = options,
};
