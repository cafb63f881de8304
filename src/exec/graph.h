/* A program as kernels and the buffers between them: what the schedule orders, and the memory plan
 * gives places to. Aliases, constants and variables are gone; they have become shared buffers. */
#ifndef COTAN_EXEC_GRAPH_H
#define COTAN_EXEC_GRAPH_H

#include "device/device.h"

typedef enum buffer_kind {
    BUFFER_TEMPORARY, /* At `offset` in the workspace. */
    BUFFER_CONSTANT,  /* At `constant`. */
    BUFFER_EXTERNAL   /* The caller's buffer number `external`: an argument, variable or result. */
} buffer_kind;

typedef struct buffer {
    buffer_kind kind;
    size_t bytes, offset;
    const void *constant;
    int external;
    struct buffer *destination; /* The variable that must hold these contents in the end. */
    bool assigned;              /* It is such a variable. */
    bool is_box;
    int id;                       /* Its place in the graph's list. */
    int64_t checked_bound;        /* If not 0, a task checks that these indices are below it. */
    const struct task *last_task; /* After which a temporary is spent. */
    bool has_writer;
    bool holds_space; /* In the workspace, at the point that the memory plan has reached. */
    list readers;     /* Of task, each once. */
    int readers_left; /* Counted down by whoever walks the tasks. */
} buffer;

typedef struct task {
    kernel kernel;
    const struct control *control;
    const ir_node *node; /* NULL for a copy. */
    buffer **operands;   /* The inputs, then the outputs. */
    bool *is_repeat;     /* Of each input: whether an earlier one is the same buffer. */
    int input_count, output_count;
    bool fallible;
    bool keeps_place;   /* It must not run early. */
    bool is_needed_now; /* It must not run late, since what can fail or keeps its place needs it. */
    int inputs_pending; /* Made by tasks that are not scheduled yet. */
    bool scheduled;
    size_t scratch_offset;
    size_t live_bytes; /* Of the workspace, in use while it runs. */
} task;

typedef struct task_graph {
    arena *arena;
    arena *kernel_arena; /* For what the plan keeps. */
    device *device;
    struct plan_builder *builder;
    list tasks, buffers;
    bool has_collectives; /* Anywhere in the module. */
    int fallible_count;
    size_t workspace_bytes;
} task_graph;

static inline buffer *task_output(const task *t, int i) { return t->operands[t->input_count + i]; }

/* Whether operand `index` is the first of the task's operands to be that buffer. */
static inline bool is_first_use(const task *t, int index) {
    return index >= t->input_count || !t->is_repeat[index];
}

/* Lowers a region whose variables have been promoted. Its parameters, then its results, are the
 * external buffers, by position. */
bool graph_build(task_graph *g, const ir_region *r);
/* A buffer with these contents. */
buffer *graph_add_buffer(task_graph *g, buffer initial);
/* A task whose operands are still to be filled in, and appending it once they are. */
task *graph_new_task(task_graph *g, int inputs, int outputs);
bool graph_add_task(task_graph *g, task *t);
/* Appends a task. */
bool graph_add_copy(task_graph *g, buffer *from, buffer *to);
/* What such a task copies, unless that is a box. */
size_t copied_bytes(const kernel *copy);
void graph_reset_readers(task_graph *g);
/* Whether the input is a variable, and the task makes its new value by changing some rows. Unless
 * that happens in place, it costs the variable's size. */
bool updates_rows(const task *t, int input);
/* Whether the run can no longer fail once the task starts to write, when this many fallible tasks
 * are still to run, itself included. */
bool is_past_failing(const task *t, int fallible_left);

/* schedule.c: reorders the tasks. */
bool graph_schedule(task_graph *g);
/* memory.c: places every temporary, and appends the copies that update the remaining variables. */
bool graph_plan_memory(task_graph *g);

/* cost.c: what running a task again costs, in the time that moving a byte takes. 0 if it must not.
 */
double repeat_cost(const task *t);

/* What came of aiming at a size for the live temporaries. */
typedef struct eviction {
    size_t peak;  /* The size that they did reach. */
    double cost;  /* Of the tasks that were added. */
    bool gave_up; /* There would be too many of those, so the graph is not complete. */
} eviction;

/* evict.c: copies a scheduled graph into an empty one. Where the live temporaries would exceed
 * `target` bytes, it gives some up, and adds the tasks that make them again. */
bool graph_evict(task_graph *to, const task_graph *from, size_t target, eviction *out);
/* budget.c: graph_plan_memory, after as little eviction as makes the workspace fit the budget. If
 * none does, it gives the least workspace that it has found. */
bool graph_plan_within(task_graph *g, size_t budget);

#endif
