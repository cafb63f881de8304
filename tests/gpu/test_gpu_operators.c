/* The table of samples on the GPU. Each kernel's text takes PoCL a good part of a second. */
#include "base/text.h"
#include "gpu/support/gpu.h"
#include "support/batches.h"

#include <stdio.h>
#include <string.h>

/* These have only the CPU's kernels. */
static const char left_to_cpu[] = "lu lu_solve cholesky cofactors random_permutation";

static ct_value run_compiled(ct_function f, ct_value argument, ct_value like) {
    (void)like;
    return ct_call1(ct_jit(f), argument);
}

static void check_table(ct_dtype dtype) {
    check_samples_in_batches(gx, dtype, run_compiled);
    char hosted[1024], *rest;
    snprintf(hosted, sizeof hosted, "%s", take_hosted_operators());
    for (char *name = strtok_r(hosted, " ", &rest); name; name = strtok_r(NULL, " ", &rest))
        if (!is_listed(left_to_cpu, name)) fail_test("%s ran on the CPU", name);
}

TEST(floats_agree_with_the_reference_on_infinities_and_nans_too) {
    check_table(CT_F32);
    check_table(CT_F64);
}

TEST(so_do_the_other_types) {
    for (ct_dtype dtype = CT_U8; dtype < CT_F32; dtype++)
        if (takes_every_case() || dtype == CT_I32 || dtype == CT_U64) check_table(dtype);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        GPU_CASE(floats_agree_with_the_reference_on_infinities_and_nans_too),
        GPU_CASE(so_do_the_other_types),
    };
    return cmocka_run_group_tests(tests, open_gpu, close_gpu);
}
