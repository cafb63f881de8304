#include "page.h"

static void run_page(void) {
    classifying t = small_task();
    ct_function loss = t.loss, optimizer = ct_sgd(ct, NULL);
#include "options.inc"
    CHECK(lowers_loss(step, t.batch));
}
