/* Convolutions of f32 on cuDNN 9, through its calls with fixed descriptors. Its channels-last
 * weights are [out, size..., in / groups], which is ours transposed as a matrix. */
#include "backends/gpu/cuda/libraries.h"

#include <cudnn.h>
#include <string.h>

/* clang-format off */
#define CUDNN_FUNCTIONS(X) \
    X(cudnnCreate) X(cudnnDestroy) X(cudnnSetStream) X(cudnnGetErrorString) \
    X(cudnnCreateTensorDescriptor) X(cudnnDestroyTensorDescriptor) X(cudnnSetTensorNdDescriptor) \
    X(cudnnCreateFilterDescriptor) X(cudnnDestroyFilterDescriptor) X(cudnnSetFilterNdDescriptor) \
    X(cudnnCreateConvolutionDescriptor) X(cudnnDestroyConvolutionDescriptor) \
    X(cudnnSetConvolutionNdDescriptor) X(cudnnSetConvolutionGroupCount) \
    X(cudnnSetConvolutionMathType) \
    X(cudnnConvolutionForward) X(cudnnGetConvolutionForwardAlgorithm_v7) \
    X(cudnnGetConvolutionForwardWorkspaceSize) \
    X(cudnnConvolutionBackwardData) X(cudnnGetConvolutionBackwardDataAlgorithm_v7) \
    X(cudnnGetConvolutionBackwardDataWorkspaceSize) \
    X(cudnnConvolutionBackwardFilter) X(cudnnGetConvolutionBackwardFilterAlgorithm_v7) \
    X(cudnnGetConvolutionBackwardFilterWorkspaceSize)
/* clang-format on */

typedef struct cudnn {
    CUDNN_FUNCTIONS(CUDA_POINTER)
    cudnnHandle_t handle; /* NULL if there is no library. */
    size_t most_workspace;
    arena arena;
    table by_request;
    list choices;
} cudnn;

/* All are words, so that there is no padding to compare. */
typedef struct request {
    window window;
    int64_t kind, in_channels, out_channels, groups;
    int64_t allows_tf32, allows_winograd;
} request;

typedef struct choice {
    request request;
    bool is_served;
    cudnnTensorDescriptor_t x, y;
    cudnnFilterDescriptor_t w;
    cudnnConvolutionDescriptor_t operation;
    int algorithm; /* In the enumeration of its kind. */
    size_t workspace_bytes;
} choice;

static int64_t x_count(const request *q) {
    return q->window.batch * volume(q->window.in) * q->in_channels;
}
static int64_t y_count(const request *q) {
    return q->window.batch * volume(q->window.out) * q->out_channels;
}
static int64_t weight_rows(const request *q) {
    return volume(q->window.size) * (q->in_channels / q->groups);
}
static size_t bytes_of(int64_t count) { return (size_t)count * sizeof(float); }

/* ---- Describing ---- */

/* cuDNN counts in 32 bits. It pads both ends of an axis alike, which does no harm as long as that
 * gives as many outputs as we have. */
static bool can_be_expressed(const request *q) {
    const window *w = &q->window;
    for (int i = 0; i < SPATIAL_AXES; i++) {
        if (w->pad[i] < 0 || w->pad[i] > INT32_MAX || w->stride[i] > INT32_MAX ||
            w->dilation[i] > INT32_MAX)
            return false;
        int64_t padded = w->in[i] + 2 * w->pad[i], span = (w->size[i] - 1) * w->dilation[i] + 1;
        if (padded > INT32_MAX || padded < span || (padded - span) / w->stride[i] + 1 != w->out[i])
            return false;
    }
    return x_count(q) <= INT32_MAX && y_count(q) <= INT32_MAX &&
           weight_rows(q) * q->out_channels <= INT32_MAX;
}

/* It takes two spatial axes or three. */
static int axes_of(const window *w) {
    return w->in[0] == 1 && w->size[0] == 1 && !w->pad[0] ? 2 : 3;
}

static const int *last_axes(int *to, const int64_t *from, int axes) {
    for (int i = 0; i < axes; i++) to[i] = (int)from[SPATIAL_AXES - axes + i];
    return to;
}

/* Whatever the layout, it lists the batch, the channels, and then the spatial axes. */
static bool describe_image(const cudnn *dnn, cudnnTensorDescriptor_t *image, const window *w,
                           const int64_t *sizes, int64_t channels) {
    int axes = axes_of(w), dims[2 + SPATIAL_AXES] = {(int)w->batch, (int)channels};
    int strides[2 + SPATIAL_AXES] = {(int)(volume(sizes) * channels), 1};
    last_axes(dims + 2, sizes, axes);
    for (int i = 1 + axes, stride = (int)channels; i >= 2; stride *= dims[i--]) strides[i] = stride;
    return !dnn->cudnnCreateTensorDescriptor(image) &&
           !dnn->cudnnSetTensorNdDescriptor(*image, CUDNN_DATA_FLOAT, 2 + axes, dims, strides);
}

static bool describe_weights(const cudnn *dnn, choice *c) {
    const request *q = &c->request;
    int axes = axes_of(&q->window);
    int dims[2 + SPATIAL_AXES] = {(int)q->out_channels, (int)(q->in_channels / q->groups)};
    last_axes(dims + 2, q->window.size, axes);
    return !dnn->cudnnCreateFilterDescriptor(&c->w) &&
           !dnn->cudnnSetFilterNdDescriptor(c->w, CUDNN_DATA_FLOAT, CUDNN_TENSOR_NHWC, 2 + axes,
                                            dims);
}

/* Its default maths allows TF32, and no other rounding. */
static bool describe_operation(const cudnn *dnn, choice *c) {
    const request *q = &c->request;
    const window *w = &q->window;
    int axes = axes_of(w), pads[SPATIAL_AXES], strides[SPATIAL_AXES], dilations[SPATIAL_AXES];
    return !dnn->cudnnCreateConvolutionDescriptor(&c->operation) &&
           !dnn->cudnnSetConvolutionNdDescriptor(c->operation, axes, last_axes(pads, w->pad, axes),
                                                 last_axes(strides, w->stride, axes),
                                                 last_axes(dilations, w->dilation, axes),
                                                 CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT) &&
           !dnn->cudnnSetConvolutionGroupCount(c->operation, (int)q->groups) &&
           !dnn->cudnnSetConvolutionMathType(c->operation,
                                             q->allows_tf32 ? CUDNN_DEFAULT_MATH : CUDNN_FMA_MATH);
}

/* ---- Choosing ---- */

#define FORWARD(name) (1U << CUDNN_CONVOLUTION_FWD_ALGO_##name)
#define TO_INPUT(name) (1U << CUDNN_CONVOLUTION_BWD_DATA_ALGO_##name)
#define TO_WEIGHTS(name) (1U << CUDNN_CONVOLUTION_BWD_FILTER_ALGO_##name)

/* The deterministic algorithms of each kind, other than FFTs, which spread one NaN or one large
 * number's rounding over a whole image. `general` is for when the heuristics name none of them. */
static const struct {
    unsigned direct, winograd;
    int general;
} algorithms[] = {
    [CONV_FORWARD] = {FORWARD(IMPLICIT_GEMM) | FORWARD(IMPLICIT_PRECOMP_GEMM) | FORWARD(GEMM),
                      FORWARD(WINOGRAD) | FORWARD(WINOGRAD_NONFUSED),
                      CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM},
    [CONV_INPUT_GRAD] = {TO_INPUT(1), TO_INPUT(WINOGRAD) | TO_INPUT(WINOGRAD_NONFUSED),
                         CUDNN_CONVOLUTION_BWD_DATA_ALGO_1},
    [CONV_WEIGHT_GRAD] = {TO_WEIGHTS(1), TO_WEIGHTS(WINOGRAD_NONFUSED),
                          CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1},
};

/* The heuristics may list an algorithm once for each kind of maths. */
enum { MOST_RANKED = 2 * CUDNN_CONVOLUTION_FWD_ALGO_COUNT };

/* The three kinds have structs of their own, with the same members. */
#define RANK(type, heuristics, first, second, result)                                              \
    do {                                                                                           \
        type found[MOST_RANKED];                                                                   \
        int listed = 0;                                                                            \
        if (dnn->heuristics(dnn->handle, first, second, c->operation, result, MOST_RANKED,         \
                            &listed, found))                                                       \
            break;                                                                                 \
        for (int i = 0; i < listed; i++)                                                           \
            if (!found[i].status) ranked[count++] = (int)found[i].algo;                            \
    } while (0)

/* The fastest first, by cuDNN's estimate. Timing them would make the bits depend on a clock. */
static int rank_algorithms(const cudnn *dnn, const choice *c, int *ranked) {
    int count = 0;
    if (c->request.kind == CONV_FORWARD)
        RANK(cudnnConvolutionFwdAlgoPerf_t, cudnnGetConvolutionForwardAlgorithm_v7, c->x, c->w,
             c->y);
    else if (c->request.kind == CONV_INPUT_GRAD)
        RANK(cudnnConvolutionBwdDataAlgoPerf_t, cudnnGetConvolutionBackwardDataAlgorithm_v7, c->w,
             c->y, c->x);
    else
        RANK(cudnnConvolutionBwdFilterAlgoPerf_t, cudnnGetConvolutionBackwardFilterAlgorithm_v7,
             c->x, c->y, c->w);
    ranked[count] = algorithms[c->request.kind].general;
    return count + 1;
}

/* This also tells whether the algorithm works with our kind of maths. */
static cudnnStatus_t measure_workspace(const cudnn *dnn, choice *c) {
    if (c->request.kind == CONV_FORWARD)
        return dnn->cudnnGetConvolutionForwardWorkspaceSize(
            dnn->handle, c->x, c->w, c->operation, c->y, c->algorithm, &c->workspace_bytes);
    if (c->request.kind == CONV_INPUT_GRAD)
        return dnn->cudnnGetConvolutionBackwardDataWorkspaceSize(
            dnn->handle, c->w, c->y, c->operation, c->x, c->algorithm, &c->workspace_bytes);
    return dnn->cudnnGetConvolutionBackwardFilterWorkspaceSize(
        dnn->handle, c->x, c->y, c->operation, c->w, c->algorithm, &c->workspace_bytes);
}

static bool find_algorithm(const cudnn *dnn, choice *c) {
    const request *q = &c->request;
    unsigned allowed =
        algorithms[q->kind].direct | (q->allows_winograd ? algorithms[q->kind].winograd : 0);
    int ranked[MOST_RANKED + 1], count = rank_algorithms(dnn, c, ranked);
    for (int i = 0; i < count; i++) {
        c->algorithm = ranked[i];
        if (allowed >> c->algorithm & 1 && !measure_workspace(dnn, c) &&
            c->workspace_bytes <= dnn->most_workspace)
            return true;
    }
    return false;
}

static bool answers_request(const void *item, const void *key) {
    return memcmp(&((const choice *)item)->request, key, sizeof(request)) == 0;
}

/* NULL if the library has no algorithm. */
static choice *choice_for(cudnn *dnn, const request *q) {
    uint64_t hash = hash_bytes(0, q, sizeof *q);
    choice *c = table_find(&dnn->by_request, hash, answers_request, q);
    if (!c) {
        c = ARENA_NEW(&dnn->arena, choice, 1);
        if (!list_push(&dnn->arena, &dnn->choices, c)) return NULL;
        c->request = *q;
        c->is_served = describe_image(dnn, &c->x, &q->window, q->window.in, q->in_channels) &&
                       describe_image(dnn, &c->y, &q->window, q->window.out, q->out_channels) &&
                       describe_weights(dnn, c) && describe_operation(dnn, c) &&
                       find_algorithm(dnn, c);
        table_add(&dnn->arena, &dnn->by_request, hash, c);
    }
    return c->is_served ? c : NULL;
}

/* ---- Running ---- */

enum { AT_X, AT_Y, AT_W, AT_SPARE_X, AT_SPARE_Y, AT_WORKSPACE, PLACES };

static cudnnStatus_t call_library(const cudnn *dnn, const choice *c, void *x, void *y, void *w,
                                  void *workspace) {
    static const float one = 1, zero = 0;
    if (c->request.kind == CONV_FORWARD)
        return dnn->cudnnConvolutionForward(dnn->handle, &one, c->x, x, c->w, w, c->operation,
                                            c->algorithm, workspace, c->workspace_bytes, &zero,
                                            c->y, y);
    if (c->request.kind == CONV_INPUT_GRAD)
        return dnn->cudnnConvolutionBackwardData(dnn->handle, &one, c->w, w, c->y, y, c->operation,
                                                 c->algorithm, workspace, c->workspace_bytes, &zero,
                                                 c->x, x);
    return dnn->cudnnConvolutionBackwardFilter(dnn->handle, &one, c->x, x, c->y, y, c->operation,
                                               c->algorithm, workspace, c->workspace_bytes, &zero,
                                               c->w, w);
}

/* An algorithm is chosen with no word of alignment, so images that lack it go by way of scratch. */
static void convolve(runtime *r, void *params, const gpu_address *at) {
    cuda *cu = (cuda *)r;
    const choice *c = params;
    const request *q = &c->request;
    const size_t bytes[] = {[AT_X] = bytes_of(x_count(q)), [AT_Y] = bytes_of(y_count(q))};
    const int result = q->kind == CONV_FORWARD ? AT_Y : q->kind == CONV_INPUT_GRAD ? AT_X : AT_W;
    void *images[2];
    for (int i = AT_X; i <= AT_Y; i++)
        images[i] = i == result ? pointer_at(is_vector_aligned(at[i]) ? at[i] : at[AT_SPARE_X + i])
                                : aligned_operand(cu, at[i], at[AT_SPARE_X + i], bytes[i]);
    if (cu->mode == STREAM_DISCARDS) return;

    cudnnStatus_t status = call_library(cu->cudnn, c, images[AT_X], images[AT_Y],
                                        pointer_at(at[AT_W]), workspace_at(at[AT_WORKSPACE]));
    bool is_short = status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED;
    if (status)
        cuda_fail(cu, is_short ? CT_ERROR_MEMORY : CT_ERROR_DEVICE, "cuDNN's convolution",
                  cu->cudnn->cudnnGetErrorString(status));
    else if (result != AT_W && !is_vector_aligned(at[result]))
        copy_on_stream(cu, at[result], at[AT_SPARE_X + result], bytes[result]);
}

/* ---- Lowering ---- */

static void start(cuda *cu, cudnn *dnn) {
#define CUDNN_SYMBOL(name) SYMBOL(cudnn, name),
    enum { MOST_WORKSPACE = 1 << 30, WORKSPACE_SHARE = 16 };
    static const symbol symbols[] = {CUDNN_FUNCTIONS(CUDNN_SYMBOL){0}};
    static const char *const files[] = {"libcudnn.so.9", TOOLKIT_FOLDER "libcudnn.so.9", NULL};
    size_t share = cu->runtime.memory_bytes / WORKSPACE_SHARE;
    dnn->most_workspace = share < MOST_WORKSPACE ? share : MOST_WORKSPACE;
    dnn->arena.env = cu->env;
    cudnnHandle_t handle;
    if (!load_symbols(files, symbols, dnn, &(error){0}) || dnn->cudnnCreate(&handle)) return;
    if (dnn->cudnnSetStream(handle, cu->stream))
        dnn->cudnnDestroy(handle);
    else
        dnn->handle = handle;
}

static cudnn *library_of(cuda *cu) {
    if (!cu->cudnn && (cu->cudnn = mem_zalloc(cu->env, 1, sizeof(cudnn)))) start(cu, cu->cudnn);
    return cu->cudnn && cu->cudnn->handle ? cu->cudnn : NULL;
}

/* Doubles are declined, since cuDNN's support for them is for channels first. */
bool cudnn_convolution(runtime *r, lowering *l, convolution *c) {
    const conv_problem *p = &c->problem;
    const request q = {p->window,       p->kind,   p->in_channels,
                       p->out_channels, p->groups, c->precision == CT_PRECISION_TF32,
                       p->winograd};
    cudnn *dnn = c->dtype == CT_F32 && can_be_expressed(&q) ? library_of((cuda *)r) : NULL;
    choice *chosen = dnn ? choice_for(dnn, &q) : NULL;
    if (!chosen) return false;

    const int64_t rows = weight_rows(&q), columns = q.out_channels;
    place at[PLACES];
    at[AT_X] = p->kind == CONV_INPUT_GRAD ? c->result : c->first;
    at[AT_Y] = p->kind == CONV_FORWARD      ? c->result
               : p->kind == CONV_INPUT_GRAD ? c->first
                                            : c->second;
    at[AT_W] = scratch_place(l, bytes_of(rows * columns));
    at[AT_SPARE_X] = scratch_place(l, bytes_of(x_count(&q)));
    at[AT_SPARE_Y] = scratch_place(l, bytes_of(y_count(&q)));
    at[AT_WORKSPACE] = workspace_place(l, chosen->workspace_bytes);
    if (p->kind != CONV_WEIGHT_GRAD) add_transposition(l, at[AT_W], c->second, rows, columns);
    add_library_call(l, convolve, chosen, at, PLACES);
    /* NOLINTNEXTLINE(readability-suspicious-call-argument): this one is the way back. */
    if (p->kind == CONV_WEIGHT_GRAD) add_transposition(l, c->result, at[AT_W], columns, rows);
    return true;
}

void cudnn_close(cuda *cu) {
    cudnn *dnn = cu->cudnn;
    if (!dnn) return;
    for (int i = 0; i < dnn->choices.count; i++) {
        const choice *c = dnn->choices.items[i];
        if (c->x) dnn->cudnnDestroyTensorDescriptor(c->x);
        if (c->y) dnn->cudnnDestroyTensorDescriptor(c->y);
        if (c->w) dnn->cudnnDestroyFilterDescriptor(c->w);
        if (c->operation) dnn->cudnnDestroyConvolutionDescriptor(c->operation);
    }
    if (dnn->handle) dnn->cudnnDestroy(dnn->handle);
    arena_free(&dnn->arena);
    mem_free(cu->env, dnn);
}
