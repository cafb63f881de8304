/* matching f32|f64: ten steps of each model, in every mode that suits the number of ranks, must
 * give every rank the losses and the variables of one process. Rank 0 names each run that did. */
#include "job.h"
#include "support/parallel_models.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

/* It does not come out even among 3 or 4 ranks. */
enum { ROWS = 26 };

typedef struct mode {
    const char *name, *axes;
    bool shares, places, search;
    ct_sharded sharded;
    ct_pipeline_schedule schedule;
    int64_t chunks; /* 0 means 1. */
} mode;

static const mode one_axis[] = {
    {"data", .axes = "data"},
    {"shares", "data", .shares = true},
    {"sharded state", "data", .sharded = CT_SHARD_STATE},
    {"sharded parameters", "data", .sharded = CT_SHARD_PARAMETERS},
    {"placements", "model", .places = true},
    {"search", "model", .search = true},
    {"GPipe", "stage", .schedule = CT_PIPELINE_GPIPE},
    {"1F1B", "stage", .schedule = CT_PIPELINE_1F1B},
    {"interleaved", "stage", .chunks = 2},
    {NULL},
};

#define CUBE "data=2 stage=2 model=2"
static const mode three_axes[] = {
    {"1F1B", CUBE, .places = true},
    {"GPipe with sharded state", CUBE, .places = true, .sharded = CT_SHARD_STATE,
     .schedule = CT_PIPELINE_GPIPE},
    {"interleaved with sharded parameters", CUBE, .places = true, .sharded = CT_SHARD_PARAMETERS,
     .chunks = 2},
    {"search", CUBE, .search = true},
    {NULL},
};

static void train_in_mode(training t, const mode *m, double *losses) {
    t.places = m->places;
    t.options.shares = m->shares;
    t.options.search = m->search;
    t.options.sharded = m->sharded;
    t.options.schedule = m->schedule;
    if (m->chunks) t.options.chunks = m->chunks;
    ct_context *ct = new_context();
    train_model(ct, ct_mpi_world(ct, m->axes), &t, losses);
    if (ct_failed(ct)) fail_job("%s, %s: %s", t.model->name, m->name, ct_error_message(ct));
    ct_context_free(ct);
}

static void check_model(const small_model *model, ct_dtype dtype, const mode *modes) {
    double tolerance = dtype == CT_F64 ? 1e-11 : 1e-4;
    double expected[TRAINING_STEPS + 1], actual[TRAINING_STEPS + 1];
    training t = {model, dtype, ROWS, .options = CT_PARALLEL_DEFAULTS};
    ct_context *ct = new_context();
    train_model(ct, NULL, &t, expected);
    require_ok(ct);
    ct_context_free(ct);
    REQUIRE(expected[TRAINING_STEPS - 1] < 0.9 * expected[0]);

    for (const mode *m = modes; m->name; m++) {
        train_in_mode(t, m, actual);
        for (int i = 0; i <= TRAINING_STEPS; i++)
            if (!(fabs(actual[i] - expected[i]) <= tolerance * fmax(1, fabs(expected[i]))))
                fail_job("%s, %s: figure %d is %.17g, but %.17g in one process", model->name,
                         m->name, i, actual[i], expected[i]);
        if (world_rank() == 0) printf("%s, %s\n", model->name, m->name);
    }
}

int main(int argc, char **argv) {
    int ranks = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    REQUIRE(argc == 2);
    ct_dtype dtype = strcmp(argv[1], "f64") == 0 ? CT_F64 : CT_F32;
    check_model(&small_mlp, dtype, ranks == 8 ? three_axes : one_axis);
    check_model(&small_gpt, dtype, ranks == 8 ? three_axes : one_axis);
    return MPI_Finalize();
}
