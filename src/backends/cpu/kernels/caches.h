/* The sizes of one core's data caches, which set the blocking of products. */
#ifndef COTAN_BACKENDS_CPU_CACHES_H
#define COTAN_BACKENDS_CPU_CACHES_H

#include <stdint.h>

typedef struct caches {
    int64_t l1, l2; /* in bytes */
} caches;

/* Typical sizes stand in where the system does not tell. */
caches cpu_caches(void);

#endif
