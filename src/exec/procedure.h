/* Inside a plan. Main, each function, each branch and each loop's body is a procedure: a flat list
 * of steps over a workspace of its own. A control step runs other procedures, and has their
 * workspaces in its scratch, so only recursion needs memory at run time. */
#ifndef COTAN_EXEC_PROCEDURE_H
#define COTAN_EXEC_PROCEDURE_H

#include "exec/box.h"
#include "exec/graph.h"

typedef struct plan_operand {
    buffer_kind kind;
    bool release; /* A box that nothing needs after this step. */
    union {
        size_t offset;
        const void *constant;
        int external;
    };
} plan_operand;

typedef struct plan_step {
    kernel kernel;
    const struct control *control; /* In place of the kernel's function. */
    plan_operand *operands;
    int operand_count, input_count;
    bool releases, fallible;
    size_t scratch_offset;

    /* For reports. */
    const ir_node *node; /* NULL for a copy. */
    size_t live_bytes;   /* Of the workspace, in use while it runs. */
    int number;          /* Below the plan's step_count. */
} plan_step;

/* A procedure that is running. It is the start of that procedure's workspace, and a chain of these
 * takes the place of the C stack. */
typedef struct activation_record {
    const struct procedure *procedure;
    const plan_step *step;
    struct activation_record *caller;
    int64_t round;     /* How many procedures the present control step has run. */
    void *addresses[]; /* Of the parameters and results, then of the present step's operands. */
} activation_record;

typedef struct procedure {
    const ir_region *region;
    plan_step *steps;
    int step_count;
    int external_count;
    size_t record_bytes;
    size_t workspace_bytes; /* With the record. It is 0 until the procedure is complete. */
} procedure;

/* What a control step knows about one of its node's inputs or outputs. */
typedef struct control_operand {
    size_t bytes; /* Of one step's part, if it is sliced or stacked. */
    size_t spare; /* For a carry: where its second buffer is in the scratch. */
    bool is_box;
} control_operand;

typedef struct control {
    const ir_node *node;
    device *device;
    const procedure **procedures;
    control_operand *operands;
    size_t callee_offset; /* In the scratch. */
    bool recursive;       /* The callee's workspace comes from the heap. */
} control;

/* plan.c: the procedure for a region, which may not be complete yet if it is a function's. */
const procedure *procedure_for(struct plan_builder *b, device *d, ir_region *r);

/* run.c */

struct frame;

/* The caller fills in the addresses of its parameters and results. */
activation_record *procedure_start(void *workspace, const procedure *p, activation_record *caller);
/* Runs a procedure that has no caller and no boxes, on this thread. */
void procedure_run(const struct frame *f, activation_record *a);
/* The same as a kernel, whose buffers are the parameters and results. It cannot fail. */
kernel procedure_kernel(const procedure *p);

/* control.c */

/* Whether an input, or after those an output, is a stack with a part for each step of a scan. */
bool is_per_step(const ir_node *node, int operand);
/* Also gives the step a name and the size of its scratch. */
const control *control_lower(struct plan_builder *b, device *d, const ir_node *node, arena *a,
                             kernel *out);
/* The procedure to run after `round` others, or NULL once the step is done or has failed. */
const procedure *control_next(const control *c, const launch *l, int64_t round);
/* Fills in the addresses of that procedure's parameters and results. */
void control_bind(const control *c, const launch *l, int64_t round, void **addresses);

/* blocks.c: a control step that runs its procedures itself, since it runs several at once. */

const control *blocks_lower(struct plan_builder *b, device *d, const ir_node *node, arena *a,
                            kernel *out);
void blocks_run(const control *c, const launch *l, const struct frame *f);

#endif
