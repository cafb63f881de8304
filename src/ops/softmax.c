/* Softmax and its logarithm. */
#include "ops/ops.h"

/* Softmax ignores a shift, so taking the maximum off avoids overflow and needs no gradient. */
static ct_tensor shifted(ct_tensor x, int64_t axis) {
    if (!ct_dim(x, axis)) return x;
    return ct_sub(x, ct_max(ct_stop_gradient(x), CT_DIMS(axis), true));
}

ct_tensor ct_softmax(ct_tensor x, int64_t axis) {
    composite c = composite_begin(x.context, "softmax");
    ct_tensor e = ct_exp(shifted(x, axis));
    return composite_end(c, ct_div(e, ct_sum(e, CT_DIMS(axis), true)));
}

ct_tensor ct_log_softmax(ct_tensor x, int64_t axis) {
    composite c = composite_begin(x.context, "log_softmax");
    ct_tensor s = shifted(x, axis);
    return composite_end(c, ct_sub(s, ct_log(ct_sum(ct_exp(s), CT_DIMS(axis), true))));
}
