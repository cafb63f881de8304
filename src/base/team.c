#include "base/team.h"

#include "base/clock.h"

#include <errno.h>
#include <sched.h>

/* A member goes from IDLE to ASLEEP, from OFFERED to TAKEN, and from there to IDLE. All other
 * changes are the leader's. */
enum { IDLE, ASLEEP, OFFERED, TAKEN, DISMISSED };

/* Some microseconds. After that a wait gives way to other threads, in case they want this core. */
enum { BUSY_TURNS = 512 };

/* Longer than most gaps within a step, since waking takes tens of microseconds. */
static const double seconds_until_sleep = 5e-3;

void run_share(const parallel_loop *loop, int member, int members) {
    float_mode own = set_float_mode(loop->mode);
    for (int index = member; index < loop->tasks; index += members) loop->task(loop->arg, index);
    set_float_mode(own);
}

static void relax(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

static bool is_in(mailbox *m, int state) {
    return atomic_load_explicit(&m->state, memory_order_acquire) == state;
}

static bool change(mailbox *m, int from, int to) {
    return atomic_compare_exchange_strong(&m->state, &from, to);
}

/* Whether it left that state soon enough. */
static bool watch(mailbox *m, int state) {
    for (int turn = 0; turn < BUSY_TURNS; turn++) {
        if (!is_in(m, state)) return true;
        relax();
    }
    for (double start = seconds_now(); seconds_now() - start < seconds_until_sleep; sched_yield())
        if (!is_in(m, state)) return true;
    return false;
}

static void sleep_while_idle(mailbox *m) {
    if (!change(m, IDLE, ASLEEP)) return;
    while (sem_wait(&m->bell) != 0 && errno == EINTR) {
    }
}

static void post(mailbox *m, int state) {
    if (atomic_exchange(&m->state, state) == ASLEEP) sem_post(&m->bell);
}

void team_open(team *t, int size, bool spins) {
    t->size = size;
    t->spins = spins;
    for (int i = 1; i < size; i++) {
        atomic_init(&t->mailboxes[i].state, IDLE);
        sem_init(&t->mailboxes[i].bell, 0, 0);
    }
}

void team_serve(team *t, int member) {
    mailbox *m = &t->mailboxes[member];
    while (!is_in(m, DISMISSED)) {
        if (!t->spins || !watch(m, IDLE)) sleep_while_idle(m);
        if (!change(m, OFFERED, TAKEN)) continue;
        run_share(&m->loop, member, t->size);
        atomic_store_explicit(&m->state, IDLE, memory_order_release);
    }
}

void team_run(team *t, const parallel_loop *loop) {
    int busy = loop->tasks < t->size ? loop->tasks : t->size;
    for (int i = 1; i < busy; i++) {
        t->mailboxes[i].loop = *loop;
        post(&t->mailboxes[i], OFFERED);
    }
    run_share(loop, 0, t->size);
    for (int i = 1; i < busy; i++) {
        mailbox *m = &t->mailboxes[i];
        if (is_in(m, OFFERED) && change(m, OFFERED, IDLE)) run_share(loop, i, t->size);
    }
    for (int i = 1; i < busy; i++)
        while (!watch(&t->mailboxes[i], TAKEN)) {
        }
}

void team_dismiss(team *t) {
    for (int i = 1; i < t->size; i++) post(&t->mailboxes[i], DISMISSED);
}

void team_close(team *t) {
    for (int i = 1; i < t->size; i++) sem_destroy(&t->mailboxes[i].bell);
}
