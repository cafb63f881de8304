#include "page.h"

static void run_page(void) {
    classifying t = small_task();
    ct_function step = ct_trainer(t.loss, ct_sgd(ct, NULL), NULL);
    const ct_value *args = t.batch;
#include "explaining-a-program.inc"
    CHECK(bytes > 0);
    CHECK(remove("step.html") == 0);
}
