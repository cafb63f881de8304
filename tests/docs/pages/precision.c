#include "page.h"

static void run_page(void) {
    classifying t = small_task();
    ct_function loss = t.loss;
#include "mixed-precision.inc"
    CHECK(lowers_loss(step, t.batch));
}
