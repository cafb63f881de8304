#include "page.h"

static ct_value marked(const ct_value *in, void *user) {
    const ct_function *blocks = user;
    int depth = 3;
    ct_tensor x = in[0];
#include "marks.inc"
    return ct_cross_entropy(x, in[1], NULL);
}

static void run_page(void) {
    classifying t = small_task();
    ct_value layers = ct_bound(t.model);
    ct_function blocks[] = {ct_at(layers, 0), ct_at(layers, 1), ct_at(layers, 2)};
    ct_function loss = ct_function_new(ct, 2, marked, blocks, NULL), optimizer = ct_sgd(ct, NULL);
#include "budgets.inc"
    CHECK(lowers_loss(step, t.batch));
}
