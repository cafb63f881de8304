#include "task.h"

static void print_note(const char *text, void *user) {
    (void)user;
    tell("%s", text);
}

static const double *triple(job *j, const char *name) {
    if (!has_option(j, name)) return NULL;
    double *values = job_alloc(j, 3, sizeof *values);
    if (read_numbers(option_text(j, name), ',', values, 3) == 1) values[1] = values[2] = values[0];
    return values;
}

ct_task_options task_options(job *j) {
    ct_task_options o = CT_TASK_DEFAULTS;
    o.data = option_text(j, "data");
    o.target = option_text(j, "target");
    o.loss = CT_LOSS_CROSS_ENTROPY + option_choice(j, "loss");
    o.output = option_text(j, "output");
    o.batch = option_count(j, "batch", 0);
    o.text = option_text(j, "text");
    o.text_pair = option_text(j, "text-pair");
    o.tokenizer = option_text(j, "tokenizer");
    o.max_length = option_count(j, "max-length", 0);
    o.ignore = option_text(j, "ignore");
    o.skip_bad_rows = has_option(j, "skip-bad-rows");
    double size[2];
    int given =
        has_option(j, "image-size") ? read_numbers(option_text(j, "image-size"), 'x', size, 2) : 0;
    o.image_height = given ? (int64_t)size[0] : 0;
    o.image_width = given ? (int64_t)size[given - 1] : 0;
    o.mean = triple(j, "mean");
    o.deviation = triple(j, "std");
    o.note = print_note;
    return o;
}
