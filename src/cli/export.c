#include "arrays.h"
#include "gradient.h"
#include "print.h"
#include "task.h"

#include <cotan-private/models.h>
#include <cotan/io.h>
#include <ctype.h>
#include <string.h>

/* The file's own name, as far as it makes an identifier. */
static const char *default_name(job *j) {
    enum { LONGEST = 40 };
    const char *slash = strrchr(j->path, '/'), *start = slash ? slash + 1 : j->path;
    size_t length = strlen(start) - (has_suffix(start, ".onnx") ? strlen(".onnx") : 0);
    char *name = job_text(j, "%.*s", (int)(length < LONGEST ? length : LONGEST), start);
    for (char *c = name; *c; c++)
        *c = isalnum((unsigned char)*c) ? (char)tolower((unsigned char)*c) : '_';
    return isalpha((unsigned char)*name) && strcmp(name, "main") != 0 ? name : "model";
}

/* The compiled model, or an error if a part of it has no plan. */
static ct_function whole_plan(job *j, ct_function model, ct_value inputs) {
    ct_function compiled = cti_onnx_compile(model, inputs);
    const ct_onnx_note *eager = ct_onnx_eager_at(model, 0);
    if (!eager) return compiled;
    return ct_fail(j->ct, CT_ERROR_UNSUPPORTED, "export: the %s node \"%s\" cannot be exported: %s",
                   eager->op, eager->first_node, eager->reason);
}

static ct_value export_inference(job *j, const ct_export_options *how) {
    ct_function model = chosen_outputs(j);
    ct_value inputs = in_batches(j, model, load_inputs(j, model));
    return ct_export(whole_plan(j, model, inputs), &inputs, 1, how);
}

/* The derivatives under the names of their sources, and unless they are Jacobians, the sum. */
static ct_value derivatives(const ct_value *args, void *user) {
    const gradient *g = user;
    job *j = g->job;
    if (has_option(j, "jacobian")) {
        ct_value jacobians = ct_call(ct_jacobian(g->objective, NULL), args, OBJECTIVE_ARITY);
        return ct_dict(j->ct, (const char *[]){"jacobian"}, &jacobians, 1);
    }
    ct_value both = ct_call(ct_value_and_grad(g->objective, NULL), args, OBJECTIVE_ARITY);
    return ct_dict(j->ct, (const char *[]){"sum", "gradient"},
                   (ct_value[]){ct_at(both, 0), ct_at(both, 1)}, 2);
}

static ct_value export_gradient(job *j, const ct_export_options *how) {
    gradient *g = set_up_gradient(j);
    whole_plan(j, g->model, g->inputs);
    return ct_export(ct_function_new(j->ct, OBJECTIVE_ARITY, derivatives, g, NULL), g->args,
                     OBJECTIVE_ARITY, how);
}

static ct_value export_training(job *j, const ct_export_options *how) {
    ct_task_options task = task_options(j);
    ct_tune_options options = tune_options(j);
    if (options.freeze) ct_freeze(j->model, options.freeze);
    return cti_tune_export(j->model, &task, &options, load_inputs(j, j->model), how);
}

static void export_model(job *j) {
    const char *folder = option_text(j, "out");
    ct_export_options how = CT_EXPORT_DEFAULTS;
    how.name = has_option(j, "name") ? option_text(j, "name") : default_name(j);
    how.max_iterations = option_count(j, "max-iterations", 0);
    ct_value files = has_option(j, "loss") ? export_training(j, &how)
                     : has_option(j, "of") ? export_gradient(j, &how)
                                           : export_inference(j, &how);
    if (ct_save_export(folder, files))
        print_line("Wrote %s.h and the rest to %s. Build the example with: cc -O2 %s/*.c -lm",
                   how.name, folder, folder);
}

static const option options[] = {
    {"out", OPTION_FOLDER, "DIR", "Where to write the files", .required = true},
    {"name", OPTION_TEXT, "NAME",
     .help = "What files and identifiers start with; by default the model's name"},
    INPUTS_OPTION(false),
    SIZE_OPTION,
    {"batch", OPTION_COUNT, "N", .help = "How many rows a call takes"},
    {"max-iterations", OPTION_COUNT, "N",
     .help = "The most steps of a loop whose length data sets"},
    {"output", OPTION_TEXT, "VALUE,...", "The values to give, or with --loss the one that predicts",
     .excludes = "of"},
    {"of", OPTION_TEXT, "VALUE,...", .help = "Export the gradient of these, as grad takes them"},
    WRT_OPTION,
    {.name = "jacobian",
     .help = "Export the Jacobian, in place of the gradient of the sum",
     .needs = "of"},
    LOSS_OPTION("Export a training step with this loss", .excludes = "of"),
    OPTIMIZER_OPTIONS(.needs = "loss"),
    {"steps", OPTION_COUNT, "N", "How many steps training takes; without it the rate is constant",
     .needs = "loss"},
    SCHEDULE_OPTION(.needs = "steps"),
    FREEZE_OPTION(.needs = "loss"),
    TRAINABLE_OPTION,
    FLOATS_OPTION,
    THREADS_OPTION,
    {0},
};

const command export_command = {
    .name = "export",
    .summary = "Write a model, its gradient or a training step as plain C",
    .description = "Writes a header, C99 source, the weights and an example. The code needs no\n"
                   "Cotan, no malloc and no threads. All shapes are fixed at export.",
    .example = "cotan export model.onnx --loss cross-entropy --batch 16 --out model-c",
    .run = export_model,
    .options = options,
};
