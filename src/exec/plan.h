/* A plan is a flat list of kernel calls for each region, with every address fixed ahead but for a
 * few bases. It is immutable: all that a run changes is in that run's frame. */
#ifndef COTAN_EXEC_PLAN_H
#define COTAN_EXEC_PLAN_H

#include "exec/profile.h"

typedef struct plan {
    object object;
    ir_module *module;
    device *device;
    arena arena;
    const procedure *main;
    list procedures; /* Main, then the others as they were met. */
    int step_count;  /* In all of them. */
    bool *assigns;  /* For each of main's parameters: whether it is a variable that a run writes. */
    bool flushes;   /* Its kernels take subnormal numbers as zero. */
    list meshes;    /* Of ct_mesh: those of its collectives. */
    bool polls;     /* Transfers may be under way while its kernels run. */
    list constants; /* Those that it has copied into the device's own memory. */
    struct replayer *replayer; /* NULL unless its runs need nothing from the host. */
} plan;

typedef struct frame {
    /* For main's parameters, then its results, by position. Those of tokens are not looked at. What
     * the plan writes must overlap nothing else, unless plan_may_overwrite allows it. */
    void *const *buffers;
    void *workspace; /* As large as main's. */
    error *error;
    int64_t max_iterations, max_recursion;
    /* Where the boxes among the results stay, until the caller clears it. NULL if there are none.
     */
    box_heap *kept;
    profile *profile; /* May be NULL. */
    bool unattended;  /* As in a launch. */
    device *memory; /* For boxes and recursion, and that of `kept`. NULL means the plan's device. */
} frame;

/* For a module that has been through the passes. The plan keeps a reference to it. Unless `budget`
 * is 0, main's workspace has at most that many bytes, or it fails. */
plan *plan_new(ir_module *m, device *d, size_t budget);

/* Whether a result may be the very buffer of a parameter of its size, by their places among a
 * frame's buffers. If so, a run that fails leaves that as it was. */
bool plan_may_overwrite(const plan *p, int param, int result);

/* It takes memory only for boxes and recursion. If it fails, it has written to no variable. */
bool plan_run(const plan *p, const frame *f);
/* For a run that has failed or cannot start. If other ranks would wait for it, this ends the job.
 * It returns false. */
bool plan_abandon(const plan *p);

/* replay.c */

/* Gives the plan a replayer if it can have one. */
bool replayer_add(plan *p);
/* As plan_run, for a plan that has one. */
bool replayer_run(const plan *p, const frame *f);

#endif
