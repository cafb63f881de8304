/* Pooling. A gradient's thread has an element of the input, and gathers from the windows over it,
 * so nothing is atomic. */
#include "backends/gpu/kernels/conv_window.h"
#include "backends/gpu/kernels/kernels.h"
#include "ops/window.h"

#include <string.h>

typedef struct pooling {
    window_writer w;
    ct_dtype dtype;
    int64_t channels, pooled_count;
} pooling;

/* A thread has the element THREAD of so many, at `row` and `channel`. */
static source *begin_pool(const pooling *p, const char *stem, int64_t count) {
    source *s = source_begin(p->w.lowering, stem, window_reach(&p->w));
    named_numbers numbers = {0};
    name_window(&p->w, &numbers);
    declare_numbers(s, &numbers);
    source_type(s, "T", p->dtype);
    source_number(s, "count", count);
    source_number(s, "channels", p->channels);
    source_add(s, "if (THREAD >= count) return;");
    source_add(s, "const Index row = THREAD / channels, channel = THREAD % channels;");
    return s;
}

/* Statements that divide `value` by the number of taps that are not padding, in the window at the
 * coordinates NAME_i. */
static const char *averaging(const window_writer *w, const char *name) {
    lowering *l = w->lowering;
    return spelt(l, "%s value /= (T)(1%s);",
                 for_axes(w, spelt(l, "const Index start_@ = %s_@ * stride_@ - pad_@;", name)),
                 for_axes(w, " * (MIN(size_@, (in_@ - start_@ - 1) / dilation_@ + 1)"
                             " - (start_@ < 0 ? (-start_@ - 1) / dilation_@ + 1 : 0))"));
}

/* ---- From windows ---- */

/* As dot products with ones, since a window may be a whole image. */
static void add_average(const pooling *p) {
    const window_writer *w = &p->w;
    lowering *l = w->lowering;
    implicit_product c = {
        .matrices = p->channels,
        .rows = p->pooled_count / p->channels,
        .columns = 1,
        .terms = volume(w->window->size),
        .a = {input_place(l, 0),
              spelt(l, "%s if (%s) x = a[%s * matrices + matrix];", find_source(w, "row", "term"),
                    has_source(w), source_pixel(w)),
              p->channels == 1},
        .b = {input_place(l, 0), .element = "x = 1;"},
        .position = spelt(l, "at = row * matrices + matrix; %s %s",
                          coordinates_of(w, "row", "out", "pixel"), averaging(w, "pixel")),
        .interleaves = true,
        .reach = window_reach(w),
        .ending = ending_of_node(l),
    };
    name_window(w, &c.numbers);
    add_dots(l, &c);
}

/* The kernel so far leaves the offset of the thread's winner in `best`, and its value in `top`. */
static source *begin_contest(const pooling *p) {
    const window_writer *w = &p->w;
    source *s = begin_pool(p, "max_pool", p->pooled_count);
    source_reads(s, "x", p->dtype, input_place(w->lowering, 0));
    source_number(s, "taps", volume(w->window->size));
    source_add(s, "Index best = -1; T top = 0; for (Index term = 0; term < taps; term++) {");
    source_format(s, "%s\nif (!(%s)) continue;\nconst Index at = %s * channels + channel;\n",
                  find_source(w, "row", "term"), has_source(w), source_pixel(w));
    source_add(s, "const T rival = x[at];");
    source_add(s, "if (best < 0 || !(isnan(top) || rival <= top)) { best = at; top = rival; } }");
    return s;
}

/* With a second input, the result is what that has in the winner's place. */
static void add_maximum(const pooling *p) {
    lowering *l = p->w.lowering;
    bool picks = l->node->input_count > 1;
    source *s = begin_contest(p);
    if (picks) source_reads(s, "values", p->dtype, input_place(l, 1));
    source_writes(s, "y", p->dtype, output_place(l, 0));
    source_add(s, picks ? "y[THREAD] = values[best];" : "y[THREAD] = top;");
    source_launch(s, groups_for(p->pooled_count));
}

/* ---- Back to the image ---- */

/* Along a dilated axis a turn is a tap. Along any other it is a window, counted back from the last
 * one over the pixel, as there may be far fewer of those. */
static void declare_turns(source *s, const window_writer *w) {
    const window *g = w->window;
    int64_t turns[SPATIAL_AXES];
    for (int i = 0; i < SPATIAL_AXES; i++)
        turns[i] = g->dilation[i] > 1 ? g->size[i]
                                      : min_i64(g->out[i], ceil_div(g->size[i], g->stride[i]));
    named_numbers numbers = {0};
    name_axes(w, &numbers, "turns", turns);
    name_number(&numbers, "terms", volume(turns));
    declare_numbers(s, &numbers);
}

/* `share` turns `value`, which is dy[at], into what the thread's element gets from it. */
static void finish_gradient(const pooling *p, source *s, const char *share) {
    enum { BLOCK_TERMS = 256 };
    const window_writer *w = &p->w;
    lowering *l = w->lowering;
    source_reads(s, "dy", p->dtype, input_place(l, l->node->input_count - 1));
    source_writes(s, "dx", p->dtype, output_place(l, 0));
    source_constant(s, "BLOCK", BLOCK_TERMS);
    declare_turns(s, w);
    source_add(s, coordinates_of(w, "row", "in", "pixel"));
    source_add(s, for_axes(w, "const Index under_@ = pixel_@, padded_@ = under_@ + pad_@;"
                              "const Index last_@ = MIN(out_@ - 1, padded_@ / stride_@);"));
    source_add(s, "T total = 0, sum = 0; for (Index term = 0; term < terms; term++) {");
    source_add(s, "if (term % BLOCK == 0) { total += sum; sum = 0; }");
    source_add(s, coordinates_of(w, "term", "turns", "turn"));
    source_add(s, for_axes(w, "const Index tap_@ = dilation_@ > 1"
                              " ? turn_@ : padded_@ - (last_@ - turn_@) * stride_@;"));
    source_format(s, "%s\nif (!(%s)) continue;\nconst Index at = %s * channels + channel;\n",
                  find_target(w), has_target(w), target_pixel(w));
    source_format(s, "T value = dy[at]; %s sum += value; }\n", share);
    source_add(s, "dx[THREAD] = total + sum;");
    source_launch(s, groups_for(type_count(output_type(l, 0))));
}

static void add_average_gradient(const pooling *p) {
    source *s = begin_pool(p, "avg_pool_grad", type_count(output_type(p->w.lowering, 0)));
    finish_gradient(p, s, averaging(&p->w, "over"));
}

/* A first kernel notes the winners, so that each window is searched once. */
static void add_maximum_gradient(const pooling *p) {
    lowering *l = p->w.lowering;
    int64_t count = type_count(output_type(l, 0));
    ct_dtype offsets = count <= INT32_MAX ? CT_I32 : CT_I64;
    place winners = scratch_place(l, (size_t)p->pooled_count * ct_dtype_size(offsets));
    source *s = begin_contest(p);
    source_writes(s, "winners", offsets, winners);
    source_add(s, "winners[THREAD] = best;");
    source_launch(s, groups_for(p->pooled_count));

    s = begin_pool(p, "max_pool_grad", count);
    source_reads(s, "winners", offsets, winners);
    finish_gradient(p, s, "if (winners[at] != THREAD) continue;");
}

bool lower_pool(lowering *l) {
    static void (*const adders[])(const pooling *) = {[POOL_MAX] = add_maximum,
                                                      [POOL_MAX_GRAD] = add_maximum_gradient,
                                                      [POOL_AVG] = add_average,
                                                      [POOL_AVG_GRAD] = add_average_gradient};
    const ir_node *node = l->node;
    pool_problem problem;
    if (strcmp(node->op->name, "max_pool_pick") == 0)
        problem =
            (pool_problem){POOL_MAX, window_of(node->attrs), channels_of(&input_type(l, 0)->shape)};
    else if (!pool_problem_of(node, &problem))
        return false;
    const window *w = &problem.window;
    pooling p = {window_writer_for(l, w), output_type(l, 0)->dtype, problem.channels,
                 w->batch * volume(w->out) * problem.channels};
    if (dtype_is_half(p.dtype)) return false;
    adders[problem.kind](&p);
    return true;
}
