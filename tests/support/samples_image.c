#include "support/samples.h"

static const ct_window_options awkward = {.size = sizeof awkward,
                                          .stride = {2, 3, 1},
                                          .dilation = {1, 2, 1},
                                          .pad_before = {1, 2, 0},
                                          .pad_after = {0, 1, 1},
                                          .groups = 2,
                                          .output_padding = {1, 2, 0}};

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
static ct_tensor conv_transpose(ct_tensor x, ct_tensor w) {
    return ct_conv_transpose(x, w, &awkward);
}
static ct_tensor overhanging_avg_pool(ct_tensor x) {
    ct_window_options o = awkward;
    o.ceil_mode = o.count_padding = true;
    return ct_avg_pool(x, CT_DIMS(3, 2), &o);
}
static ct_tensor resize_nearest(ct_tensor x) {
    return ct_resize(x, CT_DIMS(5), CT_RESIZE_NEAREST, NULL);
}
static ct_tensor resize_area(ct_tensor x) {
    return ct_resize(x, CT_DIMS(2, 3, 2), CT_RESIZE_AREA, NULL);
}
static ct_tensor resize_cubic(ct_tensor x) {
    ct_resize_options o = CT_RESIZE_DEFAULTS;
    o.antialias = true;
    return ct_resize(x, CT_DIMS(3, 7), CT_RESIZE_CUBIC, &o);
}

static const char spreads[] = "tuned kernels multiply an infinite weight by zeros at the borders";

const sample image_samples[] = {
    {"conv", .binary = conv,
     .inputs = "x[2,5,3]x[2,3,4];x[2,5,4,3]x[3,2,3,5];x[1,3,3,3,2]x[2,1,2,2,3];x[0,3,1]x[2,1,1];"
               "x[1,3,0]x[2,0,2]",
     .ordinary_only = spreads},
    {"awkward conv", .binary = awkward_conv, .inputs = "x[2,7,4]x[3,2,6];x[2,6,7,4]x[3,2,2,2]",
     .ordinary_only = spreads},
    {"conv layer", .general = conv_layer, .inputs = "x[2,5,5,3]x[3,3,3,9]x[9]",
     .ordinary_only = spreads},
    {"max_pool", max_pool, .inputs = "x[2,5,4,3];x[1,2,2,19];x[0,2,2,1]"},
    {"awkward max_pool", awkward_max_pool, .inputs = "x[2,7,8,3]"},
    {"avg_pool", avg_pool, .inputs = "x[2,7,3]"},
    {"awkward avg_pool", awkward_avg_pool, .inputs = "x[1,6,5,3,2]"},
    {"conv_transpose", .binary = conv_transpose,
     .inputs = "x[2,4,4]x[3,3,4];x[1,3,2,6]x[3,2,1,6];x[0,2,2]x[2,1,2]", .ordinary_only = spreads},
    {"overhanging avg_pool", overhanging_avg_pool, .inputs = "x[2,7,5,3]"},
    {"resize nearest", resize_nearest, .inputs = "x[2,3,2];x[1,12,1]", .integers = true},
    {"resize area", resize_area, .inputs = "x[1,5,2,4,3]"},
    {"resize cubic", resize_cubic, .inputs = "x[2,8,3,3];x[0,1,1,2]"},
    {.name = NULL},
};
