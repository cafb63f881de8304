/* Ending a job that cannot go on: on request, on an error of MPI's, or after too long a wait. */
#include "channel.h"

#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

void nap(long microseconds) { nanosleep(&(struct timespec){.tv_nsec = 1000 * microseconds}, NULL); }

void end_job(int rank, const char *format, ...) {
    char message[2 * MESSAGE_SIZE];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    fflush(stdout);
    fprintf(stderr, "cotan: rank %d: %s\n", rank, message);
    fflush(stderr);
    /* A launcher that learns of the abort first may drop the output that it has yet to pass on. */
    nap(100000);

    int finalised = 0;
    MPI_Finalized(&finalised);
    if (!finalised) MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
    _Exit(EXIT_FAILURE);
}

void must(const channel *c, int code) {
    if (code == MPI_SUCCESS) return;
    char reason[MPI_MAX_ERROR_STRING] = "";
    int length = 0;
    MPI_Error_string(code, reason, &length);
    end_job(c->rank, "MPI failed: %s", reason);
}

patience begin_waiting(const char *what, double timeout) {
    return (patience){what, MPI_Wtime(), timeout};
}

/* Most waits are over sooner than a sleeper would wake. But yielding is only a hint, and where
 * ranks outnumber cores, the one that is waited for may not run until this one sleeps. */
void keep_waiting(const channel *c, const patience *p) {
    double waited = MPI_Wtime() - p->since;
    if (waited > p->timeout)
        end_job(c->rank,
                "gave up after waiting %g seconds for %s; a rank is stuck, or the ranks "
                "did not make the same calls",
                p->timeout, p->what);
    if (waited < 1e-3)
        sched_yield();
    else
        nap(waited < 1 ? 10 : 500);
}
