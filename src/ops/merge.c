/* Adding up the rows that share an id, at a cost that follows only their number. */
#include "ops/indexing.h"
#include "ops/order.h"

static bool infer_ids(const infer_args *a) {
    return (a->in[0]->dtype == CT_I64 && a->in[0]->shape.rank == 1) ||
           infer_fail(a, "the ids are %s, not a vector of integers", type_name(a->in[0]).text);
}

static size_t grouping_scratch(const ir_type *const *in, const void *attrs) {
    (void)attrs;
    return 2 * (size_t)type_count(in[0]) * sizeof(keyed);
}

/* Lists the positions in the scratch, those of each id together and in order. The key of each is
 * the last of them. */
static const keyed *group_ids(const kernel_args *k) {
    keyed *items = k->scratch;
    int64_t count = type_count(k->in->type);
    for (int64_t i = 0; i < count; i++) items[i] = (keyed){(uint64_t)index_at(k->in, i), i};
    sort_by_key(items, count);
    for (int64_t i = 0, end = 0; i < count;) {
        while (end < count && items[end].key == items[i].key) end++;
        for (; i < end; i++) items[i].key = (uint64_t)items[end - 1].position;
    }
    return items;
}

static bool infer_last_positions(const infer_args *a, ir_type *out) {
    *out = *a->in[0];
    return infer_ids(a);
}

static void last_positions_reference(const kernel_args *k) {
    const keyed *items = group_ids(k);
    for (int64_t i = 0, count = type_count(k->in->type); i < count; i++)
        ((int64_t *)k->out->data)[items[i].position] = (int64_t)items[i].key;
}

/* For each id, the last position that holds the same. */
const op_def op_last_positions = {
    .name = "last_positions",
    .inputs = 1,
    .flags = OP_NO_GRADIENT,
    .infer = infer_last_positions,
    .reference = last_positions_reference,
    .scratch_bytes = grouping_scratch,
};

static bool infer_merge(const infer_args *a, ir_type *out) {
    *out = *a->in[1];
    if (!infer_ids(a)) return false;
    if (out->dtype == CT_BOOL) return infer_fail(a, "cannot add up %s", type_name(out).text);
    return (out->shape.rank && out->shape.dims[0] == type_count(a->in[0])) ||
           infer_fail(a, "%s is not one row for each of the ids %s", type_name(out).text,
                      type_name(a->in[0]).text);
}

static void merge_reference(const kernel_args *k) {
    group_ids(k);
    kernel_args sums = *k;
    sums.op = &op_untake;
    sums.attrs = &(index_attrs){0, type_count(k->in->type)};
    sums.in = (const array[]){k->in[1], k->in[0]};
    untake_phases.fill(&sums, 0, type_count(k->out->type));
}

static void merge_grad(const grad_args *g, ct_tensor *dx) {
    dx[1] = ct_take(g->dout[0], apply1(&op_last_positions, g->in[0], NULL), 0);
}

/* An id's rows may be anywhere, so only the columns can be split. */
static void split_merge(const ir_node *node, split_rule *r) {
    for (int i = 1; i < operand_shape(node, 1)->rank; i++) {
        split_axis(r, 1, i, i);
        split_axis(r, node->input_count, i, i);
    }
}

/* (ids, rows): the sum of each id's rows at its last position, and zeros at its others.
 *
 * Every kernel must add as untake does, so that the bits depend only on the positions, and are
 * those of the dense gradient. A single row is copied. Several are added in double, and rounded
 * once: up to 128 one by one in the order of their positions, starting from +0, and more as the sum
 * of the first count / 2 plus the sum of the rest. */
const op_def op_merge_rows = {
    .name = "merge_rows",
    .inputs = 2,
    .infer = infer_merge,
    .reference = merge_reference,
    .scratch_bytes = grouping_scratch,
    .grad = merge_grad,
    .grad_reads = READS_FIRST,
    .split = split_merge,
};

op_family merge_ops = {&op_merge_rows, &op_last_positions, NULL};

ct_tensor ct_merge_rows(ct_tensor ids, ct_tensor rows) {
    composite c = composite_begin(context_of(ids, rows), "merge_rows");
    if (dtype_is_integer(ct_dtype_of(ids))) ids = ct_cast(ids, CT_I64);
    return composite_end(c, apply2(&op_merge_rows, ids, rows, NULL));
}
