#include "support/samples.h"

static ct_tensor flatten(ct_tensor x) { return ct_reshape(x, CT_DIMS(-1)); }
static ct_tensor broadcast(ct_tensor x) { return ct_broadcast(x, CT_DIMS(2, 3, 4)); }
static ct_tensor transpose(ct_tensor x) { return ct_transpose(x, CT_DIMS(2, 0, 1)); }
static ct_tensor slice(ct_tensor x) { return ct_slice(x, 1, 1, 3); }
static ct_tensor two_slices(ct_tensor x) { return ct_mul(slice(x), ct_slice(x, 1, 0, 2)); }
static ct_tensor pad(ct_tensor x) { return ct_pad(x, 1, 2, 1); }
static ct_tensor concat(ct_tensor a, ct_tensor b) {
    return ct_concat((ct_tensor[]){a, b, a}, 3, 1);
}
static ct_tensor positions(ct_tensor x) { return ct_iota(x.context, ct_shape(x)); }
static ct_tensor take(ct_tensor x, ct_tensor indices) { return ct_take(x, indices, 1); }
static ct_tensor one_hot(ct_tensor labels) { return ct_one_hot(labels, 3); }

static ct_tensor key_from(ct_tensor index) { return ct_key_fold(ct_key(index.context, 1), index); }
static ct_tensor noise(ct_tensor x, ct_tensor index) {
    return ct_mul(x, ct_random_normal(key_from(index), ct_dtype_of(x), ct_shape(x)));
}
static ct_tensor permutation(ct_tensor index) { return ct_random_permutation(key_from(index), 9); }

const sample shape_samples[] = {
    {"reshape", flatten, .inputs = "x[];x[2,3];x[0,2]", .integers = true},
    {"broadcast", broadcast, .inputs = "x[];x[4];x[3,1];x[2,1,4];b[3,4]", .integers = true},
    {"transpose", transpose, .inputs = "x[2,3,4];x[1,5,1];x[0,2,3];x[9,70,11]", .integers = true},
    {"slice", slice, .inputs = "x[2,3];x[3,5,4];x[0,4]", .integers = true},
    {"two slices", two_slices, .inputs = "x[2,3];x[3,5,4]"},
    {"pad", pad, .inputs = "x[2,3];x[3,2,4];x[2,0]", .integers = true},
    {"concat", .binary = concat, .inputs = "x[2,3]x[2,1];x[2,0,4]x[2,3,4];x[0,1]x[0,2]",
     .integers = true},
    {"depend", .binary = ct_depend, .inputs = "x[3]x[2];x[0]x[]", .integers = true},
    {"iota", positions, .inputs = "x[];x[3,4];x[40,50]"},
    {"take", .binary = take, .inputs = "x[2,3]i[];x[2,3,4]i[7];x[1,5]i[2,2];x[2,3]i[0];x[0,3]i[2]",
     .integers = true},
    {"one_hot", one_hot, .inputs = "i[];i[6];i[2,0]"},

    {"random_normal", .binary = noise, .inputs = "x[]i[];x[30,50]i[]"},
    {"random_permutation", permutation, .inputs = "i[]"},
    {.name = NULL},
};
