#include "inspect.h"

#include "print.h"

static void list_values(const job *j) {
    const char *name;
    for (size_t i = 0; (name = ct_onnx_value_name_at(j->model, i)); i++) print_line("%s", name);
}

static void inspect(job *j) {
    if (has_option(j, "values")) {
        list_values(j);
        return;
    }
    training_memory memory = plan_training(j);
    if (ct_failed(j->ct)) return;
    if (has_option(j, "json"))
        print_json(j, inspection_json(j, &memory));
    else
        print_inspection(j, &memory);
}

static const option options[] = {
    JSON_OPTION,
    {.name = "all", .help = "List each weight that is not trainable"},
    {.name = "values",
     .help = "Only list the names of all values, inner ones too",
     .excludes = "json"},
    INPUTS_OPTION(false),
    SIZE_OPTION,
    TRAINABLE_OPTION,
    FLOATS_OPTION,
    DEVICE_OPTION,
    THREADS_OPTION,
    {0},
};

const command inspect_command = {
    .name = "inspect",
    .summary = "List a model's inputs, outputs and weights, and what training takes",
    .description =
        "Lists the inputs and outputs, the trainable weights, why the others are not, all\n"
        "unsupported operators, and the memory that training will take.",
    .example = "cotan inspect model.onnx --size batch=8,sequence=128",
    .run = inspect,
    .options = options,
};
