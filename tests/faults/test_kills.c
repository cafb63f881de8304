/* A run that saves after every step is killed at random moments, and started again each time. What
 * each kill leaves must resume to the bits of the unbroken run. sweep.c has the kills before
 * each call that changes a file, and tests/python/test_kills.py those of the command. */
#define _DEFAULT_SOURCE /* NOLINT(cert-dcl37-c): for MAP_ANONYMOUS. */
#include "base/clock.h"
#include "io/cached_runs.h"
#include "onnx/messages.h"

#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>

enum { STEPS = 16, KILLS = 100, KILLS_IN_SAVES = 30, MOST_TRIES = 1000 };

typedef enum phase { LOADING, TRAINING, SAVING, ENDED, PHASES } phase;

/* What the child has done, in memory that it shares with the test. */
typedef struct progress {
    _Atomic phase phase;
    _Atomic int64_t saved_steps;
} progress;

typedef struct storage {
    bool (*save)(const char *where, ct_value model);
    bool (*load)(const char *where, ct_value model, const ct_restore_options *options);
    int files; /* That a save leaves. */
} storage;

/* Its first values are not the checkpoint's. */
static run run_in_a_file(ct_context *ct) {
    return new_run(ct, (run_options){IDS, in_folder("rows").path, .seed = 1});
}

/* It writes a byte before it loads, and another before it trains. */
static _Noreturn void resume_and_save(const storage *how, progress *p, int news) {
    ct_context *ct = ct_context_new(NULL);
    run r = run_in_a_file(ct);
    bool ok = write(news, "", 1) == 1 && how->load(path, r.all, NULL) && write(news, "", 1) == 1;
    while (ok && steps_done(&r) < STEPS) {
        p->phase = TRAINING;
        train_until(&r, steps_done(&r) + 1);
        p->phase = SAVING;
        if ((ok = how->save(path, r.all))) p->saved_steps = steps_done(&r);
    }
    p->phase = ENDED;
    if (!ok) fprintf(stderr, "%s\n", ct_error_message(ct));
    _exit(!ok);
}

static void kill_a_run(const storage *how, progress *p, int bytes, double delay) {
    int ends[2], status;
    assert_int_equal(pipe(ends), 0);
    p->phase = LOADING;
    pid_t child = fork();
    if (child < 0) fail_test("cannot fork");
    close(ends[child ? 1 : 0]);
    if (!child) resume_and_save(how, p, ends[1]);
    while (bytes-- && read(ends[0], &(char){0}, 1) == 1) continue;
    nanosleep(&(struct timespec){(time_t)delay, (long)(fmod(delay, 1) * 1e9)}, NULL);
    kill(child, SIGKILL);
    assert_int_equal(waitpid(child, &status, 0), child);
    close(ends[0]);
    assert_true(status == 0 || (WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL));
}

/* The checkpoint is the last that was saved, or the one that was being saved. */
static void expect_same_end(const storage *how, progress *p, const run *r, ct_value unbroken_end) {
    ct_scope scope = ct_scope_open(cx);
    how->load(path, r->all, NULL);
    expect_ok(cx);
    assert_in_range(steps_done(r), p->saved_steps, p->saved_steps + (p->phase == SAVING));
    p->saved_steps = steps_done(r);
    train_until(r, STEPS);
    expect_close(values_of(r->all), unbroken_end, 0, "the resumed run");
    ct_scope_close(scope);
}

/* Gives the least time that a save has taken. */
static double save_the_start(const storage *how, const run *start, double least) {
    double began = seconds_now();
    assert_true(how->save(path, start->all));
    return fmin(least, seconds_now() - began);
}

static void kill_again_and_again(const storage *how) {
    progress *p = mmap(NULL, sizeof *p, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    assert_true(p != MAP_FAILED);
    ct_value unbroken_end = unbroken(cx, STEPS, false);
    run start = new_run(cx, (run_options){.cache = IDS});
    run resumed = new_run(cx, (run_options){USED_ROWS, .seed = 2});
    double save_seconds = save_the_start(how, &start, INFINITY);
    uint64_t seed = 1;
    int kills[PHASES] = {0}, tries = 0;
    for (; tries - kills[ENDED] < KILLS || kills[SAVING] < KILLS_IN_SAVES; tries++) {
        assert_true(tries < MOST_TRIES);
        int bytes = random_below(&seed, 4) ? 2 : 1;
        kill_a_run(how, p, bytes, save_seconds * random_below(&seed, 4000) / 1000);
        kills[p->phase]++;
        expect_same_end(how, p, &resumed, unbroken_end);
        if (p->saved_steps < STEPS) continue;
        save_seconds = save_the_start(how, &start, save_seconds);
        p->saved_steps = 0;
    }
    print_message("killed in %d loads, %d steps and %d saves\n", kills[LOADING], kills[TRAINING],
                  kills[SAVING]);
    munmap(p, sizeof *p);

    /* One more run clears away all that the killed ones have left, but for its table's file. */
    run last = run_in_a_file(cx);
    assert_true(how->load(path, last.all, NULL) && how->save(path, last.all));
    assert_int_equal(count_files(folder, false), how->files + 1);
}

TEST(a_checkpoint_resumes_after_any_kill) {
    kill_again_and_again(&(storage){ct_save_checkpoint, ct_load_checkpoint, 1});
}

static bool save_shards(const char *where, ct_value model) {
    return ct_save_shards(where, model, NULL);
}

static bool load_shards(const char *where, ct_value model, const ct_restore_options *options) {
    return ct_load_shards(where, model, NULL, options);
}

TEST(so_do_shards) { kill_again_and_again(&(storage){save_shards, load_shards, 3}); }

int main(void) {
    const struct CMUnitTest tests[] = {
        FILES_CASE(a_checkpoint_resumes_after_any_kill),
        FILES_CASE(so_do_shards),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
