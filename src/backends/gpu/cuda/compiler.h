/* Compiling kernels with NVRTC, which needs neither a driver nor a device. */
#ifndef COTAN_BACKENDS_GPU_CUDA_COMPILER_H
#define COTAN_BACKENDS_GPU_CUDA_COMPILER_H

#include "backends/gpu/runtime.h"

#include <nvrtc.h>

/* clang-format off */
#define NVRTC_FUNCTIONS(X) \
    X(nvrtcVersion) X(nvrtcGetErrorString) X(nvrtcGetNumSupportedArchs) X(nvrtcGetSupportedArchs) \
    X(nvrtcCreateProgram) X(nvrtcDestroyProgram) X(nvrtcCompileProgram) \
    X(nvrtcGetProgramLogSize) X(nvrtcGetProgramLog) \
    X(nvrtcGetCUBINSize) X(nvrtcGetCUBIN) X(nvrtcGetPTXSize) X(nvrtcGetPTX)
/* clang-format on */

#define CUDA_POINTER(name) POINTER_TO(name);

typedef struct cuda_compiler {
    NVRTC_FUNCTIONS(CUDA_POINTER)
    int major, minor;
    char target[48]; /* As an option. */
    bool gives_ptx;
} cuda_compiler;

extern const char cuda_dialect[];

/* As load_symbols. */
bool cuda_compiler_load(cuda_compiler *c, const char *const *files, error *why);
/* `sm` is 90 for compute capability 9.0. A device that NVRTC does not know gets PTX for an earlier
 * one, which the driver translates. False if the device is older than all that it knows. */
bool cuda_compiler_aim(cuda_compiler *c, int sm);
/* All that a binary depends on, besides its source. */
void cuda_compiler_describe(const cuda_compiler *c, char *out, size_t size);
/* What cuModuleLoadData takes. On failure it has no data, and `fault` has the compiler's words. */
byte_string cuda_compile(const cuda_compiler *c, const char *source, error *fault);

#endif
