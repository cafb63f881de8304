#include "steps.h"

#include "clock.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { CHECK_STEPS = 10 };

const workload *find_workload(const char *name) {
    for (const workload *w = workloads; w->name; w++)
        if (strcmp(w->name, name) == 0) return w;
    return NULL;
}

double take_step(ct_function trainer, const model *m) {
    ct_scope scope = ct_scope_open(trainer.context);
    double loss = ct_item(ct_call(trainer, m->batch, BATCH_TENSORS));
    ct_scope_close(scope);
    return loss;
}

double time_step(ct_function trainer, const model *m) {
    double start = now();
    take_step(trainer, m);
    return now() - start;
}

/* Not getrusage, whose peak outlives exec and so may be the parent's. */
double peak_megabytes(void) {
    FILE *status = fopen("/proc/self/status", "r");
    if (!status) return 0;
    double kilobytes = 0;
    for (char line[256]; fgets(line, sizeof line, status);)
        if (strncmp(line, "VmHWM:", 6) == 0) kilobytes = strtod(line + 6, NULL);
    fclose(status);
    return kilobytes / 1024;
}

static int ascending(const void *a, const void *b) {
    float x = *(const float *)a, y = *(const float *)b;
    return (x > y) - (x < y);
}

double median(float *times, size_t count) {
    qsort(times, count, sizeof times[0], ascending);
    return times[count / 2];
}

/* The next tensor in the file, which has the type and shape of `like`. */
static ct_tensor read_tensor(ct_context *ct, FILE *file, const char *path, ct_tensor like) {
    size_t count = (size_t)ct_count(like), size = ct_dtype_size(ct_dtype_of(like));
    void *data = ct_alloc(ct, count, size);
    if (data && fread(data, size, count, file) < count)
        ct_fail(ct, CT_ERROR_FILE, "%s: too short for this model and its batch", path);
    ct_tensor tensor = ct_tensor_new(ct, ct_dtype_of(like), ct_shape(like), data);
    ct_free(ct, data);
    return tensor;
}

static void read_parameters(ct_context *ct, FILE *file, const char *path, ct_value tree) {
    if (ct_kind_of(tree) != CT_KIND_TUPLE) {
        if (ct_is_trainable(tree)) ct_assign(tree, read_tensor(ct, file, path, tree));
        return;
    }
    for (size_t i = 0; i < ct_length(tree); i++) read_parameters(ct, file, path, ct_at(tree, i));
}

static void read_model(ct_context *ct, const char *path, model *m) {
    FILE *file = fopen(path, "rb");
    if (!file) {
        ct_fail(ct, CT_ERROR_FILE, "%s: cannot open it", path);
        return;
    }
    read_parameters(ct, file, path, m->variables);
    for (int i = 0; i < BATCH_TENSORS; i++) m->batch[i] = read_tensor(ct, file, path, m->batch[i]);
    if (fgetc(file) != EOF)
        ct_fail(ct, CT_ERROR_FILE, "%s: too long for this model and its batch", path);
    fclose(file);
}

void replay(ct_function trainer, model *m, const char *path, FILE *out) {
    ct_context *ct = trainer.context;
    double losses[CHECK_STEPS];
    read_model(ct, path, m);
    for (int i = 0; i < CHECK_STEPS; i++) {
        losses[i] = take_step(trainer, m);
        if (!isfinite(losses[i]))
            ct_fail(ct, CT_ERROR_ARGUMENT, "the loss of step %d is %g", i + 1, losses[i]);
    }
    if (!ct_failed(ct) && out) print_losses(out, losses, CHECK_STEPS);
}

void print_losses(FILE *out, const double *losses, int count) {
    fputs("{\"losses\": [", out);
    for (int i = 0; i < count; i++) fprintf(out, "%s%.9g", i ? ", " : "", losses[i]);
    fputs("]}\n", out);
}

void print_profile(ct_function trainer, const model *m, int64_t runs) {
    ct_explain_options options = CT_EXPLAIN_DEFAULTS;
    options.ir = false;
    options.profile_runs = runs;
    ct_report report = ct_explain(trainer, m->batch, BATCH_TENSORS, &options);
    fputs(ct_report_text(report, CT_REPORT_TEXT), stdout);
}

bool parse_positive(const char *text, double *value) {
    char *end;
    *value = strtod(text, &end);
    return *end == '\0' && *value > 0 && isfinite(*value);
}

bool parse_count(const char *text, int64_t *value) {
    char *end;
    *value = strtoll(text, &end, 10);
    return *end == '\0' && *value > 0 && *value <= INT32_MAX;
}
