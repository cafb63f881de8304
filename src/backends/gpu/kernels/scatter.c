/* Combining the terms that share an id, in the order that op_merge_rows specifies. So a sum has the
 * CPU's bits, unless the device lacks doubles. The terms of an id are its *run*, and halving that
 * until the pieces are short gives its *leaves*.
 *
 * Few ids take one launch, where each group searches them all for its own. Many are sorted first,
 * and the leaves of long runs get threads of their own. */
#include "backends/gpu/kernels/indexing.h"
#include "ops/row_fusions.h"

enum {
    MOST_SEARCHED = 2048,
    GROUPS_TO_FILL_DEVICE = 4096,
    SHORTEST_LEAF = ROW_TERMS_IN_TURN / 2 /* Of a run that has several. */
};

/* The result is [blocks, rows, inner]. The term at a position is that row of the source's block. */
typedef struct scatter {
    lowering *lowering;
    lines whole;
    index_list ids;
    int64_t run_length; /* If not 0, each row takes so many positions, and the ids are not read. */
    const op_def *combine;
    bool has_base; /* The result already holds the first term of each row. */
    int source;    /* Which input. */
    /* For pooled_take, whose input 1 lists the source's rows. */
    const pooled_take_attrs *pooling;
    sorted_ids sorted;
    place leaves; /* Their totals, as [blocks, slots, inner]. */
} scatter;

/* clang-format off */

/* For the leaf that holds `at`. The bits of `path` are its turns to the right. */
static const char find_leaf[] = CODE(
    Index from = first, to = end;
    u32 path = 0;
    while (to - from > IN_TURN) {
        const Index middle = from + (to - from) / 2;
        path = 2 * path + (at >= middle);
        if (at >= middle) from = middle;
        else to = middle;
    }
);

static const char join_leaves[] = CODE(
    for (; path % 2; path /= 2) {
        const Total left = held[--depth];
        total = COMBINE(left, total);
    }
    at = to;
    if (at < end) held[depth++] = total;
);

static const char store_total[] = CODE(
    GLOBAL T *target = y + (block * rows + (Index)row) * inner + column;
    if (has_base) {
        const Total base = *target;
        total = COMBINE(base, total);
    }
    *target = (T)total;
);

/* Lists the positions of the group's row. Each thread looks at a few neighbouring ids, and a scan
 * in two levels counts the matches before its own. */
static const char search[] = CODE(
    SHARED i32 positions[MOST_SEARCHED], before[GROUP_SIZE], subtotals[16];
    const Index owner = GROUP / tiles, each = (count + GROUP_SIZE - 1) / GROUP_SIZE;
    const u64 row = by_rows ? (u64)owner : (u64)ids[owner];
    i32 matches = 0, found = 0;
    for (Index i = 0; i < each && LANE * each + i < count; i++) {
        const i32 is_match = (u64)ids[LANE * each + i] == row;
        matches |= is_match << i;
        found += is_match;
    }
    before[LANE] = found;
    BARRIER();
    if (LANE < 16) {
        i32 so_far = 0;
        for (int i = 16 * LANE; i < 16 * LANE + 16; i++) {
            const i32 more = before[i];
            before[i] = so_far;
            so_far += more;
        }
        subtotals[LANE] = so_far;
    }
    BARRIER();
    Index first = 0, end = 0, next = before[LANE];
    for (int i = 0; i < 16; i++) {
        if (i < LANE / 16) next += subtotals[i];
        end += subtotals[i];
    }
    for (i32 position = LANE * (i32)each; matches; matches /= 2, position++)
        if (matches % 2) positions[next++] = position;
    BARRIER();
    const bool works = row < (u64)rows && (by_rows || positions[0] == owner);
);

/* Both gallop from `at` to an end of its run. */
static const char find_first[] = CODE(
    Index first = at, leap = 1;
    for (; leap <= first && ids[first - leap] == ids[at]; leap *= 2) first -= leap;
    while (leap /= 2)
        if (leap <= first && ids[first - leap] == ids[at]) first -= leap;
);

static const char find_end[] = CODE(
    Index end = at + 1;
    for (leap = 1; end + leap <= count && ids[end + leap - 1] == ids[at]; leap *= 2) end += leap;
    while (leap /= 2)
        if (end + leap <= count && ids[end + leap - 1] == ids[at]) end += leap;
);

/* clang-format on */

/* ---- The text ---- */

static ct_dtype total_type(const scatter *c) {
    ct_dtype dtype = output_type(c->lowering, 0)->dtype;
    bool widens =
        dtype == CT_F32 && c->combine == &op_add && c->lowering->gpu->runtime->has_doubles;
    return widens ? CT_F64 : dtype;
}

static int64_t columns_of(const scatter *c) { return c->whole.outer * c->whole.inner; }

/* A leaf's slot is its start over SHORTEST_LEAF, which no other has. */
static int64_t slots_of(const scatter *c) { return c->ids.count / SHORTEST_LEAF; }

static source *begin_scatter(const scatter *c, const char *stem) {
    lowering *l = c->lowering;
    const ir_type *terms = input_type(l, c->source);
    ct_dtype total = total_type(c);
    int64_t most_rows = max_i64(c->ids.count, c->whole.length);
    source *s = source_begin(l, stem, max_i64(type_count(terms), most_rows * columns_of(c)));
    source_type(s, "T", terms->dtype);
    source_type(s, "Total", total);
    source_constant(s, "IN_TURN", ROW_TERMS_IN_TURN);
    source_constant(s, "SHORTEST_LEAF", SHORTEST_LEAF);
    source_reads(s, "x", terms->dtype, input_place(l, c->source));
    source_number(s, "x_rows", type_count(terms) / columns_of(c));
    source_number(s, "blocks", c->whole.outer);
    source_number(s, "inner", c->whole.inner);
    source_format(
        s, "#define COMBINE(a, b) (%s)\n",
        formula_of(language_of(l), c->combine->name, total, total, (const char *[]){"a", "b"}));
    return s;
}

static void end_scatter(source *s, int64_t groups) {
    source_add(s, "#undef COMBINE");
    source_launch(s, groups);
}

/* From `position` to `term`. */
static void write_pooled_term(source *s, const scatter *c) {
    lowering *l = c->lowering;
    source_reads(s, "origins", CT_I64, input_place(l, POOLED_IDS));
    if (c->run_length)
        source_checks_indices(s, l);
    else
        source_constant(s, "CHECKS", false);
    source_add(s, CODE(const u64 origin = (u64)origins[position], last = (u64)x_rows - 1;));
    source_add(s, CODE(is_bad |= origin > last;));
    source_add(s, CODE(T term = x[(Index)MIN(origin, last) * inner + column];));
    if (c->pooling->weighting == UNWEIGHTED) return;
    ct_dtype dtype = output_type(l, 0)->dtype;
    source_reads(s, "weights", dtype, input_place(l, l->node->input_count - 1));
    source_format(s, "const T weight = weights[position]; term = %s;\n",
                  formula_of(language_of(l),
                             c->pooling->weighting == WEIGHTED_BY_MUL ? "mul" : "mul_zero", dtype,
                             dtype, (const char *[]){"term", "weight"}));
}

/* A single term is copied, so its sum starts from -0. */
static const char *identity_of(const scatter *c) {
    ct_dtype total = total_type(c);
    if (c->combine != &op_add)
        return limit_formula(language_of(c->lowering), total, c->combine == &op_minimum);
    return ct_dtype_is_float(total) ? "end - first == 1 ? -0.0f : 0.0f" : "0";
}

/* From `from` and `to` to `total`. No branch keeps the loads of several terms from overlapping. */
static void write_leaf(source *s, const scatter *c) {
    source_format(s, "total = %s; bool is_bad = false;\n", identity_of(c));
    source_format(s, "for (Index i = from; i < to; i++) { const Index position = %s;\n",
                  c->run_length ? "i" : "positions[i]");
    if (c->pooling)
        write_pooled_term(s, c);
    else
        source_add(s, CODE(const T term = x[(block * x_rows + position) * inner + column];));
    source_add(s, "const Total wide = term; total = COMBINE(total, wide); }");
    if (c->pooling) source_add(s, CODE(if (CHECKS && is_bad) REJECT();));
}

/* Combines the run from `first` to `end` into `row`, for one `block` and `column`. */
static void write_run(source *s, const scatter *c, bool has_leaves) {
    lowering *l = c->lowering;
    enum { DEEPEST = 24 };
    _Static_assert(MOST_ROW_TERMS >> DEEPEST < ROW_TERMS_IN_TURN, "the halves fit the stack");
    source_writes(s, "y", output_type(l, 0)->dtype, output_place(l, 0));
    source_number(s, "rows", c->whole.length);
    source_number(s, "has_base", c->has_base);
    source_format(s, "Total total = 0, held[%d]; int depth = 0;\n", DEEPEST);
    source_format(s, "for (Index at = first; at < end;) { %s\n", find_leaf);
    if (has_leaves) {
        source_reads(s, "leaves", total_type(c), c->leaves);
        source_number(s, "slots", slots_of(c));
        source_add(s,
                   "if (end - first > IN_TURN) "
                   "total = leaves[(block * slots + from / SHORTEST_LEAF) * inner + column]; else");
    }
    source_add(s, "{");
    write_leaf(s, c);
    source_format(s, "}\n%s }\n%s\n", join_leaves, store_total);
}

/* ---- Few ids ---- */

static void clear_result(const scatter *c) {
    add_clear(c->lowering, output_place(c->lowering, 0), type_bytes(output_type(c->lowering, 0)));
}

/* A group owns a row, or else a position, and then works only if that is its id's first. */
static void add_searching(const scatter *c) {
    bool by_rows = !c->has_base && c->whole.length <= MOST_SEARCHED;
    int64_t owners = by_rows ? c->whole.length : c->ids.count;
    int64_t tiles = min_i64(groups_for(columns_of(c)), ceil_div(GROUPS_TO_FILL_DEVICE, owners));
    if (!c->has_base && !by_rows) clear_result(c);
    source *s = begin_scatter(c, "scatter_few");
    source_constant(s, "MOST_SEARCHED", MOST_SEARCHED);
    source_ids(s, c->ids);
    source_number(s, "by_rows", by_rows);
    source_number(s, "tiles", tiles);
    source_add(s, search);
    source_add(s,
               "for (Index own = GROUP % tiles * GROUP_SIZE + LANE; works && own < blocks * inner; "
               "own += tiles * GROUP_SIZE) {");
    source_add(s, CODE(const Index block = own / inner, column = own % inner;));
    write_run(s, c, false);
    source_add(s, "}");
    end_scatter(s, owners * tiles);
}

/* ---- Many ids, and equal runs ---- */

/* Its threads are [blocks, items, inner]. */
static source *begin_items(const scatter *c, const char *stem, int64_t items) {
    source *s = begin_scatter(c, stem);
    source_number(s, "items", items);
    if (c->run_length) {
        source_number(s, "run_length", c->run_length);
    } else {
        source_ids(s, c->sorted.ids);
        source_reads(s, "positions", CT_I32, c->sorted.positions);
    }
    source_add(s, CODE(const Index column = THREAD % inner, item = THREAD / inner % items;));
    source_add(s, CODE(const Index block = THREAD / inner / items; if (block >= blocks) return;));
    return s;
}

/* A leaf that starts in a slot reaches that slot's last position. */
static void add_leaves(scatter *c) {
    int64_t totals = slots_of(c) * columns_of(c);
    c->leaves = scratch_place(c->lowering, (size_t)totals * ct_dtype_size(total_type(c)));
    source *s = begin_items(c, "scatter_leaves", slots_of(c));
    source_writes(s, "leaves", total_type(c), c->leaves);
    source_add(s, CODE(const Index at = (item + 1) * SHORTEST_LEAF - 1;));
    if (c->run_length)
        source_add(s, CODE(const Index first = at - at % run_length, end = first + run_length;));
    else
        source_format(s, "%s\n%s\n", find_first, find_end);
    source_add(s, find_leaf);
    source_add(s, CODE(if (end - first <= IN_TURN || from / SHORTEST_LEAF != item) return;));
    source_add(s, CODE(Total total;));
    write_leaf(s, c);
    source_add(s, CODE(leaves[THREAD] = total;));
    end_scatter(s, groups_for(totals));
}

static void add_equal_runs(scatter *c) {
    bool has_leaves = c->run_length > ROW_TERMS_IN_TURN;
    if (has_leaves) add_leaves(c);
    source *s = begin_items(c, "sum_bags", c->whole.length);
    source_add(s,
               CODE(const Index row = item, first = row * run_length, end = first + run_length;));
    write_run(s, c, has_leaves);
    end_scatter(s, groups_for(c->whole.length * columns_of(c)));
}

/* The threads at the end of each run do its work. */
static void add_sorting(scatter *c) {
    if (!c->has_base) clear_result(c);
    c->sorted = add_id_sort(c->lowering, c->ids, c->whole.length);
    add_leaves(c);
    source *s = begin_items(c, "scatter", c->ids.count);
    source_add(s, CODE(const Index at = item, end = at + 1; const u64 row = ids[at];));
    source_add(s, CODE(if (row >= (u64)rows || (end < count && ids[end] == row)) return;));
    source_add(s, find_first);
    write_run(s, c, true);
    end_scatter(s, groups_for(c->ids.count * columns_of(c)));
}

/* ---- The operators ---- */

static void add_by_ids(scatter *c) {
    if (c->ids.count <= MOST_SEARCHED)
        add_searching(c);
    else
        add_sorting(c);
}

static void add_indexed(scatter *c) {
    lowering *l = c->lowering;
    const op_def *op = l->node->op;
    c->whole = lines_along(&output_type(l, 0)->shape, ((const index_attrs *)l->node->attrs)->axis);
    c->has_base = op->flags & OP_IN_PLACE;
    if (op->combine) c->combine = op->combine;
    if (op->flags & OP_FALLIBLE) add_index_check(l);
    if (c->has_base) {
        c->source = 2;
        allow_overwriting(l, 0, 0);
        add_copy(l, output_place(l, 0), input_place(l, 0), type_bytes(output_type(l, 0)));
    }
    add_by_ids(c);
}

static void add_merge(scatter *c) {
    lowering *l = c->lowering;
    c->whole = lines_along(&output_type(l, 0)->shape, 0);
    c->source = 1;
    c->ids.at = scratch_place(l, (size_t)c->ids.count * sizeof(int64_t));
    add_last_positions(l, indices_in(l, 0), c->ids.at);
    add_by_ids(c);
}

static void add_pooled(scatter *c) {
    lowering *l = c->lowering;
    c->whole = lines_along(&output_type(l, 0)->shape, 0);
    c->pooling = l->node->attrs;
    if (c->pooling->ragged) {
        c->ids = indices_in(l, POOLED_BAGS);
        add_index_check(l);
        add_by_ids(c);
    } else {
        c->run_length = c->ids.count / c->whole.length;
        add_equal_runs(c);
    }
}

bool lower_scatter(lowering *l) {
    const op_def *op = l->node->op;
    bool is_indexed =
        op == &op_untake || op == &op_add_untaken || op == &op_put_max || op == &op_put_min;
    if (!is_indexed && op != &op_merge_rows && op != &op_pooled_take) return false;
    scatter c = {l, .ids = indices_in(l, op != &op_merge_rows), .combine = &op_add};
    if (c.ids.count > MOST_ROW_TERMS || dtype_is_half(output_type(l, 0)->dtype)) return false;
    (is_indexed ? add_indexed : op == &op_merge_rows ? add_merge : add_pooled)(&c);
    return true;
}
