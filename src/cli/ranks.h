/* Makes a job one rank of many. MPI is loaded only then, so the command runs without it. */
#ifndef COTAN_CLI_RANKS_H
#define COTAN_CLI_RANKS_H

#include "command.h"

/* Gives the job a mesh of all that mpirun started. Unless the threads were chosen, it first
 * replaces the context by one with this rank's part of the cores. */
void join_mpi_job(job *j, bool threads_are_chosen);
/* Whether this is the process that prints and writes. */
bool speaks_for_job(const job *j);
/* For a job that is not parallel: says so, if a launcher has started several. */
void warn_of_copies(void);

#endif
