/* The fused Adam of device/adam.h, with its operations in their order. Updates that share their
 * coefficients go in one launch, where each group finds its own. */
#include "ops/adam.h"
#include "backends/gpu/kernels/kernels.h"

enum { ARRAYS = ADAM_ARRAYS + ADAM_OUTPUTS };

static const char *const array_names[ARRAYS] = {"p", "m", "v", "g", "new_p", "new_m", "new_v"};

typedef struct adam_writer {
    lowering *lowering;
    const adam_attrs *attrs;
    int inputs; /* Of one update. */
    source *source;
} adam_writer;

/* Appends `before`, the coefficient and a semicolon, if the form has it. */
static void with(const adam_writer *w, const char *before, adam_coefficient c) {
    if (adam_has(w->attrs->form, c)) source_format(w->source, "%s c%d[0];\n", before, c);
}

static void write_update(const adam_writer *w) {
    source *s = w->source;
    source_add(s, CODE(const T old = p[at]; T mean = m[at], square = v[at], slope = g[at];));
    with(w, "slope /=", ADAM_CLIP_DIVISOR);
    with(w, "slope *=", ADAM_CLIP_FACTOR);
    with(w, "slope += old *", ADAM_PENALTY);
    source_add(s, CODE(T added = slope, squared = slope, rest = old;));
    with(w, "mean *=", ADAM_MEAN_KEPT);
    with(w, "added *=", ADAM_MEAN_ADDED);
    with(w, "square *=", ADAM_SQUARE_KEPT);
    with(w, "squared *=", ADAM_HALF_ADDED);
    source_add(s, CODE(squared *= slope;));
    with(w, "squared *=", ADAM_SQUARE_ADDED);
    source_add(s, CODE(mean += added; square += squared; T change = mean, root = square;));
    with(w, "change /=", ADAM_MEAN_DIVISOR);
    with(w, "change *=", ADAM_MEAN_FACTOR);
    with(w, "change *=", ADAM_EARLY_RATE);
    with(w, "root *=", ADAM_SQUARE_FACTOR);
    with(w, "root /=", ADAM_SQUARE_DIVISOR);
    source_add(s, CODE(root = sqrt(root);));
    with(w, "root *=", ADAM_ROOT_FACTOR);
    with(w, "root /=", ADAM_ROOT_DIVISOR);
    with(w, "change /= root +", ADAM_EPSILON);
    with(w, "change += old *", ADAM_DECAY);
    with(w, "change *=", ADAM_RATE);
    with(w, "rest *=", ADAM_KEPT);
    with(w, "rest -= old *", ADAM_LOST);
    source_format(s, "new_m[at] = mean; new_v[at] = square; new_p[at] = rest %c change;\n",
                  w->attrs->subtracts ? '-' : '+');
}

static int64_t length_of(const adam_writer *w, int update) {
    return type_count(output_type(w->lowering, update * ADAM_OUTPUTS));
}

/* Points the arrays' names at this update's, in the groups from `first_group` on. */
static void write_choice(const adam_writer *w, int update, int number, int64_t first_group) {
    lowering *l = w->lowering;
    ct_dtype dtype = output_type(l, 0)->dtype;
    source_number(w->source, spelt(l, "first%d", number), first_group);
    source_number(w->source, spelt(l, "length%d", number), length_of(w, update));
    source_format(w->source, "if (GROUP >= first%d) { first = first%d; count = length%d;", number,
                  number, number);
    for (int i = 0; i < ARRAYS; i++) {
        const char *name = spelt(l, "%s%d", array_names[i], number);
        if (i < ADAM_ARRAYS)
            source_reads(w->source, name, dtype, input_place(l, update * w->inputs + i));
        else
            source_writes(w->source, name, dtype,
                          output_place(l, update * ADAM_OUTPUTS + i - ADAM_ARRAYS));
        source_format(w->source, " %s = %s;", array_names[i], name);
    }
    source_add(w->source, " }");
}

static void add_updates(adam_writer *w, int first, int end) {
    lowering *l = w->lowering;
    ct_dtype dtype = output_type(l, 0)->dtype;
    int64_t groups = 0, longest = 0;
    for (int i = first; i < end; i++) longest = max_i64(longest, length_of(w, i));
    /* The layers of a model differ in their lengths alone, and nothing is divided by those. */
    source *s = w->source = source_begin(l, "adam", longest);
    source_passes_numbers(s);
    source_type(s, "T", dtype);
    for (int c = 0, input = first * w->inputs + ADAM_ARRAYS; c < ADAM_COEFFICIENTS; c++)
        if (adam_has(w->attrs->form, c))
            source_reads(s, spelt(l, "c%d", c), dtype, input_place(l, input++));
    source_add(s, CODE(GLOBAL const T *p = 0, *m = 0, *v = 0, *g = 0;
                       GLOBAL T *new_p = 0, *new_m = 0, *new_v = 0; Index first = 0, count = 0;));
    for (int i = first; i < end; groups += groups_for(length_of(w, i++)))
        write_choice(w, i, i - first, groups);
    source_add(
        s, CODE(const Index at = (GROUP - first) * GROUP_SIZE + LANE; if (at >= count) return;));
    write_update(w);
    source_launch(s, groups);
}

static bool share_coefficients(const adam_writer *w, int one, int other) {
    ir_value *const *in = w->lowering->node->inputs;
    for (int i = ADAM_ARRAYS; i < w->inputs; i++)
        if (in[one * w->inputs + i] != in[other * w->inputs + i]) return false;
    return true;
}

bool lower_adam(lowering *l) {
    enum { MOST_AT_ONCE = 16, WORDS_PER_UPDATE = 2 * ARRAYS + 2 };
    if (l->node->op != &op_fused_adam) return false;
    const adam_attrs *attrs = l->node->attrs;
    adam_writer w = {l, attrs, .inputs = adam_input_count(attrs->form)};
    int words = l->gpu->runtime->most_parameters - 2 * (1 + w.inputs - ADAM_ARRAYS);
    int most = (int)min_i64(MOST_AT_ONCE, words / WORDS_PER_UPDATE);
    for (int first = 0, end = 0; first < attrs->updates; first = end) {
        do end++;
        while (end < attrs->updates && end - first < most && share_coefficients(&w, first, end));
        add_updates(&w, first, end);
    }
    for (int i = 0; i < attrs->updates; i++)
        for (int input = 0; input < ADAM_ARRAYS; input++)
            for (int output = 0; output < ADAM_OUTPUTS; output++)
                allow_overwriting(l, i * w.inputs + input, i * ADAM_OUTPUTS + output);
    l->name = "adam";
    return true;
}
