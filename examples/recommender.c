/* Trains a recommender whose embedding table is far larger than memory. It learns whether a user
 * will like an item, from a bag of the items that they have seen. `recommender --help` lists the
 * options. */
#include <cotan/cache.h>
#include <cotan/cotan.h>
#include <cotan/io.h>

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

enum { BATCH = 512, BAG = 15, HIDDEN = 32, REPORTS = 10 };

static const char usage[] =
    "usage: recommender [OPTION VALUE]...\n"
    "  --rows N           of the table (100000000)\n"
    "  --width N          floats in a row (32)\n"
    "  --cache N          rows in memory, or 0 for no cache (250000)\n"
    "  --file PATH        for the other rows, or \"none\" for host memory (a temporary file)\n"
    "  --optimizer NAME   adam or adagrad (adam)\n"
    "  --steps N          (4000)\n"
    "  --seed N           (0)\n"
    "  --checkpoint PATH  saves there, and resumes from there\n"
    "  --save-every N     steps (1000)\n";

typedef struct settings {
    int64_t rows, width, cache, steps, seed, save_every;
    const char *file, *optimizer, *checkpoint;
    bool is_temporary; /* The file. */
} settings;

typedef struct model {
    ct_variable items;
    ct_function head;
} model;

/* (ids, labels). Each row of ids is an item and then a bag. Nothing here knows of the cache. */
static ct_value loss(const ct_value *batch, void *user) {
    const model *m = user;
    ct_bag_options mean = CT_BAG_DEFAULTS;
    mean.pooling = CT_BAG_MEAN;
    ct_tensor features[] = {
        ct_lookup(m->items, ct_reshape(ct_slice(batch[0], 1, 0, 1), CT_DIMS(BATCH))),
        ct_lookup_bags(m->items, ct_slice(batch[0], 1, 1, 1 + BAG), &mean),
    };
    return ct_binary_cross_entropy(ct_call1(m->head, ct_concat(features, 2, 1)), batch[1], NULL);
}

static model new_model(const settings *s, ct_tensor key) {
    ct_context *ct = key.context;
    ct_function head[] = {
        ct_linear_layer("hidden", ct_key_split(key, 1), 2 * s->width, HIDDEN, NULL),
        ct_activation_layer(ct, ct_relu),
        ct_linear_layer("out", ct_key_split(key, 2), HIDDEN, 1, NULL),
    };
    ct_variable items = ct_parameter_init("items", ct_key_split(key, 0), CT_F32,
                                          CT_DIMS(s->rows, s->width), ct_init_normal(ct, 0.01));
    ct_cache_options options = CT_CACHE_DEFAULTS;
    options.file = strcmp(s->file, "none") ? s->file : NULL;
    if (s->cache) ct_cache_rows(items, s->cache, &options);
    return (model){items, ct_sequential(ct, head, 3)};
}

static ct_function new_optimizer(ct_context *ct, const char *name) {
    ct_adam_options adam = CT_ADAM_DEFAULTS;
    ct_adagrad_options adagrad = CT_ADAGRAD_DEFAULTS;
    adam.learning_rate = 3e-3;
    adagrad.learning_rate = 3e-2;
    if (strcmp(name, "adam") == 0) return ct_adam(ct, &adam);
    if (strcmp(name, "adagrad") == 0) return ct_adagrad(ct, &adagrad);
    return ct_fail(ct, CT_ERROR_ARGUMENT, "--optimizer is adam or adagrad, not \"%s\"", name);
}

/* key -> (ids, labels). The item of rank r is drawn in proportion to r^-1.1, and a large prime
 * scatters the ranks over the table. A label says whether the items' hidden appeal adds up to more
 * than 0, with the first counting thrice. */
static ct_value draw_batch(const ct_value *key, void *user) {
    const double tail = -0.1, prime = 1000003, rows = (double)((const settings *)user)->rows;
    ct_tensor u = ct_random_uniform(*key, CT_F64, CT_DIMS(BATCH, 1 + BAG));
    ct_tensor share = ct_sub(ct_scalar_like(u, 1), ct_scale(u, 1 - pow(rows + 1, tail)));
    ct_tensor ranks = ct_cast(ct_pow(share, ct_scalar_like(u, 1 / tail)), CT_I64);
    ct_tensor ids =
        ct_mod(ct_mul(ranks, ct_scalar_like(ranks, prime)), ct_scalar_like(ranks, rows));

    ct_tensor appeal = ct_sin(ct_scale(ct_cast(ranks, CT_F64), 2.4));
    ct_tensor sum =
        ct_add(ct_sum(appeal, CT_DIMS(1), true), ct_scale(ct_slice(appeal, 1, 0, 1), 2));
    return ct_pair(ids, ct_cast(ct_greater(sum, ct_scalar_like(sum, 0)), CT_F32));
}

/* A batch follows from its number, so `done` is all that a checkpoint needs of the data. */
typedef struct run {
    model model;
    ct_function step, draw;
    ct_tensor data_key;
    ct_variable done;
} run;

static ct_value batch_at(const run *r, int64_t number) {
    return ct_call1(r->draw, ct_key_split(r->data_key, number));
}

static void resume(const run *r, const char *checkpoint) {
    ct_value batch = batch_at(r, 0);
    ct_compile(r->step, (ct_value[]){ct_at(batch, 0), ct_at(batch, 1)}, 2);
    if (checkpoint && access(checkpoint, F_OK) == 0 &&
        ct_load_checkpoint(checkpoint, ct_pair(r->step, r->done), NULL))
        printf("resuming after step %.0f\n", ct_item(r->done));
}

static double now(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return (double)t.tv_sec + (double)t.tv_nsec * 1e-9;
}

static void train(const run *r, const settings *s) {
    ct_context *ct = r->step.context;
    int64_t first = ct_failed(ct) ? s->steps : (int64_t)ct_item(r->done);
    ct_value batch = batch_at(r, first);
    double start = now();
    for (int64_t done = first + 1; done <= s->steps && !ct_failed(ct); done++) {
        ct_scope scope = ct_scope_open(ct);
        ct_value next = batch_at(r, done);
        if (s->cache) ct_prefetch_rows(r->model.items, ct_at(next, 0));
        double nats = ct_item(ct_call(r->step, (ct_value[]){ct_at(batch, 0), ct_at(batch, 1)}, 2));
        /* The first step makes the file anew, with room for the optimizer's state. With no name, it
         * goes even if the run is killed. */
        if (done == 1 && s->is_temporary) remove(s->file);
        ct_assign(r->done, ct_scalar(ct, CT_I64, (double)done));
        if (s->checkpoint && (done % s->save_every == 0 || done == s->steps))
            ct_save_checkpoint(s->checkpoint, ct_pair(r->step, r->done));
        ct_drop(batch);
        batch = ct_scope_return(scope, next);

        if (ct_failed(ct) || (done > 1 && done * REPORTS % s->steps >= REPORTS)) continue;
        printf("step %" PRId64 ": loss %.7f, %.0f steps/s\n", done, nats,
               (double)(done - first) / (now() - start));
        fflush(stdout);
    }
}

static void report(ct_variable items, const settings *s) {
    ct_cache_info info = CT_CACHE_INFO_DEFAULTS;
    if (s->cache && ct_cache_info_of(items, &info))
        printf("%" PRId64 " hits, %" PRId64 " misses, %" PRId64 " rows prefetched, %" PRId64
               " changed\n%.1f MB read and %.1f MB written, with a cache of %.1f MB\n",
               info.hits, info.misses, info.prefetched, info.changed_rows,
               (double)info.bytes_read / 1e6, (double)info.bytes_written / 1e6,
               (double)info.cache_bytes / 1e6);
    struct rusage used;
    if (!ct_failed(items.context) && getrusage(RUSAGE_SELF, &used) == 0)
        printf("peak resident memory %.0f MB, for a table of %.0f MB\n",
               (double)used.ru_maxrss * 1024 / 1e6, (double)ct_count(items) * sizeof(float) / 1e6);
}

static bool read_option(settings *s, const char *name, const char *value) {
    const struct {
        const char *name, **text;
        int64_t *number, least;
    } options[] = {
        {"--rows", NULL, &s->rows, 1},
        {"--width", NULL, &s->width, 1},
        {"--cache", NULL, &s->cache, 0},
        {"--steps", NULL, &s->steps, 1},
        {"--seed", NULL, &s->seed, 0},
        {"--save-every", NULL, &s->save_every, 1},
        {"--file", .text = &s->file},
        {"--optimizer", .text = &s->optimizer},
        {"--checkpoint", .text = &s->checkpoint},
    };
    for (size_t i = 0; value && i < sizeof options / sizeof *options; i++) {
        if (strcmp(name, options[i].name) != 0) continue;
        if (options[i].text) return *(*options[i].text = value);
        char *rest;
        int64_t number = *options[i].number = strtoll(value, &rest, 10);
        return *value && !*rest && number >= options[i].least && number <= INT64_C(1) << 42;
    }
    return false;
}

/* A run that resumes takes over the file that a killed one left beside its checkpoint. /tmp would
 * not do for the others, because it is often held in memory. */
static const char *default_file(const settings *s) {
    static char path[4096];
    const char *folder = getenv("TMPDIR");
    if (s->checkpoint)
        snprintf(path, sizeof path, "%s.rows", s->checkpoint);
    else
        snprintf(path, sizeof path, "%s/recommender-%ld.rows",
                 folder && *folder ? folder : "/var/tmp", (long)getpid());
    return path;
}

int main(int argc, char **argv) {
    settings s = {.rows = 100000000,
                  .width = 32,
                  .cache = 250000,
                  .steps = 4000,
                  .save_every = 1000,
                  .optimizer = "adam"};
    for (int i = 1; i < argc; i += 2) {
        if (read_option(&s, argv[i], argv[i + 1])) continue;
        fputs(usage, stderr);
        return 2;
    }
    s.is_temporary = !s.file && !s.checkpoint;
    if (!s.file) s.file = default_file(&s);

    ct_context *ct = ct_context_new(NULL);
    ct_tensor key = ct_key(ct, (uint64_t)s.seed);
    run r = {.model = new_model(&s, ct_key_split(key, 0)),
             .draw = ct_jit(ct_function_new(ct, 1, draw_batch, &s, NULL)),
             .data_key = ct_key_split(key, 1),
             .done = ct_variable_new("steps done", ct_scalar(ct, CT_I64, 0))};
    r.step = ct_trainer(ct_function_new(ct, 2, loss, &r.model, NULL),
                        new_optimizer(ct, s.optimizer), NULL);
    resume(&r, s.checkpoint);
    train(&r, &s);
    report(r.model.items, &s);

    bool failed = ct_failed(ct);
    if (failed) fprintf(stderr, "%s\n", ct_error_message(ct));
    ct_context_free(ct);
    return failed;
}
