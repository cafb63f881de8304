#include "page.h"

#include <cotan/mpi.h>

enum { RANKS = 2 };

static void run_page(void) {
    classifying t = small_task();
    ct_function loss = t.loss;
#include "parallel-training.inc"
    CHECK(ct_mesh_size(mesh, "data") == RANKS && lowers_loss(step, t.batch));

    t = small_task();
#include "tensor-parallelism.inc"
    step = ct_parallel(ct_trainer(t.loss, ct_sgd(ct, NULL), NULL), ct_mpi_world(ct, "model"), &o);
    CHECK(lowers_loss(step, t.batch));
    ct_variable weight = ct_at(ct_bound(ct_at(ct_bound(t.model), 0)), 0);
    CHECK(ct_dim(ct_read_part(weight, NULL), 1) == 16 / RANKS);
}
