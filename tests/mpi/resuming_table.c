/* resuming_table FOLDER STEPS: trains a cached table that is split over the ranks, from the
 * checkpoint in FOLDER if there is one, and saves there. Rank 0 prints each step's loss. */
#include "io/cached_runs.h"
#include "job.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char **argv) {
    REQUIRE(argc == 3);
    ct_context *ct = new_context();
    ct_mesh *mesh = ct_mpi_world(ct, NULL);
    char file[4096];
    snprintf(file, sizeof file, "%s-%d.rows", argv[1], world_rank());
    run r = new_run(ct, (run_options){IDS, file, .mesh = mesh, .splits = true});
    if (access(argv[1], F_OK) == 0) ct_load_shards(argv[1], r.all, mesh, NULL);
    for (int64_t i = steps_done(&r); i < strtol(argv[2], NULL, 10); i++) {
        double loss = train_until(&r, i + 1);
        if (!world_rank()) printf("step %d: %.17g\n", (int)i, loss);
    }
    ct_save_shards(argv[1], r.all, mesh);
    require_ok(ct);
    ct_context_free(ct);
    return 0;
}
