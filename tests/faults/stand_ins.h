/* Makes the C library fail. A program that links this defines malloc, read, fsync and the like for
 * itself and for the shared libraries that it uses, so Cotan needs no hook. */
#ifndef COTAN_TESTS_FAULTS_STAND_INS_H
#define COTAN_TESTS_FAULTS_STAND_INS_H

#include <stdbool.h>

typedef enum fault_kind {
    NO_FAULT,
    CONTEXT_MEMORY,  /* The nth aligned_alloc fails, which is what the tests' contexts use. */
    LIBRARY_MEMORY,  /* The nth malloc, calloc or realloc does. */
    ONE_CALL,        /* The nth call on a file or a folder does. */
    ALL_LATER_CALLS, /* So do all after it, as when a disk has gone. */
    DEATH,           /* The process is killed before the nth call that may change a file. */
    SMALL_TRANSFERS, /* Reads and writes move a few bytes each, and every other is interrupted. */
    FAULT_KINDS
} fault_kind;

typedef struct fault {
    const char *call; /* The function that the fault was first due in, or NULL. */
    int cause;        /* Its errno. */
} fault;

/* `n` counts from 1, over all threads. */
void begin_fault(fault_kind kind, long n);
fault end_fault(void);

/* How many mappings of files there are. */
long open_mappings(void);

#endif
