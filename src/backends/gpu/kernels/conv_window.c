#include "backends/gpu/kernels/conv_window.h"

static bool is_still(const window *w, int axis) {
    return w->in[axis] == 1 && w->out[axis] == 1 && w->size[axis] == 1 && !w->pad[axis];
}

window_writer window_writer_for(lowering *l, const window *w) {
    window_writer writer = {l, w, 0};
    while (writer.first_axis < SPATIAL_AXES - 1 && is_still(w, writer.first_axis))
        writer.first_axis++;
    return writer;
}

void name_axes(const window_writer *w, named_numbers *numbers, const char *name,
               const int64_t *values) {
    for (int i = w->first_axis; i < SPATIAL_AXES; i++)
        name_number(numbers, spelt(w->lowering, "%s_%d", name, i), values[i]);
}

void name_window(const window_writer *w, named_numbers *numbers) {
    name_axes(w, numbers, "in", w->window->in);
    name_axes(w, numbers, "out", w->window->out);
    name_axes(w, numbers, "size", w->window->size);
    name_axes(w, numbers, "stride", w->window->stride);
    name_axes(w, numbers, "dilation", w->window->dilation);
    name_axes(w, numbers, "pad", w->window->pad);
}

int64_t window_reach(const window_writer *w) {
    const window *g = w->window;
    const lowering *l = w->lowering;
    int64_t reach = max_i64(type_count(output_type(l, 0)), volume(g->size));
    for (int i = 0; i < l->node->input_count; i++)
        reach = max_i64(reach, type_count(input_type(l, i)));
    for (int i = 0; i < SPATIAL_AXES; i++)
        reach = max_i64(reach, g->in[i] + g->pad[i] + g->out[i] * g->stride[i] +
                                   g->size[i] * g->dilation[i]);
    return reach;
}

const char *for_axes(const window_writer *w, const char *pattern) {
    text t = {.arena = &w->lowering->scratch};
    for (int i = w->first_axis; i < SPATIAL_AXES; i++)
        for (const char *c = pattern; *c; c++) text_add_bytes(&t, *c == '@' ? &"012"[i] : c, 1);
    return text_chars(&t);
}

const char *coordinates_of(const window_writer *w, const char *index, const char *sizes,
                           const char *name) {
    const char *code = spelt(w->lowering, "Index %s = %s;", name, index);
    for (int i = SPATIAL_AXES - 1; i >= w->first_axis; i--)
        code = spelt(w->lowering, "%s const Index %s_%d = %s %% %s_%d; %s /= %s_%d;", code, name, i,
                     name, sizes, i, name, sizes, i);
    return code;
}

const char *index_of(const window_writer *w, const char *outer, const char *sizes,
                     const char *name) {
    const char *code = outer;
    for (int i = w->first_axis; i < SPATIAL_AXES; i++)
        code = spelt(w->lowering, "(%s * %s_%d + %s_%d)", code, sizes, i, name, i);
    return code;
}

const char *find_source(const window_writer *w, const char *out_pixel, const char *tap) {
    return spelt(
        w->lowering, "%s %s %s", coordinates_of(w, out_pixel, "out", "pixel"),
        coordinates_of(w, tap, "size", "tap"),
        for_axes(w, "const Index under_@ = pixel_@ * stride_@ + tap_@ * dilation_@ - pad_@;"));
}

const char *has_source(const window_writer *w) {
    return spelt(w->lowering, "1%s", for_axes(w, " && under_@ >= 0 && under_@ < in_@"));
}

const char *source_pixel(const window_writer *w) { return index_of(w, "pixel", "in", "under"); }

const char *find_target(const window_writer *w) {
    return for_axes(w, "const Index from_@ = under_@ + pad_@ - tap_@ * dilation_@;"
                       "const Index over_@ = from_@ / stride_@;");
}

const char *has_target(const window_writer *w) {
    return spelt(w->lowering, "1%s",
                 for_axes(w, " && tap_@ < size_@ && from_@ >= 0 && over_@ * stride_@ == from_@"
                             " && over_@ < out_@"));
}

const char *target_pixel(const window_writer *w) { return index_of(w, "pixel", "out", "over"); }
