/* Dense factorisations, in C99 that needs nothing of ours, since exported code holds it too. Each
 * works in its result, and each entry there is one dot product in doubles that is rounded once. */
#ifndef COTAN_OPS_FACTORINGS_H
#define COTAN_OPS_FACTORINGS_H

#include <float.h>
#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Entry (i, j) is element start + i * down + j * across, of floats if `single`. */
typedef struct matrix {
    void *data;
    bool single;
    int64_t columns, start, down, across;
} matrix;

/* One of a batch. */
static inline matrix matrix_at(const void *data, bool single, int64_t rows, int64_t columns,
                               int64_t index) {
    return (matrix){(void *)data, single, columns, index * rows * columns, columns, 1};
}

/* Of a square matrix. */
static inline matrix transposed(matrix m) {
    return (matrix){m.data, m.single, m.columns, m.start, m.across, m.down};
}

static inline double get(matrix m, int64_t i, int64_t j) {
    int64_t at = m.start + i * m.down + j * m.across;
    return m.single ? ((float *)m.data)[at] : ((double *)m.data)[at];
}

static inline void set(matrix m, int64_t i, int64_t j, double x) {
    int64_t at = m.start + i * m.down + j * m.across;
    if (m.single)
        ((float *)m.data)[at] = (float)x;
    else
        ((double *)m.data)[at] = x;
}

static void swap_rows(matrix m, int64_t i, int64_t other) {
    for (int64_t j = 0; i != other && j < m.columns; j++) {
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
    double epsilon = ROUNDINGS * (lower.single ? FLT_EPSILON : DBL_EPSILON);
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

/* With the sign and the logarithm of the determinant, each as a matrix of one entry. A singular
 * matrix gets the identity's factors. */
static void find_lu(matrix m, int64_t *pivots, matrix sign_out, matrix log_det_out) {
    int64_t n = m.columns;
    double sign = factor_lu(m, n, pivots), log_det = log(fabs(sign));
    if (fabs(sign) != 1) {
        set_identity(m, n);
        for (int64_t i = 0; i < n; i++) pivots[i] = i;
    }
    for (int64_t i = 0; i < n; i++) log_det += log(fabs(get(m, i, i)));
    set(sign_out, 0, 0, sign);
    set(log_det_out, 0, 0, log_det);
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

/* False, with the identity, unless the matrix is positive definite. */
static bool find_cholesky(matrix l) {
    bool ok = factor_cholesky(l, l.columns);
    if (!ok) set_identity(l, l.columns);
    return ok;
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

static void solve_one(matrix factors, const int64_t *pivots, bool transpose, matrix x) {
    int64_t n = factors.columns;
    for (int64_t i = 0; !transpose && i < n; i++) swap_rows(x, i, pivots[i]);
    for (int64_t j = 0; j < x.columns; j++)
        substitute(transpose ? transposed(factors) : factors, transpose, x, n, j);
    for (int64_t i = n - 1; transpose && i >= 0; i--) swap_rows(x, i, pivots[i]);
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

static void find_cofactors(matrix a, int64_t *pivots, matrix cofactors) {
    int64_t n = a.columns;
    double sign = isnan(factor_lu(a, n, pivots)) ? NAN : 1;
    for (int64_t i = 0; i < n; i++) sign *= pivots[i] == i ? 1 : -1;
    matrix adjugate = transposed(cofactors);
    for (int64_t i = 0; i < n; i++)
        for (int64_t j = 0; j < n; j++) set(adjugate, i, j, sign * (i == j));
    for (int64_t i = 0; i < n; i++) swap_rows(adjugate, i, pivots[i]);
    for (int64_t j = 0; j < n; j++) substitute_scaled(a, adjugate, n, j);
}

#endif
