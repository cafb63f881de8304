/* The table of samples as exported code. */
#include "export/built.h"
#include "support/batches.h"

static ct_value run_as_source(ct_function f, ct_value argument, ct_value like) {
    return run_exported(f, &argument, 1, like, 0);
}

TEST(floats_agree_with_the_reference_on_infinities_and_nans_too) {
    check_samples_in_batches(cx, CT_F32, run_as_source);
    check_samples_in_batches(cx, CT_F64, run_as_source);
}

TEST(so_do_the_other_types) {
    for (ct_dtype dtype = CT_U8; dtype < CT_F32; dtype++)
        if (takes_every_case() || dtype == CT_U8 || dtype == CT_U64 || dtype == CT_F16)
            check_samples_in_batches(cx, dtype, run_as_source);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        EXPORT_CASE(floats_agree_with_the_reference_on_infinities_and_nans_too),
        EXPORT_CASE(so_do_the_other_types),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
