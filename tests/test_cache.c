/* Cached tables against the same programs without a cache. */
#include "cache/cache.h"
#include "support/failing.h"
#include "support/recommender.h"
#include "support/workspace.h"

#include <stdlib.h>
#include <string.h>

enum { ROWS = 200, WIDTH = 5, STEPS = 40 };
/* With rows of WIDTH floats, enough for them to be computed only as they are needed. */
enum { LAZY_ROWS = 900000 };

static ct_cache_info info_of(ct_variable v) {
    ct_cache_info info = CT_CACHE_INFO_DEFAULTS;
    assert_true(ct_cache_info_of(v, &info));
    return info;
}

/* One at a time, so that any cache will do. */
static void expect_same_rows(ct_variable cached, ct_variable plain, ct_tensor ids) {
    for (int64_t i = 0; i < ct_count(ids); i++) {
        ct_scope scope = ct_scope_open(cx);
        ct_tensor id = ct_slice(ids, 0, i, i + 1);
        expect_close(ct_lookup(cached, id), ct_lookup(plain, id), 0, ct_variable_name(cached));
        ct_scope_close(scope);
    }
}

typedef struct run {
    recommender model;
    ct_function step;
} run;

static run run_of(ct_dtype dtype, int64_t rows, ct_function optimizer) {
    recommender model = recommender_new(cx, dtype, rows, WIDTH);
    return (run){model, ct_trainer(model.loss, optimizer, NULL)};
}

static void train_both(run cached, run plain, int from, int to, bool prefetches) {
    for (int i = from; i < to; i++) {
        ct_scope scope = ct_scope_open(cx);
        batch_ids b = batch_at(plain.model.table, ROWS, i);
        if (prefetches)
            ct_prefetch_rows(cached.model.table, batch_at(plain.model.table, ROWS, i + 1).all);
        expect_close(call2(cached.step, b.bags, b.items), call2(plain.step, b.bags, b.items), 0,
                     "the loss");
        ct_scope_close(scope);
    }
}

static void expect_same_state(run cached, run plain) {
    ct_value ours = ct_variables(cached.step), theirs = ct_variables(plain.step);
    assert_int_equal(ct_length(ours), ct_length(theirs));
    for (size_t i = 0; i < ct_length(ours); i++) {
        ct_variable v = ct_at(ours, i), other = ct_at(theirs, i);
        if (cti_cached_table(v).context)
            expect_same_rows(v, other, ids_in_play(other, ROWS));
        else
            expect_close(ct_read(v), ct_read(other), 0, ct_variable_name(v));
    }
}

static ct_function optimizer_number(int kind) {
    ct_sgd_options sgd = CT_SGD_DEFAULTS;
    sgd.learning_rate = 0.1;
    sgd.momentum = kind == 1 ? 0.9 : 0;
    return kind < 2 ? ct_sgd(cx, &sgd) : kind == 2 ? ct_adagrad(cx, NULL) : ct_adamw(cx, NULL);
}

TEST(training_has_the_same_bits_under_constant_eviction) {
    static const ct_dtype dtypes[] = {CT_F32, CT_F64, CT_F32, CT_F32, CT_BF16};
    for (int kind = 0; kind < 5; kind++) {
        run cached = run_of(dtypes[kind], ROWS, optimizer_number(kind));
        run plain = run_of(dtypes[kind], ROWS, optimizer_number(kind));
        assert_true(ct_cache_rows(cached.model.table, BATCH_IDS, NULL));
        train_both(cached, plain, 0, STEPS, kind % 2);
        assert_true(info_of(cached.model.table).bytes_written > 0);
        expect_same_state(cached, plain);
    }
}

TEST(rows_that_are_computed_as_needed_train_alike_and_the_others_take_no_space) {
    run cached = run_of(CT_F32, LAZY_ROWS, ct_adam(cx, NULL));
    ct_cache_rows(cached.model.table, (int64_t)3 * BATCH_IDS, NULL);
    batch_ids b = batch_at(cached.model.table, ROWS, 0);
    ct_compile(cached.step, (ct_value[]){b.bags, b.items}, 2);
    assert_true(memory.largest < LAZY_ROWS);

    run plain = run_of(CT_F32, LAZY_ROWS, ct_adam(cx, NULL));
    train_both(cached, plain, 0, STEPS, true);
    expect_same_state(cached, plain);
    bool seen[ROWS] = {0};
    int64_t distinct = 0,
            apart = (int64_t)ct_item(ct_slice(ids_in_play(plain.model.table, ROWS), 0, 1, 2));
    for (int i = 0; i < STEPS; i++) {
        int64_t ids[BATCH_IDS];
        ct_copy_to(batch_at(plain.model.table, ROWS, i).all, ids, sizeof ids);
        for (int j = 0; j < BATCH_IDS; j++) {
            distinct += !seen[ids[j] / apart];
            seen[ids[j] / apart] = true;
        }
    }
    assert_int_equal(info_of(cached.model.table).changed_rows, distinct);
}

static ct_value scaled_by_column(const ct_value *args, void *user) {
    (void)user;
    ct_tensor scales = ct_cast(ct_iota(cx, CT_DIMS(ct_dim(args[1], -1))), ct_dtype_of(args[1]));
    return ct_mul(ct_random_uniform(args[0], ct_dtype_of(args[1]), ct_shape(args[1])), scales);
}

static ct_value running_totals(const ct_value *args, void *user) {
    return ct_cumsum(scaled_by_column(args, user), 0, false, false);
}

TEST(first_values_do_not_depend_on_the_cache_or_on_the_other_ids) {
    const ct_function initialisers[] = {ct_init_normal(cx, 2), ct_init_truncated_normal(cx, 1),
                                        ct_init_glorot_uniform(cx), ct_init_constant(cx, 3),
                                        ct_jit(function_of(2, scaled_by_column, NULL))};
    uint64_t seed = 1;
    ct_dims dims = CT_DIMS(1 << 14, 3, 43);
    ct_tensor ids = random_tensor(cx, &seed, CT_I64, CT_DIMS(300), 0, (1 << 14) - 1);
    for (size_t i = 0; i < COUNT_OF(initialisers); i++) {
        ct_scope scope = ct_scope_open(cx);
        ct_variable both[2];
        for (int j = 0; j < 2; j++)
            both[j] = ct_parameter_init("t", ct_key(cx, 7), CT_F64, dims, initialisers[i]);
        ct_cache_rows(both[0], 300, NULL);
        ct_tensor whole = call2(ct_jit(initialisers[i]), ct_key(cx, 7), both[1]);
        expect_same_rows(both[0], whole, ct_slice(ids, 0, 0, 3));
        expect_close(ct_lookup(both[0], ids), ct_lookup(whole, ids), 0, "cached");
        expect_close(ct_lookup(both[1], ids), ct_lookup(whole, ids), 0, "whole");
        assert_int_equal(info_of(both[0]).changed_rows, 0);
        ct_scope_close(scope);
    }
}

TEST(an_initialiser_that_mixes_rows_is_computed_at_once) {
    ct_function mixing = function_of(2, running_totals, NULL);
    ct_variable v = ct_parameter_init("t", ct_key(cx, 7), CT_F64, CT_DIMS(2048, 1024), mixing);
    ct_tensor before = ct_read(v);
    ct_cache_rows(v, 64, NULL);
    assert_int_equal(info_of(v).changed_rows, 2048);
    expect_same_rows(v, before, VECTOR(CT_I32, 2047, 0, 1000));
}

static ct_value look_up(const ct_value *args, void *user) {
    (void)user;
    return ct_take(args[0], args[1], 0);
}

static ct_variable huge_table(int64_t cache_rows) {
    ct_variable v = ct_parameter_init("huge", ct_key(cx, 1), CT_F32, CT_DIMS(INT64_C(1) << 40, 4),
                                      ct_init_normal(cx, 1));
    assert_true(ct_cache_rows(v, cache_rows, NULL));
    return v;
}

TEST(a_step_costs_nothing_in_proportion_to_the_table_or_the_cache) {
    run r = run_of(CT_F32, INT64_C(1) << 40, ct_adam(cx, NULL));
    ct_cache_rows(r.model.table, 10000, NULL);
    batch_ids b = batch_at(r.model.table, ROWS, 0);
    assert_true(plan_size_of(r.step, (ct_value[]){b.bags, b.items}, 2, 0).bytes <
                (size_t)10000 * WIDTH);
    double first = ct_item(call2(r.step, b.bags, b.items));
    assert_true(ct_item(call2(r.step, b.bags, b.items)) < first);
}

TEST(hits_misses_and_bytes_are_counted) {
    ct_variable v = huge_table(3);
    ct_lookup(v, VECTOR(CT_I64, 5, 7, 5, 5));
    ct_lookup(v, VECTOR(CT_I64, 7, 9));
    ct_cache_info info = info_of(v);
    assert_true(info.hits == 1 && info.misses == 3 && info.cache_rows == 3);
    assert_true(info.cache_bytes == 48 && !info.bytes_read && !info.bytes_written);

    ct_variable small = ct_variable_new("small", tensor_of(CT_F64, CT_DIMS(3), NUMBERS(1, 2, 3)));
    ct_cache_rows(small, 1, NULL);
    EXPECT(ct_lookup(small, VECTOR(CT_U8, 0)), 1); /* The last row is written, and this one read. */
    EXPECT(ct_lookup(small, VECTOR(CT_U8, 1)), 2); /* One that has not changed just leaves. */
    info = info_of(small);
    assert_true(info.bytes_written == 8 && info.bytes_read == 16 && info.changed_rows == 3);

    ct_cache_info older = {offsetof(ct_cache_info, hits), .hits = -1};
    assert_true(ct_cache_info_of(small, &older) && older.cache_rows == 1 && older.hits == -1);
}

TEST(a_row_that_comes_back_outlasts_a_stream_of_others) {
    ct_variable v = huge_table(8);
    for (int i = 0; i < 100; i++) ct_lookup(v, VECTOR(CT_I64, i % 2, 10 + 2 * i, 11 + 2 * i));
    assert_int_equal(info_of(v).hits, 98);
}

TEST(no_row_leaves_while_a_slot_is_empty) {
    ct_variable v = huge_table(30);
    for (int i = 0; i < 60; i++) ct_lookup(v, ct_full(cx, CT_I64, CT_DIMS(6), i % 30));
    assert_int_equal(info_of(v).misses, 30);
}

TEST(a_prefetch_passes_over_ids_that_are_out_of_range_as_padding_may_be) {
    ct_variable tables[] = {huge_table(4), ct_variable_new("small", ct_iota(cx, CT_DIMS(9)))};
    ct_cache_rows(tables[1], 4, NULL);
    for (size_t i = 0; i < COUNT_OF(tables); i++) {
        ct_prefetch_rows(tables[i], VECTOR(CT_I64, -1, 2, (double)ct_dim(tables[i], 0), 1, -9e18));
        ct_lookup(tables[i], VECTOR(CT_I64, 1, 2));
        ct_cache_info info = info_of(tables[i]);
        assert_true(info.prefetched == 2 && info.hits == 2);
    }
}

TEST(prefetched_rows_are_hits) {
    run cached = run_of(CT_F32, ROWS, ct_adam(cx, NULL)),
        plain = run_of(CT_F32, ROWS, ct_adam(cx, NULL));
    ct_cache_rows(cached.model.table, (int64_t)3 * BATCH_IDS, NULL);
    train_both(cached, plain, 0, 3, true);
    ct_cache_info before = info_of(cached.model.table);
    train_both(cached, plain, 3, STEPS, true);
    ct_cache_info after = info_of(cached.model.table);
    assert_true(after.misses == before.misses && after.prefetched > before.prefetched + STEPS);
    ct_prefetch_rows(plain.model.table, VECTOR(CT_I64, 1));
    ct_prefetch_rows(cached.model.table, ct_iota(cx, CT_DIMS(ROWS)));
    expect_same_state(cached, plain);
}

TEST(a_table_can_be_cached_late_and_moved_to_another_cache) {
    run cached = run_of(CT_F32, ROWS, ct_adam(cx, NULL)),
        plain = run_of(CT_F32, ROWS, ct_adam(cx, NULL));
    train_both(cached, plain, 0, 5, false);
    ct_cache_rows(cached.model.table, BATCH_IDS, NULL);
    train_both(cached, plain, 5, 10, true);
    ct_cache_rows(cached.model.table, (int64_t)10 * ROWS, NULL);
    assert_int_equal(info_of(cached.model.table).cache_rows, ROWS);
    train_both(cached, plain, 10, 15, false);
    expect_same_state(cached, plain);
}

TEST(the_state_of_an_optimizer_that_has_gone_is_dropped) {
    recommender model = recommender_new(cx, CT_F32, ROWS, WIDTH);
    ct_cache_rows(model.table, BATCH_IDS, NULL);
    batch_ids b = batch_at(model.table, ROWS, 0);
    for (int columns = 3; columns > 1; columns--) {
        ct_scope scope = ct_scope_open(cx);
        ct_function optimizer = columns == 3 ? ct_adam(cx, NULL) : ct_adagrad(cx, NULL);
        call2(ct_trainer(model.loss, optimizer, NULL), b.bags, b.items);
        assert_int_equal(info_of(model.table).cache_bytes,
                         sizeof(float) * WIDTH * BATCH_IDS * columns);
        ct_scope_close(scope);
    }
}

TEST(stamps_start_again_before_they_overflow) {
    run cached = run_of(CT_F32, ROWS, ct_adam(cx, NULL)),
        plain = run_of(CT_F32, ROWS, ct_adam(cx, NULL));
    ct_cache_rows(cached.model.table, BATCH_IDS, NULL);
    train_both(cached, plain, 0, 2, false);
    row_cache *c = cache_of((variable *)handle_get(cx, cached.model.table, "test"));
    c->stamp = (UINT32_MAX >> SLOT_STAMP_SHIFT) - 20;
    train_both(cached, plain, 2, 20, true);
    assert_true(c->stamp < 40);

    /* The first run's rows must not seem to be those of the first run after the restart. */
    ct_variable v = huge_table(2);
    ct_lookup(v, VECTOR(CT_I64, 1, 2));
    cache_of((variable *)handle_get(cx, v, "test"))->stamp = UINT32_MAX >> SLOT_STAMP_SHIFT;
    ct_lookup(v, VECTOR(CT_I64, 3, 4));
    assert_int_equal(info_of(v).misses, 4);
}

/* ---- Where lookups may stand ---- */

static ct_value add_row(const ct_value *args, void *user) {
    (void)user;
    return ct_pair(ct_add(args[1], ct_take(args[0], args[2], 0)), CT_NONE);
}

static ct_value is_below_nine(const ct_value *args, void *user) {
    (void)user;
    return ct_less(ct_at(args[0], 0), ct_scalar(cx, CT_I64, 9));
}

static ct_value walk_on(const ct_value *args, void *user) {
    (void)user;
    ct_tensor id = ct_at(args[1], 0);
    return ct_pair(ct_add(id, ct_scalar_like(id, 2)),
                   ct_add(ct_at(args[1], 1), ct_lookup(args[0], id)));
}

/* Long enough not to be inlined. */
static ct_value squashed_row(const ct_value *args, void *user) {
    ct_tensor x = look_up(args, user);
    for (int i = 0; i < 30; i++) x = ct_tanh(x);
    return x;
}

static ct_value look_everywhere(const ct_value *args, void *user) {
    (void)user;
    ct_variable v = args[0];
    ct_tensor ids = args[1], first = ct_reshape(ct_slice(ids, 0, 0, 1), CT_NO_DIMS);
    ct_tensor zeros = ct_full(cx, CT_F32, CT_DIMS(WIDTH), 0);
    ct_function shared = ct_jit(function_of(2, squashed_row, NULL)), bound = ct_bind(shared, &v, 1);
    ct_tensor found = ct_lookup(v, first);
    ct_value parts[] = {
        ct_at(ct_scan(ct_bind(function_of(3, add_row, NULL), &v, 1), zeros, ids, NULL), 0),
        ct_while(function_of(1, is_below_nine, NULL), ct_bind(function_of(2, walk_on, NULL), &v, 1),
                 ct_pair(first, zeros), NULL),
        ct_if(ct_less(first, ct_scalar_like(first, 2)), bound,
              ct_bind(function_of(2, look_up, NULL), &v, 1), ids),
        ct_call1(bound, ct_add(ids, ids)),
        ct_lookup(v, VECTOR(CT_I64, 3, 4, 5)),
        ct_lookup(v, ct_cast(ct_abs(ct_scale(found, 9)), CT_I32)),
        ct_lookup(v, ct_slice(ids, 0, 0, 0))};
    return ct_tuple(cx, parts, COUNT_OF(parts));
}

TEST(lookups_work_in_loops_branches_and_functions) {
    recommender cached = recommender_new(cx, CT_F32, ROWS, WIDTH),
                plain = recommender_new(cx, CT_F32, ROWS, WIDTH);
    ct_cache_rows(cached.table, 20, NULL);
    ct_jit_options options = CT_JIT_DEFAULTS;
    for (int optimize = 0; optimize < 2; optimize++) {
        options.optimize = optimize;
        ct_function f = ct_jit_with(function_of(2, look_everywhere, NULL), &options);
        for (int i = 0; i < 4; i++) {
            ct_tensor ids = VECTOR(CT_I64, i, 20 + 7 * i, 90 - i);
            expect_close(call2(f, cached.table, ids), call2(f, plain.table, ids), 0, "the rows");
        }
    }
}

TEST(eager_training_on_the_tape_has_the_same_bits) {
    run both[2];
    for (int i = 0; i < 2; i++) {
        both[i] = (run){recommender_new(cx, CT_F32, ROWS, WIDTH), ct_adam(cx, NULL)};
        if (!i) ct_cache_rows(both[i].model.table, BATCH_IDS, NULL);
        for (int step = 0; step < 10; step++) {
            batch_ids b = batch_at(both[i].model.table, ROWS, step);
            ct_function loss = both[i].model.loss;
            ct_record(cx, true);
            ct_backward(call2(step % 2 && !i ? ct_jit(loss) : loss, b.bags, b.items), NULL);
            ct_record(cx, step % 3 == 0);
            ct_call1(both[i].step, ct_take_gradients(cx));
            ct_record(cx, false);
        }
    }
    expect_same_state(both[0], both[1]);
    expect_same_rows(both[0].model.table, both[1].model.table, ct_iota(cx, CT_DIMS(ROWS)));
}

/* ---- Errors ---- */

TEST(the_search_for_nans_lets_a_cached_table_train_and_finds_them) {
    ct_check_nans(cx, true);
    run cached = run_of(CT_F32, ROWS, ct_adam(cx, NULL)),
        plain = run_of(CT_F32, ROWS, ct_adam(cx, NULL));
    ct_cache_rows(cached.model.table, BATCH_IDS, NULL);
    train_both(cached, plain, 0, 5, true);

    ct_sgd_options boundless = CT_SGD_DEFAULTS;
    boundless.learning_rate = 1e39;
    batch_ids b = batch_at(plain.model.table, ROWS, 0);
    ct_set_trainable(cached.model.head, false);
    call2(ct_trainer(cached.model.loss, ct_sgd(cx, &boundless), NULL), b.bags, b.items);
    expect_error(CT_ERROR_NAN, "gives a NaN");
    expect_same_state(cached, plain);
}

TEST(too_many_ids_say_what_size_would_do_and_change_nothing) {
    run cached = run_of(CT_F32, ROWS, ct_adam(cx, NULL)),
        plain = run_of(CT_F32, ROWS, ct_adam(cx, NULL));
    ct_cache_rows(cached.model.table, 20, NULL);
    train_both(cached, plain, 0, 2, false);
    ct_tensor bags = ct_iota(cx, CT_DIMS(BAGS, BAG_IDS)),
              items = VECTOR(CT_I32, 0, 50, 51, 52, 53, 53);
    call2(cached.step, bags, items);
    expect_error(CT_ERROR_LIMIT, "uses at least 22 distinct rows of \"table\", but the cache holds "
                                 "20; give ct_cache_rows 22 or more");
    expect_same_state(cached, plain);
    ct_cache_rows(cached.model.table, 22, NULL);
    expect_close(call2(cached.step, bags, items), call2(plain.step, bags, items), 0, "the loss");
}

TEST(an_id_out_of_range_is_an_error_that_changes_nothing) {
    run cached = run_of(CT_F32, ROWS, ct_adam(cx, NULL)),
        plain = run_of(CT_F32, ROWS, ct_adam(cx, NULL));
    ct_cache_rows(cached.model.table, BATCH_IDS, NULL);
    train_both(cached, plain, 0, 2, false);
    call2(cached.step, batch_at(plain.model.table, ROWS, 2).bags,
          VECTOR(CT_I32, 0, 1, ROWS, 3, 4, 5));
    expect_error(CT_ERROR_INDEX, "200 at position 2 is out of range");
    ct_lookup(cached.model.table, VECTOR(CT_I8, -1));
    expect_error(CT_ERROR_INDEX,
                 "the id -1 at position 0 is out of range for \"table\", which has 200");
    expect_same_state(cached, plain);
}

static ct_value misuse(const ct_value *args, void *user) {
    ct_variable v = args[0];
    ct_tensor ids = args[1], rows = ct_lookup(v, ids);
    switch (*(const int *)user) {
    case 0: return ct_matmul(v, ct_transpose(rows, CT_DIMS(1, 0)));
    case 1: return ct_exp(v);
    case 2: return ct_read(v);
    case 3: return ct_take(v, ids, 1);
    case 4: ct_assign(v, ct_broadcast(rows, ct_shape(v))); return CT_NONE;
    default: ct_assign(v, ct_put(v, ids, ct_exp(rows), 0)); return ct_lookup(v, ct_add(ids, ids));
    }
}

TEST(a_use_of_the_whole_table_is_refused) {
    static const char *const messages[] = {
        "matmul uses all of it",          "exp uses all of it",
        "the function returns all of it", "take uses all of it",
        "an assignment takes all of it",  "uses it after its update"};
    ct_variable v = huge_table(4);
    for (int i = 0; i < (int)COUNT_OF(messages); i++) {
        call2(ct_jit(function_of(2, misuse, &i)), v, VECTOR(CT_I64, 1));
        expect_error(CT_ERROR_UNSUPPORTED, messages[i]);
    }
    ct_read(v);
    expect_error(CT_ERROR_UNSUPPORTED, "\"huge\" is cached, so it cannot be used as a whole");
    ct_add(v, v);
    expect_error(CT_ERROR_UNSUPPORTED, "as a whole");
    ct_take(v, VECTOR(CT_I64, 1), 1);
    expect_error(CT_ERROR_UNSUPPORTED, "as a whole");
    ct_read_part(ct_variable_like("state", CT_F64, v), NULL);
    expect_error(CT_ERROR_UNSUPPORTED, "\"state\" is cached");
}

TEST(bad_arguments_are_refused) {
    ct_variable v = ct_variable_new("v", ct_iota(cx, CT_DIMS(3, 2)));
    ct_cache_info info = CT_CACHE_INFO_DEFAULTS;
    assert_false(ct_cache_info_of(v, &info));
    expect_error(CT_ERROR_ARGUMENT, "\"v\" is not cached");
    assert_false(ct_cache_rows(v, 0, NULL));
    expect_error(CT_ERROR_ARGUMENT, "cache_rows: a cache has 1 to");
    ct_cache_rows(ct_variable_new("scalar", ct_scalar(cx, CT_F32, 1)), 1, NULL);
    expect_error(CT_ERROR_ARGUMENT, "\"scalar\" is f32[], and has no rows");
    assert_true(!cti_cached_table(v).context && ct_cache_rows(v, 2, NULL));
    ct_variable follower = ct_variable_like("state", CT_F32, v);
    assert_true(ct_same(cti_cached_table(follower), v));
    ct_cache_rows(follower, 2, NULL);
    expect_error(CT_ERROR_ARGUMENT, "\"state\" travels with \"v\"");
    ct_prefetch_rows(v, VECTOR(CT_F32, 1));
    expect_error(CT_ERROR_ARGUMENT, "not integers");
    ct_cache_info_of(v, NULL);
    expect_error(CT_ERROR_ARGUMENT, "CT_*_DEFAULTS");
}

static ct_value look_up_from_host(const ct_value *args, void *user) {
    return ct_lookup(*(ct_variable *)user, args[0]);
}

static ct_value look_up_twice(const ct_value *args, void *user) {
    ct_tensor rows = ct_lookup(*(ct_variable *)user, args[0]);
    return ct_add(rows,
                  ct_call1(ct_host(function_of(1, look_up_from_host, user), rows, NULL), args[0]));
}

TEST(a_host_call_cannot_move_the_rows_of_the_run_around_it) {
    ct_variable v = huge_table(4);
    ct_call1(ct_jit(function_of(1, look_up_twice, &v)), VECTOR(CT_I64, 1));
    expect_error(CT_ERROR_ARGUMENT, "a host call cannot use \"huge\"");
}

TEST(a_report_shows_the_cache_but_does_not_train_on_it) {
    run r = run_of(CT_F32, ROWS, ct_adam(cx, NULL));
    ct_cache_rows(r.model.table, BATCH_IDS, NULL);
    batch_ids b = batch_at(r.model.table, ROWS, 0);
    ct_explain_options options = CT_EXPLAIN_DEFAULTS;
    options.profile_runs = 1;
    ct_report report = ct_explain(r.model.loss, (ct_value[]){b.bags, b.items}, 2, &options);
    assert_non_null(strstr(ct_report_text(report, CT_REPORT_JSON), "locate_rows"));
    ct_explain(r.step, (ct_value[]){b.bags, b.items}, 2, &options);
    expect_error(CT_ERROR_UNSUPPORTED, "a profile would change \"table\"");
}

static double fetch_and_evict(void) {
    ct_variable v =
        ct_parameter_init("t", ct_key(cx, 1), CT_F32, CT_DIMS(1 << 20, 4), ct_init_constant(cx, 2));
    ct_cache_rows(v, 3, NULL);
    ct_value pair = ct_pair(
        v,
        ct_dict(cx, (const char *[]){"ids", "rows"},
                (ct_value[]){ct_iota(cx, CT_DIMS(2)), ct_full(cx, CT_F32, CT_DIMS(2, 4), 1)}, 2));
    ct_call1(ct_adagrad(cx, NULL), ct_tuple(cx, &pair, 1));
    ct_lookup(v, VECTOR(CT_I64, 7, 8, 9));
    ct_lookup(v, VECTOR(CT_I64, 7));
    ct_prefetch_rows(v, VECTOR(CT_I64, 0));
    ct_cache_rows(v, 2, NULL);
    return ct_item(total(ct_lookup(v, VECTOR(CT_I64, 0, 1))));
}

static void running_out_of_memory_is_reported(void **state) {
    (void)state;
    fail_each_allocation(fetch_and_evict);
}

/* ---- Places ---- */

TEST(places_agree_with_an_array_as_they_grow_and_shrink) {
    enum { IDS = 3000, APART = 64 };
    static row_place expected[IDS];
    places p = {&cx->env, .rows = (int64_t)IDS * APART / 2};
    uint64_t seed = 1;
    for (int i = 0; i < 40000; i++) {
        int id = random_below(&seed, 1 + i * (IDS / 2) / 40000);
        assert_true(places_reserve(&p, 1));
        assert_int_equal(places_get(&p, (int64_t)id * APART), expected[id]);
        expected[id] = random_below(&seed, 3) ? (row_place)id + 1 : NOWHERE;
        places_set(&p, (int64_t)id * APART, expected[id]);
    }
    assert_true(!p.by_id && places_reserve(&p, (int64_t)10 * IDS) && p.by_id);
    int64_t ids[IDS / 2];
    places_invert(&p, 1, IDS / 2, ids);
    for (int id = 0; id < IDS / 2; id++) assert_int_equal(ids[id], expected[id] ? id * APART : -1);
    places_free(&p);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(training_has_the_same_bits_under_constant_eviction),
        CASE(rows_that_are_computed_as_needed_train_alike_and_the_others_take_no_space),
        CASE(first_values_do_not_depend_on_the_cache_or_on_the_other_ids),
        CASE(an_initialiser_that_mixes_rows_is_computed_at_once),
        CASE(a_step_costs_nothing_in_proportion_to_the_table_or_the_cache),
        CASE(hits_misses_and_bytes_are_counted),
        CASE(a_row_that_comes_back_outlasts_a_stream_of_others),
        CASE(no_row_leaves_while_a_slot_is_empty),
        CASE(a_prefetch_passes_over_ids_that_are_out_of_range_as_padding_may_be),
        CASE(prefetched_rows_are_hits),
        CASE(a_table_can_be_cached_late_and_moved_to_another_cache),
        CASE(the_state_of_an_optimizer_that_has_gone_is_dropped),
        CASE(stamps_start_again_before_they_overflow),
        CASE(lookups_work_in_loops_branches_and_functions),
        CASE(eager_training_on_the_tape_has_the_same_bits),
        CASE(the_search_for_nans_lets_a_cached_table_train_and_finds_them),
        CASE(too_many_ids_say_what_size_would_do_and_change_nothing),
        CASE(an_id_out_of_range_is_an_error_that_changes_nothing),
        CASE(a_use_of_the_whole_table_is_refused),
        CASE(bad_arguments_are_refused),
        CASE(a_host_call_cannot_move_the_rows_of_the_run_around_it),
        CASE(a_report_shows_the_cache_but_does_not_train_on_it),
        CASE(places_agree_with_an_array_as_they_grow_and_shrink),
        cmocka_unit_test(running_out_of_memory_is_reported),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
