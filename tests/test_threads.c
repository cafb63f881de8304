/* The parallel loop, the number of threads, and what they do with subnormal numbers. */
#define _XOPEN_SOURCE 700 /* NOLINT(cert-dcl37-c): for nftw. */

#include "support/support.h"

#include "base/float_mode.h"
#include "base/parallel.h"
#include "base/quota.h"
#include "base/team.h"

#include <float.h>
#include <ftw.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>

enum { MOST_TASKS = 9, ROUNDS = 500 };

static void count_run(void *runs, int index) { ((int *)runs)[index]++; }

static void count_twice(void *runs, int index) {
    int inner[2] = {0};
    parallel_run(2, count_run, inner);
    ((int *)runs)[index] += inner[0] == 1 && inner[1] == 1;
}

/* The pauses are long enough for the other threads to fall asleep. */
static void run_many_loops(void *wrong) {
    for (int round = 0; round < ROUNDS; round++) {
        int runs[MOST_TASKS] = {0}, tasks = round % MOST_TASKS;
        if (round % 200 == 2) nanosleep(&(struct timespec){.tv_nsec = 10000000}, NULL);
        parallel_run(tasks, round % 7 ? count_run : count_twice, runs);
        for (int i = 0; i < MOST_TASKS; i++) *(int *)wrong += runs[i] != (i < tasks);
    }
}

TEST(every_task_runs_once) {
    const char *const policies[] = {"active", "passive"};
    for (int round = 0; round < 8; round++) {
        setenv("OMP_WAIT_POLICY", policies[round % 2], true);
        int wrong = 0, before = parallel_set_threads(1 + round / 2);
        run_many_loops(&wrong);
        parallel_keep_threads(run_many_loops, &wrong);
        parallel_set_threads(before);
        assert_int_equal(wrong, 0);
    }
}

TEST(a_leader_does_the_work_of_absent_members) {
    static team t;
    int runs[MOST_TASKS] = {0};
    team_open(&t, 4, true);
    team_run(&t, &(parallel_loop){count_run, runs, .tasks = MOST_TASKS});
    team_dismiss(&t);
    team_close(&t);
    for (int i = 0; i < MOST_TASKS; i++) assert_int_equal(runs[i], 1);
}

/* ---- Quotas ---- */

static void put(const char *root, const char *name, const char *text) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", root, name);
    for (char *slash = path + strlen(root); (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(path, S_IRWXU);
    }
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    fputs(text, file);
    fclose(file);
}

static int remove_entry(const char *path, const struct stat *about, int kind, struct FTW *where) {
    (void)about, (void)kind, (void)where;
    return remove(path);
}

TEST(the_tightest_quota_counts) {
    char root[] = "/tmp/cotan-test-XXXXXX";
    assert_non_null(mkdtemp(root));
    assert_int_equal(processor_quota(root), INT_MAX);
    put(root, "proc/self/cgroup", "nonsense\n0::/pod/box\n");
    put(root, "sys/fs/cgroup/pod/box/cpu.max", "max 100000\n");
    assert_int_equal(processor_quota(root), INT_MAX);
    put(root, "sys/fs/cgroup/pod/box/cpu.max", "800000 100000\n");
    assert_int_equal(processor_quota(root), 8);
    put(root, "sys/fs/cgroup/pod/cpu.max", "125000 50000\n");
    assert_int_equal(processor_quota(root), 3);
    put(root, "sys/fs/cgroup/pod/cpu.max", "125000 0\n");
    assert_int_equal(processor_quota(root), 8);

    put(root, "proc/self/cgroup", "3:cpuset:/\n2:cpuacct,cpu:/outside/the/container\n");
    put(root, "sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
    put(root, "sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
    assert_int_equal(processor_quota(root), INT_MAX);
    put(root, "sys/fs/cgroup/cpu/cpu.cfs_quota_us", "20000\n");
    assert_int_equal(processor_quota(root), 1);
    put(root, "proc/self/cgroup", "3:cpuset:/\n");
    assert_int_equal(processor_quota(root), INT_MAX);
    nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

/* ---- Subnormal numbers ---- */

enum { LONG_VECTOR = 1 << 18 };

static ct_value quarter(const ct_value *x, void *user) {
    (void)user;
    return ct_scale(*x, 0.25);
}

/* Two kernels, so that the second runs on threads that stand by, and the host between them. */
static ct_value three_ways(const ct_value *x, void *user) {
    ct_function host = ct_host(ct_function_new(x->context, 1, quarter, user, NULL), *x, NULL);
    ct_tensor half = ct_slice(*x, 0, 0, LONG_VECTOR / 2);
    ct_value results[] = {quarter(x, NULL), quarter(&half, NULL), ct_call1(host, *x)};
    return ct_tuple(x->context, results, 3);
}

static int64_t count_zeros(ct_tensor x) {
    double *elements = elements_of(x);
    int64_t zeros = 0;
    for (int64_t i = 0; i < ct_count(x); i++) zeros += elements[i] == 0;
    free(elements);
    return zeros;
}

static void expect_flushed(ct_tensor x, bool flushed) {
    assert_int_equal(count_zeros(x), flushed && FLUSHING != 0 ? ct_count(x) : 0);
}

TEST(flushing_reaches_every_thread_and_ends_with_the_program) {
    ct_context *in = counted_context(&memory, NULL, 3);
    ct_tensor x = ct_full(in, CT_F32, CT_DIMS(LONG_VECTOR), FLT_MIN);
    ct_function f = ct_function_new(in, 1, three_ways, NULL, NULL);
    for (int round = 0; round < 3; round++) {
        ct_jit_options how = CT_JIT_DEFAULTS;
        how.flush_subnormals = round == 0;
        float_mode callers = round == 1 ? FLUSHING : 0;
        set_float_mode(callers);
        ct_value results = ct_call1(ct_jit_with(f, &how), x);
        assert_int_equal(set_float_mode(0), callers);
        expect_ok(in);
        expect_flushed(ct_at(results, 0), round < 2);
        expect_flushed(ct_at(results, 1), round < 2);
        expect_flushed(ct_at(results, 2), round == 1);
    }
    ct_context_free(in);
}

static ct_value outer_square(const ct_value *x, void *user) {
    (void)user;
    return ct_mul(*x, ct_transpose(*x, CT_DIMS(1, 0)));
}

static int count_flushing_threads(int threads) {
    int count = 0;
#ifdef _OPENMP
#pragma omp parallel num_threads(threads) reduction(+ : count)
#endif
    count += threads && present_float_mode();
    return count;
}

/* No other test has so many threads, so the plan starts some. */
TEST(threads_that_a_plan_starts_keep_the_hosts_mode) {
    enum { THREADS = 2 * MOST_TASKS };
    ct_context *in = counted_context(&memory, NULL, THREADS);
    ct_jit_options how = CT_JIT_DEFAULTS;
    how.flush_subnormals = true;
    ct_function f = ct_jit_with(ct_function_new(in, 1, outer_square, NULL, NULL), &how);
    expect_flushed(ct_call1(f, ct_full(in, CT_F32, CT_DIMS(512, 1), 0x1p-70)), true);
    assert_int_equal(count_flushing_threads(THREADS), 0);
    ct_context_free(in);
}

static ct_value weighted(const ct_value *x, void *weight) {
    return ct_mul(*x, *(ct_variable *)weight);
}

TEST(a_trainer_flushes_unless_told_not_to) {
    ct_variable weight = ct_parameter_new("weight", ct_scalar(cx, CT_F32, 0.25));
    ct_trainer_options keeps = CT_TRAINER_DEFAULTS;
    keeps.flush_subnormals = false;
    for (int flushes = 0; flushes < 2; flushes++) {
        ct_function step = ct_trainer(function_of(1, weighted, &weight), ct_sgd(cx, NULL),
                                      flushes ? NULL : &keeps);
        expect_flushed(ct_call1(step, ct_scalar(cx, CT_F32, FLT_MIN)), flushes);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(every_task_runs_once),
        CASE(a_leader_does_the_work_of_absent_members),
        CASE(the_tightest_quota_counts),
        CASE(flushing_reaches_every_thread_and_ends_with_the_program),
        CASE(threads_that_a_plan_starts_keep_the_hosts_mode),
        CASE(a_trainer_flushes_unless_told_not_to),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
