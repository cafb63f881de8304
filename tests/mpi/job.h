/* What the programs that run under mpirun share. */
#ifndef COTAN_TESTS_MPI_JOB_H
#define COTAN_TESTS_MPI_JOB_H

#include "base/util.h"

#include <cotan/cotan.h>
#include <cotan/mpi.h>

/* Ends the job with status 3, which the library never gives. */
_Noreturn void fail_job(const char *format, ...) CT_PRINTF(1, 2);
#define REQUIRE(condition)                                                                         \
    ((condition) ? (void)0 : fail_job("%s:%d: not so: %s", __FILE__, __LINE__, #condition))
void require_ok(const ct_context *ct);
/* An error whose message holds `part` must be pending. This clears it. */
void require_error(ct_context *ct, const char *part);

/* With one thread. */
ct_context *new_context(void);
int world_rank(void);

typedef struct scenario {
    const char *name;
    void (*run)(void);
} scenario;

#define SCENARIO(name)                                                                             \
    { #name, name }

/* Runs the one with this name. */
void run_scenario(const scenario *scenarios, size_t count, const char *name);

#endif
