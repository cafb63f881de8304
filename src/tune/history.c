/* What a run has seen, in a bounded size. */
#include "tune/run.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum { MOST_POINTS = 1024 };

static bool check(const run *r, bool ok) {
    if (!ok) ct_fail(r->setup.ct, CT_ERROR_MEMORY, "out of memory for the run's history");
    return ok;
}

/* A resumed run must share its settings and its marks with the first. Its length may differ. */
static json_t *settings_of(const run *r) {
    const ct_tune_options *o = &r->settings.o;
    char seed[24];
    snprintf(seed, sizeof seed, "%" PRIu64, o->seed);
    return json_pack("{sO ss sf sf sf ss sf sI sI ss sb sb sb sb sI sI}", "loss",
                     json_object_get(r->setup.task.recipe, "loss"), "optimizer", o->optimizer, "lr",
                     o->learning_rate, "momentum", o->momentum, "weight-decay", o->weight_decay,
                     "schedule", o->schedule, "clip", o->max_norm, "batch",
                     (json_int_t)r->settings.batch, "accumulate", (json_int_t)o->accumulate, "seed",
                     seed, "shuffle", o->shuffle, "random-crops", o->random_crops, "random-flips",
                     o->random_flips, "keep-best", o->keep_best, "lora", (json_int_t)o->lora_rank,
                     "rows", (json_int_t)r->training.count);
}

static int add_to_hash(const char *bytes, size_t length, void *user) {
    uint64_t *hash = user;
    for (size_t i = 0; i < length; i++) *hash = mix_seed(*hash, (unsigned char)bytes[i]);
    return 0;
}

static uint64_t hash_of_trained(const setup *s) {
    ct_value variables = ct_variables(s->learner.forward);
    uint64_t hash = 0;
    for (size_t i = 0; i < ct_length(variables); i++) {
        ct_variable v = ct_at(variables, i);
        if (!ct_is_trainable(v)) continue;
        add_to_hash(ct_variable_name(v), strlen(ct_variable_name(v)) + 1, &hash);
    }
    return hash;
}

/* What is only compared, and never shown: mostly hashes, with one for each part of the recipe. */
static json_t *marks_of(const run *r) {
    const setup *s = &r->setup;
    const source *other = r->validation_source;
    const ct_onnx_info *about = ct_onnx_info_of(s->task.model);
    if (!about) return NULL;
    json_t *marks =
        json_pack("{sI sI sI sI sI sf}", "model", (json_int_t)about->node_count, "data",
                  (json_int_t)s->source->fingerprint, "validation data",
                  (json_int_t)(other ? other->fingerprint : 0), "choice of weights to train",
                  (json_int_t)hash_of_trained(s), "warmup", (json_int_t)r->settings.given_warmup,
                  "lora-alpha", r->settings.o.lora_alpha);
    const char *key;
    json_t *part;
    json_object_foreach(s->task.recipe, key, part) {
        if (strcmp(key, "version") == 0) continue; /* A later release may resume the run. */
        char name[64];
        snprintf(name, sizeof name, "choice of %s", key);
        uint64_t hash = 0;
        check(r, json_dump_callback(part, add_to_hash, &hash, JSON_ENCODE_ANY) == 0 &&
                     json_object_set_new(marks, name, json_integer((json_int_t)hash)) == 0);
    }
    return marks;
}

bool history_open(run *r) {
    if (ct_failed(r->setup.ct)) return false;
    r->history = json_pack("{so so si s[] s[]}", "settings", settings_of(r), "marks", marks_of(r),
                           "stride", 1, "loss", "validation");
    return check(r, r->history) && !ct_failed(r->setup.ct);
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
