#include "support/samples.h"

/* The diagonal is made large, so that the system is well conditioned. */
static ct_tensor solve(ct_tensor a, ct_tensor b) {
    ct_tensor identity = ct_one_hot(ct_iota(a.context, CT_DIMS(ct_dim(a, 0))), ct_dim(a, 0));
    return ct_solve(ct_add(a, ct_scale(ct_cast(identity, ct_dtype_of(a)), 10)), b);
}

static ct_tensor dense(const ct_tensor *in) {
    return ct_tanh(ct_add(ct_matmul(in[0], in[1]), in[2]));
}

static ct_tensor product_of_transposes(ct_tensor a, ct_tensor b) {
    return ct_matmul(ct_transpose(a, CT_DIMS(1, 0)), ct_transpose(b, CT_DIMS(1, 0)));
}

static ct_tensor einsum(const ct_tensor *in) { return ct_einsum("...ji,kjj,...kl->l...i", in, 3); }

const sample linalg_samples[] = {
    {"matmul", .binary = ct_matmul,
     .inputs = "x[3,4]x[4,5];x[17,33]x[33,19];x[4]x[4];x[4]x[2,4,3];x[2,3,4]x[4];x[2,3,4]x[4,5];"
               "x[2,1,3,4]x[5,4,2];x[3,0]x[0,2];x[0,3]x[3,2];x[3,4]x[2,4,5]"},
    {"dense", .general = dense, .inputs = "x[7,5]x[5,18]x[18];x[1,3]x[3,1]x[1];x[2,0]x[0,3]x[3]"},
    {"matmul of transposes", .binary = product_of_transposes, .inputs = "x[4,3]x[5,4]"},
    {"einsum", .general = einsum,
     .inputs = "x[2,3,4]x[5,3,3]x[2,5,2];x[1,2]x[2,3,3]x[3,2,1];x[0,2]x[2,0,0]x[2,3]"},
    {"solve", .binary = solve, .inputs = "x[1,1]x[1];x[4,4]x[4,3];x[0,0]x[0]"},
    {.name = NULL},
};
