/* Running sums, with a thread for each stretch of a line. If there are several, each starts from a
 * running sum of the stretches' totals. Floats are added as doubles where there are any. */
#include "ops/cumsum.h"
#include "backends/gpu/kernels/indexing.h"

enum { LONGEST_UNCUT = 128, STRETCH = 32 };

typedef struct scan {
    lines shape;
    place from, to;
    ct_dtype dtype;
    bool reverse, exclusive;
} scan;

/* clang-format off */

/* Its threads are [blocks, stretches, inner]. */
static const char head[] = CODE(
    if (THREAD >= threads) return;
    const Index first = THREAD / inner % stretches * stretch, end = MIN(first + stretch, length);
    const Index block = THREAD / inner / stretches, stride = reverse ? -inner : inner;
    Index at = (block * length + (reverse ? length - 1 - first : first)) * inner + THREAD % inner;
);

static const char totalling[] = CODE(
    Total total = 0;
    for (Index i = first; i < end; i++, at += stride) total += (Total)x[at];
    y[THREAD] = total;
);

static const char running[] = CODE(
    for (Index i = first; i < end; i++, at += stride) {
        const Total before = total;
        total += (Total)x[at];
        y[at] = (T)(exclusive ? before : total);
    }
);

/* clang-format on */

static ct_dtype total_type(const lowering *l, ct_dtype dtype) {
    if (!ct_dtype_is_float(dtype)) return CT_U64;
    return l->gpu->runtime->has_doubles ? CT_F64 : dtype;
}

static int64_t stretch_of(const scan *c) {
    return c->shape.length <= LONGEST_UNCUT ? c->shape.length : STRETCH;
}

static lines stretches_of(const scan *c) {
    return (lines){c->shape.outer, ceil_div(c->shape.length, stretch_of(c)), c->shape.inner};
}

static int64_t count_of(lines all) { return all.outer * all.length * all.inner; }

static source *begin_stretches(lowering *l, const scan *c, const char *stem) {
    source *s = source_begin(l, stem, count_of(c->shape));
    source_type(s, "T", c->dtype);
    source_type(s, "Total", total_type(l, c->dtype));
    source_reads(s, "x", c->dtype, c->from);
    source_number(s, "threads", count_of(stretches_of(c)));
    source_number(s, "stretches", stretches_of(c).length);
    source_number(s, "stretch", stretch_of(c));
    source_number(s, "length", c->shape.length);
    source_number(s, "inner", c->shape.inner);
    source_number(s, "reverse", c->reverse);
    source_add(s, head);
    return s;
}

static void add_scan(lowering *l, const scan *c);

/* Returns where each stretch finds the sum of those before it. */
static place add_starts(lowering *l, const scan *c) {
    scan totals = {stretches_of(c), .dtype = total_type(l, c->dtype), .exclusive = true};
    size_t bytes = (size_t)count_of(totals.shape) * ct_dtype_size(totals.dtype);
    totals.from = scratch_place(l, bytes);
    totals.to = scratch_place(l, bytes);
    source *s = begin_stretches(l, c, "stretch_totals");
    source_writes(s, "y", totals.dtype, totals.from);
    source_add(s, totalling);
    source_launch(s, groups_for(count_of(totals.shape)));
    add_scan(l, &totals);
    return totals.to;
}

static void add_scan(lowering *l, const scan *c) {
    bool is_cut = stretches_of(c).length > 1;
    place starts = is_cut ? add_starts(l, c) : (place){0};
    source *s = begin_stretches(l, c, "cumsum");
    source_writes(s, "y", c->dtype, c->to);
    source_number(s, "exclusive", c->exclusive);
    if (is_cut) source_reads(s, "starts", total_type(l, c->dtype), starts);
    source_format(s, "Total total = %s;\n%s\n", is_cut ? "starts[THREAD]" : "0", running);
    source_launch(s, groups_for(count_of(stretches_of(c))));
}

bool lower_cumsum(lowering *l) {
    if (l->node->op != &op_cumsum || dtype_is_half(input_type(l, 0)->dtype)) return false;
    const cumsum_attrs *a = l->node->attrs;
    const ir_type *x = input_type(l, 0);
    add_scan(l, &(scan){lines_along(&x->shape, a->axis), input_place(l, 0), output_place(l, 0),
                        x->dtype, a->reverse, a->exclusive});
    return true;
}
