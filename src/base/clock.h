#ifndef COTAN_BASE_CLOCK_H
#define COTAN_BASE_CLOCK_H

#include <time.h>

/* Since some fixed moment. */
static inline double seconds_now(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return (double)t.tv_sec + 1e-9 * (double)t.tv_nsec;
}

#endif
