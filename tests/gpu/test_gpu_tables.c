/* Row-sparse steps and cached tables, with the rows on the GPU. */
#include "backends/gpu/gpu.h"
#include "core/context.h"
#include "gpu/support/gpu.h"
#include "support/recommender.h"

#include <cotan-private/rows.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { ROWS = 200, WIDTH = 5, STEPS = 25 };
/* With rows of WIDTH floats, enough for them to be computed only as they are needed. */
enum { LAZY_ROWS = 900000 };

/* ---- copy_rows ---- */

enum { HOST_AREAS = 1, AREAS = HOST_AREAS + 3, AREA_BYTES = 7 << 20 };

/* No two rows overlap. */
typedef struct areas {
    char *actual[AREAS], *expected[AREAS];
    size_t used[AREAS];
} areas;

static void open_areas(areas *a, uint64_t *seed) {
    device *d = gx->device;
    for (int i = 0; i < AREAS; i++) {
        a->actual[i] = i < HOST_AREAS ? test_malloc(AREA_BYTES) : d->allocate(d, AREA_BYTES);
        a->expected[i] = test_malloc(AREA_BYTES);
        a->used[i] = 0;
        for (size_t at = 0; at < AREA_BYTES; at += sizeof(uint64_t))
            memcpy(a->expected[i] + at, &(uint64_t){next_random(seed) * 0x9e3779b97f4a7c15},
                   sizeof(uint64_t));
        d->copy(d, a->actual[i], a->expected[i], AREA_BYTES);
    }
}

static void check_and_close_areas(areas *a) {
    device *d = gx->device;
    char *seen = test_malloc(AREA_BYTES);
    for (int i = 0; i < AREAS; i++) {
        d->copy(d, seen, a->actual[i], AREA_BYTES);
        assert_int_equal(memcmp(seen, a->expected[i], AREA_BYTES), 0);
        if (i < HOST_AREAS)
            test_free(a->actual[i]);
        else
            d->deallocate(d, a->actual[i], AREA_BYTES);
        test_free(a->expected[i]);
    }
    test_free(seen);
}

/* The next row of an area, where half of all are not aligned. */
static size_t next_row(areas *a, uint64_t *seed, int area, size_t bytes) {
    size_t start =
        align_up(a->used[area], 4) + (size_t)(random_below(seed, 2) ? random_below(seed, 4) : 0);
    a->used[area] = start + bytes;
    assert_true(a->used[area] <= AREA_BYTES);
    return start;
}

typedef enum copy_kind { PLAIN, SWAP, ZEROS, COPY_KINDS } copy_kind;

static row_copy planned_copy(areas *a, uint64_t *seed, int to, int from, copy_kind kind,
                             size_t bytes) {
    size_t target = next_row(a, seed, to, bytes), origin = next_row(a, seed, from, bytes);
    for (size_t i = 0; i < bytes; i++) {
        char old = a->expected[to][target + i];
        a->expected[to][target + i] = (char)(kind == ZEROS ? 0 : a->expected[from][origin + i]);
        if (kind == SWAP) a->expected[from][origin + i] = old;
    }
    return (row_copy){a->actual[to] + target, kind == ZEROS ? NULL : a->actual[from] + origin,
                      bytes, kind == SWAP};
}

TEST(rows_of_any_size_are_copied_between_any_places) {
    enum { COUNT = 20000, HUGE_ROW = (2 << 20) + 4099 };
    uint64_t seed = 1;
    areas a;
    open_areas(&a, &seed);
    row_copy *rows = test_calloc(COUNT, sizeof *rows);
    for (int i = 0; i < COUNT; i++) {
        size_t bytes = (size_t)random_below(&seed, i % 100 ? 40 : 3000) * (i % 2 ? 4 : 1);
        int to = random_below(&seed, AREAS), from = random_below(&seed, AREAS);
        rows[i] = i == COUNT / 2 ? planned_copy(&a, &seed, 1, 0, SWAP, HUGE_ROW)
                                 : planned_copy(&a, &seed, to, from,
                                                (copy_kind)random_below(&seed, COPY_KINDS), bytes);
    }
    /* Single rows first, since a batch that is all of one kind skips its upload or download. */
    enum { SINGLES = 200 };
    for (int i = 0; i < SINGLES; i++) gx->device->copy_rows(gx->device, rows + i, 1);
    gx->device->copy_rows(gx->device, rows, 0);
    gx->device->copy_rows(gx->device, rows + SINGLES, COUNT - SINGLES);
    test_free(rows);
    check_and_close_areas(&a);
}

/* ---- Training ---- */

typedef enum optimizer_kind { SGD, ADAGRAD, ADAM, OPTIMIZER_KINDS } optimizer_kind;

typedef struct run {
    recommender model;
    ct_function step;
} run;

static run run_in(ct_context *ct, int64_t rows, optimizer_kind kind) {
    ct_sgd_options sgd = CT_SGD_DEFAULTS;
    sgd.learning_rate = 0.1;
    recommender model = recommender_new(ct, CT_F32, rows, WIDTH);
    ct_function optimizer = kind == SGD       ? ct_sgd(ct, &sgd)
                            : kind == ADAGRAD ? ct_adagrad(ct, NULL)
                                              : ct_adam(ct, NULL);
    return (run){model, ct_trainer(model.loss, optimizer, NULL)};
}

static ct_tensor step_number(run r, int number) {
    batch_ids b = batch_at(r.model.table, ROWS, number);
    return call2(r.step, b.bags, b.items);
}

static ct_cache_info info_of(ct_variable v) {
    ct_cache_info info = CT_CACHE_INFO_DEFAULTS;
    assert_true(ct_cache_info_of(v, &info));
    return info;
}

/* A few at a time, so that they fit the cache. */
static void expect_same_rows(ct_variable cached, ct_variable plain, double tolerance) {
    enum { FEW = 20 };
    for (int first = 0; first < ROWS; first += FEW)
        expect_close(ct_lookup(cached, ct_slice(ids_in_play(cached, ROWS), 0, first, first + FEW)),
                     ct_lookup(plain, ct_slice(ids_in_play(plain, ROWS), 0, first, first + FEW)),
                     tolerance, ct_variable_name(cached));
}

static void expect_same_state(run cached, run plain, double tolerance) {
    ct_value ours = ct_variables(cached.step), theirs = ct_variables(plain.step);
    assert_int_equal(ct_length(ours), ct_length(theirs));
    for (size_t i = 0; i < ct_length(ours); i++) {
        ct_variable v = ct_at(ours, i), other = ct_at(theirs, i);
        if (cti_cached_table(v).context)
            expect_same_rows(v, other, tolerance);
        else
            expect_close(ct_read(v), ct_read(other), tolerance, ct_variable_name(v));
    }
}

static void expect_same_training(int64_t rows, optimizer_kind kind, const char *file,
                                 bool prefetches) {
    const double rounding = 1e-5;
    run cached = run_in(gx, rows, kind), plain = run_in(gx, rows, kind),
        cpu = run_in(cx, rows, kind);
    ct_cache_options options = CT_CACHE_DEFAULTS;
    options.file = file;
    assert_true(
        ct_cache_rows(cached.model.table, prefetches ? 2 * BATCH_IDS : BATCH_IDS, &options));
    for (int i = 0; i < STEPS; i++) {
        if (prefetches)
            ct_prefetch_rows(cached.model.table, batch_at(cached.model.table, ROWS, i + 1).all);
        ct_tensor loss = step_number(cached, i);
        expect_close(loss, step_number(plain, i), 0, "the loss");
        expect_close(loss, step_number(cpu, i), rounding, "the CPU's loss");
    }
    ct_cache_info info = info_of(cached.model.table);
    assert_true(info.bytes_written > 0 && info.bytes_read > 0);
    assert_int_equal(info.prefetched > 0, prefetches);
    assert_true(rows == ROWS || info.changed_rows <= ROWS);
    expect_same_state(cached, plain, 0);
    expect_same_state(cached, cpu, rounding);
    assert_string_equal(take_hosted_operators(), "");
}

TEST(training_has_the_same_bits_under_constant_eviction) {
    for (optimizer_kind kind = SGD; kind < OPTIMIZER_KINDS; kind++)
        expect_same_training(ROWS, kind, NULL, kind == ADAGRAD);
}

TEST(rows_come_from_a_file_and_from_their_initialiser_while_a_step_runs) {
    char folder[] = "/tmp/cotan-gpu-rows-XXXXXX", path[64];
    assert_non_null(mkdtemp(folder));
    snprintf(path, sizeof path, "%s/rows", folder);
    ct_scope scope = ct_scope_open(gx);
    expect_same_training(LAZY_ROWS, ADAM, path, true);
    ct_scope_close(scope);
    ct_clear_caches(gx);
    assert_int_equal(rmdir(folder), 0);
}

TEST(a_bad_id_changes_no_row_with_or_without_a_cache) {
    run cached = run_in(gx, ROWS, ADAM), plain = run_in(gx, ROWS, ADAM),
        spared = run_in(gx, ROWS, ADAM);
    ct_cache_rows(cached.model.table, BATCH_IDS, NULL);
    for (int i = 0; i < 4; i++) {
        batch_ids b = batch_at(plain.model.table, ROWS, i);
        for (int j = 0; j < 2; j++) {
            run r = j ? cached : plain;
            step_number(r, i);
            expect_ok(gx);
            call2(r.step, b.bags, ct_sub(b.items, ct_max(b.items, CT_DIMS(0), true)));
            assert_int_equal(ct_error_code(gx), CT_ERROR_INDEX);
            ct_clear_error(gx);
        }
        step_number(spared, i);
    }
    expect_same_state(cached, spared, 0);
    expect_same_state(plain, spared, 0);
}

/* ---- Many rows at once ---- */

typedef struct shipment {
    ct_value pairs[64];
    size_t count, next;
} shipment;

static bool keep_rows(ct_tensor ids, ct_tensor rows, void *user) {
    shipment *s = user;
    assert_true(s->count < COUNT_OF(s->pairs));
    s->pairs[s->count++] = ct_keep(ct_pair(ids, rows));
    return true;
}

static ct_value give_rows(void *user) {
    shipment *s = user;
    return s->next < s->count ? s->pairs[s->next++] : CT_NONE;
}

TEST(rows_are_exported_and_imported_in_large_batches) {
    enum { TALL = 15000, SLOTS = 6000 };
    uint64_t seed = 2;
    ct_tensor whole = random_tensor(gx, &seed, CT_F32, CT_DIMS(TALL, WIDTH), -1, 1);
    ct_variable from = ct_variable_new("from", whole), to = ct_variable_new("to", ct_neg(whole));
    assert_true(ct_cache_rows(from, SLOTS, NULL) && ct_cache_rows(to, SLOTS - 1, NULL));
    shipment s = {0};
    assert_true(cti_export_rows(from, keep_rows, &s));
    assert_true(cti_import_rows(&(cti_row_source){to, cti_table_origin(from), give_rows, &s}, 1));
    for (size_t i = 0; i < s.count; i++) ct_drop(s.pairs[i]);
    for (int first = 0; first < TALL; first += TALL / 3) {
        ct_tensor ids = ct_slice(ct_iota(gx, CT_DIMS(TALL)), 0, first, first + TALL / 3);
        expect_close(ct_lookup(to, ids), ct_slice(whole, 0, first, first + TALL / 3), 0, "rows");
    }
    assert_string_equal(take_hosted_operators(), "");
}

/* ---- What a step costs ---- */

static runtime unwatched;
static int64_t most_groups;
static size_t bytes_moved;

static bool watched_launch(runtime *r, const gpu_launch *l) {
    most_groups = max_i64(most_groups, l->groups);
    return unwatched.launch(r, l);
}

static bool watched_upload(runtime *r, gpu_address to, const void *from, size_t bytes) {
    bytes_moved += bytes;
    return unwatched.upload(r, to, from, bytes);
}

static bool watched_download(runtime *r, void *to, gpu_address from, size_t bytes) {
    bytes_moved += bytes;
    return unwatched.download(r, to, from, bytes);
}

/* Copies are launches too, and one of the table or the cache would take hundreds of groups. The
 * second step is the one that a device records, and so shows its launches. */
TEST(a_step_touches_only_its_own_rows) {
    runtime *r = ((gpu *)gx->device)->runtime;
    for (int is_cached = 0; is_cached < 2; is_cached++) {
        run training = run_in(gx, LAZY_ROWS, ADAM);
        if (is_cached) ct_cache_rows(training.model.table, LAZY_ROWS / 4, NULL);
        step_number(training, 0);
        unwatched = *r;
        r->launch = watched_launch;
        r->upload = watched_upload;
        r->download = watched_download;
        most_groups = 0;
        bytes_moved = 0;
        for (int i = 1; i < 4; i++) step_number(training, i);
        *r = unwatched;
        expect_ok(gx);
        assert_in_range(most_groups, 1, 2 * BATCH_IDS);
        assert_in_range(bytes_moved, 1, 64 << 10);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        GPU_CASE(rows_of_any_size_are_copied_between_any_places),
        GPU_CASE(training_has_the_same_bits_under_constant_eviction),
        GPU_CASE(rows_come_from_a_file_and_from_their_initialiser_while_a_step_runs),
        GPU_CASE(a_bad_id_changes_no_row_with_or_without_a_cache),
        GPU_CASE(rows_are_exported_and_imported_in_large_batches),
        GPU_CASE(a_step_touches_only_its_own_rows),
    };
    return cmocka_run_group_tests(tests, open_gpu, close_gpu);
}
