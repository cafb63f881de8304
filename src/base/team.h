/* Threads that stand by for one parallel loop after another. Member 0 leads, and offers each other
 * member its share through a mailbox. That costs a fifth of an OpenMP region. And the leader takes
 * back a share that nobody has started, so a member that lost its core holds nothing up. */
#ifndef COTAN_BASE_TEAM_H
#define COTAN_BASE_TEAM_H

#include "base/float_mode.h"
#include "base/util.h"

#include <semaphore.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdbool.h>

enum { LARGEST_TEAM = 256 };

/* Member i of n has the tasks i, i + n and so on. */
typedef struct parallel_loop {
    void (*task)(void *arg, int index);
    void *arg;
    int tasks;
    float_mode mode;
} parallel_loop;

/* In the loop's float mode, after which the thread has its own again. */
void run_share(const parallel_loop *loop, int member, int members);

typedef struct mailbox {
    alignas(CACHE_LINE) atomic_int state;
    parallel_loop loop;
    sem_t bell;
} mailbox;

typedef struct team {
    int size;
    bool spins; /* Otherwise a member with no work sleeps at once. */
    mailbox mailboxes[LARGEST_TEAM];
} team;

/* `size` is at most LARGEST_TEAM. The leader does the work of members that never turn up. */
void team_open(team *t, int size, bool spins);
/* For each other member. It returns once the team is dismissed. */
void team_serve(team *t, int member);
void team_run(team *t, const parallel_loop *loop);
void team_dismiss(team *t);
/* After all members have returned. */
void team_close(team *t);

#endif
