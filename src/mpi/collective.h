/* A collective in flight. */
#ifndef COTAN_MPI_COLLECTIVE_H
#define COTAN_MPI_COLLECTIVE_H

#include "channel.h"

/* A buffer's elements, cut into a run for each member of the group. */
typedef struct runs {
    int *counts, *starts;
    int total;
} runs;

typedef struct collective {
    struct collective *next;
    cti_transfer transfer;
    const group *group;
    int64_t number; /* Among the group's collectives. */
    MPI_Datatype datatype;
    runs runs, received_runs;

    int request_count;
    MPI_Request *requests;
    /* While a direct sum waits for them: the other members' copies of this rank's run. */
    char *addends;
} collective;

/* ---- direct.c ---- */

bool goes_direct(const collective *k);
void start_direct(channel *c, collective *k);
/* Once the addends are here. It may make new requests. */
void finish_direct_sum(channel *c, collective *k);

#endif
