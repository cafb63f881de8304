/* Dropout. It does not go through ct_dropout, which has no mask and takes its rate as a number. */
#include "onnx/ops/neural.h"

enum { DATA, RATIO, TRAINING_MODE };

static void drop_at_random(onnx_call *c) {
    ct_tensor x = unhalved(input(c, DATA));
    ct_tensor ratio = has_input(c, RATIO)
                          ? converted(ct_reshape(input(c, RATIO), CT_NO_DIMS), ct_dtype_of(x))
                          : ct_scalar_like(x, 0.5);
    /* Drawn in one type, so that a key drops the same elements at every precision. */
    ct_tensor draws = ct_random_uniform(next_key(c), CT_F32, ct_shape(x));
    ct_tensor kept = ct_greater_equal(draws, converted(ratio, CT_F32));
    ct_tensor scaled = ct_mul(x, ct_reciprocal(ct_shift(ct_neg(ratio), 1)));
    c->out[0] = converted(zero_unless(kept, scaled), ct_dtype_of(input(c, DATA)));
    c->out[1] = kept;
}

static void dropout(onnx_call *c) {
    if (known_int(c, TRAINING_MODE, false)) {
        drop_at_random(c);
        return;
    }
    ct_tensor x = c->out[0] = input(c, DATA);
    if (wants_output(c, 1))
        c->out[1] = ct_full(c->ct, c->version < 10 ? ct_dtype_of(x) : CT_BOOL, ct_shape(x), 1);
}

const onnx_op onnx_dropout_ops[] = {
    {"Dropout", "Vss", "ratio seed", .run = dropout,
     .limits = "Training draws Cotan's own random numbers"},
    {0},
};
