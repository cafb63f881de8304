/* Reading at the positions that data gives, with a thread for each element of the result. */
#include "backends/gpu/kernels/indexing.h"

/* clang-format off */

static const char take[] = CODE(
    if (THREAD >= elements) return;
    const Index run = THREAD / inner;
    const u64 row = (u64)ids[run % count];
    if (row < (u64)size) y[THREAD] = x[(run / count * size + (Index)row) * inner + THREAD % inner];
    else if (CHECKS) REJECT();
);

static const char pick[] = CODE(
    if (THREAD >= count) return;
    const u64 label = (u64)ids[THREAD];
    y[THREAD] = label < (u64)size ? x[THREAD * size + (Index)label] : 0;
);

/* clang-format on */

static source *begin_taking(lowering *l, const char *stem, int64_t size) {
    const ir_type *whole = input_type(l, 0);
    source *s = source_begin(l, stem, max_i64(type_count(whole), type_count(output_type(l, 0))));
    source_reads(s, "x", unsigned_like(whole->dtype), input_place(l, 0));
    source_writes(s, "y", unsigned_like(whole->dtype), output_place(l, 0));
    source_ids(s, indices_in(l, 1));
    source_number(s, "size", size);
    return s;
}

static void add_take(lowering *l) {
    lines whole =
        lines_along(&input_type(l, 0)->shape, ((const index_attrs *)l->node->attrs)->axis);
    int64_t elements = type_count(output_type(l, 0));
    source *s = begin_taking(l, "take", whole.length);
    source_number(s, "inner", whole.inner);
    source_number(s, "elements", elements);
    source_checks_indices(s, l);
    source_add(s, take);
    source_launch(s, groups_for(elements));
}

static void add_pick(lowering *l) {
    int64_t rows = type_count(output_type(l, 0));
    source *s = begin_taking(l, "pick", type_count(input_type(l, 0)) / rows);
    source_add(s, pick);
    source_launch(s, groups_for(rows));
}

bool lower_take(lowering *l) {
    if (l->node->op == &op_take)
        add_take(l);
    else if (l->node->op == &op_pick)
        add_pick(l);
    else
        return false;
    return true;
}
