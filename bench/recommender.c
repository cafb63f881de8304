/* Times the step of a recommender with one large table, cached or not. Prints one line of JSON.
 * peers/torch_recommender.py has the same model. */
#include "clock.h"
#include "parts.h"
#include "steps.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const char usage[] =
    "usage: cotan-bench-recommender [--rows N] [--cache PERCENT] [--seconds S]\n"
    "                               [--check] [--write FILE] [--profile RUNS]\n\n"
    "Takes one step on each batch, and then times the steps for S seconds (3). With --check, it\n"
    "prints the losses of the first steps instead, and with --profile each kernel's time. --write\n"
    "puts the parameters and then the batches in FILE, as bare elements.\n";

enum { WIDTH = 32, BAGS = 4096, BAG_SIZE = 26, BATCHES = 128, HEAD_LAYERS = 3 };
/* The last steps of a check go back to rows that a cache has given up by then. */
enum { CHECK_STEPS = 16, CHECK_BATCHES = 12 };
enum { PLACES_KEY = TARGETS_KEY + 1 };

static const double zipf_exponent = 1.05;

typedef struct settings {
    int64_t rows, cache_percent, profile_runs;
    double seconds;
    bool check;
    const char *path;
} settings;

/* ---- The model and its data ---- */

typedef struct network {
    ct_function bags, head[HEAD_LAYERS];
} network;

typedef struct recommender {
    ct_function trainer;
    ct_value variables;
    ct_variable table;
    model batches[BATCHES];
} recommender;

static ct_value click_loss(const ct_value *batch, void *user) {
    const network *net = user;
    ct_tensor x = ct_call1(net->head[0], ct_call1(net->bags, batch[0]));
    for (int i = 1; i < HEAD_LAYERS; i++) x = ct_call1(net->head[i], ct_relu(x));
    return ct_binary_cross_entropy(x, batch[1], NULL);
}

/* PyTorch's SparseAdam adds its epsilon before the bias correction. This one is too small for that
 * to matter. */
static ct_function optimizer_for(ct_context *ct, const settings *s) {
    ct_adam_options adam = CT_ADAM_DEFAULTS;
    adam.learning_rate = s->check ? 3e-3 : 1e-5;
    adam.epsilon = 1e-12;
    return ct_adam(ct, &adam);
}

static void build_model(recommender *r, ct_tensor key, const settings *s) {
    static const int64_t widths[HEAD_LAYERS + 1] = {WIDTH, 128, 64, 1};
    ct_context *ct = key.context;
    layer_list all = no_layers(key);
    ct_layer_options small = CT_LAYER_DEFAULTS;
    small.weight_init = ct_init_normal(ct, 0.01);
    network net;
    net.bags =
        listed(&all, ct_embedding_bag_layer(all.name, all.key, s->rows, WIDTH, CT_BAG_SUM, &small));
    for (int i = 0; i < HEAD_LAYERS; i++)
        net.head[i] = linear_layer(&all, widths[i], widths[i + 1]);
    r->variables = variables_of(&all);
    r->table = ct_at(ct_bound(net.bags), 0);
    r->trainer =
        ct_trainer(loss_function(ct, click_loss, &net, sizeof net), optimizer_for(ct, s), NULL);
}

/* By inverting the distribution of a continuous power law. Rank 0 is the most frequent. */
static ct_tensor zipf_ranks(ct_tensor key, int64_t rows) {
    double power = 1 - zipf_exponent;
    ct_tensor u = ct_random_uniform(key, CT_F64, CT_DIMS(BAGS, BAG_SIZE));
    ct_tensor base = ct_shift(ct_scale(u, pow((double)rows, power) - 1), 1);
    return ct_cast(ct_shift(ct_pow(base, ct_scalar_like(u, 1 / power)), -1), CT_I64);
}

/* A bag is a click if most of its ids are odd. */
static ct_tensor clicks_of(ct_tensor ids) {
    ct_tensor odd = ct_sum(ct_mod(ids, ct_scalar_like(ids, 2)), CT_DIMS(1), true);
    return ct_cast(ct_greater(odd, ct_scalar_like(odd, BAG_SIZE * 0.5)), CT_F32);
}

static void draw_batches(recommender *r, ct_tensor key, int64_t rows, int count) {
    ct_tensor places = ct_random_permutation(ct_key_split(key, PLACES_KEY), rows);
    for (int i = 0; i < count; i++) {
        ct_scope scope = ct_scope_open(key.context);
        ct_tensor ranks = zipf_ranks(ct_key_split(ct_key_split(key, INPUTS_KEY), i), rows);
        ct_tensor ids = ct_take(places, ranks, 0);
        ct_value batch = ct_scope_return(scope, ct_pair(ids, clicks_of(ids)));
        r->batches[i] = (model){.batch = {ct_at(batch, 0), ct_at(batch, 1)}};
    }
}

/* ---- What it can do ---- */

static bool write_tree(FILE *file, ct_value tree) {
    if (ct_kind_of(tree) == CT_KIND_TUPLE) {
        for (size_t i = 0; i < ct_length(tree); i++)
            if (!write_tree(file, ct_at(tree, i))) return false;
        return true;
    }
    size_t bytes = (size_t)ct_count(tree) * ct_dtype_size(ct_dtype_of(tree));
    void *data = ct_alloc(tree.context, bytes, 1);
    bool ok = data && ct_copy_to(tree, data, bytes) && fwrite(data, 1, bytes, file) == bytes;
    ct_free(tree.context, data);
    return ok;
}

static void write_all(const recommender *r, const char *path) {
    FILE *file = fopen(path, "wb");
    bool ok = file && write_tree(file, r->variables);
    for (int i = 0; ok && i < BATCHES; i++)
        ok = write_tree(file, r->batches[i].batch[0]) && write_tree(file, r->batches[i].batch[1]);
    if (!file || fclose(file) || !ok)
        ct_fail(r->table.context, CT_ERROR_FILE, "%s: cannot write it", path);
}

static void check(const recommender *r) {
    double losses[CHECK_STEPS];
    for (int i = 0; i < CHECK_STEPS; i++)
        losses[i] = take_step(r->trainer, &r->batches[i % CHECK_BATCHES]);
    if (!ct_failed(r->table.context)) print_losses(stdout, losses, CHECK_STEPS);
}

static ct_cache_info traffic_of(const recommender *r, const settings *s) {
    ct_cache_info info = CT_CACHE_INFO_DEFAULTS;
    if (s->cache_percent) ct_cache_info_of(r->table, &info);
    return info;
}

static void print_traffic(ct_cache_info before, ct_cache_info after, size_t steps) {
    printf(", \"hits\": %.0f, \"misses\": %.0f, \"read_mb\": %.2f, \"written_mb\": %.2f",
           (double)(after.hits - before.hits) / (double)steps,
           (double)(after.misses - before.misses) / (double)steps,
           (double)(after.bytes_read - before.bytes_read) / (double)steps / (1 << 20),
           (double)(after.bytes_written - before.bytes_written) / (double)steps / (1 << 20));
}

/* After one round of the batches, a cache is full, and every row that they use has been made. */
static void measure(const recommender *r, const settings *s) {
    static float times[MAX_STEPS];
    ct_context *ct = r->table.context;
    for (int i = 0; i < BATCHES; i++) take_step(r->trainer, &r->batches[i]);
    ct_cache_info before = traffic_of(r, s);
    size_t count = 0;
    for (double total = 0;
         (total < s->seconds || count < MIN_STEPS) && count < MAX_STEPS && !ct_failed(ct); count++)
        total += times[count] = (float)time_step(r->trainer, &r->batches[count % BATCHES]);
    ct_cache_info after = traffic_of(r, s);
    if (ct_failed(ct)) return;

    printf("{\"version\": \"%s (%s)\", \"step_ms\": %.5f, \"peak_mb\": %.1f", ct_version(),
           ct_device_name(ct), 1e3 * median(times, count), peak_megabytes());
    if (s->cache_percent) print_traffic(before, after, count);
    puts("}");
}

/* ---- The command ---- */

static bool parse_option(const char *name, const char *value, settings *s) {
    if (!value) return false;
    if (strcmp(name, "--rows") == 0) return parse_count(value, &s->rows);
    if (strcmp(name, "--cache") == 0) return parse_count(value, &s->cache_percent);
    if (strcmp(name, "--seconds") == 0) return parse_positive(value, &s->seconds);
    if (strcmp(name, "--profile") == 0) return parse_count(value, &s->profile_runs);
    s->path = value;
    return strcmp(name, "--write") == 0;
}

static bool parse_arguments(char **arguments, settings *s) {
    for (; *arguments; arguments++) {
        if (strcmp(*arguments, "--check") == 0)
            s->check = true;
        else if (parse_option(arguments[0], arguments[1], s))
            arguments++;
        else
            return false;
    }
    return true;
}

static int run(const settings *s) {
    static recommender r;
    ct_context *ct = ct_context_new(NULL);
    build_model(&r, ct_key(ct, 0), s);
    draw_batches(&r, ct_key(ct, 0), s->rows, s->check && !s->path ? CHECK_BATCHES : BATCHES);
    if (s->path) write_all(&r, s->path);
    if (s->cache_percent) ct_cache_rows(r.table, s->rows * s->cache_percent / 100, NULL);
    if (s->check)
        check(&r);
    else if (s->profile_runs)
        print_profile(r.trainer, r.batches, s->profile_runs);
    else
        measure(&r, s);

    bool failed = ct_failed(ct);
    if (failed) fprintf(stderr, "cotan-bench-recommender: %s\n", ct_error_message(ct));
    ct_context_free(ct);
    return failed;
}

int main(int argc, char **argv) {
    settings s = {.rows = 4000000, .seconds = 3};
    if (argc && parse_arguments(argv + 1, &s)) return run(&s);
    fputs(usage, stderr);
    return 2;
}
