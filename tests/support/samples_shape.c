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
static ct_tensor put(const ct_tensor *in) { return ct_put(in[0], in[1], in[2], 1); }
static ct_tensor fixed_bags(const ct_tensor *in) {
    return ct_lookup_bags(in[0], in[1],
                          &(ct_bag_options){sizeof(ct_bag_options), .weights = in[2]});
}
/* A first bag of up to 2 ids, an empty one, and one that ends at 4. */
static ct_tensor ragged_bags(const ct_tensor *in) {
    ct_tensor ends[] = {ct_zeros_like(in[3]), in[3], in[3], ct_shift(ct_zeros_like(in[3]), 4)};
    ct_bag_options o = {sizeof o, CT_BAG_MEAN, ct_concat(ends, 4, 0), in[2]};
    return ct_lookup_bags(in[0], in[1], &o);
}
static ct_tensor one_hot(ct_tensor labels) { return ct_one_hot(labels, 3); }

static ct_tensor step(ct_tensor x) { return ct_slice_step(x, 1, 1, ct_dim(x, 1), 3); }
static ct_tensor step_back(ct_tensor x) { return ct_slice_step(x, -1, ct_dim(x, -1) - 1, 0, -2); }
static ct_tensor flip(ct_tensor x) { return ct_mul(x, ct_flip(x, CT_ALL_AXES)); }
static ct_tensor split(ct_tensor x) {
    ct_value parts = ct_split(x, 1, CT_DIMS(1, 0, 2));
    return ct_mul(ct_at(parts, 0), ct_at(parts, 2));
}
static ct_tensor stack(ct_tensor a, ct_tensor b) { return ct_stack((ct_tensor[]){a, b, a}, 3, -1); }
static ct_tensor swap(ct_tensor x) {
    return ct_squeeze(ct_swap_axes(ct_unsqueeze(x, 0), 0, -1), 2);
}
static ct_tensor tile(ct_tensor x) { return ct_repeat(ct_tile(x, 0, 2), -1, 3); }
static ct_tensor triangles(ct_tensor x) { return ct_triu(ct_tril(x, 1), -1); }
static ct_tensor diagonal(ct_tensor x) { return ct_diagonal(x, 1); }
static ct_tensor pad_fill(ct_tensor x, ct_tensor fill) { return ct_pad_fill(x, 1, 2, 1, fill); }
static ct_tensor pad_border(ct_tensor x) { return ct_pad_border(x, 1, 5, 2, CT_BORDER_REFLECT); }

static ct_tensor gather(ct_tensor x, ct_tensor indices) { return ct_gather(x, indices, 1); }
static ct_tensor gather_nd(ct_tensor x, ct_tensor indices) { return ct_gather_nd(x, indices, 1); }
static ct_tensor scatter(const ct_tensor *in) { return ct_scatter(in[0], in[1], in[2], 1); }
static ct_tensor scatter_add(const ct_tensor *in) { return ct_scatter_add(in[0], in[1], in[2], 1); }
static ct_tensor scatter_max(const ct_tensor *in) {
    return ct_scatter_reduce(in[0], in[1], in[2], 1, CT_COMBINE_MAXIMUM);
}
static ct_tensor scatter_rows(const ct_tensor *in) {
    return ct_scatter_nd(in[0], in[1], in[2], CT_COMBINE_REPLACE);
}
static ct_tensor scatter_min(const ct_tensor *in) {
    return ct_scatter_nd(in[0], in[1], in[2], CT_COMBINE_MINIMUM);
}
static ct_tensor scatter_mul(const ct_tensor *in) {
    return ct_scatter_nd(in[0], in[1], in[2], CT_COMBINE_MULTIPLY);
}
static ct_tensor slice_at(ct_tensor x, ct_tensor start) { return ct_slice_at(x, 1, start, 2); }
static ct_tensor update_at(const ct_tensor *in) { return ct_update_at(in[0], 1, in[1], in[2]); }

#define SCATTERS "x[2,3]i[2,5]x[2,5];x[3,4,2]i[2,3,1]x[];x[2,3]i[2,0]x[2,0]"
#define ND_SCATTERS "x[3,2]i[5,1]x[5,2];x[3,3]i[2]x[];x[3]i[0,1]x[0]"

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
    {"lookup", .binary = ct_lookup, .inputs = "x[3]i[];x[3,4]i[2,5];x[4,0]i[2]"},
    {"put", .general = put, .integers = true,
     .inputs = "x[2,3]i[]x[2];x[2,3,4]i[7]x[2,7,4];x[1,5]i[2,2]x[1,2,2];x[2,3]i[0]x[2,0]"},
    {"fixed bags", .general = fixed_bags,
     .inputs = "x[3]i[4]x[4];x[3,4]i[2,2,5]x[2,2,5];x[3,2]i[2,0]x[2,0]"},
    {"ragged bags", .general = ragged_bags, .inputs = "x[3]i[4]x[4]i[1];x[3,2,2]i[7]x[7]i[1]"},
    {"merge_rows", .binary = ct_merge_rows, .integers = true,
     .inputs = "i[1]x[1];i[7]x[7,4];i[4]x[4,2,3];i[500]x[500,2];i[0]x[0,3];i[2]x[2,0]"},
    {"one_hot", one_hot, .inputs = "i[];i[6];i[2,0]"},

    {"step", step, .inputs = "x[2,1];x[2,3];x[3,8,2];x[2,3400]", .integers = true},
    {"step back", step_back, .inputs = "x[1];x[2,6];x[0,7]", .integers = true},
    {"flip", flip, .inputs = UNARY("x"), .integers = true},
    {"split", split, .inputs = "x[2,3];x[0,3,2]", .integers = true},
    {"stack", .binary = stack, .inputs = "x[]x[];x[2,3]x[2,3];x[0]x[0]", .integers = true},
    {"swap_axes", swap, .inputs = "x[2,3]"},
    {"tile and repeat", tile, .inputs = "x[3];x[2,3,2];x[0,2]", .integers = true},
    {"triangles", triangles, .inputs = "x[4,4];x[2,3,5];x[0,2];b[3,3]", .integers = true},
    {"diagonal", diagonal, .inputs = "x[4,4];x[2,5,3];x[3,1];x[0,2]", .integers = true},
    {"pad_fill", .binary = pad_fill, .inputs = "x[2,3]x[];x[2,0,3]x[3]", .integers = true},
    {"pad_border", pad_border, .inputs = "x[2,1];x[2,3,2];x[0,4]", .integers = true},

    {"gather", .binary = gather, .inputs = "x[2,3]i[2,5];x[3,4,2]i[2,3,1];x[2,3]i[0,2]",
     .integers = true},
    {"gather_nd", .binary = gather_nd, .inputs = "x[2,3,2]i[2,4,1];x[2,3,3]i[2,2];x[0,3]i[0,1]",
     .integers = true},
    {"scatter", .general = scatter, .inputs = SCATTERS, .integers = true},
    {"scatter_add", .general = scatter_add, .inputs = SCATTERS, .integers = true},
    {"scatter maximum", .general = scatter_max, .inputs = SCATTERS, .integers = true},
    {"scatter_nd", .general = scatter_rows, .inputs = ND_SCATTERS, .integers = true},
    {"scatter minimum", .general = scatter_min, .inputs = ND_SCATTERS, .integers = true},
    {"scatter product", .general = scatter_mul, .inputs = ND_SCATTERS, .integers = true},
    {"slice_at", .binary = slice_at, .inputs = "x[2,4]i[];x[2,5,3]i[1];x[0,4]i[]",
     .integers = true},
    {"update_at", .general = update_at, .inputs = "x[2,5,3]i[]x[2,2,3];x[2,3]i[]x[2,0]",
     .integers = true},

    {"random_normal", .binary = noise, .inputs = "x[]i[];x[30,50]i[]"},
    {"random_permutation", permutation, .inputs = "i[]"},
    {.name = NULL},
};
