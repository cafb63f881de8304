/* A pipeline's schedule, as data. The model is cut into stretches, and stretch i runs on stage
 * i % stages. A job is one pass of one micro-batch through one stretch. */
#ifndef COTAN_PARALLEL_TIMETABLE_H
#define COTAN_PARALLEL_TIMETABLE_H

#include "base/arena.h"

#include <cotan/parallel.h>

typedef struct pipeline_job {
    int stretch, micro;
    bool backward;
} pipeline_job;

typedef struct timetable {
    int stages, chunks, micro_batches; /* There are stages * chunks stretches. */
    /* Stage 0's jobs in the order in which it runs them, then stage 1's, and so on. */
    pipeline_job *jobs;
} timetable;

static inline int jobs_per_stage(const timetable *t) { return 2 * t->chunks * t->micro_batches; }

/* Fills in the jobs, for any counts of at least 1. */
bool timetable_fill(arena *a, timetable *t, ct_pipeline_schedule schedule);

/* What would happen if messages took no time. */
typedef struct rehearsal {
    /* All the jobs by their starts. So each comes after its stage's earlier ones, and after those
     * that it needs. */
    pipeline_job *order;
    double seconds;
    double bubble;  /* The idle part of all the stages' time. */
    int *most_held; /* For each stage: forward jobs whose backward ones have not ended. */
} rehearsal;

/* The two arrays give the seconds of one job for each stretch, and may be 0. It fails, naming the
 * jobs, if one is missing or listed twice or on the wrong stage, or if the stages would deadlock.
 */
bool timetable_rehearse(arena *a, const timetable *t, const double *forward, const double *backward,
                        rehearsal *out);

#endif
