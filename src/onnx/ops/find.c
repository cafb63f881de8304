/* Operators whose results are as long as what they find in the data. C code finds the positions,
 * and elements are then taken from the tensor, so that they have gradients. */
#include "onnx/ops/shapes.h"

#include <stdlib.h>

/* Where `x` is not zero, in row-major order. */
static ct_dims nonzero_positions(const onnx_call *c, ct_tensor x) {
    const bool *is_set = read_data(c, x, CT_BOOL);
    int64_t total = ct_count(x), count = 0;
    int64_t *positions = call_alloc(c, (size_t)total, sizeof *positions);
    for (int64_t i = 0; is_set && positions && i < total; i++)
        if (is_set[i]) positions[count++] = i;
    return (ct_dims){positions, count};
}

static void nonzero(onnx_call *c) {
    ct_dims found = nonzero_positions(c, input(c, 0)), shape = ct_shape(input(c, 0));
    int64_t *coordinates = call_alloc(c, (size_t)(shape.count * found.count), sizeof *coordinates);
    if (!coordinates) return;
    for (int64_t i = 0; i < found.count; i++) {
        int64_t rest = found.values[i];
        for (int64_t axis = shape.count; axis--; rest /= shape.values[axis])
            coordinates[axis * found.count + i] = rest % shape.values[axis];
    }
    c->out[0] = ct_tensor_new(c->ct, CT_I64, CT_DIMS(shape.count, found.count), coordinates);
}

/* The first input and its axis. If the node names none, the input is flattened. */
static ct_tensor along_axis(const onnx_call *c, int64_t *axis) {
    ct_tensor x = input(c, 0);
    if (!has_attribute(c, "axis")) x = ct_reshape(x, CT_DIMS(-1));
    *axis = checked_axis(c, int_attribute(c, "axis", 0), rank_of(x));
    return x;
}

static void compress(onnx_call *c) {
    int64_t axis;
    ct_tensor x = along_axis(c, &axis);
    if (!has_rank(c, input(c, 1), 1, "the condition")) return;
    c->out[0] = ct_take(x, ints_tensor(c->ct, nonzero_positions(c, input(c, 1))), axis);
}

/* For each element, how many different ones are smaller. So one comparison serves every type. */
static ct_tensor dense_ranks(ct_tensor x) {
    int64_t count = ct_count(x);
    if (!count) return x;
    x = ct_reshape(ct_dtype_of(x) == CT_BOOL ? ct_cast(x, CT_U8) : x, CT_DIMS(count));
    ct_tensor order = ct_argsort(x, 0, false), sorted = ct_take(x, order, 0);
    ct_tensor rises =
        ct_not_equal(ct_slice(sorted, 0, 0, count - 1), ct_slice(sorted, 0, 1, count));
    ct_tensor ranks = ct_cumsum(ct_pad(ct_cast(rises, CT_I64), 0, 1, 0), 0, false, false);
    return ct_scatter(ranks, order, ranks, 0);
}

/* What lies at one position along Unique's axis. */
typedef struct row {
    const int64_t *ranks;
    int64_t width, position;
    int64_t first; /* The position of the first row that is equal. */
} row;

static int order_of(int64_t a, int64_t b) { return (a > b) - (a < b); }

static int compare_elements(const row *a, const row *b) {
    for (int64_t i = 0; i < a->width; i++)
        if (a->ranks[i] != b->ranks[i]) return order_of(a->ranks[i], b->ranks[i]);
    return 0;
}

static int by_position(const void *a, const void *b) {
    return order_of(((const row *)a)->position, ((const row *)b)->position);
}

static int by_elements(const void *a, const void *b) {
    int order = compare_elements(a, b);
    return order ? order : by_position(a, b);
}

/* In the order of their elements. NULL on failure. */
static row *sorted_rows(const onnx_call *c, ct_tensor x, int64_t axis) {
    const int64_t *ranks = read_data(c, dense_ranks(move_axis(x, axis, 0)), CT_I64);
    int64_t count = ct_dim(x, axis), width = count ? ct_count(x) / count : 0;
    row *rows = call_alloc(c, (size_t)count, sizeof *rows);
    if (!ranks || !rows) return NULL;
    for (int64_t i = 0; i < count; i++) rows[i] = (row){ranks + i * width, width, i, i};
    qsort(rows, (size_t)count, sizeof *rows, by_elements);
    for (int64_t i = 1; i < count; i++)
        if (!compare_elements(&rows[i - 1], &rows[i])) rows[i].first = rows[i - 1].first;
    return rows;
}

static void unique(onnx_call *c) {
    int64_t axis;
    ct_tensor x = along_axis(c, &axis);
    row *rows = sorted_rows(c, x, axis);
    int64_t total = ct_dim(x, axis), count = 0;
    int64_t *firsts = call_alloc(c, 3 * (size_t)total, sizeof *firsts);
    if (!rows || !firsts) return;
    int64_t *groups = firsts + total, *sizes = groups + total;
    if (!int_attribute(c, "sorted", 1)) qsort(rows, (size_t)total, sizeof *rows, by_position);
    /* In either order, a row comes after the first that is equal. */
    for (const row *r = rows; r < rows + total; r++) {
        if (r->first == r->position) {
            firsts[count] = r->first;
            groups[r->first] = count++;
        }
        groups[r->position] = groups[r->first];
        sizes[groups[r->first]]++;
    }
    c->out[1] = ints_tensor(c->ct, (ct_dims){firsts, count});
    c->out[2] = ints_tensor(c->ct, (ct_dims){groups, total});
    c->out[3] = ints_tensor(c->ct, (ct_dims){sizes, count});
    c->out[0] = ct_take(x, c->out[1], axis);
}

const onnx_op onnx_find_ops[] = {
    {"Compress", "VS", "axis", .run = compress, .since = 9,
     .limits = "Eager, unless the condition is constant"},
    {"NonZero", "S", "", .run = nonzero, .since = 9,
     .limits = "Eager, unless the input is constant"},
    {"Unique", "V", "axis sorted", .run = unique, .since = 11,
     .limits = "Eager. No NaN equals another, and the first of equal elements gets the gradient"},
    {0},
};
