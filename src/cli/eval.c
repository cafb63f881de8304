#include "task.h"

#include <math.h>

static json_t *figures_json(ct_value x) {
    if (ct_kind_of(x) != CT_KIND_DICT)
        return ct_dtype_of(x) == CT_I64 ? json_integer((json_int_t)ct_item(x))
                                        : json_figure(ct_item(x));
    json_t *all = json_object();
    for (size_t i = 0; i < ct_length(x); i++)
        json_object_set_new(all, ct_dict_key(x, i), figures_json(ct_at(x, i)));
    return all;
}

static double figure(json_t *all, const char *name) {
    json_t *value = json_object_get(all, name);
    return json_is_number(value) ? json_number_value(value) : NAN;
}

static void print_recall(json_t *all) {
    const char *name;
    json_t *recall;
    putchar('\n');
    print_line(" recall     rows  class");
    json_object_foreach(json_object_get(all, "recall"), name, recall)
        print_line("%6.1f%% %8.0f  %s", 100 * json_number_value(recall),
                   figure(json_object_get(all, "counts"), name), name);
}

static void print_figures(json_t *all) {
    print_line("rows        %.0f", figure(all, "rows"));
    print_line("loss        %.5g", figure(all, "loss"));
    if (json_object_get(all, "perplexity"))
        print_line("perplexity  %.5g", figure(all, "perplexity"));
    if (json_object_get(all, "rmse")) {
        print_line("RMSE        %.5g, where always guessing the mean gives %.5g",
                   figure(all, "rmse"), figure(all, "baseline_rmse"));
        print_line("MAE         %.5g", figure(all, "mae"));
    } else {
        print_line("accuracy    %.2f%%, where the majority baseline is %.2f%%",
                   100 * figure(all, "accuracy"), 100 * figure(all, "majority_baseline"));
    }
    if (json_object_get(all, "recall")) print_recall(all);
}

static void eval(job *j) {
    ct_task_options task = task_options(j);
    ct_value figures = ct_score(j->model, &task);
    if (ct_failed(j->ct)) return;
    json_t *all = figures_json(figures);
    if (has_option(j, "json"))
        print_json(j, json_incref(all));
    else
        print_figures(all);
    json_decref(all);
}

static const option options[] = {
    DATA_OPTION(.required = true),
    TARGET_OPTION(ALWAYS),
    LOSS_OPTION("The loss; by default the one that the model was tuned with", ALWAYS),
    BATCH_OPTION,
    OUTPUT_OPTION(ALWAYS),
    ROW_OPTIONS(ALWAYS),
    JSON_OPTION,
    FLOATS_OPTION,
    DEVICE_OPTION,
    THREADS_OPTION,
    {0},
};

const command eval_command = {
    .name = "eval",
    .summary = "Measure a model on labelled data",
    .description =
        "Prints the loss, and for classes the accuracy and each one's recall, beside what\n"
        "guessing would give. A model from train knows its target and its loss.",
    .example = "cotan eval tuned.onnx --data test.csv",
    .run = eval,
    .options = options,
};
