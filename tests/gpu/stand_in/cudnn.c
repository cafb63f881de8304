/* cuDNN's convolutions of floats. Its heuristics put first the algorithms that Cotan must not use.
 * Of those, the ones that are not deterministic and the FFTs are a little off. */
#include "inside.h"

#include <cudnn.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_AXES = 5, WORKSPACE_BYTES = 3000 };

struct cudnnContext {
    CUstream stream;
};

/* The axes are N or K, then C, then the spatial ones. Those past the rank have size 1. */
struct cudnnTensorStruct {
    int rank, dims[MOST_AXES], strides[MOST_AXES];
};
typedef struct cudnnTensorStruct tensor;

struct cudnnFilterStruct {
    tensor tensor;
};

struct cudnnConvolutionStruct {
    int rank, pads[MOST_AXES], strides[MOST_AXES], dilations[MOST_AXES], groups;
    cudnnMathType_t math;
};

/* ---- Descriptors ---- */

#define CREATE_AND_DESTROY(Kind, name)                                                             \
    cudnnStatus_t cudnnCreate##Kind##Descriptor(cudnn##Kind##Descriptor_t *(name)) {               \
        MAY_FAIL();                                                                                \
        *(name) = new_handle(sizeof **(name));                                                     \
        return CUDNN_STATUS_SUCCESS;                                                               \
    }                                                                                              \
    cudnnStatus_t cudnnDestroy##Kind##Descriptor(cudnn##Kind##Descriptor_t name) {                 \
        return drop_handle(name);                                                                  \
    }

CREATE_AND_DESTROY(Tensor, tensorDesc)
CREATE_AND_DESTROY(Filter, filterDesc)
CREATE_AND_DESTROY(Convolution, convDesc)

const char *cudnnGetErrorString(cudnnStatus_t status) {
    return status == CUDNN_STATUS_EXECUTION_FAILED ? "CUDNN_STATUS_EXECUTION_FAILED" : "?";
}

cudnnStatus_t cudnnCreate(cudnnHandle_t *handle) {
    REQUIRE(may_block());
    MAY_FAIL();
    *handle = new_handle(sizeof **handle);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) {
    REQUIRE(may_block());
    return drop_handle(handle);
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t streamId) {
    MAY_FAIL();
    handle->stream = streamId;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetTensorNdDescriptor(cudnnTensorDescriptor_t tensorDesc,
                                         cudnnDataType_t dataType, int nbDims, const int dimA[],
                                         const int strideA[]) {
    REQUIRE(dataType == CUDNN_DATA_FLOAT && nbDims >= 4 && nbDims <= MOST_AXES);
    *tensorDesc = (tensor){.rank = nbDims, .dims[MOST_AXES - 1] = 1};
    for (int i = 0; i < nbDims; i++) {
        REQUIRE(dimA[i] > 0 && strideA[i] > 0);
        tensorDesc->dims[i] = dimA[i];
        tensorDesc->strides[i] = strideA[i];
    }
    return CUDNN_STATUS_SUCCESS;
}

/* The sizes are given as KCRS, and NHWC means that they are stored as KRSC. */
cudnnStatus_t cudnnSetFilterNdDescriptor(cudnnFilterDescriptor_t filterDesc,
                                         cudnnDataType_t dataType, cudnnTensorFormat_t format,
                                         int nbDims, const int filterDimA[]) {
    REQUIRE(format == CUDNN_TENSOR_NHWC && nbDims >= 4 && nbDims <= MOST_AXES);
    int strides[MOST_AXES] = {filterDimA[1], 1};
    for (int i = nbDims - 1; i >= 2; i--) {
        strides[i] = strides[0];
        strides[0] *= filterDimA[i];
    }
    return cudnnSetTensorNdDescriptor(&filterDesc->tensor, dataType, nbDims, filterDimA, strides);
}

cudnnStatus_t cudnnSetConvolutionNdDescriptor(cudnnConvolutionDescriptor_t convDesc,
                                              int arrayLength, const int padA[],
                                              const int filterStrideA[], const int dilationA[],
                                              cudnnConvolutionMode_t mode,
                                              cudnnDataType_t computeType) {
    REQUIRE(mode == CUDNN_CROSS_CORRELATION && computeType == CUDNN_DATA_FLOAT);
    REQUIRE(arrayLength == 2 || arrayLength == 3);
    *convDesc = (struct cudnnConvolutionStruct){.rank = 2 + arrayLength, .groups = 1};
    for (int i = 0; i < arrayLength; i++) {
        REQUIRE(padA[i] >= 0 && filterStrideA[i] > 0 && dilationA[i] > 0);
        convDesc->pads[2 + i] = padA[i];
        convDesc->strides[2 + i] = filterStrideA[i];
        convDesc->dilations[2 + i] = dilationA[i];
    }
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetConvolutionGroupCount(cudnnConvolutionDescriptor_t convDesc, int groupCount) {
    convDesc->groups = groupCount;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetConvolutionMathType(cudnnConvolutionDescriptor_t convDesc,
                                          cudnnMathType_t mathType) {
    REQUIRE(mathType == CUDNN_DEFAULT_MATH || mathType == CUDNN_FMA_MATH);
    convDesc->math = mathType;
    return CUDNN_STATUS_SUCCESS;
}

/* ---- Algorithms ---- */

/* The members of y = conv(x, w). A call gives one from the other two. */
typedef enum member { X, W, Y, MEMBERS } member;
typedef enum trait { PLAIN, INEXACT, WINOGRAD, GREEDY, UNSUPPORTED } trait;

static const struct {
    int number;
    trait trait;
} rankings[MEMBERS][4] = {
    [Y] = {{CUDNN_CONVOLUTION_FWD_ALGO_FFT, INEXACT},
           {CUDNN_CONVOLUTION_FWD_ALGO_GEMM, GREEDY},
           {CUDNN_CONVOLUTION_FWD_ALGO_WINOGRAD_NONFUSED, WINOGRAD},
           {CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM, PLAIN}},
    [X] = {{CUDNN_CONVOLUTION_BWD_DATA_ALGO_0, INEXACT},
           {CUDNN_CONVOLUTION_BWD_DATA_ALGO_FFT_TILING, INEXACT},
           {CUDNN_CONVOLUTION_BWD_DATA_ALGO_WINOGRAD, WINOGRAD},
           {CUDNN_CONVOLUTION_BWD_DATA_ALGO_1, PLAIN}},
    [W] = {{CUDNN_CONVOLUTION_BWD_FILTER_ALGO_0, INEXACT},
           {CUDNN_CONVOLUTION_BWD_FILTER_ALGO_3, INEXACT},
           {CUDNN_CONVOLUTION_BWD_FILTER_ALGO_WINOGRAD_NONFUSED, WINOGRAD},
           {CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1, PLAIN}},
};

typedef struct problem {
    member result;
    trait trait;
    tensor tensors[MEMBERS];
    struct cudnnConvolutionStruct conv;
    float *data[MEMBERS];
    void *workspace;
} problem;

static problem problem_of(member result, int algorithm, const tensor *x, cudnnFilterDescriptor_t w,
                          const tensor *y, cudnnConvolutionDescriptor_t conv) {
    problem p = {result, UNSUPPORTED, {*x, w->tensor, *y}, .conv = *conv};
    const int *filter = w->tensor.dims;
    REQUIRE(has_context());
    REQUIRE(x->rank == conv->rank && y->rank == conv->rank && w->tensor.rank == conv->rank);
    REQUIRE(x->dims[0] == y->dims[0] && x->dims[1] == filter[1] * conv->groups);
    REQUIRE(y->dims[1] == filter[0] && filter[0] % conv->groups == 0);
    bool suits_winograd = conv->rank == 4;
    for (int i = 2; i < conv->rank; i++) {
        int room = x->dims[i] + 2 * conv->pads[i] - ((filter[i] - 1) * conv->dilations[i] + 1);
        REQUIRE(room >= 0 && y->dims[i] == 1 + room / conv->strides[i]);
        suits_winograd &= filter[i] == 3 && conv->strides[i] == 1 && conv->dilations[i] == 1;
    }
    for (int i = 0; i < 4; i++)
        if (rankings[result][i].number == algorithm) p.trait = rankings[result][i].trait;
    if (p.trait == WINOGRAD && !suits_winograd) p.trait = UNSUPPORTED;
    return p;
}

static cudnnStatus_t measure(problem p, size_t *bytes) {
    *bytes = p.trait == GREEDY ? stand_in.memory_bytes : WORKSPACE_BYTES;
    return p.trait == UNSUPPORTED ? CUDNN_STATUS_NOT_SUPPORTED : CUDNN_STATUS_SUCCESS;
}

/* The heuristics are hopeful: they leave it to the question of workspace to say what works. */
#define ANSWER(result)                                                                             \
    REQUIRE(handle &&convDesc &&requestedAlgoCount >= 4);                                          \
    MAY_FAIL();                                                                                    \
    memset(perfResults, 0, 4 * sizeof *perfResults);                                               \
    for (int i = 0; i < 4; i++) perfResults[i].algo = rankings[result][i].number;                  \
    *returnedAlgoCount = 4;                                                                        \
    return CUDNN_STATUS_SUCCESS

cudnnStatus_t cudnnGetConvolutionForwardAlgorithm_v7(
    cudnnHandle_t handle, cudnnTensorDescriptor_t srcDesc, cudnnFilterDescriptor_t filterDesc,
    cudnnConvolutionDescriptor_t convDesc, cudnnTensorDescriptor_t destDesc, int requestedAlgoCount,
    int *returnedAlgoCount, cudnnConvolutionFwdAlgoPerf_t *perfResults) {
    problem_of(Y, 0, srcDesc, filterDesc, destDesc, convDesc);
    ANSWER(Y);
}

cudnnStatus_t cudnnGetConvolutionBackwardDataAlgorithm_v7(
    cudnnHandle_t handle, cudnnFilterDescriptor_t filterDesc, cudnnTensorDescriptor_t diffDesc,
    cudnnConvolutionDescriptor_t convDesc, cudnnTensorDescriptor_t gradDesc, int requestedAlgoCount,
    int *returnedAlgoCount, cudnnConvolutionBwdDataAlgoPerf_t *perfResults) {
    problem_of(X, 0, gradDesc, filterDesc, diffDesc, convDesc);
    ANSWER(X);
}

cudnnStatus_t cudnnGetConvolutionBackwardFilterAlgorithm_v7(
    cudnnHandle_t handle, cudnnTensorDescriptor_t srcDesc, cudnnTensorDescriptor_t diffDesc,
    cudnnConvolutionDescriptor_t convDesc, cudnnFilterDescriptor_t gradDesc, int requestedAlgoCount,
    int *returnedAlgoCount, cudnnConvolutionBwdFilterAlgoPerf_t *perfResults) {
    problem_of(W, 0, srcDesc, gradDesc, diffDesc, convDesc);
    ANSWER(W);
}

cudnnStatus_t cudnnGetConvolutionForwardWorkspaceSize(
    cudnnHandle_t handle, cudnnTensorDescriptor_t xDesc, cudnnFilterDescriptor_t wDesc,
    cudnnConvolutionDescriptor_t convDesc, cudnnTensorDescriptor_t yDesc,
    cudnnConvolutionFwdAlgo_t algo, size_t *sizeInBytes) {
    REQUIRE(handle);
    return measure(problem_of(Y, algo, xDesc, wDesc, yDesc, convDesc), sizeInBytes);
}

cudnnStatus_t cudnnGetConvolutionBackwardDataWorkspaceSize(
    cudnnHandle_t handle, cudnnFilterDescriptor_t wDesc, cudnnTensorDescriptor_t dyDesc,
    cudnnConvolutionDescriptor_t convDesc, cudnnTensorDescriptor_t dxDesc,
    cudnnConvolutionBwdDataAlgo_t algo, size_t *sizeInBytes) {
    REQUIRE(handle);
    return measure(problem_of(X, algo, dxDesc, wDesc, dyDesc, convDesc), sizeInBytes);
}

cudnnStatus_t cudnnGetConvolutionBackwardFilterWorkspaceSize(
    cudnnHandle_t handle, cudnnTensorDescriptor_t xDesc, cudnnTensorDescriptor_t dyDesc,
    cudnnConvolutionDescriptor_t convDesc, cudnnFilterDescriptor_t gradDesc,
    cudnnConvolutionBwdFilterAlgo_t algo, size_t *sizeInBytes) {
    REQUIRE(handle);
    return measure(problem_of(W, algo, xDesc, gradDesc, dyDesc, convDesc), sizeInBytes);
}

/* ---- Convolutions ---- */

static size_t span_of(const tensor *t) {
    size_t span = 1;
    for (int i = 0; i < t->rank; i++) span += (size_t)(t->dims[i] - 1) * (size_t)t->strides[i];
    return span;
}

static size_t offset_in(const tensor *t, const int *at) {
    size_t offset = 0;
    for (int i = 0; i < t->rank; i++) offset += (size_t)at[i] * (size_t)t->strides[i];
    return offset;
}

/* Counts through the axes from `first` on. False once it is back at the start. */
static bool advance(int *at, const tensor *t, int first) {
    for (int i = t->rank - 1; i >= first; i--) {
        if (++at[i] < t->dims[i]) return true;
        at[i] = 0;
    }
    return false;
}

/* Each element of y and each weight of its channel meet one element of x, or padding. */
static void add_term(const problem *p, const int *y, const int *w, double *sums) {
    const tensor *t = p->tensors;
    int x[MOST_AXES] = {y[0], y[1] / (t[Y].dims[1] / p->conv.groups) * t[W].dims[1] + w[1]};
    for (int i = 2; i < p->conv.rank; i++) {
        x[i] = y[i] * p->conv.strides[i] + w[i] * p->conv.dilations[i] - p->conv.pads[i];
        if (x[i] < 0 || x[i] >= t[X].dims[i]) return;
    }
    size_t at[MEMBERS] = {offset_in(&t[X], x), offset_in(&t[W], w), offset_in(&t[Y], y)};
    double term = p->trait == INEXACT ? 1.01 : 1;
    for (member m = X; m <= Y; m++) {
        if (m == p->result) continue;
        float number = p->data[m][at[m]];
        term *= p->conv.math == CUDNN_FMA_MATH ? number : rounded_to_tf32(number);
    }
    sums[at[p->result]] += term;
}

static void run_convolution(const void *arg) {
    const problem *p = arg;
    size_t count = span_of(&p->tensors[p->result]);
    double *sums = calloc(count, sizeof *sums);
    REQUIRE(sums);
    memset(p->workspace, 0xff, WORKSPACE_BYTES);
    int y[MOST_AXES] = {0};
    do {
        int w[MOST_AXES] = {y[1]};
        do add_term(p, y, w, sums);
        while (advance(w, &p->tensors[W], 1));
    } while (advance(y, &p->tensors[Y], 0));
    for (size_t i = 0; i < count; i++) p->data[p->result][i] = (float)sums[i];
    free(sums);
    stand_in_count.convolutions++;
    stand_in_count.winograd += p->trait == WINOGRAD;
}

static cudnnStatus_t queue_convolution(cudnnHandle_t handle, problem p, const void *const *data,
                                       const float *alpha, const float *beta, void *workspace,
                                       size_t workspace_bytes) {
    size_t needed;
    REQUIRE(*alpha == 1 && *beta == 0 && !measure(p, &needed));
    REQUIRE(workspace_bytes >= needed && is_on_device(workspace, workspace_bytes, 16));
    p.workspace = workspace;
    for (member m = X; m <= Y; m++) {
        REQUIRE(is_on_device(data[m], span_of(&p.tensors[m]) * sizeof(float), 16));
        p.data[m] = (float *)data[m];
    }
    put_on_stream(handle->stream, run_convolution, &p, sizeof p);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnConvolutionForward(cudnnHandle_t handle, const void *alpha,
                                      cudnnTensorDescriptor_t xDesc, const void *x,
                                      cudnnFilterDescriptor_t wDesc, const void *w,
                                      cudnnConvolutionDescriptor_t convDesc,
                                      cudnnConvolutionFwdAlgo_t algo, void *workSpace,
                                      size_t workSpaceSizeInBytes, const void *beta,
                                      cudnnTensorDescriptor_t yDesc, void *y) {
    MAY_FAIL();
    return queue_convolution(handle, problem_of(Y, algo, xDesc, wDesc, yDesc, convDesc),
                             (const void *[]){x, w, y}, alpha, beta, workSpace,
                             workSpaceSizeInBytes);
}

cudnnStatus_t cudnnConvolutionBackwardData(cudnnHandle_t handle, const void *alpha,
                                           cudnnFilterDescriptor_t wDesc, const void *w,
                                           cudnnTensorDescriptor_t dyDesc, const void *dy,
                                           cudnnConvolutionDescriptor_t convDesc,
                                           cudnnConvolutionBwdDataAlgo_t algo, void *workSpace,
                                           size_t workSpaceSizeInBytes, const void *beta,
                                           cudnnTensorDescriptor_t dxDesc, void *dx) {
    MAY_FAIL();
    return queue_convolution(handle, problem_of(X, algo, dxDesc, wDesc, dyDesc, convDesc),
                             (const void *[]){dx, w, dy}, alpha, beta, workSpace,
                             workSpaceSizeInBytes);
}

cudnnStatus_t cudnnConvolutionBackwardFilter(cudnnHandle_t handle, const void *alpha,
                                             cudnnTensorDescriptor_t xDesc, const void *x,
                                             cudnnTensorDescriptor_t dyDesc, const void *dy,
                                             cudnnConvolutionDescriptor_t convDesc,
                                             cudnnConvolutionBwdFilterAlgo_t algo, void *workSpace,
                                             size_t workSpaceSizeInBytes, const void *beta,
                                             cudnnFilterDescriptor_t dwDesc, void *dw) {
    MAY_FAIL();
    return queue_convolution(handle, problem_of(W, algo, xDesc, dwDesc, dyDesc, convDesc),
                             (const void *[]){x, dw, dy}, alpha, beta, workSpace,
                             workSpaceSizeInBytes);
}
