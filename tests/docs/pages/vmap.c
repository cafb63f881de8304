#include "page.h"

static ct_value weighted(const ct_value *in, void *user) { return ct_mul(in[0], in[1]); }

static void run_page(void) {
    ct_function flux = ct_function_new(ct, 2, weighted, NULL, NULL);
    ct_tensor cells = ct_iota(ct, CT_DIMS(2, 3)), coefficients = integers(CT_DIMS(1, 10));
#include "mapping-over-samples.inc"
    CHECK(ct_dim(fluxes, 1) == 3);
    NEAR(total(fluxes), (0 + 1 + 2) + 10 * (3 + 4 + 5));
}
