/* Convolutions and pooling, with their gradients. */
#include "gpu/support/products.h"

enum { AXES = 3, MANY_PROCESSORS = 132 };

typedef struct side {
    int64_t in, size, stride, dilation, before, after;
} side;

typedef struct layer {
    int axes;
    side sides[AXES];
    int64_t batch, groups, ins, outs; /* The channels are a group's. */
    ct_tensor (*pool)(ct_tensor x, ct_dims size, const ct_window_options *options);
} layer;

static ct_window_options options_of(const layer *l) {
    ct_window_options o = CT_WINDOW_DEFAULTS;
    o.groups = l->groups;
    for (int i = 0; i < l->axes; i++) {
        o.stride[i] = l->sides[i].stride;
        o.dilation[i] = l->sides[i].dilation;
        o.pad_before[i] = l->sides[i].before;
        o.pad_after[i] = l->sides[i].after;
    }
    return o;
}

static ct_tensor image_for(uint64_t *seed, const layer *l, ct_dtype dtype) {
    int64_t dims[AXES + 2] = {l->batch};
    for (int i = 0; i < l->axes; i++) dims[1 + i] = l->sides[i].in;
    dims[1 + l->axes] = l->groups * l->ins;
    return whole_numbers(seed, dtype, (ct_dims){dims, l->axes + 2});
}

static ct_tensor weights_for(uint64_t *seed, const layer *l, ct_dtype dtype) {
    int64_t dims[AXES + 2];
    for (int i = 0; i < l->axes; i++) dims[i] = l->sides[i].size;
    dims[l->axes] = l->ins;
    dims[l->axes + 1] = l->groups * l->outs;
    return whole_numbers(seed, dtype, (ct_dims){dims, l->axes + 2});
}

static int64_t between(uint64_t *seed, int64_t low, int64_t high) {
    return low + random_below(seed, (int)(high - low + 1));
}

/* The stride may leave input unread. A convolution's padding may be wider than its window. */
static side random_side(uint64_t *seed, int64_t most_taps, bool for_pooling) {
    side s = {.size = between(seed, 1, most_taps)};
    s.stride = between(seed, 1, 4);
    s.dilation = random_below(seed, 2) ? 1 : between(seed, 2, 3);
    int64_t span = (s.size - 1) * s.dilation + 1;
    s.before = between(seed, 0, for_pooling ? span - 1 : 4);
    s.after = between(seed, 0, for_pooling ? span - 1 : 4);
    s.in = max_i64(for_pooling ? s.dilation : 1, span - s.before - s.after) + between(seed, 0, 5);
    return s;
}

static layer random_layer(uint64_t *seed, int axes, bool for_pooling) {
    layer l = {axes, .batch = between(seed, 1, 2)};
    for (int i = 0; i < axes; i++) l.sides[i] = random_side(seed, 5 - axes, for_pooling);
    l.sides[0].in++; /* An axis of one pixel may be left out, which would be a further text. */
    l.groups = for_pooling ? 1 : between(seed, 1, 3);
    l.ins = between(seed, 1, 5);
    l.outs = between(seed, 1, 5);
    return l;
}

static layer square_layer(side s, int64_t batch, int64_t groups, int64_t ins, int64_t outs) {
    return (layer){2, {s, s}, batch, groups, ins, .outs = outs};
}

/* ---- Convolutions ---- */

static ct_value convolve(const ct_value *in, void *user) {
    ct_window_options options = options_of(user);
    return ct_conv(in[0], in[1], &options);
}

static ct_value convolve_and_back(const ct_value *in, void *user) {
    ct_grad_options all = CT_GRAD_DEFAULTS;
    all.wrt = CT_WRT_ARGUMENTS;
    return ct_call(ct_vjp(ct_function_new(in->context, 2, convolve, user, NULL), &all), in, 3);
}

/* The weights stay finite, as it is left open whether the input's gradient has padding. */
static void check_conv(uint64_t *seed, layer l, ct_dtype dtype, bool spoils) {
    ct_tensor in[3] = {image_for(seed, &l, dtype)};
    in[1] = weights_for(seed, &l, dtype);
    in[2] = whole_numbers(seed, dtype, ct_shape(convolve(in, &l)));
    for (int i = 0; spoils && i < 3; i += 2) in[i] = spoilt(seed, in[i]);
    expect_as_on_cpu(convolve_and_back, &l, in, 3, 0, "a convolution");
}

TEST(convolutions_take_any_window) {
    uint64_t seed = 1;
    generate_for(MANY_PROCESSORS);
    for (int i = 0; i < 60; i++)
        check_conv(&seed, random_layer(&seed, i % 2 ? 1 : 3, false), CT_F32, i % 3 == 0);
}

TEST(wide_convolutions_go_by_tiles) {
    static const side sides[] = {{5, 3, 1, 1, 1, 1}, {9, 3, 2, 1, 1, 1}, {5, 3, 2, 2, 4, 4}};
    uint64_t seed = 2;
    generate_for(1);
    for (size_t i = 0; i < COUNT_OF(sides); i++)
        check_conv(&seed, (layer){1, {sides[i]}, 6, 2, 29, .outs = 31}, CT_F32, i == 1);
}

TEST(gradients_with_few_results_are_cut_into_parts) {
    uint64_t seed = 3;
    generate_for(MANY_PROCESSORS);
    check_conv(&seed, (layer){1, {{9000, 3, 2, 1, 1, 1}}, 2, 3, 1, .outs = 1}, CT_F32, false);
    check_conv(&seed, (layer){1, {{9000, 9000, 1, 1, 0, 1}}, 1, 1, 1, .outs = 1}, CT_F32, false);
}

TEST(a_window_of_one_pixel_is_a_product) {
    uint64_t seed = 4;
    generate_for(MANY_PROCESSORS);
    check_conv(&seed, square_layer((side){5, 1, 1, 1, 0, 0}, 2, 1, 3, 7), CT_F32, true);
}

TEST(depthwise_doubles_may_have_their_sizes_in_the_text) {
    uint64_t seed = 5;
    generate_for(MANY_PROCESSORS);
    specialise_all_kernels();
    check_conv(&seed, square_layer((side){11, 3, 2, 1, 1, 1}, 2, 13, 1, 1), CT_F64, true);
}

static ct_value residual_block(const ct_value *in, void *user) {
    return ct_relu(ct_add(ct_add(convolve(in, user), in[2]), in[0]));
}

TEST(a_convolution_has_its_epilogue) {
    uint64_t seed = 6;
    generate_for(MANY_PROCESSORS);
    layer l = {1, {{12, 3, 1, 1, 1, 1}}, 2, 2, 3, .outs = 3};
    ct_tensor in[3] = {image_for(&seed, &l, CT_F32)};
    in[1] = spoilt(&seed, weights_for(&seed, &l, CT_F32));
    in[2] = whole_numbers(&seed, CT_F32, CT_DIMS(6));
    expect_as_on_cpu(residual_block, &l, in, 3, 0, "a residual block");
}

/* ---- Pooling ---- */

static ct_value pool(const ct_value *in, void *user) {
    const layer *l = user;
    ct_window_options options = options_of(l);
    int64_t size[AXES];
    for (int i = 0; i < l->axes; i++) size[i] = l->sides[i].size;
    return l->pool(in[0], (ct_dims){size, l->axes}, &options);
}

/* From x, a cotangent and a tangent. */
static ct_value pool_both_ways(const ct_value *in, void *user) {
    ct_function f = ct_function_new(in->context, 1, pool, user, NULL);
    return ALL_OF(call2(ct_vjp(f, NULL), in[0], in[1]), call2(ct_jvp(f, NULL), in[0], in[2]));
}

/* Whole numbers have many ties. */
static void check_pooling(uint64_t *seed, layer l, ct_dtype dtype, bool spoils) {
    for (int kind = 0; kind < 2; kind++) {
        l.pool = kind ? ct_avg_pool : ct_max_pool;
        ct_tensor in[3] = {image_for(seed, &l, dtype)};
        in[1] = whole_numbers(seed, dtype, ct_shape(pool(in, &l)));
        in[2] = image_for(seed, &l, dtype);
        for (int i = 0; spoils && i < 6; i++) in[i % 2] = spoilt(seed, in[i % 2]);
        double rounding = dtype == CT_F32 ? 2e-6 : 1e-14;
        expect_as_on_cpu(pool_both_ways, &l, in, 3, kind ? rounding : 0, "pooling");
    }
}

TEST(pooling_takes_any_window) {
    uint64_t seed = 7;
    generate_for(MANY_PROCESSORS);
    for (int i = 0; i < 60; i++)
        check_pooling(&seed, random_layer(&seed, i % 2 ? 1 : 3, true), CT_F32, i % 3 == 0);
}

TEST(a_window_may_be_long) {
    uint64_t seed = 8;
    generate_for(MANY_PROCESSORS);
    check_pooling(&seed, (layer){1, {{9000, 9000, 1, 1, 0, 1}}, 1, 1, .ins = 2}, CT_F32, false);
    check_pooling(&seed, (layer){1, {{600, 300, 1, 1, 9, 0}}, 1, 1, .ins = 1}, CT_F32, false);
}

TEST(pooled_doubles_may_have_their_sizes_in_the_text) {
    uint64_t seed = 9;
    generate_for(MANY_PROCESSORS);
    specialise_all_kernels();
    check_pooling(&seed, square_layer((side){9, 3, 2, 1, 1, 1}, 2, 1, 5, 5), CT_F64, true);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        GPU_CASE(convolutions_take_any_window),
        GPU_CASE(wide_convolutions_go_by_tiles),
        GPU_CASE(gradients_with_few_results_are_cut_into_parts),
        GPU_CASE(a_window_of_one_pixel_is_a_product),
        GPU_CASE(depthwise_doubles_may_have_their_sizes_in_the_text),
        GPU_CASE(a_convolution_has_its_epilogue),
        GPU_CASE(pooling_takes_any_window),
        GPU_CASE(a_window_may_be_long),
        GPU_CASE(pooled_doubles_may_have_their_sizes_in_the_text),
    };
    return cmocka_run_group_tests(tests, open_gpu, close_gpu);
}
