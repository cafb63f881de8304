/* Random uses of a cached table, good and failing, against an array. */
#include "cache/cache.h"
#include "support/support.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

typedef struct setup {
    int64_t rows, width;
    int in_play, batch, actions;
} setup;

/* An element starts at its position. An update adds the row's count, and then raises that by 1. */
typedef struct trial {
    setup setup;
    uint64_t seed;
    ct_variable table, counts;
    ct_function step;
    int *updates; /* Of each row in play. */
    ct_tensor next_ids;
    char path[64];
} trial;

static ct_value positions(const ct_value *args, void *user) {
    (void)user;
    return ct_cast(ct_iota(cx, ct_shape(args[1])), CT_F64);
}

static ct_tensor both_rows(const trial *t, ct_tensor ids) {
    return ct_add(ct_lookup(t->table, ids), ct_lookup(t->counts, ids));
}

/* Updates the first half of the ids. The other half is known only after a lookup. */
static ct_value update(const ct_value *args, void *user) {
    const trial *t = user;
    ct_tensor written = ct_slice(args[0], 0, 0, t->setup.batch / 2),
              read = ct_slice(args[0], 0, t->setup.batch / 2, t->setup.batch);
    ct_tensor sums = both_rows(t, written), counts = ct_lookup(t->counts, written);
    ct_tensor never = ct_less(total(sums), ct_scalar(cx, CT_F64, 0));
    ct_tensor others = both_rows(t, ct_add(read, ct_cast(never, CT_I64)));
    ct_assign(t->table, ct_put(t->table, written, sums, 0));
    ct_assign(t->counts, ct_put(t->counts, written, ct_add(counts, ct_scalar_like(counts, 1)), 0));
    return ct_concat((ct_tensor[]){sums, others}, 2, 0);
}

static int64_t spacing(const trial *t) { return t->setup.rows / t->setup.in_play; }

static ct_tensor draw_ids(trial *t, int count) {
    int64_t *ids = calloc((size_t)count + 1, sizeof *ids);
    int limit = 1 + random_below(&t->seed, t->setup.in_play);
    for (int i = 0; i < count; i++) ids[i] = random_below(&t->seed, limit) * spacing(t);
    ct_tensor drawn = ct_tensor_new(cx, CT_I64, CT_DIMS(count), ids);
    free(ids);
    return drawn;
}

/* The rows are the table's, plus `counted` times the counts. */
static void check_rows(const trial *t, ct_tensor ids, ct_tensor rows, int counted) {
    double *id = elements_of(ids), *found = elements_of(rows);
    for (int64_t i = 0, width = t->setup.width; i < ct_count(rows); i++) {
        int64_t row = (int64_t)id[i / width], n = t->updates[row / spacing(t)];
        int64_t expected = row * width + i % width + n * (n - 1) / 2 + counted * n;
        if (found[i] != (double)expected)
            fail_test("row %.0f has %.0f, not %.0f", (double)row, found[i], (double)expected);
    }
    free(id);
    free(found);
}

static void note_updates(trial *t, ct_tensor ids) {
    double *id = elements_of(ids);
    bool *seen = calloc((size_t)t->setup.in_play, sizeof *seen);
    for (int i = 0; i < t->setup.batch / 2; i++) {
        int64_t row = (int64_t)id[i] / spacing(t);
        t->updates[row] += !seen[row];
        seen[row] = true;
    }
    free(seen);
    free(id);
}

/* ---- Mishaps, which last for one call ---- */

typedef enum mishap { NO_MEMORY, NO_DISK, MISHAPS = 8 } mishap;

static void limit_files(rlim_t bytes) {
    struct rlimit limit;
    getrlimit(RLIMIT_FSIZE, &limit);
    limit.rlim_cur = bytes < limit.rlim_max ? bytes : limit.rlim_max;
    setrlimit(RLIMIT_FSIZE, &limit);
}

static mishap begin_mishap(trial *t) {
    mishap m = (mishap)random_below(&t->seed, MISHAPS);
    if (m == NO_MEMORY) {
        env_trim(&cx->env);
        memory.fail_at = memory.calls + 1 + random_below(&t->seed, 16);
    }
    if (m == NO_DISK)
        limit_files(4096 + (rlim_t)(random_below(&t->seed, t->setup.in_play) * t->setup.width * 8));
    return m;
}

/* Whether the call has worked all the same. */
static bool end_mishap(mishap m) {
    memory.fail_at = 0;
    limit_files(RLIM_INFINITY);
    if (!ct_failed(cx)) return true;
    if (m > NO_DISK) expect_ok(cx);
    expect_error(m == NO_MEMORY ? CT_ERROR_MEMORY : CT_ERROR_FILE, "");
    return false;
}

/* ---- Actions ---- */

static void prefetch(trial *t, ct_tensor ids) {
    mishap m = begin_mishap(t);
    ct_prefetch_rows(t->table, ids);
    end_mishap(m);
}

static void train(trial *t) {
    ct_tensor ids = t->next_ids;
    t->next_ids = draw_ids(t, t->setup.batch);
    if (random_below(&t->seed, 2)) prefetch(t, t->next_ids);
    mishap m = begin_mishap(t);
    ct_tensor rows = ct_call1(t->step, ids);
    if (!end_mishap(m)) return;
    check_rows(t, ids, rows, 1);
    note_updates(t, ids);
}

static void prefetch_others(trial *t) {
    prefetch(t, draw_ids(t, random_below(&t->seed, 4 * t->setup.batch)));
}

static void look_up(trial *t) {
    ct_tensor ids = draw_ids(t, random_below(&t->seed, t->setup.batch + 1));
    mishap m = begin_mishap(t);
    ct_tensor rows = ct_lookup(t->table, ids);
    if (end_mishap(m)) check_rows(t, ids, rows, 0);
}

static void use_too_many(trial *t) {
    ct_tensor all = ct_iota(cx, CT_DIMS(t->setup.in_play));
    ct_lookup(t->table, ct_mul(all, ct_scalar_like(all, (double)spacing(t))));
    expect_error(CT_ERROR_LIMIT, "distinct rows");
}

static void use_a_bad_id(trial *t) {
    ct_tensor place = ct_scalar(cx, CT_I64, random_below(&t->seed, t->setup.batch));
    ct_call1(t->step, ct_put(draw_ids(t, t->setup.batch), place, ct_scalar(cx, CT_I64, -1), 0));
    expect_error(CT_ERROR_INDEX, "-1");
}

static bool cache_anew(trial *t) {
    ct_cache_options options = CT_CACHE_DEFAULTS;
    options.file = random_below(&t->seed, 2) ? t->path : NULL;
    return ct_cache_rows(t->table, (int64_t)t->setup.batch * (1 + random_below(&t->seed, 3)),
                         &options);
}

static void resize(trial *t) {
    mishap m = begin_mishap(t);
    cache_anew(t);
    end_mishap(m);
}

static void near_the_last_stamp(trial *t) {
    row_cache *c = cache_of((variable *)handle_get(cx, t->table, "test"));
    c->stamp = (uint32_t)max_i64(c->stamp, (UINT32_MAX >> SLOT_STAMP_SHIFT) - 12);
}

typedef struct tally {
    const trial *trial;
    int64_t rows, updates;
} tally;

static bool check_exported(ct_tensor ids, ct_tensor rows, void *user) {
    tally *seen = user;
    check_rows(seen->trial, ids, rows, 0);
    double *id = elements_of(ids);
    for (int64_t i = 0; i < ct_count(ids); i++)
        seen->updates += seen->trial->updates[(int64_t)id[i] / spacing(seen->trial)];
    seen->rows += ct_count(ids);
    free(id);
    return true;
}

static void export_rows(trial *t) {
    tally seen = {t, 0, 0};
    ct_cache_info info = CT_CACHE_INFO_DEFAULTS;
    assert_true(cti_export_rows(t->table, check_exported, &seen) &&
                ct_cache_info_of(t->table, &info));
    for (int i = 0; i < t->setup.in_play; i++) seen.updates -= t->updates[i];
    assert_true(seen.rows == info.changed_rows && !seen.updates);
}

static void act(trial *t) {
    static void (*const actions[])(trial *) = {prefetch_others, prefetch_others,    look_up,
                                               use_too_many,    use_a_bad_id,       resize,
                                               export_rows,     near_the_last_stamp};
    size_t choice = (size_t)random_below(&t->seed, 3 * COUNT_OF(actions));
    ct_scope scope = ct_scope_open(cx);
    (choice < COUNT_OF(actions) ? actions[choice] : train)(t);
    t->next_ids = ct_scope_return(scope, t->next_ids);
}

static void run_trial(setup s, uint64_t seed) {
    ct_scope scope = ct_scope_open(cx);
    trial t = {s, seed, .updates = calloc((size_t)s.in_play, sizeof(int)),
               .path = "/tmp/cotan-test-XXXXXX"};
    assert_int_equal(close(mkstemp(t.path)), 0);
    t.table = ct_parameter_init("table", ct_key(cx, 1), CT_F64, CT_DIMS(s.rows, s.width),
                                function_of(2, positions, NULL));
    t.counts = ct_variable_like("counts", CT_F64, t.table);
    t.step = ct_jit(function_of(1, update, &t));
    t.next_ids = draw_ids(&t, s.batch);
    assert_true(cache_anew(&t));
    for (int i = 0; i < s.actions; i++) act(&t);
    export_rows(&t);
    ct_scope_close(scope);
    free(t.updates);
    unlink(t.path);
}

static void run_trials(setup s) {
    for (int i = 0; i <= program_count() / 100; i++)
        run_trial(s, (uint64_t)first_program() + i + 1);
}

TEST(a_tiny_cache_of_a_small_table) { run_trials((setup){13, 1, 13, 2, 500}); }
TEST(places_in_a_hash_table) { run_trials((setup){INT64_C(1) << 40, 3, 100, 8, 500}); }
TEST(places_that_become_an_array) { run_trials((setup){4096, 512, 512, 32, 100}); }

TEST(large_batches_on_several_threads) {
    ct_context *usual = cx;
    cx = counted_context(&memory, NULL, 3);
    run_trial((setup){INT64_C(1) << 40, 1, 70000, 20000, 30}, (uint64_t)first_program() + 1);
    run_trial((setup){70000, 1, 70000, 20000, 30}, (uint64_t)first_program() + 2);
    expect_ok(cx);
    ct_context_free(cx);
    cx = usual;
}

int main(void) {
    signal(SIGXFSZ, SIG_IGN);
    const struct CMUnitTest tests[] = {
        CASE(a_tiny_cache_of_a_small_table),
        CASE(places_in_a_hash_table),
        CASE(places_that_become_an_array),
        CASE(large_batches_on_several_threads),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
