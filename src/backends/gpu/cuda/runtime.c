/* CUDA as a runtime. It shares the device's primary context with whatever else the process runs,
 * and leaves each thread's current context as it found it. */
#include "backends/gpu/cuda/libraries.h"

#include <stdio.h>
#include <stdlib.h>

/* ---- Failures ---- */

/* For what a graph cannot hold. The driver would otherwise refuse all else until the capture ends.
 */
static void give_up_capture(cuda *cu) {
    if (cu->mode != STREAM_CAPTURES) return;
    CUgraph graph = NULL;
    cu->api.cuStreamEndCapture(cu->stream, &graph);
    if (graph) cu->api.cuGraphDestroy(graph);
    cu->mode = STREAM_DISCARDS;
}

/* If the capture was not to blame, the call will fail again when its work is run. */
bool cuda_fail(cuda *cu, ct_status code, const char *call, const char *cause) {
    if (cu->mode == STREAM_CAPTURES) {
        give_up_capture(cu);
        return false;
    }
    const runtime *r = &cu->runtime;
    if (code == CT_ERROR_MEMORY)
        return fail(r->fault, code, "%s: out of device memory, in %s", r->name, call);
    return fail(r->fault, code, "%s: %s has failed with %s", r->name, call, cause);
}

bool cuda_check(cuda *cu, const char *call, CUresult result) {
    if (result == CUDA_SUCCESS) return true;
    const char *name = NULL, *words = NULL;
    cu->api.cuGetErrorName(result, &name);
    cu->api.cuGetErrorString(result, &words);
    char cause[256];
    if (name && words)
        snprintf(cause, sizeof cause, "%s: %s", name, words);
    else
        snprintf(cause, sizeof cause, "CUDA's error %d", (int)result);
    return cuda_fail(cu, result == CUDA_ERROR_OUT_OF_MEMORY ? CT_ERROR_MEMORY : CT_ERROR_DEVICE,
                     call, cause);
}

/* For a call that is not work for the stream. */
static cuda *outside_capture(runtime *r) {
    give_up_capture((cuda *)r);
    return (cuda *)r;
}

/* ---- Memory ---- */

static void *allocate(runtime *r, size_t bytes) {
    cuda *cu = outside_capture(r);
    CUdeviceptr memory = 0;
    CUresult result = cu->api.cuMemAlloc(&memory, bytes);
    bool is_short = result == CUDA_ERROR_OUT_OF_MEMORY;
    return !is_short && cuda_check(cu, "cuMemAlloc", result) ? as_pointer(memory) : NULL;
}

static void deallocate(runtime *r, void *memory) {
    outside_capture(r)->api.cuMemFree((uintptr_t)memory);
}

static void *pin(runtime *r, size_t bytes) {
    cuda *cu = outside_capture(r);
    void *pinned = NULL;
    return CUDA_CALL(cu, cuMemAllocHost, &pinned, bytes) ? pinned : NULL;
}

static void unpin(runtime *r, void *pinned) { outside_capture(r)->api.cuMemFreeHost(pinned); }

/* A graph would read the pinned bytes at each launch, when they are others. */
static bool upload(runtime *r, gpu_address to, const void *from, size_t bytes) {
    cuda *cu = outside_capture(r);
    return cu->mode == STREAM_DISCARDS ||
           CUDA_CALL(cu, cuMemcpyHtoDAsync, device_pointer(to), from, bytes, cu->stream);
}

static bool wait_for_stream(runtime *r) {
    cuda *cu = outside_capture(r);
    return CUDA_CALL(cu, cuStreamSynchronize, cu->stream);
}

static bool download(runtime *r, void *to, gpu_address from, size_t bytes) {
    cuda *cu = outside_capture(r);
    return CUDA_CALL(cu, cuMemcpyDtoHAsync, to, device_pointer(from), bytes, cu->stream) &&
           wait_for_stream(r);
}

/* ---- Programs ---- */

static void *compile(runtime *r, const char *code, byte_string *binary) {
    cuda *cu = outside_capture(r);
    byte_string made = cuda_compile(&cu->compiler, code, r->fault);
    CUmodule module = NULL;
    bool is_loaded = made.data && CUDA_CALL(cu, cuModuleLoadData, &module, made.data);
    if (is_loaded && binary)
        *binary = made;
    else
        free(made.data);
    return is_loaded ? module : NULL;
}

static void *load(runtime *r, byte_string binary) {
    CUmodule module = NULL;
    return outside_capture(r)->api.cuModuleLoadData(&module, binary.data) ? NULL : module;
}

static void unload(runtime *r, void *program) { outside_capture(r)->api.cuModuleUnload(program); }

static void *find_function(runtime *r, void *program, const char *name) {
    cuda *cu = outside_capture(r);
    CUfunction found = NULL;
    return CUDA_CALL(cu, cuModuleGetFunction, &found, program, name) ? found : NULL;
}

enum { MOST_PARAMETERS = CUDA_PARAMETER_BYTES / 8 };

static bool launch_kernel(runtime *r, const gpu_launch *l) {
    cuda *cu = (cuda *)r;
    if (cu->mode == STREAM_DISCARDS || !l->groups) return true;
    CUdeviceptr pointers[MOST_PARAMETERS];
    void *parameters[MOST_PARAMETERS];
    for (int i = 0; i < l->buffer_count; i++) {
        pointers[i] = device_pointer(l->buffers[i]);
        parameters[i] = &pointers[i];
    }
    for (int i = 0; i < l->number_count; i++)
        parameters[l->buffer_count + i] = (void *)&l->numbers[i];
    return CUDA_CALL(cu, cuLaunchKernel, l->function, (unsigned)l->groups, 1, 1, GROUP_SIZE, 1, 1,
                     0, cu->stream, parameters, NULL) ||
           cu->mode == STREAM_DISCARDS;
}

/* ---- Graphs ---- */

/* In the global mode, a capture would make the calls of the process's other threads fail. */
static bool begin_graph(runtime *r) {
    cuda *cu = (cuda *)r;
    if (cu->api.cuStreamBeginCapture(cu->stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL)) return false;
    cu->mode = STREAM_CAPTURES;
    return true;
}

static void *end_graph(runtime *r) {
    cuda *cu = (cuda *)r;
    CUgraph graph = NULL;
    CUgraphExec ready = NULL;
    bool is_ready = cu->mode == STREAM_CAPTURES &&
                    !cu->api.cuStreamEndCapture(cu->stream, &graph) &&
                    !cu->api.cuGraphInstantiateWithFlags(&ready, graph, 0);
    if (graph) cu->api.cuGraphDestroy(graph);
    cu->mode = STREAM_RUNS;
    return is_ready ? ready : NULL;
}

static bool launch_graph(runtime *r, void *graph) {
    cuda *cu = outside_capture(r);
    return cu->mode == STREAM_DISCARDS || CUDA_CALL(cu, cuGraphLaunch, graph, cu->stream);
}

static void drop_graph(runtime *r, void *graph) {
    outside_capture(r)->api.cuGraphExecDestroy(graph);
}

/* ---- Opening and closing ---- */

static void enter(runtime *r) {
    cuda *cu = (cuda *)r;
    cu->is_current = CUDA_CALL(cu, cuCtxPushCurrent, cu->context);
}

static void leave(runtime *r) {
    cuda *cu = (cuda *)r;
    CUcontext popped;
    if (cu->is_current) cu->api.cuCtxPopCurrent(&popped);
}

static void close_runtime(runtime *r) {
    cuda *cu = (cuda *)r;
    if (cu->stream) {
        enter(r);
#ifdef COTAN_HAS_CUBLASLT
        cublaslt_close(cu);
#endif
#ifdef COTAN_HAS_CUDNN
        cudnn_close(cu);
#endif
        cu->api.cuStreamDestroy(cu->stream);
        leave(r);
    }
    if (cu->context) cu->api.cuDevicePrimaryCtxRelease(cu->device);
    mem_free(cu->env, cu);
}

/* The stream does not wait for the default one, which is the host program's. */
static bool make_stream(cuda *cu) {
    CUcontext context = NULL;
    CUstream stream = NULL;
    if (!CUDA_CALL(cu, cuDevicePrimaryCtxRetain, &context, cu->device)) return false;
    cu->context = context;
    enter(&cu->runtime);
    if (cu->is_current && CUDA_CALL(cu, cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING))
        cu->stream = stream;
    leave(&cu->runtime);
    return cu->stream;
}

runtime *cuda_open(env *e, error *fault, device_choice choice) {
    cuda *cu = mem_zalloc(e, 1, sizeof *cu);
    if (!cu) return NULL;
    cu->env = e;
    cu->runtime = (runtime){
        .fault = fault,
        .dialect = cuda_dialect,
        .close = close_runtime,
        .enter = enter,
        .leave = leave,
        .allocate = allocate,
        .deallocate = deallocate,
        .pin = pin,
        .unpin = unpin,
        .upload = upload,
        .download = download,
        .wait = wait_for_stream,
        .compile = compile,
        .load = load,
        .unload = unload,
        .function = find_function,
        .launch = launch_kernel,
        .begin_graph = begin_graph,
        .end_graph = end_graph,
        .launch_graph = launch_graph,
        .drop_graph = drop_graph,
#ifdef COTAN_HAS_CUBLASLT
        .product = cublaslt_product,
#endif
#ifdef COTAN_HAS_CUDNN
        .convolution = cudnn_convolution,
#endif
    };
    if (cuda_choose(cu, choice) && make_stream(cu)) return &cu->runtime;
    close_runtime(&cu->runtime);
    return NULL;
}
