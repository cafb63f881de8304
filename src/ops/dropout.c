/* Dropout. Its gradient keeps one bool an element. */
#include "base/float_mode.h"
#include "ops/neural.h"

bool check_fraction(error *e, const char *who, const char *what, double value) {
    return (value >= 0 && value <= 1) ||
           fail(e, CT_ERROR_ARGUMENT, "%s: %s is %g, but must be from 0 to 1", who, what, value);
}

ct_tensor dropout_from(ct_tensor x, ct_tensor key, double rate, int64_t first) {
    ct_context *ct = context_of(x, key);
    const ir_type *type = operand_type(ct, x, "dropout");
    if (!type || !operand_type(ct, key, "dropout") ||
        !check_fraction(context_error(ct), "dropout", "the rate", rate) ||
        !check_floats(ct, "dropout", &x, 1))
        return poison(ct);

    composite c = composite_begin(ct, "dropout");
    if (rate == 0) return composite_end(c, ct_reshape(x, dims_of(&type->shape)));
    /* Drawn in one type, so that a key drops the same elements at every precision. */
    ct_tensor draw = uniform_from(key, CT_F32, dims_of(&type->shape), first);
    ct_tensor dropped = ct_less(draw, ct_scalar_like(draw, rate));
    ct_tensor kept = ct_scale(x, rate < 1 ? 1 / (1 - rate) : 0);
    return composite_end(c, ct_where(dropped, ct_scalar_like(x, 0), kept));
}

ct_tensor ct_dropout(ct_tensor x, ct_tensor key, double rate) {
    QUIET_FLOATS();
    return dropout_from(x, key, rate, 0);
}
