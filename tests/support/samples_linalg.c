#include "support/samples.h"

/* The diagonal is made large, so that the matrices are well conditioned and positive definite. */
static ct_tensor dominant(ct_tensor a) {
    ct_tensor identity = ct_one_hot(ct_iota(a.context, CT_DIMS(ct_dim(a, -1))), ct_dim(a, -1));
    return ct_add(a, ct_scale(ct_cast(identity, ct_dtype_of(a)), 10));
}

/* The same with its rows reversed, so that they have to be swapped back. */
static ct_tensor shuffled(ct_tensor a) { return ct_flip(dominant(a), CT_DIMS(-2)); }

static ct_tensor solve(ct_tensor a, ct_tensor b) { return ct_solve(shuffled(a), b, NULL); }
static ct_tensor inverse(ct_tensor a) { return ct_inverse(shuffled(a), &(ct_tensor){0}); }
static ct_tensor cholesky(ct_tensor a) { return ct_cholesky(dominant(a), NULL); }
static ct_tensor log_det(ct_tensor a) { return ct_at(ct_log_det(shuffled(a), NULL), 1); }
static ct_tensor det(ct_tensor a) { return ct_det(ct_scale(shuffled(a), 0.1)); }

static ct_tensor solve_triangular(ct_tensor a, ct_tensor b) {
    ct_triangle_options o = {sizeof o, .upper = true, .unit_diagonal = true};
    return ct_solve_triangular(ct_scale(a, 0.3), ct_solve_triangular(dominant(a), b, NULL, NULL),
                               NULL, &o);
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
    {"solve", .binary = solve,
     .inputs = "x[1,1]x[1];x[4,4]x[4,3];x[0,0]x[0];x[2,1,3,3]x[3,3,2];x[2,3,3]x[3]"},
    {"solve_triangular", .binary = solve_triangular, .inputs = "x[4,4]x[4];x[3,3]x[2,3,2]"},
    {"inverse", inverse, .inputs = "x[2,3,3];x[0,2,2]"},
    {"cholesky", cholesky, .inputs = "x[1,1];x[2,4,4];x[2,0,0]"},
    {"log_det", log_det, .inputs = "x[2,4,4];x[2,0,0]"},
    {"det", det, .inputs = "x[3,3];x[2,1,1];x[2,0,0]"},
    {.name = NULL},
};
