/* cuBLASLt: D = alpha op(A) op(B) + beta C + bias, with column-major matrices. An algorithm needs
 * all the alignment that its heuristics were promised, and the best one only works in place. */
#include "inside.h"

#include <cublasLt.h>
#include <string.h>

typedef struct layout {
    cudaDataType type;
    int64_t rows, columns, leading, stride;
    int32_t batch;
} layout;

typedef struct operation {
    cublasComputeType_t compute;
    cudaDataType scale;
    int32_t transposes[2];
    uint32_t epilogue;
    const char *bias;
} operation;

enum { AT_A, AT_B, AT_C, AT_D, MATRICES, WORKSPACE_BYTES = 5000 };

typedef struct wishes {
    uint64_t workspace;
    uint32_t reductions, alignments[MATRICES];
} wishes;

typedef struct algorithm {
    uint32_t alignments[MATRICES];
    int32_t works_out_of_place;
    size_t workspace;
} algorithm;

#define TAKE(member)                                                                               \
    (REQUIRE(sizeInBytes == sizeof(member)), memcpy((void *)&(member), buf, sizeInBytes),          \
     CUBLAS_STATUS_SUCCESS)

/* ---- Descriptors ---- */

const char *cublasLtGetStatusName(cublasStatus_t status) {
    return status == CUBLAS_STATUS_EXECUTION_FAILED ? "CUBLAS_STATUS_EXECUTION_FAILED" : "?";
}

cublasStatus_t cublasLtCreate(cublasLtHandle_t *lightHandle) {
    REQUIRE(may_block());
    MAY_FAIL();
    *lightHandle = new_handle(1);
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t lightHandle) {
    REQUIRE(may_block());
    return drop_handle(lightHandle);
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t *matLayout, cudaDataType type,
                                          uint64_t rows, uint64_t cols, int64_t ld) {
    REQUIRE(rows && cols && ld >= (int64_t)rows);
    MAY_FAIL();
    layout *x = new_handle(sizeof **matLayout);
    *x = (layout){type, (int64_t)rows, (int64_t)cols, ld, .batch = 1};
    *matLayout = (void *)x;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t matLayout,
                                                cublasLtMatrixLayoutAttribute_t attr,
                                                const void *buf, size_t sizeInBytes) {
    layout *x = (void *)matLayout;
    if (attr == CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT) return TAKE(x->batch);
    REQUIRE(attr == CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET);
    return TAKE(x->stride);
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t *matmulDesc,
                                        cublasComputeType_t computeType, cudaDataType_t scaleType) {
    MAY_FAIL();
    operation *o = new_handle(sizeof **matmulDesc);
    *o = (operation){computeType, scaleType, .epilogue = CUBLASLT_EPILOGUE_DEFAULT};
    *matmulDesc = (void *)o;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t matmulDesc,
                                              cublasLtMatmulDescAttributes_t attr, const void *buf,
                                              size_t sizeInBytes) {
    operation *o = (void *)matmulDesc;
    if (attr == CUBLASLT_MATMUL_DESC_TRANSA) return TAKE(o->transposes[AT_A]);
    if (attr == CUBLASLT_MATMUL_DESC_TRANSB) return TAKE(o->transposes[AT_B]);
    if (attr == CUBLASLT_MATMUL_DESC_EPILOGUE) return TAKE(o->epilogue);
    REQUIRE(attr == CUBLASLT_MATMUL_DESC_BIAS_POINTER);
    return TAKE(o->bias);
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t *pref) {
    MAY_FAIL();
    wishes *p = new_handle(sizeof **pref);
    *p = (wishes){0, CUBLASLT_REDUCTION_SCHEME_MASK, {256, 256, 256, 256}};
    *pref = (void *)p;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t pref,
                                                    cublasLtMatmulPreferenceAttributes_t attr,
                                                    const void *buf, size_t sizeInBytes) {
    wishes *p = (void *)pref;
    if (attr == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES) return TAKE(p->workspace);
    if (attr == CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK) return TAKE(p->reductions);
    int matrix = (int)attr - CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES;
    REQUIRE(matrix >= AT_A && matrix <= AT_D);
    return TAKE(p->alignments[matrix]);
}

cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t matLayout) {
    return drop_handle(matLayout);
}
cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t matmulDesc) {
    return drop_handle(matmulDesc);
}
cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t pref) {
    return drop_handle(pref);
}

/* ---- Products ---- */

typedef struct product {
    operation operation;
    layout layouts[MATRICES];
    const char *data[MATRICES];
    double alpha, beta;
    void *workspace;
    size_t workspace_bytes;
} product;

static size_t size_of(cudaDataType type) {
    return type == CUDA_R_64F ? 8 : type == CUDA_R_32F ? 4 : 2;
}

/* Of op(A) or op(B): the rows along axis 0, and the columns along 1. */
static int64_t extent(const product *p, int matrix, int axis) {
    const layout *x = &p->layouts[matrix];
    return axis == (p->operation.transposes[matrix] == CUBLAS_OP_T) ? x->rows : x->columns;
}

static product product_of(const void *o, const void *a, const void *b, const void *c,
                          const void *d) {
    product p = {.operation = *(const operation *)o,
                 .layouts = {*(const layout *)a, *(const layout *)b, *(const layout *)c,
                             *(const layout *)d}};
    const layout *x = p.layouts;
    REQUIRE(extent(&p, AT_A, 0) == x[AT_D].rows && extent(&p, AT_B, 1) == x[AT_D].columns);
    REQUIRE(extent(&p, AT_A, 1) == extent(&p, AT_B, 0));
    REQUIRE(x[AT_C].rows == x[AT_D].rows && x[AT_C].columns == x[AT_D].columns);
    REQUIRE(x[AT_A].batch == x[AT_D].batch && x[AT_B].batch == x[AT_D].batch &&
            x[AT_C].batch == x[AT_D].batch);
    REQUIRE(x[AT_A].type == x[AT_B].type && x[AT_C].type == x[AT_D].type &&
            x[AT_D].type == p.operation.scale);
    cublasComputeType_t compute = p.operation.compute;
    REQUIRE(x[AT_D].type == (compute == CUBLAS_COMPUTE_64F ? CUDA_R_64F : CUDA_R_32F));
    REQUIRE(x[AT_A].type == x[AT_D].type ||
            (x[AT_A].type == CUDA_R_16BF && compute == CUBLAS_COMPUTE_32F));
    return p;
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(
    cublasLtHandle_t lightHandle, cublasLtMatmulDesc_t operationDesc, cublasLtMatrixLayout_t Adesc,
    cublasLtMatrixLayout_t Bdesc, cublasLtMatrixLayout_t Cdesc, cublasLtMatrixLayout_t Ddesc,
    cublasLtMatmulPreference_t preference, int requestedAlgoCount,
    cublasLtMatmulHeuristicResult_t heuristicResultsArray[], int *returnAlgoCount) {
    REQUIRE(lightHandle && has_context() && requestedAlgoCount > 0);
    MAY_FAIL();
    const wishes *wish = (void *)preference;
    product p = product_of(operationDesc, Adesc, Bdesc, Cdesc, Ddesc);
    if (stand_in.lacks_epilogues && p.operation.epilogue != CUBLASLT_EPILOGUE_DEFAULT)
        return CUBLAS_STATUS_NOT_SUPPORTED;
    *returnAlgoCount = requestedAlgoCount < 2 ? 1 : 2;
    for (int i = 0; i < *returnAlgoCount; i++) {
        algorithm found = {.works_out_of_place = i};
        memcpy(found.alignments, wish->alignments, sizeof found.alignments);
        if (wish->workspace >= WORKSPACE_BYTES)
            found.workspace = WORKSPACE_BYTES / wish->alignments[AT_D];
        heuristicResultsArray[i] =
            (cublasLtMatmulHeuristicResult_t){.workspaceSize = found.workspace};
        memcpy(&heuristicResultsArray[i].algo, &found, sizeof found);
    }
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulAlgoCapGetAttribute(const cublasLtMatmulAlgo_t *algo,
                                                 cublasLtMatmulAlgoCapAttributes_t attr, void *buf,
                                                 size_t sizeInBytes, size_t *sizeWritten) {
    REQUIRE(attr == CUBLASLT_ALGO_CAP_OUT_OF_PLACE_RESULT_SUPPORT && sizeInBytes == 4);
    memcpy(buf, (const char *)algo + offsetof(algorithm, works_out_of_place), sizeInBytes);
    *sizeWritten = sizeInBytes;
    return CUBLAS_STATUS_SUCCESS;
}

static double number_at(const void *at, cudaDataType type) {
    if (type == CUDA_R_64F) return *(const double *)at;
    if (type == CUDA_R_32F) return *(const float *)at;
    union {
        uint32_t bits;
        float number;
    } widened = {(uint32_t) * (const uint16_t *)at << 16};
    return widened.number;
}

static const char *address_in(const product *p, int matrix, int64_t batch, int64_t row,
                              int64_t column) {
    const layout *x = &p->layouts[matrix];
    return p->data[matrix] +
           (size_t)(batch * x->stride + column * x->leading + row) * size_of(x->type);
}

static double factor(const product *p, int matrix, int64_t batch, int64_t row, int64_t column) {
    bool swaps = p->operation.transposes[matrix] == CUBLAS_OP_T;
    double x = number_at(address_in(p, matrix, batch, swaps ? column : row, swaps ? row : column),
                         p->layouts[matrix].type);
    return p->operation.compute == CUBLAS_COMPUTE_32F_FAST_TF32 ? rounded_to_tf32((float)x) : x;
}

static void compute_element(const product *p, int64_t batch, int64_t row, int64_t column) {
    cudaDataType type = p->layouts[AT_D].type;
    double sum = 0;
    for (int64_t k = 0, terms = extent(p, AT_A, 1); k < terms; k++)
        sum += factor(p, AT_A, batch, row, k) * factor(p, AT_B, batch, k, column);
    sum *= p->alpha;
    if (p->beta != 0) sum += p->beta * number_at(address_in(p, AT_C, batch, row, column), type);
    if (p->operation.epilogue == CUBLASLT_EPILOGUE_BIAS)
        sum += number_at(p->operation.bias + (size_t)row * size_of(type), type);
    void *to = (void *)address_in(p, AT_D, batch, row, column);
    if (type == CUDA_R_64F)
        *(double *)to = sum;
    else
        *(float *)to = (float)sum;
}

static void run_product(const void *arg) {
    const product *p = arg;
    const layout *d = &p->layouts[AT_D];
    if (p->workspace_bytes) memset(p->workspace, 0xff, p->workspace_bytes);
    for (int64_t batch = 0; batch < d->batch; batch++)
        for (int64_t column = 0; column < d->columns; column++)
            for (int64_t row = 0; row < d->rows; row++) compute_element(p, batch, row, column);
    stand_in_count.products++;
}

static void check_addresses(const product *p, const algorithm *chosen) {
    const layout *d = &p->layouts[AT_D];
    for (int i = AT_A; i <= AT_D; i++) {
        const layout *x = &p->layouts[i];
        size_t bytes =
            (size_t)(address_in(p, i, x->batch - 1, x->rows, x->columns - 1) - p->data[i]);
        REQUIRE(is_on_device(p->data[i], bytes, chosen->alignments[i]));
    }
    REQUIRE(p->data[AT_C] == p->data[AT_D] || chosen->works_out_of_place);
    REQUIRE(p->workspace_bytes >= chosen->workspace);
    REQUIRE(!p->workspace_bytes || is_on_device(p->workspace, p->workspace_bytes, 256));
    REQUIRE(p->operation.epilogue == CUBLASLT_EPILOGUE_DEFAULT ||
            (p->operation.epilogue == CUBLASLT_EPILOGUE_BIAS &&
             is_on_device(p->operation.bias, (size_t)d->rows * size_of(d->type), 16)));
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t lightHandle, cublasLtMatmulDesc_t computeDesc,
                              const void *alpha, const void *A, cublasLtMatrixLayout_t Adesc,
                              const void *B, cublasLtMatrixLayout_t Bdesc, const void *beta,
                              const void *C, cublasLtMatrixLayout_t Cdesc, void *D,
                              cublasLtMatrixLayout_t Ddesc, const cublasLtMatmulAlgo_t *algo,
                              void *workspace, size_t workspaceSizeInBytes, cudaStream_t stream) {
    REQUIRE(lightHandle && algo);
    MAY_FAIL();
    product p = product_of(computeDesc, Adesc, Bdesc, Cdesc, Ddesc);
    memcpy((void *)p.data, (const void *[]){A, B, C, D}, sizeof p.data);
    p.alpha = number_at(alpha, p.operation.scale);
    p.beta = number_at(beta, p.operation.scale);
    p.workspace = workspace;
    p.workspace_bytes = workspaceSizeInBytes;
    algorithm chosen;
    memcpy(&chosen, algo, sizeof chosen);
    check_addresses(&p, &chosen);
    put_on_stream(stream, run_product, &p, sizeof p);
    return CUBLAS_STATUS_SUCCESS;
}
