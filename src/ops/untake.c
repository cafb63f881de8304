/* The transpose of take: zeros, with each part added where it would be taken from.
 *
 * Sorting the indices brings the terms of each sum together, so that it can be pairwise and in
 * double however often an index repeats. */
#include "base/util.h"
#include "ops/indexing.h"
#include "ops/order.h"

#include <string.h>

/* Sums are made this many columns at a time, and this many terms are added one by one. */
enum { COLUMNS = 128, TERMS = 128 };

static bool infer_untake(const infer_args *a, ir_type *out) {
    const index_attrs *at = a->attrs;
    const shape *part = &a->in[0]->shape;
    int skipped = a->in[1]->shape.rank, rank = part->rank - skipped + 1;
    if (a->in[0]->dtype == CT_BOOL || rank > MAX_RANK)
        return infer_fail(a, "cannot add up %s", type_name(a->in[0]).text);
    if (!infer_axis(a, at->axis, rank)) return false;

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
    if (count <= TERMS) {
        memset(totals, 0, (size_t)c->count * sizeof *totals);
        for (int64_t i = 0; i < count; i++) add_row(totals, c, rows[i].position);
        return;
    }
    double rest[COLUMNS];
    sum_rows(totals, c, rows, count / 2);
    sum_rows(rest, c, rows + count / 2, count - count / 2);
    for (int64_t i = 0; i < c->count; i++) totals[i] += rest[i];
}

/* `first` is where the part's row 0 starts, and `to` is where the sum goes. */
static void sum_group(const kernel_args *k, int64_t to, int64_t first, int64_t length,
                      const keyed *rows, int64_t count) {
    ct_dtype dtype = k->out->type->dtype;
    for (int64_t done = 0; done < length; done += COLUMNS) {
        columns c = {k->in, first + done, length, min_i64(COLUMNS, length - done)};
        double totals[COLUMNS];
        sum_rows(totals, &c, rows, count);
        for (int64_t i = 0; i < c.count; i++)
            store_real(dtype, k->out->data, to + done + i, totals[i]);
    }
}

static void sum_floats(const kernel_args *k) {
    lines l = lines_along(&k->out->type->shape, ((const index_attrs *)k->attrs)->axis);
    int64_t count = type_count(k->in[1].type);
    keyed *rows = k->scratch;
    for (int64_t i = 0; i < count; i++) rows[i] = (keyed){(uint64_t)index_at(&k->in[1], i), i};
    sort_by_key(rows, count);

    for (int64_t o = 0; o < l.outer; o++) {
        for (int64_t i = 0, end = 0; i < count; i = end) {
            while (end < count && rows[end].key == rows[i].key) end++;
            int64_t to = (o * l.length + (int64_t)rows[i].key) * l.inner,
                    first = o * count * l.inner;
            if (end - i == 1)
                copy_elements(k->out, to, k->in, first + rows[i].position * l.inner, l.inner);
            else
                sum_group(k, to, first, l.inner, rows + i, end - i);
        }
    }
}

static void add_integers(const kernel_args *k, int64_t in_whole, int64_t in_part, int64_t length) {
    ct_dtype dtype = k->out->type->dtype;
    for (int64_t i = 0; i < length; i++) {
        int64_t terms[] = {load_integer(dtype, k->out->data, in_whole + i),
                           load_integer(dtype, k->in->data, in_part + i)};
        store_integer(dtype, k->out->data, in_whole + i, op_add.integer(terms));
    }
}

static void untake_reference(const kernel_args *k) {
    const ir_type *type = k->out->type;
    if (!check_indices(k, type) || !type_count(type)) return;
    memset(k->out->data, 0, type_bytes(type));
    if (type_is_float(type))
        sum_floats(k);
    else
        pair_runs(k, type, add_integers);
}

static void untake_grad(const grad_args *g, ct_tensor *dx) {
    dx[0] = ct_take(g->dout[0], g->in[1], ((const index_attrs *)g->attrs)->axis);
}

static const op_def op_untake = {
    .name = "untake",
    .inputs = 2,
    .flags = OP_FALLIBLE,
    .attrs = &index_schema,
    .infer = infer_untake,
    .reference = untake_reference,
    .scratch_bytes = untake_scratch,
    .grad = untake_grad,
    .grad_reads = READS_SECOND,
};

op_family untake_ops = {&op_untake, NULL};

ct_tensor untake(ct_tensor part, ct_tensor indices, int64_t axis, int64_t size) {
    return apply2(&op_untake, part, indices, &(index_attrs){axis, size});
}
