/* Matrix products, convolutions and pooling. */
#include "export/steps/step.h"
#include "ops/window.h"

/* As in routines/products.h, for the widest vectors. */
enum { PANEL_DEPTH = 128, WIDEST_TILE_BYTES = 256 };
/* A multiple of every tile's rows, and enough of them to repay packing the weights. */
enum { BLOCK_PIXELS = 120 };

static const char *panel_for(step_writer *s, int64_t depth) {
    return scratch(s, (size_t)min_i64(depth, PANEL_DEPTH) * WIDEST_TILE_BYTES);
}

static void write_matmul(step_writer *s) {
    matmul_problem p = matmul_problem_of(in_type(s, 0), in_type(s, 1), s->node->attrs);
    if (!p.k) {
        clear_output(s, 0);
        return;
    }
    statement(s,
              "matmul_%s(%s, %s, %s, A%s_B%s, %" PRId64 ", %" PRId64 ", %" PRId64 ", %" PRId64
              ", %s);",
              out_suffix(s), output(s, 0), input(s, 0), input(s, 1), p.transpose_a ? "T" : "",
              p.transpose_b ? "T" : "", p.batch, p.m, p.n, p.k, panel_for(s, p.k));
}

static const char *window_initialiser(exporter *e, const window *w) {
    const int64_t *const fields[] = {w->in, w->out, w->size, w->stride, w->dilation, w->pad};
    text t = new_text(e);
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        text_add(&t, ", %s", braced(e, fields[i], SPATIAL_AXES));
    return SPELT(e, "{%" PRId64 "%s}", w->batch, text_chars(&t));
}

static const char *room_for_sources(step_writer *s, const window *w, int64_t pixels) {
    return scratch(s, (size_t)(pixels * window_taps(w)) * sizeof(int64_t));
}

static void write_conv(step_writer *s) {
    conv_problem p;
    conv_problem_of(s->node, &p);
    if (p.kind == CONV_INPUT_GRAD || ir_has_empty_input(s->node)) clear_output(s, 0);
    if (ir_has_empty_input(s->node)) return;
    const window *w = &p.window;
    int64_t inputs = p.in_channels / p.groups, outputs = p.out_channels / p.groups;
    int64_t block = min_i64(BLOCK_PIXELS, w->batch * w->out[0] * w->out[1] * w->out[2]);
    int64_t depth = window_taps(w) * inputs;
    const char *sources = room_for_sources(s, w, block);
    const char *patches =
        scratch(s, (size_t)(block * depth) * ct_dtype_size(out_type(s, 0)->dtype));
    const char *panel = panel_for(s, p.kind == CONV_FORWARD      ? depth
                                     : p.kind == CONV_INPUT_GRAD ? outputs
                                                                 : block);
    statement(s,
              "%s_%s(%s, %s, %s, &(convolution){%s, %" PRId64 ", %" PRId64 ", %" PRId64 ", %" PRId64
              ", %s, %s, %s});",
              s->node->op->name, out_suffix(s), output(s, 0), input(s, 0), input(s, 1),
              window_initialiser(s->exporter, w), p.groups, inputs, outputs, block, sources,
              patches, panel);
}

/* max_pool is max_pool_pick of its own input. */
static void write_pool(step_writer *s) {
    const window_attrs *attrs = s->node->attrs;
    window w = window_of(attrs);
    bool picks = is_named(s, "max_pool max_pool_pick");
    if (is_named(s, "max_pool_grad avg_pool_grad")) clear_output(s, 0);
    const char *last = input(s, s->node->input_count - 1);
    statement(s, "%s_%s(%s, %s, &(pooling){%s, %" PRId64 ", %s});",
              picks ? "max_pool" : s->node->op->name, out_suffix(s), output(s, 0),
              is_named(s, "avg_pool avg_pool_grad")
                  ? last
                  : SPELT(s->exporter, "%s, %s", input(s, 0), last),
              window_initialiser(s->exporter, &w), channels_of(&attrs->image),
              room_for_sources(s, &w, 1));
}

const step_kind product_steps[] = {
    {"matmul", write_matmul},
    {"conv conv_input_grad conv_weight_grad", write_conv},
    {"max_pool max_pool_pick max_pool_grad avg_pool avg_pool_grad", write_pool},
    {0},
};
