#include "page.h"

static void tokenize_query(const char *query) {
#include "tokenizers.inc"
    NEAR(total(ids), 2 + 3);
    NEAR(total(type_ids), 0);
}

/* These give the loss that a run starts from. */

static double checkpointed(bool resuming) {
    classifying t = small_task();
    ct_function loss = t.loss, optimizer = ct_adam(ct, NULL);
    const ct_value *batch = t.batch;
#include "checkpoints.inc"
    double first = ct_item(ct_call(step, batch, 2));
    ct_save_checkpoint("run.safetensors", run);
    return first;
}

static double sharded(bool resuming) {
    classifying t = small_task();
    ct_function step = ct_trainer(t.loss, ct_adam(ct, NULL), NULL);
    const ct_value *batch = t.batch;
    const ct_mesh *mesh = NULL;
#include "sharded-checkpoints.inc"
    double first = ct_item(ct_call(step, batch, 2));
    ct_save_shards("run", step, mesh);
    return first;
}

static void run_page(void) {
    tokenize_query("lost card");
    double fresh = checkpointed(false);
    CHECK(checkpointed(true) < fresh);
    fresh = sharded(false);
    CHECK(sharded(true) < fresh);
}
