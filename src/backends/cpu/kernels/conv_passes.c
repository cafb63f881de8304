#include "backends/cpu/kernels/conv_passes.h"

/* What a pass does along one axis: its tap t is tap first_tap + t * tap_step of the weights, and
 * its output o is pixel first_pixel + o * pixel_step of the result, which has `pixels`. */
typedef struct selection {
    int64_t first_tap, tap_step, first_pixel, pixel_step, pixels;
} selection;

/* Turns an axis of the forward convolution into that of the pass which gives dx at `remainder`,
 * remainder + stride and so on. Tap t reaches those from dy if the stride divides
 * remainder + pad - t * dilation, which holds for taps at regular steps. */
static selection reverse_axis(axis *x, int64_t remainder) {
    int64_t divisor = common_divisor(x->stride, x->dilation), step = x->stride / divisor;
    int64_t last = x->size - 1;
    while (last >= 0 && (remainder + x->pad - last * x->dilation) % x->stride != 0) last--;
    selection s = {last, -step, remainder, x->stride, x->in};
    *x = (axis){
        .in = x->out,
        .out = ceil_div(x->in - remainder, x->stride),
        .size = last < 0 ? 0 : last / step + 1,
        .stride = 1,
        .dilation = x->dilation / divisor,
        .pad = (last * x->dilation - x->pad - remainder) / x->stride,
    };
    return s;
}

static int64_t passes_along(const conv_problem *c, const axis *x) {
    return c->kind == CONV_INPUT_GRAD ? min_i64(x->stride, x->in) : 1;
}

/* Sets the given fields of the patches of pass `index`, and says what it selects. */
static void select_pass(const conv_problem *c, int64_t index, patches *x, selection s[AXES]) {
    *x = SYMBOL(input_patches)(c);
    if (c->kind == CONV_FORWARD) {
        for (int i = 0; i < AXES; i++) s[i] = (selection){0, 1, 0, 1, x->axes[i].out};
        return;
    }
    x->channels = x->staged_channels = c->out_channels;
    x->group_channels = c->out_channels / c->groups;
    for (int i = AXES - 1; i >= 0; i--) {
        int64_t along = passes_along(c, &x->axes[i]);
        s[i] = reverse_axis(&x->axes[i], index % along);
        index /= along;
    }
}

static bool plan_offsets(const conv_problem *c, pass *s, const selection chosen[AXES], arena *a) {
    int64_t taps[AXES], tap_step[AXES];
    int64_t tap_pitch = c->in_channels / c->groups * c->out_channels;
    int64_t pixel_pitch = c->kind == CONV_FORWARD ? c->out_channels : c->in_channels;
    for (int i = AXES - 1; i >= 0; i--) {
        taps[i] = s->patches.axes[i].size;
        tap_step[i] = chosen[i].tap_step * tap_pitch;
        s->first_tap += chosen[i].first_tap * tap_pitch;
        s->out_pitch[i] = chosen[i].pixel_step * pixel_pitch;
        s->origin += chosen[i].first_pixel * pixel_pitch;
        if (i > 0) tap_pitch *= c->window.size[i - 1];
        pixel_pitch *= chosen[i].pixels;
    }
    s->tap_offsets = SYMBOL(box_offsets)(taps, tap_step, a);
    s->out_offsets = SYMBOL(box_offsets)(s->patches.span, s->out_pitch, a);
    return s->tap_offsets && s->out_offsets;
}

const pass *SYMBOL(plan_passes)(const conv_problem *c, int tasks, arena *a, int64_t *count) {
    patches input = SYMBOL(input_patches)(c);
    *count = 1;
    for (int i = 0; i < AXES; i++) *count *= passes_along(c, &input.axes[i]);
    pass *passes = ARENA_NEW(a, pass, *count);
    conv_split split = split_conv(c);
    int64_t pieces = split.products * ceil_div(split.columns, PANEL);
    for (int64_t i = 0; passes && i < *count; i++) {
        patches *x = &passes[i].patches;
        selection chosen[AXES];
        select_pass(c, i, x, chosen);
        if (split.form == PRODUCT_NARROW && c->groups == 1)
            x->staged_channels = x->group_channels = round_up(x->channels, LANES);
        if (!SYMBOL(plan_patches)(x, tasks, pieces, a) || !plan_offsets(c, &passes[i], chosen, a))
            return NULL;
    }
    return passes;
}
