/* Inside the CUDA runtime. It uses the driver's API, and needs CUDA 12 or later. */
#ifndef COTAN_BACKENDS_GPU_CUDA_CUDA_H
#define COTAN_BACKENDS_GPU_CUDA_CUDA_H

#include "backends/gpu/cuda/compiler.h"

#include <cuda.h>

/* clang-format off */
#define CUDA_FUNCTIONS(X) \
    X(cuInit) X(cuDriverGetVersion) X(cuGetErrorName) X(cuGetErrorString) \
    X(cuDeviceGetCount) X(cuDeviceGet) X(cuDeviceGetName) X(cuDeviceGetAttribute) \
    X(cuDeviceTotalMem) X(cuDevicePrimaryCtxRetain) X(cuDevicePrimaryCtxRelease) \
    X(cuCtxPushCurrent) X(cuCtxPopCurrent) \
    X(cuStreamCreate) X(cuStreamDestroy) X(cuStreamSynchronize) \
    X(cuMemAlloc) X(cuMemFree) X(cuMemAllocHost) X(cuMemFreeHost) \
    X(cuMemcpyHtoDAsync) X(cuMemcpyDtoHAsync) X(cuMemcpyDtoDAsync) \
    X(cuModuleLoadData) X(cuModuleUnload) X(cuModuleGetFunction) X(cuLaunchKernel) \
    X(cuStreamBeginCapture) X(cuStreamEndCapture) X(cuGraphInstantiateWithFlags) \
    X(cuGraphDestroy) X(cuGraphLaunch) X(cuGraphExecDestroy)
/* clang-format on */

typedef struct cuda_api {
    CUDA_FUNCTIONS(CUDA_POINTER)
} cuda_api;

/* Of a kernel, on every device. */
enum { CUDA_PARAMETER_BYTES = 4096 };

/* What becomes of work that is put on the stream. */
typedef enum stream_mode {
    STREAM_RUNS,
    STREAM_CAPTURES,
    STREAM_DISCARDS /* A capture has been given up, and its work will come again. */
} stream_mode;

typedef struct cuda {
    runtime runtime;
    env *env;
    cuda_api api;
    cuda_compiler compiler;
    int driver_version; /* 12040 for CUDA 12.4. */
    CUdevice device;
    CUcontext context;
    bool is_current;
    CUstream stream;
    stream_mode mode;
    struct cublaslt *cublaslt; /* Both are NULL until they are wanted. */
    struct cudnn *cudnn;
} cuda;

#define CUDA_CALL(cu, name, ...) cuda_check(cu, #name, (cu)->api.name(__VA_ARGS__))

static inline CUdeviceptr device_pointer(gpu_address a) { return (uintptr_t)a.memory + a.offset; }
static inline void *as_pointer(CUdeviceptr address) {
    return (void *)(uintptr_t)address; /* NOLINT(performance-no-int-to-ptr): it is never read. */
}

/* devices.c */

/* Loads the driver and the compiler, finds the device, and fills in what the runtime says of it. */
bool cuda_choose(cuda *cu, device_choice choice);

/* The toolkit's installer does not always tell the loader of it. */
#define TOOLKIT_FOLDER "/usr/local/cuda/lib64/"

/* The files that may hold one of the toolkit's libraries, for load_symbols. */
typedef struct toolkit_files {
    char paths[4][64];
    const char *list[5];
} toolkit_files;

/* Of the versions that the driver can run, the newest come first. */
const char *const *files_of_library(const cuda *cu, const char *name, toolkit_files *files);

/* runtime.c */

/* Records a fault that names the call, or gives up the capture if there is one. Returns false. */
bool cuda_fail(cuda *cu, ct_status code, const char *call, const char *cause);
bool cuda_check(cuda *cu, const char *call, CUresult result);

#endif
