/* The last checkpoint of a cached table must outlast a full disk. tests/faults has the kills. */
#include "io/cached_runs.h"
#include "io/folder.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/file.h>
#include <zlib.h>

static int count_files(void) {
    int count = -2;
    DIR *listing = opendir(folder);
    while (listing && readdir(listing)) count++;
    if (listing) closedir(listing);
    return count;
}

static run run_in_a_file(ct_context *ct) {
    return new_run(ct, (run_options){IDS, .file = in_folder("rows").path});
}

/* Gives the steps that the checkpoint has, to which it brings the unbroken run. */
static int64_t expect_checkpoint(const run *plain) {
    ct_scope scope = ct_scope_open(cx);
    run r = new_run(cx, (run_options){USED_ROWS, .seed = 1});
    ct_load_checkpoint(path, r.all, NULL);
    expect_ok(cx);
    int64_t steps = steps_done(&r);
    train_until(plain, steps);
    expect_close(values_of(r.all), values_of(plain->all), 0, "the checkpoint");
    ct_scope_close(scope);
    return steps;
}

/* ---- What kills leave ---- */

/* A file with the name that a save to `target` gives its own, just before it renames that. */
static folder_path leave_file(const char *target, int attempt) {
    char name[48];
    snprintf(name, sizeof name, ".cotan-%08lx-1-%d.tmp",
             crc32_z(0, (const Bytef *)target, strlen(target)), attempt);
    write_bytes_to(in_folder(name).path, "half", 4);
    return in_folder(name);
}

TEST(a_save_removes_only_what_dead_saves_to_its_path_have_left) {
    folder_path dead = leave_file("file", 0), live = leave_file("file", 1),
                other = leave_file("other", 0);
    int writer = open(live.path, O_WRONLY | O_CLOEXEC);
    assert_int_equal(flock(writer, LOCK_EX), 0);
    assert_true(ct_save_checkpoint(path, ct_variable_new("v", VECTOR(CT_F32, 1))));
    close(writer);
    assert_int_equal(access(dead.path, F_OK), -1);
    assert_int_equal(remove(live.path), 0);
    assert_int_equal(remove(other.path), 0);
}

/* ---- A full disk ---- */

static void expect_full_disk(const char *file) {
    assert_non_null(strstr(ct_error_message(cx), file));
    expect_error(CT_ERROR_FILE, "File too large");
}

TEST(a_full_disk_in_a_save_or_a_load_changes_nothing) {
    run plain = new_run(cx, (run_options){0}), r = run_in_a_file(cx);
    train_until(&r, 4);
    ct_save_checkpoint(path, r.all);
    size_t size = read_file().size;
    train_until(&r, 7);
    for (size_t room = 0; room < size; room += size / 8) {
        rlim_t limit = limit_files(room);
        ct_save_checkpoint(path, r.all);
        limit_files(limit);
        expect_full_disk("/file: cannot write");
        limit_files(room);
        ct_load_checkpoint(path, r.all, NULL);
        limit_files(limit);
        expect_full_disk("/rows");
        assert_int_equal(count_files(), 2);
    }
    assert_int_equal(expect_checkpoint(&plain), 4);
    ct_save_checkpoint(path, r.all);
    assert_int_equal(expect_checkpoint(&plain), 7);
}

TEST(after_a_full_disk_in_training_the_run_can_be_saved_and_go_on) {
    run plain = new_run(cx, (run_options){0}), r = run_in_a_file(cx);
    train_until(&r, 3);
    ct_save_checkpoint(path, r.all);
    rlim_t limit = limit_files(10000);
    train_until(&r, 100);
    limit_files(limit);
    expect_full_disk("/rows: cannot write");
    assert_int_equal(expect_checkpoint(&plain), 3);

    ct_save_checkpoint(path, r.all);
    int64_t reached = expect_checkpoint(&plain);
    assert_in_range(reached, 4, 99);
    train_until(&r, reached + 3);
    expect_close(values_of(r.all), unbroken(cx, reached + 3, false), 0, "the run");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FOLDER_CASE(a_save_removes_only_what_dead_saves_to_its_path_have_left),
        FOLDER_CASE(a_full_disk_in_a_save_or_a_load_changes_nothing),
        FOLDER_CASE(after_a_full_disk_in_training_the_run_can_be_saved_and_go_on),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
