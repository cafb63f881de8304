#include "page.h"

#include "your-own-rules-and-operators.functions.inc"

/* Only the rule can give it a gradient. */
static ct_value opaque_exp(const ct_value *in, void *user) { return ct_stop_gradient(ct_exp(*in)); }

static void run_page(void) {
    ct_function f = ct_custom_gradient(ct_function_new(ct, 1, opaque_exp, NULL, NULL),
                                       ct_function_new(ct, 3, exp_rule, NULL, NULL));
    ct_tensor x = ct_scalar(ct, CT_F64, 1);
#include "derivatives.inc"
    NEAR(curvature, exp(1));
}
