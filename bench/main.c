/* Times a workload's training step, or replays it from given weights. Prints one line of JSON. */
#include "clock.h"
#include "steps.h"

#include <stdio.h>
#include <string.h>

static const char usage[] =
    "usage: cotan-bench NAME [--seconds S] [--learning-rate R] [--steps N]\n"
    "                        [--device NAME] [--precision full|bf16|tf32]\n"
    "                        [--check FILE | --profile RUNS | --export DIR]\n"
    "       cotan-bench --list\n\n"
    "Times the training step for S seconds (3). --steps sets the length of the model's loop.\n"
    "With --check, it reads the parameters and then the batch from FILE, as bare elements,\n"
    "and prints the losses of ten steps instead. With --profile, it prints each kernel's time.\n"
    "With --export, it writes the step as C into a folder that exists.\n";

typedef struct settings {
    const workload *workload;
    double seconds, learning_rate;
    int64_t steps; /* 0 means the workload's own. */
    int64_t profile_runs;
    ct_precision precision;
    const char *device, *check_path, *export_folder;
} settings;

/* ---- Timing ---- */

static ct_value train(const ct_value *batch, void *trainer) {
    ct_tensor tensors[] = {ct_at(*batch, 0), ct_at(*batch, 1)};
    ct_call(*(ct_function *)trainer, tensors, BATCH_TENSORS);
    return CT_NONE;
}

static ct_value skip(const ct_value *batch, void *user) {
    (void)batch;
    (void)user;
    return CT_NONE;
}

static ct_value train_if(const ct_value *args, void *trainer) {
    ct_context *ct = args[0].context;
    return ct_if(args[0], ct_function_new(ct, 1, train, trainer, NULL),
                 ct_function_new(ct, 1, skip, NULL, NULL), args[1]);
}

/* A long step's noise would swamp the difference between the first step and the others. So this
 * puts the step in a branch, which is compiled but not taken. */
static double time_compilation(ct_context *ct, ct_function trainer, const model *m) {
    ct_value args[] = {ct_scalar(ct, CT_BOOL, false), ct_tuple(ct, m->batch, BATCH_TENSORS)};
    ct_clear_caches(ct);
    double start = now();
    ct_call(ct_jit(ct_function_new(ct, 2, train_if, &trainer, NULL)), args, 2);
    return now() - start;
}

static void measure(ct_context *ct, ct_function trainer, const model *m, const settings *s) {
    static float times[MAX_STEPS];
    double first = time_step(trainer, m), total = 0;
    size_t count = 0;
    take_step(trainer, m);
    while ((total < s->seconds || count < MIN_STEPS) && count < MAX_STEPS && !ct_failed(ct))
        total += times[count++] = (float)time_step(trainer, m);
    double peak = peak_megabytes();
    double compilation = time_compilation(ct, trainer, m);
    if (ct_failed(ct)) return;

    printf("{\"workload\": \"%s\", \"version\": \"%s (%s)\", \"first_s\": %.5f, "
           "\"compile_s\": %.5f, \"step_ms\": %.5f, \"peak_mb\": %.1f}\n",
           s->workload->name, ct_version(), ct_device_name(ct), first, compilation,
           1e3 * median(times, count), peak);
}

/* ---- Export ---- */

/* Not ct_save_export, since the benchmark must build without libcotan-io. */
static void export_step(ct_function trainer, const model *m, const char *folder) {
    ct_context *ct = trainer.context;
    ct_value files = ct_export(trainer, m->batch, BATCH_TENSORS, NULL);
    for (size_t i = 0; i < ct_length(files); i++) {
        char path[4096];
        snprintf(path, sizeof path, "%s/%s", folder, ct_dict_key(files, i));
        size_t size = (size_t)ct_count(ct_at(files, i));
        void *bytes = ct_alloc(ct, size, 1);
        FILE *file = ct_copy_to(ct_at(files, i), bytes, size) ? fopen(path, "wb") : NULL;
        bool written = file && fwrite(bytes, 1, size, file) == size;
        if ((file && fclose(file) != 0) || !written)
            ct_fail(ct, CT_ERROR_FILE, "cannot write %s", path);
        ct_free(ct, bytes);
    }
}

/* ---- The command ---- */

static bool parse_precision(const char *text, ct_precision *value) {
    static const char *const names[] = {"full", "bf16", "tf32"};
    for (*value = CT_PRECISION_FULL; *value <= CT_PRECISION_TF32; ++*value)
        if (strcmp(text, names[*value]) == 0) return true;
    return false;
}

static bool parse_option(const char *name, const char *value, settings *s) {
    if (!value) return false;
    if (strcmp(name, "--seconds") == 0) return parse_positive(value, &s->seconds);
    if (strcmp(name, "--learning-rate") == 0) return parse_positive(value, &s->learning_rate);
    if (strcmp(name, "--steps") == 0) return parse_count(value, &s->steps);
    if (strcmp(name, "--profile") == 0) return parse_count(value, &s->profile_runs);
    if (strcmp(name, "--precision") == 0) return parse_precision(value, &s->precision);
    if (strcmp(name, "--device") == 0) return (s->device = value);
    if (strcmp(name, "--export") == 0) return (s->export_folder = value);
    s->check_path = value;
    return strcmp(name, "--check") == 0;
}

static bool parse_arguments(int argc, char **argv, settings *s) {
    if (argc < 2 || argv[1][0] == '-') return false;
    for (int i = 2; i < argc; i += 2)
        if (!parse_option(argv[i], argv[i + 1], s)) return false;
    s->workload = find_workload(argv[1]);
    if (s->workload) return true;
    fprintf(stderr, "cotan-bench: there is no workload \"%s\"; --list names them\n", argv[1]);
    return false;
}

static model build(ct_context *ct, const settings *s) {
    const workload *w = s->workload;
    ct_tensor key = ct_key(ct, 0);
    if (s->steps && w->build_with_steps) return w->build_with_steps(key, s->steps);
    if (s->steps) ct_fail(ct, CT_ERROR_ARGUMENT, "%s has no loop for --steps to set", w->name);
    return w->build(key);
}

static int run(const settings *s) {
    ct_context_options context = CT_CONTEXT_DEFAULTS;
    context.device = s->device;
    ct_context *ct = ct_context_new(&context);
    model m = build(ct, s);
    ct_adamw_options adamw = CT_ADAMW_DEFAULTS;
    adamw.learning_rate = s->learning_rate;
    ct_trainer_options options = CT_TRAINER_DEFAULTS;
    options.precision = s->precision;
    ct_function trainer = ct_trainer(m.loss, ct_adamw(ct, &adamw), &options);
    if (s->check_path)
        replay(trainer, &m, s->check_path, stdout);
    else if (s->profile_runs)
        print_profile(trainer, &m, s->profile_runs);
    else if (s->export_folder)
        export_step(trainer, &m, s->export_folder);
    else
        measure(ct, trainer, &m, s);

    bool failed = ct_failed(ct);
    if (failed) fprintf(stderr, "cotan-bench: %s\n", ct_error_message(ct));
    ct_context_free(ct);
    return failed;
}

int main(int argc, char **argv) {
    if (argc == 2 && strcmp(argv[1], "--list") == 0) {
        for (const workload *w = workloads; w->name; w++) puts(w->name);
        return 0;
    }
    settings s = {.seconds = 3, .learning_rate = 1e-5};
    if (parse_arguments(argc, argv, &s)) return run(&s);
    fputs(usage, stderr);
    return 2;
}
