#include "base/parallel.h"

#include <stdbool.h>

#ifdef _OPENMP
#include <omp.h>
#include <pthread.h>

/* libgomp hangs in the child of a process that has used it, whichever context or library did. That
 * is a fact about the process, so this is the library's one global. */
static bool forked;

static void note_fork(void) { forked = true; }

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(NULL, NULL, note_fork);
}

int parallel_default_threads(void) {
    int threads = omp_get_max_threads();
    return threads < MAX_THREADS ? threads : MAX_THREADS;
}

int parallel_set_threads(int threads) {
    int before = omp_get_max_threads();
    if (threads != before) omp_set_num_threads(threads);
    return before;
}

static bool run_on_threads(int tasks, void (*task)(void *, int), void *arg) {
    if (tasks <= 1 || forked) return false;
        /* libgomp ends and restarts threads when a team's size changes, so ask for the usual size.
         */
#pragma omp parallel num_threads(tasks > omp_get_max_threads() ? tasks : omp_get_max_threads())
    for (int index = omp_get_thread_num(); index < tasks; index += omp_get_num_threads())
        task(arg, index);
    return true;
}

#else

int parallel_default_threads(void) { return 1; }
int parallel_set_threads(int threads) { return threads; }

static bool run_on_threads(int tasks, void (*task)(void *, int), void *arg) {
    (void)tasks, (void)task, (void)arg;
    return false;
}

#endif

void parallel_run(int tasks, void (*task)(void *arg, int index), void *arg) {
    if (run_on_threads(tasks, task, arg)) return;
    for (int index = 0; index < tasks; index++) task(arg, index);
}
