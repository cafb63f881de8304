/* What a run has seen, in a bounded size. */
#include "tune/run.h"

#include <math.h>

enum { MOST_POINTS = 1024 };

static bool check(const run *r, bool ok) {
    if (!ok) ct_fail(r->setup.ct, CT_ERROR_MEMORY, "out of memory for the run's history");
    return ok;
}

/* All that a resumed run must share with the first. Its length may differ. */
static json_t *settings_of(const run *r) {
    const ct_tune_options *o = &r->settings.o;
    char seed[24], data[24];
    snprintf(seed, sizeof seed, "%llu", (unsigned long long)o->seed);
    snprintf(data, sizeof data, "%016llx", (unsigned long long)r->setup.source->fingerprint);
    return json_pack("{sO ss sf sf sf ss sf sI sI ss sb sb sb sb sI sI ss sI}", "loss",
                     json_object_get(r->setup.task.recipe, "loss"), "optimizer", o->optimizer, "lr",
                     o->learning_rate, "momentum", o->momentum, "weight-decay", o->weight_decay,
                     "schedule", o->schedule, "clip", o->max_norm, "batch",
                     (json_int_t)r->settings.batch, "accumulate", (json_int_t)o->accumulate, "seed",
                     seed, "shuffle", o->shuffle, "random-crops", o->random_crops, "random-flips",
                     o->random_flips, "keep-best", o->keep_best, "lora", (json_int_t)o->lora_rank,
                     "rows", (json_int_t)r->training.count, "data", data, "nodes",
                     (json_int_t)ct_onnx_about(r->setup.task.model)->node_count);
}

bool history_open(run *r) {
    if (ct_failed(r->setup.ct)) return false;
    r->history =
        json_pack("{so si s[] s[]}", "settings", settings_of(r), "stride", 1, "loss", "validation");
    return check(r, r->history);
}

static double number_at(json_t *list, size_t index) {
    return json_number_value(json_array_get(list, index));
}

/* Each point is the mean loss of `stride` steps. When there are too many, they merge in pairs. */
bool record_loss(run *r, double loss) {
    json_t *points = json_object_get(r->history, "loss"),
           *width = json_object_get(r->history, "stride");
    int64_t stride = json_integer_value(width), earlier = (r->step - 1) % stride;
    if (!earlier && json_array_size(points) == MOST_POINTS) {
        for (size_t i = 0; i < MOST_POINTS / 2; i++)
            json_real_set(json_array_get(points, i),
                          number_at(points, 2 * i) / 2 + number_at(points, 2 * i + 1) / 2);
        for (size_t i = MOST_POINTS; i-- > MOST_POINTS / 2;) json_array_remove(points, i);
        json_integer_set(width, 2 * stride);
    }
    if (!earlier) return check(r, json_array_append_new(points, json_real(loss)) == 0);
    json_t *last = json_array_get(points, json_array_size(points) - 1);
    double mean = json_real_value(last);
    json_real_set(last, mean + (loss - mean) / (double)(earlier + 1));
    return true;
}

/* The higher accuracy wins, and then the lower loss. */
bool record_validation(run *r, double loss, double accuracy) {
    if (!isfinite(loss)) return false;
    json_t *points = json_object_get(r->history, "validation"),
           *best = json_object_get(r->history, "best");
    bool better = !best || accuracy > number_at(best, 2) ||
                  (!(accuracy < number_at(best, 2)) && loss < number_at(best, 1));
    json_t *point = json_pack("[Ifo]", (json_int_t)r->step, loss,
                              isnan(accuracy) ? json_null() : json_real(accuracy));
    if (json_array_size(points) == MOST_POINTS)
        for (size_t i = MOST_POINTS; i; i -= 2) json_array_remove(points, i - 2);
    return check(r, json_array_append_new(points, point) == 0) && better &&
           check(r, json_object_set(r->history, "best", point) == 0);
}
