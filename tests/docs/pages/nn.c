#include "page.h"

static void pool_bags(void) {
    ct_tensor table = ct_cast(ct_iota(ct, CT_DIMS(10, 1)), CT_F32);
    ct_tensor ids = integers(CT_DIMS(1, 3, 4, 5, 9)), offsets = integers(CT_DIMS(0, 2, 2, 5));
#include "pooled-lookups.inc"
    CHECK(ct_dim(bags, 0) == 3);
    NEAR(total(bags), 2 + 0 + 6);
}

static void run_page(void) {
    pool_bags();
    ct_tensor x = ct_random_normal(key, CT_F32, CT_DIMS(2, 5, 5, 3));
#include "training-and-inference.inc"
    CHECK(ct_dim(y, 1) == 3 && ct_dim(y, -1) == 16);
}
