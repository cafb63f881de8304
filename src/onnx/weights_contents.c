/* What a tensor's elements say about it. A trained weight gives itself away within its first few,
 * so these read little of a large model. */
#include "onnx/weights.h"

#include <math.h>
#include <string.h>

enum { PIECE = 512, TABLE_ROWS = 12 };

/* Reads up to PIECE elements, in row-major order from `start`. Returns how many, and 0 on failure.
 */
static int64_t read_piece(ct_tensor x, int64_t start, double *out) {
    int64_t left = ct_count(x) - start, count = left < PIECE ? left : PIECE;
    if (count <= 0) return 0;
    ct_scope scope = ct_scope_open(x.context);
    ct_tensor piece = ct_slice(ct_reshape(x, CT_DIMS(-1)), 0, start, start + count);
    bool read = ct_copy_to(ct_cast(piece, CT_F64), out, (size_t)count * sizeof *out);
    ct_scope_close(scope);
    return read ? count : 0;
}

contents contents_of(ct_tensor x) {
    contents c = {0};
    double piece[PIECE];
    for (int64_t start = 0, count; (count = read_piece(x, start, piece)) > 0; start += count) {
        if (start == 0) c = (contents){1, piece[0], piece[0]};
        for (int64_t i = 0; i < count; i++) {
            if (piece[i] == c.low || piece[i] == c.high) continue;
            c = (contents){c.levels + 1, fmin(c.low, piece[i]), fmax(c.high, piece[i])};
            if (c.levels == 3) return c;
        }
    }
    return c;
}

bool is_vector(ct_tensor x) {
    ct_dims shape = ct_shape(x);
    int long_axes = 0;
    for (int64_t i = 0; i < shape.count; i++) long_axes += shape.values[i] > 1;
    return long_axes <= 1;
}

bool is_falling(ct_tensor x) {
    double piece[PIECE];
    int64_t count = is_vector(x) ? read_piece(x, 0, piece) : 0;
    for (int64_t i = 1; i < count; i++)
        if (!(piece[i] > 0 && piece[i] < piece[i - 1])) return false;
    return count > 1;
}

static bool all_within(ct_tensor error, double tolerance) {
    ct_tensor near = ct_less_equal(ct_abs(error), ct_scalar_like(error, tolerance));
    return ct_item(ct_all(near, CT_ALL_AXES, false)) == 1;
}

/* sin² + cos² = 1, so a row of such pairs has a mean square of a half. */
static bool has_pairs(ct_tensor rows, double tolerance) {
    ct_tensor mean = ct_mean(ct_square(rows), CT_DIMS(1), false);
    return all_within(ct_sub(mean, ct_scalar_like(mean, 0.5)), tolerance);
}

/* A wave has x[p - 1] + x[p + 1] = k x[p], with one k for each column. */
static bool has_waves(ct_tensor rows, double tolerance) {
    int64_t n = ct_dim(rows, 0);
    ct_tensor middle = ct_slice(rows, 0, 1, n - 1);
    ct_tensor sides = ct_add(ct_slice(rows, 0, 0, n - 2), ct_slice(rows, 0, 2, n));
    ct_tensor k = ct_div(ct_sum(ct_mul(sides, middle), CT_DIMS(0), true),
                         ct_sum(ct_square(middle), CT_DIMS(0), true));
    return all_within(ct_sub(sides, ct_mul(k, middle)), tolerance);
}

/* The cosines of position 0 are ones, and its sines zeros. Those zeros are too common to tell by,
 * but the first column of sines then comes near 1. */
static bool starts_at_zero(ct_tensor rows) {
    ct_tensor first = ct_slice(rows, 0, 0, 1);
    return all_within(ct_sub(ct_square(first), first), 0) && !all_within(rows, 0.5);
}

bool is_sinusoidal(ct_tensor x) {
    if (is_vector(x) || ct_count(x) == 0) return false;
    int64_t width = ct_dim(x, -1), height = ct_count(x) / width;
    if (width < 2 || height < 4) return false;
    double tolerance = ct_dtype_size(ct_dtype_of(x)) == 2 ? 1e-2 : 1e-4;
    int64_t n = height < TABLE_ROWS ? height : TABLE_ROWS;
    ct_scope scope = ct_scope_open(x.context);
    ct_tensor rows = ct_cast(ct_slice(ct_reshape(x, CT_DIMS(height, width)), 0, 0, n), CT_F64);
    /* The first two rows of a table may be zeros, for padding or a class token. */
    bool found = all_within(rows, 1) && (has_pairs(ct_slice(rows, 0, 2, n), tolerance) ||
                                         (starts_at_zero(rows) && has_waves(rows, tolerance)));
    ct_scope_close(scope);
    return found && contents_of(x).levels == 3;
}

uint64_t hash_of_edges(ct_tensor matrix, int64_t axis) {
    uint64_t hash = (uint64_t)ct_dim(matrix, axis);
    ct_scope scope = ct_scope_open(matrix.context);
    const int64_t edges[] = {0, ct_dim(matrix, axis) - 1};
    for (size_t e = 0; e < ONNX_COUNT(edges); e++) {
        double piece[PIECE];
        int64_t count = read_piece(ct_slice(matrix, axis, edges[e], edges[e] + 1), 0, piece);
        for (int64_t i = 0; i < count; i++) {
            uint64_t bits;
            memcpy(&bits, &piece[i], sizeof bits);
            hash = (hash ^ bits ^ (hash >> 29)) * 0x9e3779b97f4a7c15;
        }
    }
    ct_scope_close(scope);
    return hash;
}

bool same_elements(ct_tensor a, ct_tensor b) {
    ct_dims x = ct_shape(a), y = ct_shape(b);
    if (ct_dtype_of(a) != ct_dtype_of(b) || x.count != y.count) return false;
    for (int64_t i = 0; i < x.count; i++)
        if (x.values[i] != y.values[i]) return false;
    ct_scope scope = ct_scope_open(a.context);
    bool same = ct_item(ct_all(ct_equal(a, b), CT_ALL_AXES, false)) == 1;
    ct_scope_close(scope);
    return same;
}
