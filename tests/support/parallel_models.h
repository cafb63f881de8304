/* Small models, and a training run that gives the same losses on one process or on a mesh. This
 * uses only the public API and never cmocka, so it serves threads and MPI ranks alike. */
#ifndef COTAN_TESTS_PARALLEL_MODELS_H
#define COTAN_TESTS_PARALLEL_MODELS_H

#include <cotan/cotan.h>

enum { TRAINING_STEPS = 10 };

typedef struct small_model {
    const char *name;
    /* A function of the inputs and the labels. */
    ct_function (*loss)(ct_context *ct, ct_dtype dtype);
    ct_value (*batch)(ct_tensor key, ct_dtype dtype, int64_t rows);
    /* For tensor parallelism over an axis called "model". */
    const ct_placement *placements;
    size_t placement_count;
} small_model;

/* The decoder has dropout, compiled blocks, and an output that shares the embedding's weights. The
 * convolutional one has batch norm and pooling. The recurrent one has a scan. */
extern const small_model small_mlp, small_gpt, small_cnn, small_rnn;

typedef struct training {
    const small_model *model;
    ct_dtype dtype;
    int64_t rows; /* Of the global batch. */
    ct_parallel_options options;
    bool places;                /* With the model's placements. */
    ct_trainer_options trainer; /* All zeros for the defaults. */
    bool sgd;                   /* With momentum, in place of AdamW. */
} training;

/* The step, which is parallel unless the mesh is NULL. */
ct_function training_step(ct_context *ct, const ct_mesh *mesh, const training *t);
/* The global batch of a step, as a pair. */
ct_value training_batch(ct_context *ct, const training *t, int step);
/* Takes one step. With `options.shares`, ranks bring lopsided shares, and the first has no rows. */
double take_step(ct_function step, const ct_mesh *mesh, const training *t, int number);
/* All of that. The last entry is a weighted sum of the variables after the last step. */
void train_model(ct_context *ct, const ct_mesh *mesh, const training *t,
                 double losses[TRAINING_STEPS + 1]);

#endif
