/* Convolutions. Those that no library takes are products, with a matrix for each group. One factor
 * is the patches of an image, which are gathered as they are loaded and never stored. */
#include "backends/gpu/kernels/conv_window.h"
#include "backends/gpu/kernels/kernels.h"
#include "backends/gpu/kernels/product.h"
#include "ops/window.h"

/* A group has `ins` channels in x, and `outs` in y. */
typedef struct grouped {
    window_writer w;
    int64_t groups, ins, outs;
} grouped;

/* The element of x under an output pixel, at a tap and channel that are numbered together. */
static const char *patch_element(const window_writer *w, const char *pixel, const char *within) {
    lowering *l = w->lowering;
    return spelt(l, "%s if (%s) x = a[(%s * matrices + matrix) * ins + %s %% ins];",
                 find_source(w, pixel, spelt(l, "%s / ins", within)), has_source(w),
                 source_pixel(w), within);
}

/* The forward product and the weights' gradient differ in whether pixels are rows or terms. */
static void describe_patches(implicit_product *c, const grouped *g, bool is_forward) {
    const window *w = g->w.window;
    int64_t pixels = w->batch * volume(w->out), patch = volume(w->size) * g->ins;
    c->matrices = g->groups;
    c->rows = is_forward ? pixels : patch;
    c->columns = g->outs;
    c->terms = is_forward ? patch : pixels;
    c->a.element =
        is_forward ? patch_element(&g->w, "row", "term") : patch_element(&g->w, "term", "row");
    c->a.along_terms = is_forward && (g->groups == 1 || g->ins > 1);
    c->b.element = "x = b[(term * matrices + matrix) * columns + column];";
    c->position = "at = (row * matrices + matrix) * columns + column;";
}

/* ---- The input's gradient ----
 *
 * With a stride, only one tap in so many lies over an input pixel. Pixels that have the same ones
 * are of one *phase*, and each phase gets its own matrix, so no products with zeros are wasted. An
 * axis that is dilated, or shorter than its stride, has a single phase with all the taps. */

static const char *phase_of_matrix(const window_writer *w) {
    return coordinates_of(w, "matrix / channel_groups", "phases", "phase");
}

static const char *pixel_of_row(const window_writer *w) {
    return spelt(w->lowering, "%s %s", coordinates_of(w, "row", "pixels", "pixel"),
                 for_axes(w, "const Index under_@ = pixel_@ * phases_@ + phase_@;"));
}

static const char *tap_of_term(const window_writer *w) {
    return spelt(
        w->lowering, "%s %s", coordinates_of(w, "term / outs", "taps", "turn"),
        for_axes(w, "const Index tap_@ = turn_@ * phases_@ + (phase_@ + pad_@) % phases_@;"));
}

static void write_input_grad(implicit_product *c, const window_writer *w) {
    lowering *l = w->lowering;
    const char *phase = phase_of_matrix(w);
    const char *group = "* channel_groups + matrix % channel_groups";
    c->a.element = spelt(l, "%s %s %s %s if (%s) x = a[(%s %s) * outs + term %% outs];", phase,
                         pixel_of_row(w), tap_of_term(w), find_target(w), has_target(w),
                         target_pixel(w), group);
    c->b.element = spelt(l, "%s %s if (1%s) x = b[((%s * ins + column) %s) * outs + term %% outs];",
                         phase, tap_of_term(w), for_axes(w, " && tap_@ < size_@"),
                         index_of(w, "0", "size", "tap"), group);
    c->position =
        spelt(l, "%s %s if (1%s) at = (%s %s) * ins + column;", phase, pixel_of_row(w),
              for_axes(w, " && under_@ < in_@"), index_of(w, "pixel", "in", "under"), group);
}

static void describe_input_grad(implicit_product *c, const grouped *g) {
    const window *w = g->w.window;
    int64_t phases[SPATIAL_AXES], pixels[SPATIAL_AXES], taps[SPATIAL_AXES];
    for (int i = 0; i < SPATIAL_AXES; i++) {
        phases[i] = w->dilation[i] == 1 && w->stride[i] <= w->in[i] ? w->stride[i] : 1;
        pixels[i] = ceil_div(w->in[i], phases[i]);
        taps[i] = ceil_div(w->size[i], phases[i]);
    }
    name_axes(&g->w, &c->numbers, "phases", phases);
    name_axes(&g->w, &c->numbers, "pixels", pixels);
    name_axes(&g->w, &c->numbers, "taps", taps);
    name_number(&c->numbers, "channel_groups", g->groups);
    name_number(&c->numbers, "outs", g->outs);
    c->matrices = volume(phases) * g->groups;
    c->rows = w->batch * volume(pixels);
    c->columns = g->ins;
    c->terms = volume(taps) * g->outs;
    c->a.along_terms = c->b.along_terms = g->outs > 1;
    c->reach = max_i64(c->reach, c->matrices * c->rows * c->columns);
    write_input_grad(c, &g->w);
}

/* ---- The choice ---- */

static void add_generated(lowering *l, const conv_problem *p, const ending *end) {
    grouped g = {window_writer_for(l, &p->window), p->groups, p->in_channels / p->groups,
                 p->out_channels / p->groups};
    implicit_product c = {.a.place = input_place(l, 0),
                          .b.place = input_place(l, 1),
                          .interleaves = true,
                          .reach = window_reach(&g.w),
                          .ending = *end};
    name_window(&g.w, &c.numbers);
    name_number(&c.numbers, "ins", g.ins);
    if (p->kind == CONV_INPUT_GRAD)
        describe_input_grad(&c, &g);
    else
        describe_patches(&c, &g, p->kind == CONV_FORWARD);
    add_implicit_product(l, &c);
}

static bool offer_to_library(lowering *l, const conv_problem *p, const ending *end) {
    runtime *rt = l->gpu->runtime;
    const window *w = &p->window;
    int64_t results = w->batch * volume(w->out) * p->out_channels;
    int64_t patch = volume(w->size) * (p->in_channels / p->groups);
    convolution offer = {
        *p, end->dtype, permitted_precision(l), input_place(l, 0), input_place(l, 1), end->result};
    if (!rt->convolution || !repays_library(l, (double)results * (double)patch) ||
        !rt->convolution(rt, l, &offer))
        return false;
    add_ending(l, end);
    return true;
}

static bool is_pointwise(const conv_problem *p) {
    const window *w = &p->window;
    for (int i = 0; i < SPATIAL_AXES; i++)
        if (w->size[i] > 1 || w->stride[i] > 1 || w->out[i] != w->in[i]) return false;
    return p->groups == 1;
}

static matmul_problem pointwise_product(const conv_problem *p) {
    int64_t pixels = p->window.batch * volume(p->window.in);
    int64_t ins = p->in_channels, outs = p->out_channels;
    if (p->kind == CONV_FORWARD) return (matmul_problem){1, pixels, outs, .k = ins};
    if (p->kind == CONV_INPUT_GRAD)
        return (matmul_problem){1, pixels, ins, outs, .transpose_b = true};
    return (matmul_problem){1, ins, outs, pixels, .transpose_a = true};
}

bool lower_conv(lowering *l) {
    const ir_node *node = product_node(l);
    conv_problem p;
    if (!conv_problem_of(node, &p) || dtype_is_half(output_type(l, 0)->dtype)) return false;
    p.winograd = l->node->parent->module->winograd;
    ending end = ending_of_node(l);
    l->name = node->op->name;
    if (is_pointwise(&p)) {
        matmul_problem problem = pointwise_product(&p);
        add_matmul(l, &problem, permitted_precision(l), &end);
    } else if (!offer_to_library(l, &p, &end)) {
        add_generated(l, &p, &end);
    }
    return true;
}
