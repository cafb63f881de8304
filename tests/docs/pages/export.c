#include "page.h"

/* export.calling.c uses what this writes. */
static void run_page(void) {
    classifying t = small_task();
    ct_function step = ct_trainer(t.loss, ct_sgd(ct, NULL), NULL);
    const ct_value *batch = t.batch;
#include "export-as-plain-c.inc"
}
