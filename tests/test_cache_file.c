/* The file behind a cached table, and moving a table's rows out and in. */
#include "support/recommender.h"
#include "support/support.h"

#include <cotan-private/rows.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { ROWS = 1 << 20, WIDTH = 4, IN_PLAY = 300, FIRST_RECORD = 4096 };

static char folder[] = "/tmp/cotan-test-XXXXXX", path[64];

static int make_folder(void **state) {
    (void)state;
    if (!mkdtemp(folder)) return 1;
    snprintf(path, sizeof path, "%s/rows", folder);
    return 0;
}

/* It fails if a test has left a file behind. */
static int remove_folder(void **state) {
    (void)state;
    return rmdir(folder);
}

static bool cache_in(ct_variable v, int64_t rows, const char *file) {
    ct_cache_options options = CT_CACHE_DEFAULTS;
    options.file = file;
    return ct_cache_rows(v, rows, &options);
}

static ct_variable table_from(uint64_t seed, double deviation, int64_t width) {
    return ct_parameter_init("table", ct_key(cx, seed), CT_F32, CT_DIMS(ROWS, width),
                             ct_init_normal(cx, deviation));
}

static int64_t file_size(void) {
    struct stat status;
    return stat(path, &status) ? -1 : status.st_size;
}

typedef struct twins {
    recommender cached, plain;
    ct_function steps[2];
} twins;

static twins twins_new(void) {
    twins t = {recommender_new(cx, CT_F32, ROWS, WIDTH),
               recommender_new(cx, CT_F32, ROWS, WIDTH),
               {CT_NONE}};
    t.steps[0] = ct_trainer(t.cached.loss, ct_adam(cx, NULL), NULL);
    t.steps[1] = ct_trainer(t.plain.loss, ct_adam(cx, NULL), NULL);
    assert_true(cache_in(t.cached.table, (int64_t)2 * BATCH_IDS, path));
    return t;
}

/* Returns the first step that fails, or `to`. */
static int train(const twins *t, int from, int to) {
    for (int i = from; i < to; i++) {
        batch_ids b = batch_at(t->plain.table, IN_PLAY, i);
        if (i % 3) ct_prefetch_rows(t->cached.table, batch_at(t->plain.table, IN_PLAY, i + 1).all);
        ct_tensor loss = call2(t->steps[0], b.bags, b.items);
        if (ct_failed(cx)) return i;
        expect_close(loss, call2(t->steps[1], b.bags, b.items), 0, "the loss");
    }
    return to;
}

typedef struct comparison {
    ct_variable with;
    int64_t rows;
} comparison;

static bool compare_rows(ct_tensor ids, ct_tensor rows, void *user) {
    comparison *c = user;
    expect_close(rows, ct_lookup(c->with, ids), 0, "the rows");
    c->rows += ct_count(ids);
    return true;
}

static ct_cache_info expect_same_export(ct_variable cached, ct_variable plain) {
    comparison c = {plain, 0};
    ct_cache_info info = CT_CACHE_INFO_DEFAULTS;
    assert_true(cti_export_rows(cached, compare_rows, &c) && ct_cache_info_of(cached, &info));
    assert_int_equal(c.rows, info.changed_rows);
    return info;
}

TEST(a_table_in_a_file_trains_alike_and_takes_only_the_room_of_its_changed_rows) {
    ct_scope scope = ct_scope_open(cx);
    twins t = twins_new();
    assert_int_equal(train(&t, 0, 60), 60);
    ct_cache_info info = expect_same_export(t.cached.table, t.plain.table);
    assert_true(info.bytes_read > 0 && info.changed_rows > IN_PLAY / 2);
    assert_in_range(file_size(), FIRST_RECORD + 1,
                    FIRST_RECORD + (size_t)info.changed_rows * 3 * WIDTH * sizeof(float));
    assert_true(cache_in(t.cached.table, BATCH_IDS, path));
    assert_int_equal(train(&t, 60, 70), 70);
    ct_scope_close(scope);
    assert_int_equal(file_size(), -1);
}

TEST(a_full_disk_stops_the_step_and_loses_nothing) {
    twins t = twins_new();
    struct rlimit before, small;
    getrlimit(RLIMIT_FSIZE, &before);
    small = (struct rlimit){FIRST_RECORD + 1000, before.rlim_max};
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &small);
    int stopped = train(&t, 0, 60);
    setrlimit(RLIMIT_FSIZE, &before);
    assert_in_range(stopped, 2, 59);
    expect_error(CT_ERROR_FILE, "rows: cannot write rows back: File too large");
    expect_same_export(t.cached.table, t.plain.table);
    assert_int_equal(train(&t, stopped, 60), 60);
    expect_same_export(t.cached.table, t.plain.table);
}

/* A process that caches a table in the file, and waits to be killed. */
static pid_t start_writer(void) {
    int ends[2];
    char ready = 0;
    assert_int_equal(pipe(ends), 0);
    pid_t child = fork();
    if (!child) {
        ready = cache_in(table_from(1, 1, WIDTH), 8, path) ? 1 : 0;
        if (write(ends[1], &ready, 1) == 1) sleep(60);
        _exit(1);
    }
    close(ends[1]);
    assert_true(read(ends[0], &ready, 1) == 1 && ready);
    close(ends[0]);
    return child;
}

TEST(a_file_is_refused_while_another_process_has_it_and_if_it_is_of_another_shape) {
    ct_variable v = table_from(1, 1, WIDTH);
    pid_t writer = start_writer();
    bool cached = cache_in(v, 8, path);
    kill(writer, SIGKILL);
    waitpid(writer, NULL, 0);
    assert_false(cached);
    expect_error(CT_ERROR_FILE, "another process or table is writing this file");
    assert_false(cti_cached_table(v).context);

    cache_in(table_from(1, 1, 5), 8, path);
    expect_error(CT_ERROR_FILE, "it is the file of a table f32[1048576,4], not f32[1048576,5]");
    assert_true(cache_in(v, 8, path));
    cache_in(table_from(1, 1, WIDTH), 8, path);
    expect_error(CT_ERROR_FILE, "another process or table");
}

static void expect_file_refused(const void *contents, size_t size, ct_status code,
                                const char *why) {
    FILE *f = fopen(path, "wb");
    assert_true(f && fwrite(contents, 1, size, f) == size && !fclose(f));
    cache_in(table_from(1, 1, WIDTH), 8, path);
    expect_error(code, why);
    assert_int_equal(file_size(), size);
    unlink(path);
}

TEST(other_files_are_left_alone) {
    char later[128] = "COTANROW\2";
    expect_file_refused("my notes", 8, CT_ERROR_FILE, "not the file of a cached table");
    expect_file_refused(later, sizeof later, CT_ERROR_UNSUPPORTED, "format version 2, not 1");
    cache_in(table_from(1, 1, WIDTH), 8, folder);
    expect_error(CT_ERROR_FILE, "cannot open it: Is a directory");
    assert_int_equal(mkfifo(path, 0600), 0);
    cache_in(table_from(1, 1, WIDTH), 8, path);
    expect_error(CT_ERROR_FILE, "not a regular file");
    assert_int_equal(unlink(path), 0);
}

TEST(the_file_is_as_the_manual_says) {
    ct_variable v =
        ct_variable_new("v", tensor_of(CT_I16, CT_DIMS(3, 2), NUMBERS(1, 2, 3, 4, 5, 6)));
    cache_in(v, 1, path);
    static unsigned char found[FIRST_RECORD + 9];
    static const unsigned char expected[FIRST_RECORD + 8] = {'C',
                                                             'O',
                                                             'T',
                                                             'A',
                                                             'N',
                                                             'R',
                                                             'O',
                                                             'W',
                                                             [8] = 1,
                                                             [12] = 2,
                                                             [16] = 'i',
                                                             '1',
                                                             '6',
                                                             [24] = 3,
                                                             [32] = 2,
                                                             [88] = 4,
                                                             [FIRST_RECORD] = 1,
                                                             0,
                                                             2,
                                                             0,
                                                             3,
                                                             0,
                                                             4,
                                                             0};
    FILE *f = fopen(path, "rb");
    assert_true(f && fread(found, 1, sizeof found, f) == sizeof expected && !fclose(f));
    assert_memory_equal(found, expected, sizeof expected);
}

TEST(a_forked_child_neither_writes_nor_removes_the_file) {
    ct_variable v = table_from(1, 1, WIDTH);
    cache_in(v, 8, path);
    pid_t child = fork();
    if (!child) {
        ct_lookup(v, VECTOR(CT_I64, 1));
        bool refused = strstr(ct_error_message(cx), "belongs to the process that cached it");
        ct_context_free(cx);
        _exit(!refused);
    }
    int status = 1;
    waitpid(child, &status, 0);
    assert_true(status == 0 && file_size() > 0);
}

TEST(a_forked_child_can_use_a_table_in_memory_after_prefetches_that_move_nothing) {
    ct_variable v = table_from(1, 1, WIDTH);
    ct_cache_rows(v, 8, NULL);
    ct_tensor id = VECTOR(CT_I64, 1);
    double sum = ct_item(total(ct_lookup(v, id)));
    ct_prefetch_rows(v, id);
    pid_t child = fork();
    if (!child) {
        ct_prefetch_rows(v, id);
        _exit(ct_item(total(ct_lookup(v, id))) != sum);
    }
    int status = 1;
    waitpid(child, &status, 0);
    assert_int_equal(status, 0);
}

/* ---- Importing ---- */

/* Gives the pair that it points to once. */
static ct_value give_once(void *user) {
    ct_value pair = *(ct_value *)user;
    *(ct_value *)user = CT_NONE;
    return pair;
}

static ct_value filled(ct_tensor ids, double value) {
    return ct_pair(ids, ct_full(cx, CT_F32, CT_DIMS(ct_count(ids), WIDTH), value));
}

static bool import(ct_variable v, ct_tensor origin, ct_value pair) {
    return cti_import_rows(&(cti_row_source){v, origin, give_once, &pair}, 1);
}

static double first_of(ct_variable v, double id) {
    return ct_item(ct_slice(ct_lookup(v, VECTOR(CT_I64, id)), 1, 0, 1));
}

TEST(an_import_takes_the_saved_key_and_keeps_what_it_is_not_given) {
    ct_variable saved = table_from(1, 1, WIDTH), v = table_from(2, 1, WIDTH);
    ct_variable moments = ct_variable_like("state", CT_F32, v);
    assert_true(cache_in(saved, 2, NULL) && cache_in(v, 2, path));
    assert_true(import(v, CT_NONE, filled(VECTOR(CT_I64, 3), 6)));
    assert_true(import(moments, CT_NONE, filled(VECTOR(CT_I32, 9, 8, 7), 4)));
    assert_true(first_of(v, 3) == 6 && first_of(v, 9) != first_of(saved, 9));

    assert_true(import(v, cti_table_origin(saved), filled(VECTOR(CT_I64, 5, 6, 7), 2)));
    assert_true(first_of(v, 3) == first_of(saved, 3) && first_of(v, 9) == first_of(saved, 9));
    assert_true(first_of(v, 7) == 2 && first_of(moments, 7) == 4 && first_of(moments, 5) == 0);
}

TEST(an_import_that_fails_changes_no_table) {
    ct_variable first = table_from(1, 1, WIDTH), second = table_from(2, 1, WIDTH),
                wider = table_from(2, 1.01, WIDTH);
    assert_true(cache_in(first, 2, path) && cache_in(second, 2, NULL) && cache_in(wider, 2, NULL));
    double before = first_of(first, 1);
    const struct {
        ct_tensor origin;
        ct_value pair;
        ct_status code;
        const char *message;
    } cases[] = {
        {CT_NONE, filled(VECTOR(CT_I64, ROWS), 1), CT_ERROR_INDEX, "out of range"},
        {CT_NONE, filled(VECTOR(CT_I64, 1, 2, 3, 1), 1), CT_ERROR_ARGUMENT, "an id is repeated"},
        {CT_NONE, ct_pair(VECTOR(CT_I64, 1), VECTOR(CT_F32, 1)), CT_ERROR_ARGUMENT, "do not fit"},
        {VECTOR(CT_U8, 1), CT_NONE, CT_ERROR_ARGUMENT, "not one from cti_table_origin"},
        {cti_table_origin(wider), CT_NONE, CT_ERROR_ARGUMENT,
         "its initialiser does not give those"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        ct_value good = filled(VECTOR(CT_I64, 1, 2, 3), 5), bad = cases[i].pair;
        const cti_row_source sources[] = {{first, CT_NONE, give_once, &good},
                                          {second, cases[i].origin, give_once, &bad}};
        assert_false(cti_import_rows(sources, 2));
        expect_error(cases[i].code, cases[i].message);
        assert_true(first_of(first, 1) == before && file_size() > 0);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(a_table_in_a_file_trains_alike_and_takes_only_the_room_of_its_changed_rows),
        CASE(a_full_disk_stops_the_step_and_loses_nothing),
        CASE(a_file_is_refused_while_another_process_has_it_and_if_it_is_of_another_shape),
        CASE(other_files_are_left_alone),
        CASE(the_file_is_as_the_manual_says),
        CASE(a_forked_child_neither_writes_nor_removes_the_file),
        CASE(a_forked_child_can_use_a_table_in_memory_after_prefetches_that_move_nothing),
        CASE(an_import_takes_the_saved_key_and_keeps_what_it_is_not_given),
        CASE(an_import_that_fails_changes_no_table),
    };
    return cmocka_run_group_tests(tests, make_folder, remove_folder);
}
