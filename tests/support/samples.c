#include "support/samples.h"

/* A scalar, nothing, less than a vector, an odd length, and enough for several tiles. */
#define UNARY(x) x "[];" x "[0,3];" x "[3];" x "[2,19];" x "[2501]"
#define BINARY(x, y)                                                                               \
    x "[]" y "[];" x "[0,3]" y "[1,3];" x "[2,19]" y "[2,19];" x "[]" y "[21];" x "[21]" y "[];" x \
      "[5,1]" y "[7];" x "[2,1,3]" y "[4,1];" x "[3,1100]" y "[1100];" x "[3,1]" y "[3,1100]"
#define MATRICES "x[1,1];x[4,1];x[1,4];x[70,10];x[3,1300];x[700,3]"

static ct_tensor where(const ct_tensor *in) { return ct_where(in[0], in[1], in[2]); }
static ct_tensor to_f64(ct_tensor x) { return ct_cast(x, CT_F64); }
static ct_tensor to_i32(ct_tensor x) { return ct_cast(x, CT_I32); }
static ct_tensor to_bool(ct_tensor x) { return ct_cast(x, CT_BOOL); }
static ct_tensor softmax(ct_tensor x) { return ct_softmax(x, -1); }
static ct_tensor log_softmax(ct_tensor x) { return ct_log_softmax(x, 0); }

static ct_tensor sum_all(ct_tensor x) { return ct_sum(x, CT_ALL_AXES, false); }
static ct_tensor sum_rows(ct_tensor x) { return ct_sum(x, CT_DIMS(-1), true); }
static ct_tensor sum_columns(ct_tensor x) { return ct_sum(x, CT_DIMS(0), false); }
static ct_tensor sum_outer(ct_tensor x) { return ct_sum(x, CT_DIMS(0, 2), false); }
static ct_tensor mean_middle(ct_tensor x) { return ct_mean(x, CT_DIMS(1), true); }
static ct_tensor max_rows(ct_tensor x) { return ct_max(x, CT_DIMS(1), false); }
static ct_tensor min_columns(ct_tensor x) { return ct_min(x, CT_DIMS(0), false); }
static ct_tensor argmax(ct_tensor x) { return ct_argmax(x, 1, false); }

static ct_tensor flatten(ct_tensor x) { return ct_reshape(x, CT_DIMS(-1)); }
static ct_tensor broadcast(ct_tensor x) { return ct_broadcast(x, CT_DIMS(2, 3, 4)); }
static ct_tensor transpose(ct_tensor x) { return ct_transpose(x, CT_DIMS(2, 0, 1)); }
static ct_tensor slice(ct_tensor x) { return ct_slice(x, 1, 1, 3); }
static ct_tensor two_slices(ct_tensor x) { return ct_mul(slice(x), ct_slice(x, 1, 0, 2)); }
static ct_tensor pad(ct_tensor x) { return ct_pad(x, 1, 2, 1); }
static ct_tensor concat(ct_tensor a, ct_tensor b) {
    return ct_concat((ct_tensor[]){a, b, a}, 3, 1);
}
/* The diagonal is made large, so that the system is well conditioned. */
static ct_tensor solve(ct_tensor a, ct_tensor b) {
    ct_tensor identity = ct_one_hot(ct_iota(a.context, CT_DIMS(ct_dim(a, 0))), ct_dim(a, 0));
    return ct_solve(ct_add(a, ct_scale(ct_cast(identity, ct_dtype_of(a)), 10)), b);
}
static ct_tensor positions(ct_tensor x) { return ct_iota(x.context, ct_shape(x)); }
static ct_tensor take(ct_tensor x, ct_tensor indices) { return ct_take(x, indices, 1); }
static ct_tensor one_hot(ct_tensor labels) { return ct_one_hot(labels, 3); }

static ct_tensor dense(const ct_tensor *in) {
    return ct_tanh(ct_add(ct_matmul(in[0], in[1]), in[2]));
}

static ct_tensor product_of_transposes(ct_tensor a, ct_tensor b) {
    return ct_matmul(ct_transpose(a, CT_DIMS(1, 0)), ct_transpose(b, CT_DIMS(1, 0)));
}

static const ct_window_options awkward = {sizeof awkward, {2, 3, 1}, {1, 2, 1},
                                          {1, 2, 0},      {0, 1, 1}, 2};

static ct_tensor conv(ct_tensor x, ct_tensor w) { return ct_conv(x, w, NULL); }
static ct_tensor awkward_conv(ct_tensor x, ct_tensor w) { return ct_conv(x, w, &awkward); }
static ct_tensor conv_layer(const ct_tensor *in) {
    return ct_relu(ct_add(conv(in[0], in[1]), in[2]));
}
static ct_tensor max_pool(ct_tensor x) { return ct_max_pool(x, CT_DIMS(2, 2), NULL); }
static ct_tensor awkward_max_pool(ct_tensor x) { return ct_max_pool(x, CT_DIMS(3, 2), &awkward); }
static ct_tensor avg_pool(ct_tensor x) { return ct_avg_pool(x, CT_DIMS(3), NULL); }
static ct_tensor awkward_avg_pool(ct_tensor x) {
    return ct_avg_pool(x, CT_DIMS(3, 2, 2), &awkward);
}

static ct_tensor key_from(ct_tensor index) { return ct_key_fold(ct_key(index.context, 1), index); }
static ct_tensor noise(ct_tensor x, ct_tensor index) {
    return ct_mul(x, ct_random_normal(key_from(index), ct_dtype_of(x), ct_shape(x)));
}
static ct_tensor permutation(ct_tensor index) { return ct_random_permutation(key_from(index), 9); }

static ct_tensor cross_entropy(ct_tensor x, ct_tensor labels) {
    return ct_cross_entropy(x, labels, NULL);
}
static ct_tensor squared_error(ct_tensor a, ct_tensor b) { return ct_squared_error(a, b, NULL); }

const sample samples[] = {
    {"add", .binary = ct_add, .inputs = BINARY("x", "x"), .integers = true},
    {"sub", .binary = ct_sub, .inputs = BINARY("x", "x"), .integers = true},
    {"mul", .binary = ct_mul, .inputs = BINARY("x", "x"), .integers = true},
    {"div", .binary = ct_div, .inputs = BINARY("x", "p"), .integers = true},
    {"maximum", .binary = ct_maximum, .inputs = BINARY("x", "x"), .integers = true},
    {"minimum", .binary = ct_minimum, .inputs = BINARY("x", "x"), .integers = true},
    {"neg", ct_neg, .inputs = UNARY("x"), .integers = true},
    {"abs", ct_abs, .inputs = UNARY("x"), .integers = true},
    {"sign", ct_sign, .inputs = UNARY("x"), .integers = true},
    {"square", ct_square, .inputs = UNARY("x"), .integers = true},

    {"sqrt", ct_sqrt, .inputs = UNARY("p")},
    {"exp", ct_exp, .inputs = UNARY("x")},
    {"log", ct_log, .inputs = UNARY("p")},
    {"pow", .binary = ct_pow, .inputs = BINARY("p", "x")},
    {"sin", ct_sin, .inputs = UNARY("x")},
    {"cos", ct_cos, .inputs = UNARY("x")},
    {"tanh", ct_tanh, .inputs = UNARY("x")},
    {"sigmoid", ct_sigmoid, .inputs = UNARY("x")},
    {"relu", ct_relu, .inputs = UNARY("x")},
    {"softmax", softmax, .inputs = MATRICES ";x[2,0];x[2,4100]"},
    {"log_softmax", log_softmax, .inputs = MATRICES ";x[5]"},

    {"equal", .binary = ct_equal, .inputs = BINARY("x", "x") ";b[5]b[5]", .integers = true},
    {"not_equal", .binary = ct_not_equal, .inputs = BINARY("x", "x"), .integers = true},
    {"less", .binary = ct_less, .inputs = BINARY("x", "x"), .integers = true},
    {"greater_equal", .binary = ct_greater_equal, .inputs = BINARY("x", "x"), .integers = true},
    {"where", .general = where, .inputs = "b[]x[]x[];b[37]x[37]x[];b[4,1]x[9]x[4,9];b[0]x[]x[]",
     .integers = true},
    {"cast to f64", to_f64, .inputs = UNARY("x") ";b[9]", .integers = true},
    {"cast to i32", to_i32, .inputs = UNARY("x"), .integers = true},
    {"cast to bool", to_bool, .inputs = "x[9]", .integers = true},

    {"sum of all", sum_all, .inputs = UNARY("x"), .integers = true},
    {"sum of rows", sum_rows, .inputs = MATRICES ";x[2,0];x[0,2]", .integers = true},
    {"sum of columns", sum_columns, .inputs = MATRICES ";x[2,0];x[0,2]", .integers = true},
    {"sum of outer axes", sum_outer, .inputs = "x[3,4,5];x[40,2,33];x[3,4,5,6]", .integers = true},
    {"mean", mean_middle, .inputs = "x[3,4,5];x[40,30,33];x[0,2,2]"},
    {"max", max_rows, .inputs = MATRICES ";x[0,2]", .integers = true},
    {"min", min_columns, .inputs = MATRICES, .integers = true},
    {"argmax", argmax, .inputs = "x[4,7];x[2,5,3];x[0,2]", .integers = true},

    {"reshape", flatten, .inputs = "x[];x[2,3];x[0,2]", .integers = true},
    {"broadcast", broadcast, .inputs = "x[];x[4];x[3,1];x[2,1,4];b[3,4]", .integers = true},
    {"transpose", transpose, .inputs = "x[2,3,4];x[1,5,1];x[0,2,3];x[9,70,11]", .integers = true},
    {"slice", slice, .inputs = "x[2,3];x[3,5,4];x[0,4]", .integers = true},
    {"two slices", two_slices, .inputs = "x[2,3];x[3,5,4]"},
    {"pad", pad, .inputs = "x[2,3];x[3,2,4];x[2,0]", .integers = true},
    {"concat", .binary = concat, .inputs = "x[2,3]x[2,1];x[2,0,4]x[2,3,4];x[0,1]x[0,2]",
     .integers = true},
    {"depend", .binary = ct_depend, .inputs = "x[3]x[2];x[0]x[]", .integers = true},
    {"solve", .binary = solve, .inputs = "x[1,1]x[1];x[4,4]x[4,3];x[0,0]x[0]"},
    {"iota", positions, .inputs = "x[];x[3,4];x[40,50]"},
    {"take", .binary = take, .inputs = "x[2,3]i[];x[2,3,4]i[7];x[1,5]i[2,2];x[2,3]i[0];x[0,3]i[2]",
     .integers = true},
    {"one_hot", one_hot, .inputs = "i[];i[6];i[2,0]"},

    {"matmul", .binary = ct_matmul,
     .inputs = "x[3,4]x[4,5];x[17,33]x[33,19];x[4]x[4];x[4]x[2,4,3];x[2,3,4]x[4];x[2,3,4]x[4,5];"
               "x[2,1,3,4]x[5,4,2];x[3,0]x[0,2];x[0,3]x[3,2]"},
    {"dense", .general = dense, .inputs = "x[7,5]x[5,18]x[18];x[1,3]x[3,1]x[1];x[2,0]x[0,3]x[3]"},
    {"matmul of transposes", .binary = product_of_transposes, .inputs = "x[4,3]x[5,4]"},
    {"conv", .binary = conv,
     .inputs = "x[2,5,3]x[2,3,4];x[2,5,4,3]x[3,2,3,5];x[1,3,3,3,2]x[2,1,2,2,3];x[0,3,1]x[2,1,1];"
               "x[1,3,0]x[2,0,2]"},
    {"awkward conv", .binary = awkward_conv, .inputs = "x[2,7,4]x[3,2,6];x[2,6,7,4]x[3,2,2,2]"},
    {"conv layer", .general = conv_layer, .inputs = "x[2,5,5,3]x[3,3,3,9]x[9]"},
    {"max_pool", max_pool, .inputs = "x[2,5,4,3];x[1,2,2,19];x[0,2,2,1]"},
    {"awkward max_pool", awkward_max_pool, .inputs = "x[2,7,8,3]"},
    {"avg_pool", avg_pool, .inputs = "x[2,7,3]"},
    {"awkward avg_pool", awkward_avg_pool, .inputs = "x[1,6,5,3,2]"},

    {"random_normal", .binary = noise, .inputs = "x[]i[];x[30,50]i[]"},
    {"random_permutation", permutation, .inputs = "i[]"},
    {"cross_entropy", .binary = cross_entropy, .inputs = "x[3]i[];x[6,4]i[6];x[2,3,5]i[2,3]"},
    {"squared_error", .binary = squared_error, .inputs = "x[]x[];x[4,3]x[4,3]"},
    {.name = NULL},
};
