/* The kernels of solve.h. Each works in its result, and each entry there is one dot product in
 * doubles that is rounded once. */
#include "ops/solve.h"

#include <float.h>
#include <math.h>
#include <string.h>

/* Entry (i, j) is element start + i * down + j * across. */
typedef struct matrix {
    const array *of;
    int64_t start, down, across;
} matrix;

static int64_t size_from_end(const array *a, int place) {
    return a->type->shape.dims[a->type->shape.rank - place];
}

static matrix matrix_at(const array *a, int64_t index) {
    int64_t columns = size_from_end(a, 1);
    return (matrix){a, index * size_from_end(a, 2) * columns, columns, 1};
}

static matrix transposed(matrix m) { return (matrix){m.of, m.start, m.across, m.down}; }

/* Inference lets in only these two types, and the inner loops are spared a call. */
static inline double get(matrix m, int64_t i, int64_t j) {
    int64_t at = m.start + i * m.down + j * m.across;
    return m.of->type->dtype == CT_F32 ? ((float *)m.of->data)[at] : ((double *)m.of->data)[at];
}

static void set(matrix m, int64_t i, int64_t j, double x) {
    store_real(m.of->type->dtype, m.of->data, m.start + i * m.down + j * m.across, x);
}

static void swap_rows(matrix m, int64_t i, int64_t other) {
    for (int64_t j = 0; i != other && j < size_from_end(m.of, 1); j++) {
        double moved = get(m, i, j);
        set(m, i, j, get(m, other, j));
        set(m, other, j, moved);
    }
}

static void set_identity(matrix m, int64_t n) {
    for (int64_t i = 0; i < n; i++)
        for (int64_t j = 0; j < n; j++) set(m, i, j, i == j);
}

/* x(i, j) less the products left(i, k) * x(k, j) for k from `first` to `end` - 1. A zero on the
 * left is no term, so that the empty half of a triangle spreads no NaN. */
static double reduced(matrix left, matrix x, int64_t i, int64_t j, int64_t first, int64_t end) {
    double rest = get(x, i, j);
    for (int64_t k = first; k < end; k++)
        if (get(left, i, k) != 0) rest -= get(left, i, k) * get(x, k, j);
    return rest;
}

/* What rounding alone may leave of pivot j, after the terms that were taken from it. Scaling rows
 * or columns scales this with the pivot. */
static double noise(matrix lower, matrix upper, int64_t j) {
    enum { ROUNDINGS = 4 };
    double epsilon = ROUNDINGS * (lower.of->type->dtype == CT_F32 ? FLT_EPSILON : DBL_EPSILON);
    double sum = 0;
    for (int64_t k = 0; k < j; k++) sum += epsilon * fabs(get(lower, j, k) * get(upper, k, j));
    return sum;
}

static bool is_finite(matrix m, int64_t n) {
    for (int64_t i = 0; i < n; i++)
        for (int64_t j = 0; j < n; j++)
            if (!isfinite(get(m, i, j))) return false;
    return true;
}

/* A column at a time, with partial pivoting, to the end even if the matrix is singular. Returns the
 * determinant's sign. */
static double factor_lu(matrix m, int64_t n, int64_t *pivots) {
    double sign = 1;
    for (int64_t j = 0; j < n; j++) {
        int64_t best = j;
        for (int64_t i = 0; i < n; i++) {
            set(m, i, j, reduced(m, m, i, j, 0, i < j ? i : j));
            if (i > j && fabs(get(m, i, j)) > fabs(get(m, best, j))) best = i;
        }
        pivots[j] = best;
        swap_rows(m, j, best);
        double pivot = get(m, j, j);
        if ((pivot < 0) != (best != j) && sign != 0) sign = -sign;
        if (!(fabs(pivot) > noise(m, m, j))) sign = 0;
        for (int64_t i = j + 1; pivot != 0 && i < n; i++) set(m, i, j, get(m, i, j) / pivot);
    }
    return is_finite(m, n) ? sign : NAN;
}

static void copy_array(const array *to, const array *from) {
    if (type_count(to->type)) memcpy(to->data, from->data, type_bytes(to->type));
}

void lu_reference(const kernel_args *k) {
    ct_dtype dtype = k->in->type->dtype;
    int64_t n = size_from_end(k->in, 1);
    copy_array(&k->out[LU_FACTORS], k->in);
    for (int64_t at = 0, count = type_count(k->out[LU_SIGN].type); at < count; at++) {
        matrix m = matrix_at(&k->out[LU_FACTORS], at);
        int64_t *pivots = n ? (int64_t *)k->out[LU_PIVOTS].data + at * n : NULL;
        double sign = factor_lu(m, n, pivots), log_det = log(fabs(sign));
        if (fabs(sign) != 1) {
            set_identity(m, n);
            for (int64_t i = 0; i < n; i++) pivots[i] = i;
        }
        for (int64_t i = 0; i < n; i++) log_det += log(fabs(get(m, i, i)));
        store_real(dtype, k->out[LU_SIGN].data, at, sign);
        store_real(dtype, k->out[LU_LOG_DET].data, at, log_det);
    }
}

/* Anything that is not finite reaches the pivot of its row. */
static bool factor_cholesky(matrix l, int64_t n) {
    for (int64_t i = 0; i < n; i++) {
        for (int64_t j = 0; j < i; j++) {
            set(l, i, j, reduced(l, transposed(l), j, i, 0, j) / get(l, j, j));
            set(l, j, i, 0);
        }
        double pivot = reduced(l, transposed(l), i, i, 0, i);
        if (!isfinite(pivot) || pivot <= noise(l, transposed(l), i)) return false;
        set(l, i, i, sqrt(pivot));
    }
    return true;
}

void cholesky_reference(const kernel_args *k) {
    int64_t n = size_from_end(k->in, 1);
    copy_array(k->out, k->in);
    for (int64_t at = 0, count = type_count(k->out[1].type); at < count; at++) {
        bool ok = factor_cholesky(matrix_at(k->out, at), n);
        if (!ok) set_identity(matrix_at(k->out, at), n);
        store_integer(CT_BOOL, k->out[1].data, at, ok);
    }
}

/* Forwards through the lower triangle and back through the upper. One of the two has the diagonal.
 */
static void substitute(matrix factors, bool lower_has_diagonal, matrix x, int64_t n, int64_t j) {
    for (int64_t i = 0; i < n; i++)
        set(x, i, j,
            reduced(factors, x, i, j, 0, i) / (lower_has_diagonal ? get(factors, i, i) : 1));
    for (int64_t i = n - 1; i >= 0; i--)
        set(x, i, j,
            reduced(factors, x, i, j, i + 1, n) / (lower_has_diagonal ? 1 : get(factors, i, i)));
}

static void solve_one(matrix factors, const int64_t *pivots, bool transpose, matrix x, int64_t n) {
    for (int64_t i = 0; !transpose && i < n; i++) swap_rows(x, i, pivots[i]);
    for (int64_t j = 0; j < size_from_end(x.of, 1); j++)
        substitute(transpose ? transposed(factors) : factors, transpose, x, n, j);
    for (int64_t i = n - 1; transpose && i >= 0; i--) swap_rows(x, i, pivots[i]);
}

void lu_solve_reference(const kernel_args *k) {
    const array *factors = &k->in[1], *pivots = &k->in[2];
    int64_t n = size_from_end(factors, 1);
    shape own = batch_of(factors->type->shape), batch = batch_of(k->out->type->shape);
    layout dense = layout_dense(&own), spread = layout_broadcast(&dense, &own, &batch);
    copy_array(k->out, &k->in[3]);
    for (int64_t at = 0, count = shape_count(&batch); at < count; at++) {
        int64_t which = layout_offset(&spread, &batch, at);
        solve_one(matrix_at(factors, which), (const int64_t *)pivots->data + which * n,
                  ((const lu_solve_attrs *)k->attrs)->transposed, matrix_at(k->out, at), n);
    }
}

/* Column j of x becomes the determinant of the factors times what `substitute` makes of it. Each
 * division by a pivot is a product with the others instead, so any of them may be 0. */
static void substitute_scaled(matrix factors, matrix x, int64_t n, int64_t j) {
    for (int64_t i = 0; i < n; i++) set(x, i, j, reduced(factors, x, i, j, 0, i));
    for (int64_t i = n - 1; i >= 0; i--)
        for (int64_t k = n - 1; k > i; k--)
            set(x, i, j, get(x, i, j) * get(factors, k, k) - get(factors, i, k) * get(x, k, j));
    double earlier = 1;
    for (int64_t i = 0; i < n; i++) {
        set(x, i, j, get(x, i, j) * earlier);
        earlier *= get(factors, i, i);
    }
}

static void find_cofactors(matrix a, int64_t *pivots, matrix cofactors, int64_t n) {
    double sign = isnan(factor_lu(a, n, pivots)) ? NAN : 1;
    for (int64_t i = 0; i < n; i++) sign *= pivots[i] == i ? 1 : -1;
    matrix adjugate = transposed(cofactors);
    for (int64_t i = 0; i < n; i++)
        for (int64_t j = 0; j < n; j++) set(adjugate, i, j, sign * (i == j));
    for (int64_t i = 0; i < n; i++) swap_rows(adjugate, i, pivots[i]);
    for (int64_t j = 0; j < n; j++) substitute_scaled(a, adjugate, n, j);
}

void cofactors_reference(const kernel_args *k) {
    int64_t n = size_from_end(k->in, 1);
    copy_array(&k->out[1], k->in);
    for (int64_t at = 0; at * n * n < type_count(k->in->type); at++)
        find_cofactors(matrix_at(&k->out[1], at), (int64_t *)k->out[2].data + at * n,
                       matrix_at(k->out, at), n);
}
