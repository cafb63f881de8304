#include "parallel_runs.h"

#include "support.h"

training training_of(const small_model *model, int64_t rows) {
    return (training){model, CT_F64, rows, .options = CT_PARALLEL_DEFAULTS};
}

typedef struct outcome {
    const training *training;
    double losses[MOST_RANKS][TRAINING_STEPS + 1];
    traffic traffic;
} outcome;

static void train_rank(ct_mesh *mesh, void *user) {
    outcome *o = user;
    int64_t rank = ct_mesh_rank(mesh, NULL);
    train_model(ct_mesh_context(mesh), mesh, o->training, o->losses[rank]);
    if (!rank) o->traffic = *traffic_of(mesh);
}

traffic expect_same_training(int ranks, const char *axes, const training *t) {
    outcome o = {.training = t};
    double expected[TRAINING_STEPS + 1], tolerance = t->dtype == CT_F64 ? 1e-10 : 1e-4;
    train_model(cx, NULL, t, expected);
    expect_ok(cx);
    if (!(expected[TRAINING_STEPS - 1] < expected[0] - 0.01))
        fail_test("%s does not learn", t->model->name);
    job_end end = run_ranks(ranks, axes, train_rank, &o);
    if (*end.message) fail_test("%s on %d ranks, %s: %s", t->model->name, ranks, axes, end.message);
    for (int rank = 0; rank < ranks; rank++)
        for (int i = 0; i <= TRAINING_STEPS; i++)
            if (!(fabs(o.losses[rank][i] - expected[i]) <= tolerance * fmax(1, fabs(expected[i]))))
                fail_test("%s on %d ranks, %s: rank %d has %.12g at step %d, not %.12g",
                          t->model->name, ranks, axes, rank, o.losses[rank][i], i, expected[i]);
    return o.traffic;
}
