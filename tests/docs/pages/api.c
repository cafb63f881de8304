#include "page.h"

static void run_page(void) {
    classifying t = small_task();
#include "options.inc"
    CHECK(lowers_loss(ct_trainer(t.loss, optimizer, NULL), t.batch));
}
