#include "gradient.h"
#include "task.h"

#include <cotan-private/models.h>

enum { PROFILE_RUNS = 10 };

/* A report, and what it is about. */
typedef struct subject {
    ct_function model;
    ct_value inputs;
    ct_report report;
} subject;

static ct_explain_options report_options(const job *j) {
    ct_explain_options options = CT_EXPLAIN_DEFAULTS;
    options.ir = has_option(j, "ir") || has_option(j, "html");
    options.profile_runs = has_option(j, "profile") ? PROFILE_RUNS : 0;
    return options;
}

static subject explain_forward(job *j, ct_function model, ct_value inputs) {
    ct_explain_options options = report_options(j);
    inputs = in_batches(j, model, cti_onnx_prepare(model, inputs));
    return (subject){model, inputs,
                     ct_explain(cti_onnx_compile(model, inputs), &inputs, 1, &options)};
}

static subject explain_gradient(job *j) {
    const gradient *g = set_up_gradient(j);
    if (needs_tape(g)) {
        tell("note: shapes depend on data, so the gradient comes from the tape and has no plan; "
             "this is the plan of the values");
        return explain_forward(j, g->model, g->inputs);
    }
    ct_explain_options options = report_options(j);
    return (subject){g->model, g->inputs,
                     ct_explain(ct_grad(g->objective, NULL), g->args, OBJECTIVE_ARITY, &options)};
}

static subject explain_training(job *j) {
    ct_explain_options how = report_options(j);
    ct_task_options task = task_options(j);
    ct_tune_options options = tune_options(j);
    ct_value inputs = task.data ? CT_NONE : cti_onnx_prepare(j->model, load_inputs(j, j->model));
    return (subject){j->model, inputs, cti_tune_explain(j->model, &task, &options, inputs, &how)};
}

static void print_as_json(job *j, const subject *s) {
    json_t *all = json_loads(ct_report_text(s->report, CT_REPORT_JSON), 0, NULL);
    if (!all) ct_fail(j->ct, CT_ERROR_INTERNAL, "the report is not JSON");
    if (s->inputs.context) json_object_set_new(all, "inputs", inputs_json(j, s->model, s->inputs));
    json_object_set_new(all, "eager", notes_json(s->model, ct_onnx_eager_at));
    print_json(j, all);
}

/* The library's text is already safe for a terminal. Beside a page, its IR would only bury the
 * rest. */
static void print_as_text(job *j, const subject *s) {
    const char *page = option_text(j, "html");
    const char *text = page ? "" : ct_report_text(s->report, CT_REPORT_TEXT);
    if (ct_failed(j->ct)) return;
    print_line("%s, for %s", j->path,
               s->inputs.context ? inputs_text(j, s->model, s->inputs) : option_text(j, "data"));
    if (ct_onnx_eager_at(s->model, 0)) {
        print_line("These nodes run eagerly, with all that follows from them, and the plan leaves "
                   "them out:");
        print_notes(j, s->model, ct_onnx_eager_at);
    }
    if (page)
        print_line("Wrote %s", page);
    else
        printf("\n%s", text);
}

static void explain(job *j) {
    subject s = has_option(j, "loss") ? explain_training(j)
                : has_option(j, "of") ? explain_gradient(j)
                                      : explain_forward(j, j->model, load_inputs(j, j->model));
    if (has_option(j, "html")) ct_save_report(option_text(j, "html"), s.report, CT_REPORT_HTML);
    if (has_option(j, "trace")) ct_save_report(option_text(j, "trace"), s.report, CT_REPORT_TRACE);
    (has_option(j, "json") ? print_as_json : print_as_text)(j, &s);
}

static const option options[] = {
    INPUTS_OPTION(false),
    SIZE_OPTION,
    {"batch", OPTION_COUNT, "N", .help = "How many rows a call takes"},
    {"of", OPTION_TEXT, "VALUE,...", .help = "Explain the gradient of these, as grad takes them"},
    WRT_OPTION,
    LOSS_OPTION("Explain the training step with this loss", .excludes = "of"),
    OPTIMIZER_OPTIONS(.needs = "loss"),
    PRECISION_OPTION(.needs = "loss"),
    OUTPUT_OPTION(.needs = "loss"),
    DATA_OPTION(.needs = "loss", .excludes = "inputs"),
    TARGET_OPTION(.needs = "data"),
    FREEZE_OPTION(.needs = "data"),
    LORA_OPTION(.needs = "data"),
    ROW_OPTIONS(.needs = "data"),
    JSON_OPTION,
    {"html", OPTION_WRITE, "FILE.html",
     .help = "Write a page with the graphs, in place of the text"},
    {"trace", OPTION_WRITE, "FILE.json", .help = "Write the times as a trace for Perfetto"},
    {.name = "ir", .help = "Include the program after each pass"},
    {.name = "profile", .help = "Run the plan 10 times, and time each kernel"},
    TRAINABLE_OPTION,
    FLOATS_OPTION,
    DEVICE_OPTION,
    THREADS_OPTION,
    {0},
};

const command explain_command = {
    .name = "explain",
    .summary = "Show what the compiler makes of a model",
    .description =
        "Compiles the model, and shows the rules that fired, the kernels, their memory,\n"
        "and the nodes that must run eagerly. Nothing runs without --profile.",
    .example = "cotan explain model.onnx --size batch=8,sequence=128 --html plan.html",
    .run = explain,
    .options = options,
};
