/* Repeats an action on files with each fault in turn, at every point at which it can strike.
 *
 * Each time the action must either give what it gives undisturbed, or fail with an error that names
 * the cause. After a failure the variables are as they were, each file is the earlier one or the
 * whole new one, and a second try succeeds. No memory, descriptor or mapping may leak.
 *
 * A sanitized build tries only every fifth point. With $COTAN_EVERY_CASE set, as by `./dev faults`,
 * nothing is sampled. */
#ifndef COTAN_TESTS_FAULTS_SWEEP_H
#define COTAN_TESTS_FAULTS_SWEEP_H

#include "faults/stand_ins.h"
#include "support/support.h"

/* A cached table's file must have this name. It is working space, and so is not compared. */
#define WORKING_FILE "working-rows"

/* The functions work in `cx`, which is new each time. All but `act` may be NULL. */
typedef struct scenario {
    /* Gives a tree of tensors, or CT_NONE. */
    ct_value (*act)(ct_value prepared);
    /* It runs undisturbed. */
    ct_value (*prepare)(void);
    /* Gives the values of the variables. */
    ct_value (*variables)(ct_value prepared);
    /* Gives what the files hold, which is then compared in place of their names and bytes. */
    ct_value (*read_back)(void);
    /* It saves more than once, so even a full disk may leave some of the new files. */
    bool saves_in_stages;
    /* It compiles a model. So each call fails in turn, but the other faults are sampled. */
    bool is_slow;
} scenario;

/* The folder has the files that the action starts from, and has them again in the end. */
void sweep_faults(const char *folder, scenario how);

#endif
