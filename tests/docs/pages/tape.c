#include "page.h"

static ct_value loss(const ct_value *batch, void *model) {
    return ct_cross_entropy(ct_call1(*(ct_function *)model, batch[0]), batch[1], NULL);
}

static void run_page(void) {
    classifying t = small_task();
    ct_function model = t.model, optimizer = ct_sgd(ct, NULL);
    loader data = {t.batch, 5};
    ct_value batch[2];
    double before = ct_item(loss(t.batch, &model));
#include "the-tape.inc"
    CHECK(ct_item(loss(t.batch, &model)) < before);
}
