/* The times of a plan's kernels. All its memory is there ahead, so timing cannot fail. */
#ifndef COTAN_EXEC_PROFILE_H
#define COTAN_EXEC_PROFILE_H

#include "exec/procedure.h"

typedef struct step_time {
    int64_t calls;
    double seconds;
} step_time;

typedef struct profile_event {
    const plan_step *step;
    double start, end; /* From seconds_now. */
} profile_event;

typedef struct profile {
    step_time *steps;      /* By their numbers. */
    profile_event *events; /* The first `most_events` calls. */
    int64_t calls, most_events;
    double seconds; /* Of whole runs, with the time between kernels. */
    device *device;
} profile;

/* Runs the step's kernel. */
void profile_kernel(profile *p, const plan_step *s, const launch *l);

#endif
