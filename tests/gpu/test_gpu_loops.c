/* Generated loops, on the shapes at which their kernels change. */
#include "gpu/support/gpu.h"

static ct_value reduced_every_way(const ct_value *in, void *user) {
    (void)user;
    ct_tensor x = in[0];
    return ALL_OF(ct_sum(x, CT_DIMS(0), false), ct_max(x, CT_DIMS(1), false),
                  ct_sum(ct_square(x), CT_DIMS(0, 2), true), ct_min(x, CT_DIMS(2), false),
                  ct_sum(ct_abs(x), CT_DIMS(0, 1, 2), false));
}

TEST(reductions_run_along_any_axes_whole_or_in_parts) {
    static const int64_t shapes[][3] = {{2, 3, 2},    {33, 5, 31},  {2, 2, 9000},
                                        {9000, 3, 2}, {3, 300, 70}, {2, 30000, 2}};
    uint64_t seed = 1;
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        ct_tensor x = random_tensor(cx, &seed, CT_F32, (ct_dims){shapes[i], 3}, 0.5, 2);
        expect_as_on_cpu(reduced_every_way, NULL, &x, 1, 2e-6, "reductions");
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        GPU_CASE(reductions_run_along_any_axes_whole_or_in_parts),
    };
    return cmocka_run_group_tests(tests, open_gpu, close_gpu);
}
