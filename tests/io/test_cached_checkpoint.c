/* Checkpoints of cached tables, against runs that have no cache and no break. */
#include "io/cached_runs.h"
#include "io/folder.h"

/* A run in a context of its own, which leaves only its checkpoint. */
static void run_and_save(run_options o, bool resumes, int64_t steps) {
    ct_context *ct = counted_context(&memory, NULL, 1);
    run r = new_run(ct, o);
    if (resumes) ct_load_checkpoint(path, r.all, NULL);
    train_until(&r, steps);
    ct_save_checkpoint(path, r.all);
    expect_ok(ct);
    ct_context_free(ct);
}

static run loaded(run_options o) {
    run r = new_run(cx, o);
    ct_load_checkpoint(path, r.all, NULL);
    expect_ok(cx);
    return r;
}

TEST(a_run_resumes_with_the_same_bits_in_any_cache) {
    run_and_save((run_options){IDS, .file = in_folder("rows").path}, false, 0);
    run_and_save((run_options){IDS, in_folder("rows").path, .seed = 1}, true, 5);
    run_and_save((run_options){40, .seed = 2}, true, 9);
    run_and_save((run_options){USED_ROWS, in_folder("rows").path, .seed = 3}, true, 12);
    run r = loaded((run_options){20, .seed = 4});
    expect_close(values_of(r.all), unbroken(cx, 12, false), 0, "the run");
}

TEST(loading_forgets_the_rows_that_changed_since) {
    run r = new_run(cx, (run_options){IDS, .file = in_folder("rows").path});
    train_until(&r, 3);
    ct_save_checkpoint(path, r.all);
    train_until(&r, 8);
    expect_close(values_of(r.all), unbroken(cx, 8, false), 0, "the run that saved");
    ct_load_checkpoint(path, r.all, NULL);
    expect_close(values_of(r.all), unbroken(cx, 3, false), 0, "the run that went back");
    train_until(&r, 6);
    expect_close(values_of(r.all), unbroken(cx, 6, false), 0, "the run that went on");
}

TEST(the_file_holds_the_changed_rows_as_the_manual_says) {
    run_and_save((run_options){.cache = IDS}, false, 4);
    run plain = new_run(cx, (run_options){0});
    train_until(&plain, 4);
    bool changed[USED_ROWS] = {0};
    int64_t count = 0, ids[IDS];
    for (int step = 0; step < 4 && ct_copy_to(run_ids(plain.items, step), ids, sizeof ids); step++)
        for (int i = 0; i < IDS; i++) {
            count += !changed[ids[i] / STRIDE];
            changed[ids[i] / STRIDE] = true;
        }

    ct_value metadata, tensors = ct_load_safetensors(cx, path, &metadata),
                       whole = ct_snapshot(plain.all);
    assert_int_equal(ct_length(tensors), ct_length(whole) + 2);
    ct_tensor saved = ct_get(tensors, "cotan.cached/ids/items");
    assert_int_equal(ct_count(saved), count);
    expect_close(ct_get(tensors, "cotan.cached/rows/items"),
                 ct_take(ct_get(whole, "items"), saved, 0), 0, "the rows");
    expect_close(ct_get(tensors, "cotan.cached/rows/items/adam.mean"),
                 ct_take(ct_get(whole, "items/adam.mean"), saved, 0), 0, "their state");

    char text[1024] = "";
    ct_tensor entries = ct_get(metadata, "cotan.cached");
    assert_in_range(ct_count(entries), 1, sizeof text - 1);
    ct_copy_to(entries, text, (size_t)ct_count(entries));
    assert_non_null(strstr(text, "\"items\":{\"whole\":[700000,3],\"pieces\":1,"
                                 "\"ids\":\"cotan.cached/ids/items\","
                                 "\"rows\":\"cotan.cached/rows/items\","
                                 "\"origin\":\"cotan.cached/origin/items\"}"));
}

TEST(dense_tensors_go_into_a_cached_table_and_come_out_again) {
    ct_value snapshot = unbroken(cx, 4, true);
    run r = new_run(cx, (run_options){IDS, .seed = 1, .is_small = true});
    assert_true(ct_restore(r.all, snapshot, NULL));
    expect_close(values_of(r.all), snapshot, 0, "from a snapshot");

    run_and_save((run_options){.is_small = true}, false, 4);
    run_and_save((run_options){IDS, in_folder("rows").path, .seed = 2, .is_small = true}, true, 7);
    r = loaded((run_options){.seed = 3, .is_small = true});
    expect_close(ct_snapshot(r.all), unbroken(cx, 7, true), 0, "from an uncached run, and back");
}

TEST(state_that_was_never_used_does_not_disturb_a_save) {
    ct_variable items = new_table(cx, CT_F32, CT_DIMS(USED_ROWS, 2), (run_options){0});
    ct_variable older = ct_variable_like("older", CT_F32, items);
    ct_assign(older, ct_neg(items));
    ct_value all = ct_pair(ct_pair(items, older), ct_variable_like("zeros", CT_F64, items));
    ct_value expected = ct_dict(
        cx, (const char *[]){"items", "older", "zeros"},
        (ct_value[]){ct_read(items), ct_read(older), ct_full(cx, CT_F64, ct_shape(items), 0)}, 3);
    ct_cache_rows(items, IDS, NULL);
    ct_take(items, VECTOR(CT_I64, 90, 3, 41), 0);
    assert_true(ct_save_checkpoint(path, all) && ct_load_checkpoint(path, all, NULL));
    expect_close(values_of(all), expected, 0, "the table and its state");
}

TEST(a_table_loads_without_its_state_and_missing_state_starts_afresh) {
    run_and_save((run_options){.cache = IDS}, false, 4);
    ct_value expected = unbroken(cx, 4, false);
    run r = new_run(cx, (run_options){IDS, .seed = 1});
    train_until(&r, 9);
    ct_tensor mean = ct_get(values_of(r.all), "items/adam.mean");
    assert_true(ct_load_checkpoint(
        path, r.items, &(ct_restore_options){sizeof(ct_restore_options), .allow_extra = true}));
    expect_close(value_of(r.items), ct_get(expected, "items"), 0, "the table");
    expect_close(ct_get(values_of(r.all), "items/adam.mean"), mean, 0, "the state that stays");

    /* An optimizer that has seen nothing has no state for the table. */
    ct_function fresh = ct_adam(cx, NULL), used = ct_adam(cx, NULL);
    ct_tensor ids = VECTOR(CT_I64, 0, STRIDE), rows = ct_full(cx, CT_F64, CT_DIMS(2, WIDTH), 1);
    ct_value gradient = ct_dict(cx, (const char *[]){"ids", "rows"}, (ct_value[]){ids, rows}, 2);
    ct_value pairs = ct_tuple(cx, (ct_value[]){ct_pair(r.items, gradient)}, 1);
    ct_save_checkpoint(path, ct_pair(r.items, fresh));
    ct_call1(used, pairs);
    assert_true(ct_load_checkpoint(path, used, NULL));
    EXPECT(total(ct_abs(ct_get(values_of(used), "items/adam.mean"))), 0);

    ct_call1(used, pairs);
    ct_save_checkpoint(path, used);
    assert_true(ct_load_checkpoint(path, ct_pair(r.items, fresh), NULL));
    expect_close(values_of(fresh), values_of(used), 0, "the state that the optimizer makes");
}

TEST(a_large_table_goes_out_and_in_with_little_memory) {
    enum { MANY = 20000, WIDE = 100, LITTLE = 3 << 20 };
    ct_dims dims = CT_DIMS(MANY, WIDE);
    ct_variable dense = new_table(cx, CT_F32, dims, (run_options){0});
    ct_variable cached =
        new_table(cx, CT_F32, dims, (run_options){1000, in_folder("rows").path, .seed = 1});
    ct_save_checkpoint(path, dense);
    memory.largest = 0;
    ct_load_checkpoint(path, cached, NULL);
    ct_save_checkpoint(path, cached);
    ct_load_checkpoint(path, cached, NULL);
    ct_save_checkpoint(path, cached);
    assert_in_range(memory.largest, 1, LITTLE);

    ct_value expected = ct_snapshot(dense);
    for (int from_memory = 0; from_memory < 2; from_memory++) {
        if (from_memory && ct_restore(cached, expected, NULL)) ct_save_checkpoint(path, cached);
        ct_assign(dense, ct_zeros_like(dense));
        ct_load_checkpoint(path, dense, NULL);
        EXPECT(ct_all(ct_equal(dense, ct_get(expected, "items")), CT_ALL_AXES, false), 1);
    }
}

/* ---- Refusals ---- */

static void expect_refusal(ct_value model, ct_status code, const char *part) {
    ct_value before = values_of(model);
    assert_false(ct_load_checkpoint(path, model, NULL));
    assert_memory_equal(ct_error_message(cx), path, strlen(path));
    expect_error(code, part);
    expect_close(values_of(model), before, 0, "the model after a failure");
}

TEST(a_table_that_does_not_fit_is_refused) {
    run_and_save((run_options){.cache = IDS}, false, 2);
    expect_refusal(new_run(cx, (run_options){0}).all, CT_ERROR_ARGUMENT,
                   "call ct_cache_rows on its table first");

    run_options o = {.cache = IDS};
    ct_variable saved = new_table(cx, CT_F32, CT_DIMS(ROWS, 6), o);
    ct_save_checkpoint(path, saved);
    expect_refusal(new_table(cx, CT_F32, CT_DIMS(ROWS + 1, 6), o), CT_ERROR_ARGUMENT,
                   "\"items\" (saved as f32[700000,6], not f32[700001,6])");
    expect_refusal(new_table(cx, CT_F64, CT_DIMS(ROWS, 6), o), CT_ERROR_ARGUMENT,
                   "saved as f32[700000,6], not f64[700000,6]");
    expect_refusal(ct_variable_like("items", CT_F32, saved), CT_ERROR_ARGUMENT,
                   "is a table's state, whose other rows are zeros, but was saved as a table");
    ct_variable other = ct_parameter_init("items", ct_key(cx, 0), CT_F32, CT_DIMS(ROWS, 6),
                                          ct_init_uniform(cx, 0, 1));
    ct_cache_rows(other, IDS, NULL);
    expect_refusal(other, CT_ERROR_ARGUMENT, "initialiser");

    ct_snapshot(saved);
    expect_error(CT_ERROR_ARGUMENT, "write it to a file with ct_save_checkpoint");
    ct_save_checkpoint(path, ct_variable_new("cotan.cached/ids/items", VECTOR(CT_I64, 1)));
    expect_error(CT_ERROR_ARGUMENT, "are reserved");
}

static void expect_damaged_ids_refused(run_options saver, run_options loader) {
    run_and_save(saver, false, 4);
    ct_value metadata, tensors = ct_load_safetensors(cx, path, &metadata);
    run r = new_run(cx, loader);
    train_until(&r, 2);

    const char *key = "cotan.cached/ids/items";
    ct_tensor ids = ct_get(tensors, key), most = ct_slice(ids, 0, 0, ct_count(ids) - 1);
    const struct {
        ct_tensor last;
        ct_status code;
        const char *error;
    } cases[] = {
        {VECTOR(CT_I64, (double)ct_dim(r.items, 0)), CT_ERROR_INDEX, "out of range"},
        {VECTOR(CT_I64, -1), CT_ERROR_INDEX, "out of range"},
        {ct_slice(ids, 0, 0, 1), CT_ERROR_ARGUMENT, "repeated among the"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        ct_tensor damaged = ct_concat((ct_tensor[]){most, cases[i].last}, 2, 0);
        ct_save_safetensors(path, replaced(tensors, key, damaged), metadata);
        expect_refusal(r.all, cases[i].code, cases[i].error);
    }
    ct_save_safetensors(path, replaced(tensors, key, most), metadata);
    expect_refusal(r.all, CT_ERROR_FILE, "with a row for each id");
}

TEST(damaged_ids_and_cut_files_change_nothing) {
    expect_damaged_ids_refused((run_options){IDS, .is_small = true},
                               (run_options){.is_small = true});
    expect_damaged_ids_refused((run_options){.cache = IDS},
                               (run_options){IDS, in_folder("rows").path, .seed = 1});
    run_and_save((run_options){.cache = IDS}, false, 4);
    contents whole = read_file();
    run r = new_run(cx, (run_options){.cache = IDS});
    for (size_t size = 4; size < whole.size; size += whole.size / 7) {
        write_bytes(whole.bytes, size);
        expect_refusal(r.all, CT_ERROR_FILE, "truncated");
    }
}

TEST(a_damaged_description_is_refused) {
    ct_variable items = new_table(cx, CT_F32, CT_DIMS(USED_ROWS, 2), (run_options){.cache = IDS});
    ct_save_checkpoint(path, items);
    ct_value tensors = ct_load_safetensors(cx, path, NULL);
#define IDS_AND_ROWS "\"ids\":\"cotan.cached/ids/items\",\"rows\":\"cotan.cached/rows/items\""
    static const char *const cases[][2] = {
        {"[]", "\"cotan.cached\" is not a JSON object"},
        {"{\"items\":3}", "needs an i64 vector as its \"ids\""},
        {"{\"items\":{\"ids\":\"cotan.cached/origin/items\"}}", "as its \"ids\""},
        {"{\"items\":{\"ids\":\"cotan.cached/ids/items\"}}", "as its \"rows\""},
        {"{\"items\":{" IDS_AND_ROWS ",\"origin\":\"none\"}}", "as its \"origin\""},
        {"{\"items\":{" IDS_AND_ROWS ",\"whole\":[200]}}", "a \"whole\" shape"},
        {"{\"items\":{" IDS_AND_ROWS ",\"whole\":[200,3]}}", "a \"whole\" shape"},
        {"{\"items\":{" IDS_AND_ROWS ",\"whole\":[200,2]}}", "a number of \"pieces\""},
        {"{\"items\":{" IDS_AND_ROWS ",\"whole\":[200,2],\"pieces\":2}}", "1 of the 2 pieces"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        ct_save_safetensors(path, tensors, metadata_of("cotan.cached", cases[i][0]));
        expect_refusal(items, CT_ERROR_FILE, cases[i][1]);
    }
}

/* Whether allocation number `n` of the call was reached, which must then have been reported. */
static bool runs_short(long n, const run *r, bool saves) {
    ct_clear_caches(cx);
    memory.fail_at = memory.calls + n;
    bool ok = saves ? ct_save_checkpoint(path, r->all) : ct_load_checkpoint(path, r->all, NULL);
    bool reached = memory.calls >= memory.fail_at;
    memory.fail_at = 0;
    assert_int_equal(ok, !reached);
    if (reached) expect_error(CT_ERROR_MEMORY, "");
    return reached;
}

static int64_t changed_rows(ct_variable items) {
    ct_cache_info info = CT_CACHE_INFO_DEFAULTS;
    ct_cache_info_of(items, &info);
    return info.changed_rows;
}

TEST(any_allocation_may_fail) {
    run_and_save((run_options){.cache = IDS}, false, 3);
    contents earlier = read_file();
    run r = new_run(cx, (run_options){IDS, in_folder("rows").path, .seed = 1});
    train_until(&r, 2);
    ct_value before = values_of(r.all);
    /* A change would last, so it is enough to look at everything now and then. */
    int64_t changed = changed_rows(r.items);
    for (long n = 1; runs_short(n, &r, false); n++) {
        assert_true(steps_done(&r) == 2 && changed_rows(r.items) == changed);
        if (n % 32 == 0) expect_close(values_of(r.all), before, 0, "the run");
    }
    train_until(&r, 5);
    for (long n = 1; runs_short(n, &r, true); n++) expect_file(&earlier);
    expect_close(values_of(loaded((run_options){.cache = IDS}).all), unbroken(cx, 5, false), 0,
                 "the run");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FOLDER_CASE(a_run_resumes_with_the_same_bits_in_any_cache),
        FOLDER_CASE(loading_forgets_the_rows_that_changed_since),
        FOLDER_CASE(the_file_holds_the_changed_rows_as_the_manual_says),
        FOLDER_CASE(dense_tensors_go_into_a_cached_table_and_come_out_again),
        FOLDER_CASE(state_that_was_never_used_does_not_disturb_a_save),
        FOLDER_CASE(a_table_loads_without_its_state_and_missing_state_starts_afresh),
        FOLDER_CASE(a_large_table_goes_out_and_in_with_little_memory),
        FOLDER_CASE(a_table_that_does_not_fit_is_refused),
        FOLDER_CASE(damaged_ids_and_cut_files_change_nothing),
        FOLDER_CASE(a_damaged_description_is_refused),
        FOLDER_CASE(any_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
