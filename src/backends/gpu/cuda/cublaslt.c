/* Products on cuBLASLt. It reads our row-major matrices as their transposes, so it is asked for
 * c' = b' a', and its A is our b.
 *
 * Its activations are not used: its ReLU is max(x, 0), which need not keep a NaN, and its GELU is
 * an approximation whose error is not documented. */
#include "backends/gpu/cuda/libraries.h"

#include <cublasLt.h>
#include <string.h>

/* clang-format off */
#define CUBLASLT_FUNCTIONS(X) \
    X(cublasLtCreate) X(cublasLtDestroy) X(cublasLtGetStatusName) \
    X(cublasLtMatmulDescCreate) X(cublasLtMatmulDescDestroy) X(cublasLtMatmulDescSetAttribute) \
    X(cublasLtMatrixLayoutCreate) X(cublasLtMatrixLayoutDestroy) \
    X(cublasLtMatrixLayoutSetAttribute) \
    X(cublasLtMatmulPreferenceCreate) X(cublasLtMatmulPreferenceDestroy) \
    X(cublasLtMatmulPreferenceSetAttribute) \
    X(cublasLtMatmulAlgoGetHeuristic) X(cublasLtMatmulAlgoCapGetAttribute) X(cublasLtMatmul)
/* clang-format on */

typedef struct cublaslt {
    CUBLASLT_FUNCTIONS(CUDA_POINTER)
    cublasLtHandle_t handle; /* NULL if there is no library. */
    arena arena;
    table by_request;
    list choices;
} cublaslt;

/* All are words, so that there is no padding to compare. */
typedef struct request {
    int64_t batch, m, n, k;
    int64_t transpose_a, transpose_b;
    int64_t is_double, precision;
    int64_t bias, residual;
} request;

typedef struct choice {
    request request;
    bool is_served;
    cublasLtMatmulDesc_t operation;
    cublasLtMatrixLayout_t a, b, c;
    /* For matrices that all have VECTOR_ALIGNMENT, and for any. */
    cublasLtMatmulHeuristicResult_t aligned, unaligned;
} choice;

static size_t element_bytes(const request *q) { return q->is_double ? 8 : 4; }
static size_t bias_bytes(const request *q) { return q->bias ? (size_t)q->n * element_bytes(q) : 0; }
static size_t workspace_bytes(const choice *c) {
    return max_size(c->aligned.workspaceSize, c->unaligned.workspaceSize);
}

/* One matrix of a batch, as we store it. */
typedef struct matrix {
    int64_t rows, columns, pitch;
} matrix;

/* A copy in bf16 has its rows aligned, without which the tensor cores are much slower. */
static matrix stored_operand(const request *q, int64_t rows, int64_t columns, bool transposed) {
    matrix x = {transposed ? columns : rows, transposed ? rows : columns, 0};
    int64_t unit = q->precision == CT_PRECISION_BF16 ? VECTOR_ALIGNMENT / 2 : 1;
    x.pitch = ceil_div(x.columns, unit) * unit;
    return x;
}
static matrix stored_a(const request *q) { return stored_operand(q, q->m, q->k, q->transpose_a); }
static matrix stored_b(const request *q) { return stored_operand(q, q->k, q->n, q->transpose_b); }

/* ---- Choosing ---- */

#define SET(setter, object, attribute, type, value)                                                \
    (!lt->setter(object, attribute, &(type){value}, sizeof(type)))
#define SET_LAYOUT(...) SET(cublasLtMatrixLayoutSetAttribute, __VA_ARGS__)
#define SET_OPERATION(...) SET(cublasLtMatmulDescSetAttribute, __VA_ARGS__)
#define SET_PREFERENCE(...) SET(cublasLtMatmulPreferenceSetAttribute, __VA_ARGS__)

static bool describe_matrix(const cublaslt *lt, cublasLtMatrixLayout_t *out, cudaDataType type,
                            int64_t batch, matrix x) {
    if (lt->cublasLtMatrixLayoutCreate(out, type, (uint64_t)x.columns, (uint64_t)x.rows, x.pitch))
        return false;
    return batch == 1 ||
           (SET_LAYOUT(*out, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, int32_t, (int32_t)batch) &&
            SET_LAYOUT(*out, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, int64_t,
                       x.rows * x.pitch));
}

static bool set_bias(const cublaslt *lt, const choice *c, void *bias) {
    return SET_OPERATION(c->operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER, void *, bias);
}

static bool describe(const cublaslt *lt, choice *c) {
    const request *q = &c->request;
    cudaDataType result = q->is_double ? CUDA_R_64F : CUDA_R_32F;
    cudaDataType operand = q->precision == CT_PRECISION_BF16 ? CUDA_R_16BF : result;
    cublasComputeType_t compute = q->is_double ? CUBLAS_COMPUTE_64F : CUBLAS_COMPUTE_32F;
    if (q->precision == CT_PRECISION_TF32) compute = CUBLAS_COMPUTE_32F_FAST_TF32;
    if (!describe_matrix(lt, &c->a, operand, q->batch, stored_a(q)) ||
        !describe_matrix(lt, &c->b, operand, q->batch, stored_b(q)) ||
        !describe_matrix(lt, &c->c, result, q->batch, (matrix){q->m, q->n, q->n}) ||
        lt->cublasLtMatmulDescCreate(&c->operation, compute, result) ||
        !SET_OPERATION(c->operation, CUBLASLT_MATMUL_DESC_TRANSA, int32_t,
                       q->transpose_b ? CUBLAS_OP_T : CUBLAS_OP_N) ||
        !SET_OPERATION(c->operation, CUBLASLT_MATMUL_DESC_TRANSB, int32_t,
                       q->transpose_a ? CUBLAS_OP_T : CUBLAS_OP_N))
        return false;
    /* The heuristics look at the alignment of the bias's address, and do not read it. */
    return !q->bias || (SET_OPERATION(c->operation, CUBLASLT_MATMUL_DESC_EPILOGUE, uint32_t,
                                      CUBLASLT_EPILOGUE_BIAS) &&
                        set_bias(lt, c, as_pointer(VECTOR_ALIGNMENT)));
}

/* A sum that is split goes through the workspace, and is added up in a fixed order. */
static bool prefer(const cublaslt *lt, cublasLtMatmulPreference_t p, const request *q,
                   uint32_t alignment) {
    enum { MOST_WORKSPACE = 32 << 20 }; /* As NVIDIA advises for Hopper. */
    uint32_t of_operands = q->precision == CT_PRECISION_BF16 ? VECTOR_ALIGNMENT : alignment;
    return SET_PREFERENCE(p, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, uint64_t, MOST_WORKSPACE) &&
           SET_PREFERENCE(p, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, uint32_t,
                          CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE) &&
           SET_PREFERENCE(p, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, uint32_t, of_operands) &&
           SET_PREFERENCE(p, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, uint32_t, of_operands) &&
           SET_PREFERENCE(p, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, uint32_t, alignment) &&
           SET_PREFERENCE(p, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, uint32_t, alignment);
}

/* The heuristics cannot tell that the residual is not where the result goes. */
static bool works_out_of_place(const cublaslt *lt, const cublasLtMatmulAlgo_t *algorithm) {
    int32_t works = 0;
    size_t written;
    return !lt->cublasLtMatmulAlgoCapGetAttribute(algorithm,
                                                  CUBLASLT_ALGO_CAP_OUT_OF_PLACE_RESULT_SUPPORT,
                                                  &works, sizeof works, &written) &&
           works;
}

static bool find_algorithm(const cublaslt *lt, const choice *c, uint32_t alignment,
                           cublasLtMatmulHeuristicResult_t *out) {
    cublasLtMatmulPreference_t preference;
    if (lt->cublasLtMatmulPreferenceCreate(&preference)) return false;
    cublasLtMatmulHeuristicResult_t found[4];
    int count = 0, wanted = c->request.residual ? (int)COUNT_OF(found) : 1;
    bool answers = prefer(lt, preference, &c->request, alignment) &&
                   !lt->cublasLtMatmulAlgoGetHeuristic(lt->handle, c->operation, c->b, c->a, c->c,
                                                       c->c, preference, wanted, found, &count);
    lt->cublasLtMatmulPreferenceDestroy(preference);
    for (int i = 0; answers && i < count; i++) {
        if (found[i].state || (c->request.residual && !works_out_of_place(lt, &found[i].algo)))
            continue;
        *out = found[i];
        return true;
    }
    return false;
}

static bool answers_request(const void *item, const void *key) {
    return memcmp(&((const choice *)item)->request, key, sizeof(request)) == 0;
}

/* NULL if the library has no algorithm. */
static choice *choice_for(cublaslt *lt, const request *q) {
    uint64_t hash = hash_bytes(0, q, sizeof *q);
    choice *c = table_find(&lt->by_request, hash, answers_request, q);
    if (!c) {
        c = ARENA_NEW(&lt->arena, choice, 1);
        if (!list_push(&lt->arena, &lt->choices, c)) return NULL;
        c->request = *q;
        c->is_served = describe(lt, c) && find_algorithm(lt, c, VECTOR_ALIGNMENT, &c->aligned) &&
                       find_algorithm(lt, c, (uint32_t)element_bytes(q), &c->unaligned);
        table_add(&lt->arena, &lt->by_request, hash, c);
    }
    return c->is_served ? c : NULL;
}

/* It gives up the residual, and then the bias, if that is what it takes. */
static choice *choice_for_product(cublaslt *lt, const product *p) {
    const matmul_problem *m = &p->problem;
    epilogue e = m->epilogue;
    bool adds = e.residual == RESIDUAL_BEFORE ||
                (e.residual == RESIDUAL_AFTER && e.activation == ACTIVATION_NONE);
    request q = {
        .batch = m->batch,
        .m = m->m,
        .n = m->n,
        .k = m->k,
        .transpose_a = m->transpose_a,
        .transpose_b = m->transpose_b,
        .is_double = p->dtype == CT_F64,
        .precision = p->dtype == CT_F64 ? CT_PRECISION_FULL : p->precision,
        .bias = e.bias,
        .residual = adds,
    };
    choice *c = choice_for(lt, &q);
    q.residual = false;
    if (!c) c = choice_for(lt, &q);
    q.bias = false;
    return c ? c : choice_for(lt, &q);
}

/* ---- Running ---- */

enum { AT_A, AT_B, AT_C, AT_RESIDUAL, AT_BIAS, AT_SPARE_BIAS, AT_WORKSPACE, PLACES };

/* No preference covers the bias, and some kernels take it to be aligned. */
static void multiply(runtime *r, void *params, const gpu_address *at) {
    static const float singles[] = {0, 1};
    static const double doubles[] = {0, 1};
    cuda *cu = (cuda *)r;
    const cublaslt *lt = cu->cublaslt;
    const choice *c = params;
    const request *q = &c->request;
    if (q->bias)
        set_bias(lt, c, aligned_operand(cu, at[AT_BIAS], at[AT_SPARE_BIAS], bias_bytes(q)));
    if (cu->mode == STREAM_DISCARDS) return;

    bool is_aligned = true;
    for (int i = AT_A; i <= AT_RESIDUAL; i++) is_aligned &= is_vector_aligned(at[i]);
    const void *alpha = q->is_double ? (const void *)&doubles[1] : &singles[1];
    const void *beta = q->is_double ? (const void *)&doubles[q->residual] : &singles[q->residual];
    cublasStatus_t status = lt->cublasLtMatmul(
        lt->handle, c->operation, alpha, pointer_at(at[AT_B]), c->b, pointer_at(at[AT_A]), c->a,
        beta, pointer_at(at[AT_RESIDUAL]), c->c, pointer_at(at[AT_C]), c->c,
        &(is_aligned ? &c->aligned : &c->unaligned)->algo, workspace_at(at[AT_WORKSPACE]),
        workspace_bytes(c), cu->stream);
    if (status)
        cuda_fail(cu, status == CUBLAS_STATUS_ALLOC_FAILED ? CT_ERROR_MEMORY : CT_ERROR_DEVICE,
                  "cublasLtMatmul", lt->cublasLtGetStatusName(status));
}

/* ---- Lowering ---- */

static cublaslt *library_of(cuda *cu) {
#define CUBLASLT_SYMBOL(name) SYMBOL(cublaslt, name),
    static const symbol symbols[] = {CUBLASLT_FUNCTIONS(CUBLASLT_SYMBOL){0}};
    cublaslt *lt = cu->cublaslt;
    if (!lt && (lt = cu->cublaslt = mem_zalloc(cu->env, 1, sizeof *lt))) {
        lt->arena.env = cu->env;
        const char *const *files = files_of_library(cu, "cublasLt", &(toolkit_files){0});
        if (load_symbols(files, symbols, lt, &(error){0}) && lt->cublasLtCreate(&lt->handle))
            lt->handle = NULL;
    }
    return lt && lt->handle ? lt : NULL;
}

/* Its kernels count in 32 bits, and lay a batch along an axis of the grid that ends at 65,535. */
static bool is_within_limits(const matmul_problem *m) {
    enum { LONGEST = INT32_MAX - VECTOR_ALIGNMENT };
    return m->batch <= UINT16_MAX && m->m <= LONGEST && m->n <= LONGEST && m->k <= LONGEST;
}

static place operand_place(lowering *l, const request *q, place given, matrix x) {
    if (q->precision != CT_PRECISION_BF16) return given;
    return add_bf16_copy(l, given, q->batch * x.rows, x.columns, x.pitch);
}

bool cublaslt_product(runtime *r, lowering *l, product *p) {
    cublaslt *lt = is_within_limits(&p->problem) ? library_of((cuda *)r) : NULL;
    choice *c = lt ? choice_for_product(lt, p) : NULL;
    if (!c) return false;
    const request *q = &c->request;
    place at[PLACES];
    at[AT_A] = operand_place(l, q, p->a, stored_a(q));
    at[AT_B] = operand_place(l, q, p->b, stored_b(q));
    at[AT_C] = p->c;
    at[AT_RESIDUAL] = q->residual ? p->residual : p->c;
    at[AT_BIAS] = q->bias ? p->bias : p->c;
    at[AT_SPARE_BIAS] = scratch_place(l, bias_bytes(q));
    at[AT_WORKSPACE] = workspace_place(l, workspace_bytes(c));
    add_library_call(l, multiply, c, at, PLACES);
    p->added_bias = q->bias;
    p->added_residual = q->residual;
    return true;
}

void cublaslt_close(cuda *cu) {
    cublaslt *lt = cu->cublaslt;
    if (!lt) return;
    for (int i = 0; i < lt->choices.count; i++) {
        const choice *c = lt->choices.items[i];
        if (c->operation) lt->cublasLtMatmulDescDestroy(c->operation);
        if (c->a) lt->cublasLtMatrixLayoutDestroy(c->a);
        if (c->b) lt->cublasLtMatrixLayoutDestroy(c->b);
        if (c->c) lt->cublasLtMatrixLayoutDestroy(c->c);
    }
    if (lt->handle) lt->cublasLtDestroy(lt->handle);
    arena_free(&lt->arena);
    mem_free(cu->env, lt);
}
