#include "base/parallel.h"

#ifdef _OPENMP
#include "base/quota.h"
#include "base/team.h"
#include "base/util.h"

#include <omp.h>
#include <pthread.h>
#include <stdlib.h>
#include <strings.h>

/* libgomp hangs in the child of a process that has used it, whichever context or library did. That
 * is a fact about the process, so this is the library's one global. */
static bool forked;

static void note_fork(void) { forked = true; }

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(NULL, NULL, note_fork);
}

/* The team that this thread leads, while that has nothing to do. */
static _Thread_local team *standing;
static _Thread_local bool has_opened_region;

/* OpenMP reads the affinity only once, and knows nothing of quotas. */
int parallel_default_threads(void) {
    int64_t threads = min_i64(omp_get_max_threads(), MAX_THREADS);
    if (getenv("OMP_NUM_THREADS")) return (int)threads;
    return (int)min_i64(threads, min_i64(omp_get_num_procs(), processor_quota("")));
}

int parallel_set_threads(int threads) {
    int before = omp_get_max_threads();
    if (threads != before) omp_set_num_threads(threads);
    return before;
}

/* A new thread inherits its maker's float mode and keeps it, and the host shares OpenMP's threads.
 * So a region opens in the host's mode. Returns the mode from before. */
static float_mode prepare_region(void) { return set_float_mode(hosts_float_mode()); }

static bool run_on_threads(int tasks, void (*task)(void *, int), void *arg) {
    if (tasks <= 1 || forked) return false;
    parallel_loop loop = {task, arg, tasks, present_float_mode()};
    team *t = standing;
    if (t) {
        standing = NULL;
        team_run(t, &loop);
        standing = t;
        return true;
    }
    has_opened_region = true;
    float_mode mode = prepare_region();
    /* libgomp ends and restarts threads when a team's size changes, so ask for the usual size. */
#pragma omp parallel num_threads((int)max_i64(tasks, omp_get_max_threads()))
    run_share(&loop, omp_get_thread_num(), omp_get_num_threads());
    set_float_mode(mode);
    return true;
}

bool parallel_was_used(void) {
    bool used = has_opened_region;
    has_opened_region = false;
    return used;
}

static bool may_spin(void) {
    const char *policy = getenv("OMP_WAIT_POLICY");
    return !policy || strcasecmp(policy, "passive") != 0;
}

static void lead(team *t, float_mode mode, void (*body)(void *), void *arg) {
    set_float_mode(mode);
    standing = t;
    body(arg);
    standing = NULL;
    team_dismiss(t);
}

void parallel_keep_threads(void (*body)(void *arg), void *arg) {
    int size = omp_get_max_threads();
    if (size == 1 || size > LARGEST_TEAM || forked || omp_in_parallel()) {
        body(arg);
        return;
    }
    team t;
    team_open(&t, size, may_spin());
    float_mode mode = prepare_region();
#pragma omp parallel num_threads(size)
    if (omp_get_thread_num() == 0)
        lead(&t, mode, body, arg);
    else
        team_serve(&t, omp_get_thread_num());
    set_float_mode(mode);
    team_close(&t);
}

#else

int parallel_default_threads(void) { return 1; }
int parallel_set_threads(int threads) { return threads; }
bool parallel_was_used(void) { return false; }
void parallel_keep_threads(void (*body)(void *arg), void *arg) { body(arg); }

static bool run_on_threads(int tasks, void (*task)(void *, int), void *arg) {
    (void)tasks, (void)task, (void)arg;
    return false;
}

#endif

void parallel_run(int tasks, void (*task)(void *arg, int index), void *arg) {
    if (run_on_threads(tasks, task, arg)) return;
    for (int index = 0; index < tasks; index++) task(arg, index);
}
