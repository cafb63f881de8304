#include "page.h"

#include "control-flow-and-effects.functions.inc"

static ct_value one(const ct_value *in, void *user) { return ct_scalar(ct, CT_F64, 1); }

static ct_value once_more(const ct_value *in, void *power) {
    ct_value fewer[] = {ct_at(*in, 0), ct_shift(ct_at(*in, 1), -1)};
    return ct_mul(fewer[0], ct_call(*(ct_function *)power, fewer, 2));
}

/* (x, n) */
static ct_value body(const ct_value *in, void *power) {
    return ct_if(ct_greater(in[1], ct_scalar_like(in[1], 0)),
                 ct_function_new(ct, 1, once_more, power, NULL),
                 ct_function_new(ct, 1, one, NULL, NULL), ct_pair(in[0], in[1]));
}

static void run_page(void) {
    ct_function slope = ct_grad(ct_function_new(ct, 1, root, NULL, NULL), NULL);
    ct_tensor four = ct_scalar(ct, CT_F64, 4);
    NEAR(ct_call1(slope, four), 1.0 / 4);
    NEAR(ct_call1(ct_grad(slope, NULL), four), -1.0 / 32);
#include "recursion.inc"
    NEAR(ct_call(power, (ct_value[]){four, ct_scalar(ct, CT_I64, 3)}, 2), 64);
}
