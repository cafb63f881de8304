/* Products through the two libraries' sgemm. */
#include "sweep.h"

#include <cblas.h>
#include <dnnl.h>
#include <string.h>

static CBLAS_TRANSPOSE turn(bool transposed) { return transposed ? CblasTrans : CblasNoTrans; }

static void openblas_gemm(const product_shape *p, const float *a, const float *b, float *c) {
    int m = (int)p->m, n = (int)p->n, k = (int)p->k;
    cblas_sgemm(CblasRowMajor, turn(p->transpose_a), turn(p->transpose_b), m, n, k, 1, a,
                p->transpose_a ? m : k, b, p->transpose_b ? k : n, 0, c, n);
}

/* A matrix, stored [rows, columns], by a vector. */
static void openblas_gemv(int64_t rows, int64_t columns, bool transposed, const float *matrix,
                          const float *vector, float *result) {
    cblas_sgemv(CblasRowMajor, turn(transposed), (int)rows, (int)columns, 1, matrix, (int)columns,
                vector, 1, 0, result, 1);
}

static void openblas_product(const product_shape *p, const float *a, const float *b, float *c) {
    if (p->n == 1 && !p->transpose_a)
        openblas_gemv(p->m, p->k, false, a, b, c);
    else if (p->m == 1 && p->transpose_b)
        openblas_gemv(p->n, p->k, false, b, a, c);
    else if (p->m == 1)
        openblas_gemv(p->k, p->n, true, b, a, c);
    else
        openblas_gemm(p, a, b, c);
}

static void run_openblas(void *state) {
    const task *t = state;
    const product_shape *p = t->product;
    if (p->batch == 1) {
        openblas_product(p, t->data[LEFT], t->data[RIGHT], t->data[OUT]);
        return;
    }
#pragma omp parallel for
    for (int64_t i = 0; i < p->batch; i++)
        openblas_product(p, t->data[LEFT] + i * p->m * p->k, t->data[RIGHT] + i * p->k * p->n,
                         t->data[OUT] + i * p->m * p->n);
}

static void run_onednn(void *state) {
    const task *t = state;
    const product_shape *p = t->product;
    dnnl_sgemm(p->transpose_a ? 'T' : 'N', p->transpose_b ? 'T' : 'N', p->m, p->n, p->k, 1,
               t->data[LEFT], p->transpose_a ? p->m : p->k, t->data[RIGHT],
               p->transpose_b ? p->k : p->n, 0, t->data[OUT], p->n);
}

/* The two write to the same array, so each computes its result again. */
static bool rerun(void (*run)(void *), task *t, float *result) {
    size_t bytes = (size_t)ct_count(t->arrays[OUT]) * sizeof *result;
    memset(t->data[OUT], 0, bytes);
    run(t);
    memcpy(result, t->data[OUT], bytes);
    return true;
}

static bool finish_openblas(void *t, float *result) { return rerun(run_openblas, t, result); }
static bool finish_onednn(void *t, float *result) { return rerun(run_onednn, t, result); }

entrant by_openblas(const task *t) {
    return (entrant){run_openblas, finish_openblas, t->product ? (task *)t : NULL};
}

entrant by_onednn_sgemm(const task *t) {
    bool suits = t->product && t->product->batch == 1;
    return (entrant){run_onednn, finish_onednn, suits ? (task *)t : NULL};
}
