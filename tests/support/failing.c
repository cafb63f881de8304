#include "support/failing.h"

void fail_each_allocation(double (*scenario)(void)) {
    ct_context *usual = cx;
    for (long n = 1, failed = 1; failed; n++) {
        counter c = {.fail_at = n};
        cx = counted_context(&c, NULL, 1);
        double result = scenario();
        failed = c.calls >= n;
        assert_int_equal(ct_error_code(cx), failed ? CT_ERROR_MEMORY : CT_OK);
        assert_int_equal(isnan(result) != 0, failed);
        ct_context_free(cx);
        assert_int_equal(c.live, 0);
    }
    cx = usual;
}
