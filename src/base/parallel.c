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
 * is a fact about the process, so this is a global. */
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

/* A new thread inherits its maker's floating-point state and keeps it, and the host shares OpenMP's
 * threads. So a region opens and closes in the host's state, and is quiet only inside. */
static void run_region(int threads, void (*member)(void *), void *arg) {
    float_mode mode = present_float_mode();
    bool caller_was_quiet = give_floats_back();
#pragma omp parallel num_threads(threads)
    {
        QUIET_FLOATS();
        set_float_mode(mode);
        member(arg);
    }
    if (caller_was_quiet) quieten_floats();
    set_float_mode(mode);
}

static void take_share(void *loop) { run_share(loop, omp_get_thread_num(), omp_get_num_threads()); }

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
    /* Inside the host's own region, another would have one thread and still take memory. */
    if (omp_get_active_level() >= omp_get_max_active_levels()) return false;
    has_opened_region = true;
    /* libgomp ends and restarts threads when a team's size changes, so ask for the usual size. */
    run_region((int)max_i64(tasks, omp_get_max_threads()), take_share, &loop);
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

typedef struct meeting {
    team team;
    void (*body)(void *arg);
    void *arg;
} meeting;

static void join(void *arg) {
    meeting *m = arg;
    if (omp_get_thread_num() > 0) {
        team_serve(&m->team, omp_get_thread_num());
        return;
    }
    standing = &m->team;
    m->body(m->arg);
    standing = NULL;
    team_dismiss(&m->team);
}

void parallel_keep_threads(void (*body)(void *arg), void *arg) {
    int size = omp_get_max_threads();
    if (size == 1 || size > LARGEST_TEAM || forked || omp_in_parallel()) {
        body(arg);
        return;
    }
    meeting m; /* An initialiser would clear all its mailboxes. */
    m.body = body;
    m.arg = arg;
    team_open(&m.team, size, may_spin());
    run_region(size, join, &m);
    team_close(&m.team);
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
