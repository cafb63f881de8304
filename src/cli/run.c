#include "arrays.h"

static void run(job *j) {
    ct_function model = chosen_outputs(j);
    entries outputs = {0};
    add_dict(j, &outputs, ct_call1(model, load_inputs(j, model)));
    write_arrays(j, option_text(j, "out"), &outputs);
}

static const option options[] = {
    INPUTS_OPTION(true),
    {"out", OPTION_WRITE, "FILE.npz", "Where to write the outputs", .required = true},
    {"output", OPTION_TEXT, "VALUE,...", .help = "Compute only these outputs or inner values"},
    EAGER_OPTION,
    FLOATS_OPTION,
    DEVICE_OPTION,
    THREADS_OPTION,
    {0},
};

const command run_command = {
    .name = "run",
    .summary = "Compute a model's outputs",
    .description = "Runs the model on the arrays of one file, and writes its outputs to another.",
    .example = "cotan run model.onnx --inputs in.npz --out out.npz",
    .run = run,
    .options = options,
};
