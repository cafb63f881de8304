#include "support/samples.h"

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

const sample image_samples[] = {
    {"conv", .binary = conv,
     .inputs = "x[2,5,3]x[2,3,4];x[2,5,4,3]x[3,2,3,5];x[1,3,3,3,2]x[2,1,2,2,3];x[0,3,1]x[2,1,1];"
               "x[1,3,0]x[2,0,2]"},
    {"awkward conv", .binary = awkward_conv, .inputs = "x[2,7,4]x[3,2,6];x[2,6,7,4]x[3,2,2,2]"},
    {"conv layer", .general = conv_layer, .inputs = "x[2,5,5,3]x[3,3,3,9]x[9]"},
    {"max_pool", max_pool, .inputs = "x[2,5,4,3];x[1,2,2,19];x[0,2,2,1]"},
    {"awkward max_pool", awkward_max_pool, .inputs = "x[2,7,8,3]"},
    {"avg_pool", avg_pool, .inputs = "x[2,7,3]"},
    {"awkward avg_pool", awkward_avg_pool, .inputs = "x[1,6,5,3,2]"},
    {.name = NULL},
};
