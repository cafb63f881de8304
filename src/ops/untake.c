/* The transpose of take: zeros, with each part added where it would be taken from.
 *
 * Sorting the indices brings the terms of each sum together, so that it can be pairwise and in
 * double however often an index repeats. */
#include "base/util.h"
#include "device/rows.h"
#include "ops/indexing.h"
#include "ops/order.h"

#include <string.h>

/* Sums are made this many columns at a time. */
enum { COLUMNS = 128 };

static bool infer_untake(const infer_args *a, ir_type *out) {
    const index_attrs *at = a->attrs;
    const shape *part = &a->in[0]->shape;
    int skipped = a->in[1]->shape.rank, rank = part->rank - skipped + 1;
    if (a->in[0]->dtype == CT_BOOL)
        return infer_fail(a, "cannot add up %s", type_name(a->in[0]).text);
    if (!infer_rank(a, rank) || !infer_axis(a, at->axis, rank)) return false;

    *out = tensor_type(a->in[0]->dtype, (shape){.rank = rank});
    for (int i = 0; i < rank; i++)
        out->shape.dims[i] =
            i == at->axis ? at->size : part->dims[i < at->axis ? i : i + skipped - 1];
    return infer_part(a, out, a->in[0]);
}

static size_t untake_scratch(const ir_type *const *in, const void *attrs) {
    (void)attrs;
    return 2 * (size_t)type_count(in[1]) * sizeof(keyed);
}

/* Some columns of the part. The row of the index at position p starts at `first + p * stride`. */
typedef struct columns {
    const array *of;
    int64_t first, stride, count;
} columns;

static void add_row(double *totals, const columns *c, int64_t position) {
    ct_dtype dtype = c->of->type->dtype;
    const void *data = c->of->data;
    int64_t start = c->first + position * c->stride;
    if (dtype == CT_F32)
        for (int64_t i = 0; i < c->count; i++) totals[i] += ((const float *)data)[start + i];
    else
        for (int64_t i = 0; i < c->count; i++) totals[i] += load_real(dtype, data, start + i);
}

static void sum_rows(double *totals, const columns *c, const keyed *rows, int64_t count) {
    if (count <= ROW_TERMS_IN_TURN) {
        memset(totals, 0, (size_t)c->count * sizeof *totals);
        for (int64_t i = 0; i < count; i++) add_row(totals, c, rows[i].position);
        return;
    }
    double rest[COLUMNS];
    sum_rows(totals, c, rows, count / 2);
    sum_rows(rest, c, rows + count / 2, count - count / 2);
    for (int64_t i = 0; i < c->count; i++) totals[i] += rest[i];
}

static bool has_base(const kernel_args *k) { return k->op == &op_add_untaken; }

/* The rows that share an index, and where their sum goes. */
typedef struct group {
    const keyed *rows;
    int64_t count, to;
} group;

static void add_floats(const array *out, const group *g, columns all) {
    ct_dtype dtype = out->type->dtype;
    for (int64_t done = 0; done < all.count; done += COLUMNS) {
        columns c = {all.of, all.first + done, all.stride, min_i64(COLUMNS, all.count - done)};
        double totals[COLUMNS];
        sum_rows(totals, &c, g->rows, g->count);
        int64_t at = g->to + done;
        if (dtype == CT_F32)
            for (int64_t i = 0; i < c.count; i++)
                ((float *)out->data)[at + i] = (float)(((float *)out->data)[at + i] + totals[i]);
        else
            for (int64_t i = 0; i < c.count; i++)
                store_real(dtype, out->data, at + i,
                           load_real(dtype, out->data, at + i) + totals[i]);
    }
}

static void add_integers(const array *out, const group *g, columns c) {
    ct_dtype dtype = out->type->dtype;
    for (const keyed *row = g->rows; row < g->rows + g->count; row++) {
        for (int64_t i = 0; i < c.count; i++) {
            int64_t terms[] = {
                load_integer(dtype, out->data, g->to + i),
                load_integer(dtype, c.of->data, c.first + row->position * c.stride + i)};
            store_integer(dtype, out->data, g->to + i, op_add.integer(terms));
        }
    }
}

static void add_group(const kernel_args *k, const group *g, columns c) {
    int64_t first_row = c.first + g->rows->position * c.stride;
    if (g->count == 1 && !has_base(k))
        copy_elements(k->out, g->to, c.of, first_row, c.count);
    else if (!type_is_float(k->out->type))
        add_integers(k->out, g, c);
    else if (g->count == 1)
        add_reals(k->out->type->dtype, k->out->data, g->to, c.of->data, first_row, c.count);
    else
        add_floats(k->out, g, c);
}

static bool sort_indices(const kernel_args *k) {
    if (!check_indices(k, k->out->type)) return false;
    int64_t count = type_count(k->in[1].type);
    keyed *rows = k->scratch;
    for (int64_t i = 0; i < count; i++) rows[i] = (keyed){(uint64_t)index_at(&k->in[1], i), i};
    sort_by_key(rows, count);
    return true;
}

static void start_sums(const kernel_args *k, int64_t from, int64_t to) {
    size_t size = ct_dtype_size(k->out->type->dtype);
    if (!has_base(k))
        memset((char *)k->out->data + (size_t)from * size, 0, (size_t)(to - from) * size);
    else if (k->out->data != k->in->data)
        copy_elements(k->out, from, k->in, from, to - from);
}

static void fill_untake(const kernel_args *k, int64_t from, int64_t to) {
    lines l = lines_along(&k->out->type->shape, ((const index_attrs *)k->attrs)->axis);
    const array *part = &k->in[has_base(k) ? 2 : 0];
    const keyed *rows = k->scratch;
    int64_t count = type_count(k->in[1].type);
    start_sums(k, from, to);
    for (int64_t o = from / (l.length * l.inner); o * l.length * l.inner < to; o++) {
        for (int64_t i = 0, end = 0; i < count; i = end) {
            while (end < count && rows[end].key == rows[i].key) end++;
            int64_t start = (o * l.length + (int64_t)rows[i].key) * l.inner;
            int64_t left = max_i64(start, from), right = min_i64(start + l.inner, to);
            if (left < right)
                add_group(
                    k, &(group){rows + i, end - i, left},
                    (columns){part, o * count * l.inner + left - start, l.inner, right - left});
        }
    }
}

const phased_kernel untake_phases = {sort_indices, fill_untake};

static void untake_reference(const kernel_args *k) { run_phases(&untake_phases, k); }

static void untake_grad(const grad_args *g, ct_tensor *dx) {
    dx[0] = ct_take(g->dout[0], g->in[1], ((const index_attrs *)g->attrs)->axis);
}

static void split_untake(const ir_node *node, split_rule *r) {
    split_taken(r, node->input_count, 0);
}

const op_def op_untake = {
    .name = "untake",
    .inputs = 2,
    .flags = OP_FALLIBLE,
    .attrs = &index_schema,
    .infer = infer_untake,
    .reference = untake_reference,
    .scratch_bytes = untake_scratch,
    .grad = untake_grad,
    .grad_reads = READS_SECOND,
    .split = split_untake,
};

static bool infer_add_untaken(const infer_args *a, ir_type *out) {
    *out = *a->in[0];
    if (out->dtype == CT_BOOL) return infer_fail(a, "cannot add up %s", type_name(a->in[2]).text);
    return infer_part(a, out, a->in[2]);
}

static void add_untaken_grad(const grad_args *g, ct_tensor *dx) {
    dx[0] = g->dout[0];
    if (g->needs[2]) untake_grad(g, dx + 2);
}

static void split_add_untaken(const ir_node *node, split_rule *r) {
    split_taken(r, node->input_count, 2);
    r->operands[0] = r->operands[node->input_count];
    r->adds_to_first = true;
}

const op_def op_add_untaken = {
    .name = "add_untaken",
    .inputs = 3,
    .flags = OP_FALLIBLE | OP_IN_PLACE,
    .attrs = &index_schema,
    .infer = infer_add_untaken,
    .reference = untake_reference,
    .scratch_bytes = untake_scratch,
    .grad = add_untaken_grad,
    .grad_reads = READS_SECOND,
    .split = split_add_untaken,
};

op_family untake_ops = {&op_untake, &op_add_untaken, NULL};

ct_tensor untake(ct_tensor part, ct_tensor indices, int64_t axis, int64_t size) {
    return apply2(&op_untake, part, indices, &(index_attrs){axis, size});
}
