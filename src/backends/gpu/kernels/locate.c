/* Checking indices, and turning them into positions. A negative index is a large u64, so one
 * comparison checks both ends. */
#include "backends/gpu/kernels/indexing.h"

/* ---- For the nodes that index ---- */

static const ir_value *indices_of(const ir_node *node) {
    const ir_value *v = node->inputs[1];
    while (v->node && v->node->op->flags & OP_ALIAS && v->node->output_count == 1)
        v = v->node->inputs[0];
    return v;
}

static bool is_within(int64_t bound, const ir_node *node) {
    return bound && bound <= index_bound(node);
}

static bool has_valid_indices(const ir_node *node) {
    const ir_node *maker = indices_of(node)->node;
    return maker && is_within(result_bound(maker), node);
}

/* So the gradient of a lookup needs no check. The plan too takes it that such a node cannot fail,
 * and changes no variable until the first check has run. */
static bool is_checked_elsewhere(const ir_node *node) {
    const ir_value *indices = indices_of(node);
    for (const ir_node *n = node->previous; n && n != indices->node; n = n->previous)
        if (is_within(index_bound(n), node) && indices_of(n) == indices) return true;
    return false;
}

static void source_rejects(source *s, lowering *l) {
    source_checks(s);
    l->flags |= KERNEL_UNGUARDED;
}

void source_checks_indices(source *s, lowering *l) {
    bool checks = !has_valid_indices(l->node);
    source_constant(s, "CHECKS", checks);
    if (checks) source_rejects(s, l);
}

void add_index_check(lowering *l) {
    if (has_valid_indices(l->node) || is_checked_elsewhere(l->node)) return;
    index_list ids = indices_in(l, 1);
    source *s = source_begin(l, "check", max_i64(ids.count, index_bound(l->node)));
    source_passes_numbers(s);
    source_ids(s, ids);
    source_number(s, "size", index_bound(l->node));
    source_checks(s);
    source_add(s, CODE(if (THREAD < count && (u64)ids[THREAD] >= (u64)size) REJECT();));
    source_launch(s, groups_for(ids.count));
}

/* ---- The nodes that only check ---- */

/* clang-format off */

static const char checked_copy[] = CODE(
    if (THREAD >= count) return;
    if ((u64)ids[THREAD] >= (u64)size) REJECT();
    y[THREAD] = (i64)ids[THREAD];
);

static const char range[] = CODE(
    if (THREAD >= elements) return;
    if ((u64)ids[0] > (u64)(size - elements)) REJECT();
    y[THREAD] = (i64)((u64)ids[0] + (u64)THREAD);
);

/* A position's bag is one less than the number of offsets that are not past it. */
static const char bag_numbers[] = CODE(
    if (THREAD < count) {
        const u64 offset = (u64)ids[THREAD];
        if (THREAD ? offset < (u64)ids[THREAD - 1] || offset > (u64)elements : offset != 0) REJECT();
    }
    if (THREAD >= elements) return;
    Index low = 0, high = count;
    while (low < high) {
        const Index middle = (low + high) / 2;
        if ((u64)ids[middle] <= (u64)THREAD) low = middle + 1;
        else high = middle;
    }
    y[THREAD] = low - 1;
);

/* clang-format on */

/* `size` is that of what is indexed. */
static source *begin_locating(lowering *l, const char *stem, int64_t size) {
    index_list ids = indices_in(l, 0);
    int64_t elements = type_count(output_type(l, 0));
    source *s = source_begin(l, stem, max_i64(size, max_i64(ids.count, elements)));
    source_ids(s, ids);
    source_writes(s, "y", CT_I64, output_place(l, 0));
    source_number(s, "elements", elements);
    source_rejects(s, l);
    return s;
}

static void add_simple(lowering *l, const char *stem, const char *code, int64_t size) {
    source *s = begin_locating(l, stem, size);
    source_passes_numbers(s);
    source_number(s, "size", size);
    source_add(s, code);
    source_launch(s,
                  groups_for(max_i64(type_count(input_type(l, 0)), type_count(output_type(l, 0)))));
}

static void add_elements(lowering *l) {
    const locate_attrs *a = l->node->attrs;
    const shape *indices = &input_type(l, 0)->shape;
    source *s = begin_locating(l, "locate_elements",
                               max_i64(shape_count(&a->shape), a->shape.dims[a->axis]));
    source_number(s, "size", a->shape.dims[a->axis]);
    source_add(s, CODE(if (THREAD >= elements) return; const u64 index = (u64)ids[THREAD];));
    source_add(s, CODE(if (index >= (u64)size) REJECT(); u64 at = 0; Index rest = THREAD;));
    for (int i = indices->rank - 1; i >= 0; i--) {
        source_number(s, spelt(l, "length%d", i), indices->dims[i]);
        source_number(s, spelt(l, "stride%d", i), shape_product(&a->shape, i + 1, a->shape.rank));
        source_format(s, "at += %s * (u64)stride%d; rest /= length%d;\n",
                      i == a->axis ? "index" : spelt(l, "(u64)(rest %% length%d)", i), i, i);
    }
    source_add(s, CODE(y[THREAD] = (i64)at;));
    source_launch(s, groups_for(shape_count(indices)));
}

static void add_points(lowering *l) {
    const locate_attrs *a = l->node->attrs;
    const shape *result = &output_type(l, 0)->shape;
    int width = (int)input_type(l, 0)->shape.dims[result->rank];
    int64_t longest = 0;
    for (int i = 0; i < width; i++) longest = max_i64(longest, a->shape.dims[a->axis + i]);
    source *s = begin_locating(l, "locate_points", longest);
    source_number(s, "points", shape_product(result, (int)a->axis, result->rank));
    source_add(s, CODE(if (THREAD >= elements) return; u64 at = (u64)(THREAD / points), index;));
    for (int i = 0; i < width; i++) {
        source_number(s, spelt(l, "size%d", i), a->shape.dims[a->axis + i]);
        source_format(s, "index = (u64)ids[THREAD * %d + %d];\n", width, i);
        source_format(s, "if (index >= (u64)size%d) REJECT(); at = at * (u64)size%d + index;\n", i,
                      i);
    }
    source_add(s, CODE(y[THREAD] = (i64)at;));
    source_launch(s, groups_for(shape_count(result)));
}

bool lower_locate(lowering *l) {
    const op_def *op = l->node->op;
    if (op == &op_check_labels || op == &op_check_indices)
        add_simple(l, "checked_copy", checked_copy, result_bound(l->node));
    else if (op == &op_locate_range)
        add_simple(l, "locate_range", range, ((const range_attrs *)l->node->attrs)->size);
    else if (op == &op_bag_numbers)
        add_simple(l, "bag_numbers", bag_numbers, 0);
    else if (op == &op_locate_elements)
        add_elements(l);
    else if (op == &op_locate_points)
        add_points(l);
    else
        return false;
    return true;
}
