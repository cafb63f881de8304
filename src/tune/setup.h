/* A task with its data open and its model made fit, and the ways to run it. */
#ifndef COTAN_TUNE_SETUP_H
#define COTAN_TUNE_SETUP_H

#include "tune/learner.h"
#include "tune/random.h"
#include "tune/rows.h"
#include "tune/source.h"

enum { DEFAULT_BATCH = 32 };

typedef struct setup {
    ct_context *ct;
    ct_scope scope; /* Owns the handles of all that is built on it. */
    task task;
    source *source;
    learner learner;
    int64_t batch;
    const ct_mesh *mesh; /* NULL, but for training on ranks. */
} setup;

/* setup.c */

/* Reads the options. Call setup_close afterwards, even on failure. */
bool setup_open(setup *s, ct_function model, const ct_task_options *options, task_purpose purpose);
/* Opens the data and the learner. Only training has options. */
bool setup_load(setup *s, const ct_tune_options *options);
/* Gives `result` in the scope around it. */
ct_value setup_close(setup *s, ct_value result);

/* The pair of inputs and target for up to `count` rows from all over the data. */
ct_value setup_sample(const setup *s, int64_t count);
/* The learner's result, for any number of rows. */
ct_tensor setup_forward(const setup *s, ct_value inputs);
/* A function with `user`, which is compiled unless the model cannot be. */
ct_function setup_function(const setup *s, const char *name, size_t arity, ct_callback body,
                           void *user, const ct_jit_options *how);

/* ranks.c: every rank must make these calls in the same order, but for is_first_rank. `what` names
 * the moment in errors. */

/* The mesh may be NULL. Call leave_ranks afterwards, even on failure. */
bool join_ranks(setup *s, const ct_mesh *mesh);
void leave_ranks(const setup *s);
bool is_first_rank(const setup *s);
bool ranks_meet(const setup *s, const char *what);
/* False on failure. */
bool on_any_rank(const setup *s, bool yes, const char *what);
/* For the whole batch, from what each rank has for its own rows. */
ct_tensor sum_over_shares(const setup *s, ct_tensor x);
/* So that the variables of a model can be read. The next step splits them again. */
bool make_whole(const setup *s, ct_value model);
/* `f`, taking this rank's rows and giving the results for them all. Call it with no error pending.
 */
ct_function on_ranks(const setup *s, ct_function f, ct_parallel_options options);

/* loss.c */

/* How many terms the loss has, as an f64 scalar: rows, elements or tokens that are not ignored. */
ct_tensor loss_terms(ct_loss_kind kind, ct_tensor target);
/* The sum of those terms. */
ct_tensor loss_total(ct_loss_kind kind, ct_tensor prediction, ct_tensor target);
/* The pair of what was predicted and what is true: i64 classes, or for MSE the f64 values. */
ct_value loss_verdicts(ct_loss_kind kind, ct_tensor prediction, ct_tensor target);

/* order.c */

/* Some rows of a source. */
typedef struct row_list {
    int64_t *rows; /* From ct_alloc. */
    int64_t count;
} row_list;

/* Rows of like length go together within this many batches. */
enum { WINDOW_BATCHES = 50 };

/* 0 to count - 1. */
row_list all_rows(ct_context *ct, int64_t count);
/* Moves `count` random rows out of `all`. Both lists end up in rising order. */
row_list hold_out(ct_context *ct, row_list *all, int64_t count, uint64_t seed);
/* Puts rows in order of their lengths, if they have any. Equal ones keep their order. */
bool sort_by_length(ct_context *ct, const source *s, row_list list);
/* Puts them in a random order, in which each run of `batch_size` has rows of like length. */
bool shuffle_rows(ct_context *ct, const source *s, row_list list, int64_t batch_size,
                  uint64_t seed);

/* sweep.c */

typedef struct sweep {
    const source *source;
    row_list rows;
    ct_function f; /* (inputs, target) */
    /* Gets each batch's rows and result, in a scope of its own. The batches of one window may come
     * in any order. */
    void (*visit)(row_list rows, ct_value result, void *user);
    /* May be NULL. It is called once all the rows of a window have been visited. */
    void (*end_window)(row_list rows, void *user);
    void *user;
} sweep;

/* Calls `f` on all the rows, once each. */
bool run_sweep(const setup *s, const sweep *w);

/* score.c */

/* A function for score_rows, which keeps its plans from one use to the next. */
ct_function scorer_new(setup *s);
/* As ct_score. */
ct_value score_rows(const setup *s, ct_function scorer, const source *from, row_list rows);
/* An item of such a dictionary, or NaN if it has none. */
double figure_of(ct_value all, const char *name);

#endif
