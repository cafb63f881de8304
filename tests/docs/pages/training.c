#include "page.h"

static void update_rows(void) {
    ct_variable table = ct_parameter_new("table", ct_full(ct, CT_F32, CT_DIMS(4, 1), 0));
    ct_value parts[] = {integers(CT_DIMS(2, 0, 2)), ct_full(ct, CT_F32, CT_DIMS(3, 1), 1)};
    ct_value gradient = ct_dict(ct, (const char *[]){"ids", "rows"}, parts, 2);
    double rate = 0.5;
#include "row-sparse-updates.inc"
    NEAR(ct_slice(table, 0, 2, 3), -1);
    NEAR(total(table), -1.5);
}

static void run_page(void) {
    classifying t = small_task();
    ct_function loss = t.loss, model = t.model;
#include "training.inc"
    CHECK(lowers_loss(step, t.batch));
#include "initialisers.inc"
    CHECK(ct_is_trainable(w));
#include "freezing.inc"
    CHECK(ct_flat_size(model) == 16 * 2);
    update_rows();
}
