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

ct_tune_options tune_options(const job *j) {
    ct_tune_options o = CT_TUNE_DEFAULTS;
    o.optimizer = option_text(j, "optimizer");
    o.learning_rate = option_number(j, "lr", -1);
    o.momentum = option_number(j, "momentum", 0);
    o.weight_decay = option_number(j, "weight-decay", -1);
    o.schedule = option_text(j, "schedule");
    o.warmup = option_count(j, "warmup", -1);
    o.max_norm = option_number(j, "clip", -1);
    o.accumulate = option_count(j, "accumulate", 0);
    o.epochs = option_count(j, "epochs", 0);
    o.steps = option_count(j, "steps", 0);
    o.seed = (uint64_t)option_count(j, "seed", 0);
    o.shuffle = !has_option(j, "no-shuffle");
    o.random_crops = has_option(j, "random-crops");
    o.random_flips = has_option(j, "random-flips");
    o.head = CT_HEAD_NEW + option_choice(j, "head");
    o.freeze = option_text(j, "freeze");
    o.lora_rank = option_count(j, "lora", 0);
    o.lora_alpha = option_number(j, "lora-alpha", 0);
    o.lora_targets = option_text(j, "lora-targets");
    o.lora_out = option_text(j, "lora-out");
    o.validation = option_text(j, "validation");
    o.validation_share = option_number(j, "validation-split", 0);
    o.keep_best = has_option(j, "keep-best");
    o.checkpoint = option_text(j, "checkpoint");
    o.checkpoint_every = option_count(j, "checkpoint-every", 0);
    o.resume = has_option(j, "resume");
    o.report = option_text(j, "html");
    if (has_option(j, "precision")) o.precision = option_choice(j, "precision");
    o.mesh = j->mesh;
    o.search = option_choice(j, "parallel") == 1;
    o.memory_limit = option_bytes(j, "memory-limit");
    o.strategy = option_text(j, "strategy");
    return o;
}
