/* The kernels of solve.h. */
#include "ops/factorings.h"
#include "ops/solve.h"

#include <string.h>

static int64_t size_from_end(const array *a, int place) {
    return a->type->shape.dims[a->type->shape.rank - place];
}

static matrix matrix_in(const array *a, int64_t index) {
    return matrix_at(a->data, a->type->dtype == CT_F32, size_from_end(a, 2), size_from_end(a, 1),
                     index);
}

static matrix number_in(const array *a, int64_t index) {
    return matrix_at(a->data, a->type->dtype == CT_F32, 1, 1, index);
}

static int64_t *pivots_in(const array *a, int64_t index) {
    return size_from_end(a, 1) ? (int64_t *)a->data + index * size_from_end(a, 1) : NULL;
}

static void copy_array(const array *to, const array *from) {
    if (type_count(to->type)) memcpy(to->data, from->data, type_bytes(to->type));
}

void lu_reference(const kernel_args *k) {
    copy_array(&k->out[LU_FACTORS], k->in);
    for (int64_t at = 0, count = type_count(k->out[LU_SIGN].type); at < count; at++)
        find_lu(matrix_in(&k->out[LU_FACTORS], at), pivots_in(&k->out[LU_PIVOTS], at),
                number_in(&k->out[LU_SIGN], at), number_in(&k->out[LU_LOG_DET], at));
}

void cholesky_reference(const kernel_args *k) {
    copy_array(k->out, k->in);
    for (int64_t at = 0, count = type_count(k->out[1].type); at < count; at++)
        store_integer(CT_BOOL, k->out[1].data, at, find_cholesky(matrix_in(k->out, at)));
}

void lu_solve_reference(const kernel_args *k) {
    const array *factors = &k->in[1], *pivots = &k->in[2];
    shape own = batch_of(factors->type->shape), batch = batch_of(k->out->type->shape);
    layout dense = layout_dense(&own), spread = layout_broadcast(&dense, &own, &batch);
    copy_array(k->out, &k->in[3]);
    for (int64_t at = 0, count = shape_count(&batch); at < count; at++) {
        int64_t which = layout_offset(&spread, &batch, at);
        solve_one(matrix_in(factors, which), pivots_in(pivots, which),
                  ((const lu_solve_attrs *)k->attrs)->transposed, matrix_in(k->out, at));
    }
}

void cofactors_reference(const kernel_args *k) {
    int64_t n = size_from_end(k->in, 1);
    copy_array(&k->out[1], k->in);
    for (int64_t at = 0; at * n * n < type_count(k->in->type); at++)
        find_cofactors(matrix_in(&k->out[1], at), pivots_in(&k->out[2], at), matrix_in(k->out, at));
}
