#include "page.h"

#include <cotan/mpi.h>

enum { RANKS = 8 };

static void run_page(void) {
    classifying t = small_task();
    double expected = ct_item(ct_call(t.loss, t.batch, 2));
    ct_function step = ct_trainer(t.loss, ct_sgd(ct, NULL), NULL);
    ct_parallel_options options = CT_PARALLEL_DEFAULTS;
    options.micro_batches = 2;
#include "train-on-many-processes.inc"
    NEAR(ct_call(step, t.batch, 2), expected);
}
