/* Learns a function of two numbers on any number of ranks, with the losses of one process:
 * mpirun -n 4 train_parallel FOLDER STEPS. Run it again, on other ranks too, to go on from the
 * checkpoint in FOLDER. */
#include <cotan/cotan.h>
#include <cotan/io.h>
#include <cotan/mpi.h>

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { BATCH = 256, WIDTH = 64, SAVE_EVERY = 50 };

static ct_function network(ct_context *ct) {
    ct_function layers[] = {
        ct_linear_layer("in", ct_key(ct, 1), 2, WIDTH, NULL),
        ct_activation_layer(ct, ct_tanh),
        ct_linear_layer("hidden", ct_key(ct, 2), WIDTH, WIDTH, NULL),
        ct_activation_layer(ct, ct_tanh),
        ct_linear_layer("out", ct_key(ct, 3), WIDTH, 1, NULL),
    };
    return ct_sequential(ct, layers, sizeof layers / sizeof *layers);
}

/* The error against sin(x) y. It is written for the whole batch, and knows nothing of ranks. */
static ct_value loss(const ct_value *points, void *net) {
    ct_tensor x = ct_slice(*points, 1, 0, 1), y = ct_slice(*points, 1, 1, 2);
    return ct_squared_error(ct_call1(*(ct_function *)net, *points), ct_mul(ct_sin(x), y), NULL);
}

/* A step's batch follows from its number, so a checkpoint needs only that. */
static ct_tensor batch_for(ct_context *ct, long step) {
    return ct_random_normal(ct_key_split(ct_key(ct, 0), step), CT_F32, CT_DIMS(BATCH, 2));
}

static void train(ct_context *ct, const char *folder, long steps) {
    ct_mesh *mesh = ct_mpi_world(ct, "data");
    ct_function net = network(ct);
    ct_function trainer =
        ct_trainer(ct_function_new(ct, 1, loss, &net, NULL), ct_adamw(ct, NULL), NULL);
    ct_parallel_options options = CT_PARALLEL_DEFAULTS;
    options.sharded = CT_SHARD_STATE;
    ct_function step = ct_parallel(trainer, mesh, &options);

    /* Compiling places the variables, so that each rank loads only its own parts. */
    ct_variable done = ct_variable_new("done", ct_scalar(ct, CT_I64, 0));
    ct_value state = ct_pair(step, done);
    ct_compile(step, (ct_tensor[]){batch_for(ct, 0)}, 1);
    if (access(folder, F_OK) == 0) ct_load_shards(folder, state, mesh, NULL);
    if (ct_failed(ct)) return;

    for (long i = (long)ct_item(done) + 1; i <= steps && !ct_failed(ct); i++) {
        ct_scope scope = ct_scope_open(ct);
        double error = ct_item(ct_call1(step, batch_for(ct, i)));
        if (i % SAVE_EVERY == 0 || i == steps) {
            ct_assign(done, ct_scalar(ct, CT_I64, (double)i));
            if (ct_save_shards(folder, state, mesh) && ct_mesh_rank(mesh, NULL) == 0)
                printf("step %ld: %.5f\n", i, error);
        }
        ct_scope_close(scope);
    }
}

int main(int argc, char **argv) {
    char *end = NULL;
    long steps = argc == 3 ? strtol(argv[2], &end, 10) : 0;
    if (steps < 1 || *end) {
        fputs("usage: mpirun -n RANKS train_parallel FOLDER STEPS\n", stderr);
        return 2;
    }
    ct_context_options options = CT_CONTEXT_DEFAULTS;
    options.threads = 1; /* A rank for each core. */
    ct_context *ct = ct_context_new(&options);
    train(ct, argv[1], steps);

    bool failed = ct_failed(ct);
    if (failed) fprintf(stderr, "%s\n", ct_error_message(ct));
    ct_context_free(ct);
    return failed;
}
