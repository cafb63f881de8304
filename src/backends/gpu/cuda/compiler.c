#include "backends/gpu/cuda/compiler.h"

#include "base/util.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* It includes nothing, since the toolkit's headers may not be there at run time. */
const char cuda_dialect[] =
    "#define HAS_DOUBLES\n"
    "typedef long long i64;\n"
    "typedef unsigned long long u64;\n"
    "#undef INFINITY\n"
    "#undef NAN\n"
    "#define INFINITY __uint_as_float(0x7f800000u)\n"
    "#define NAN __uint_as_float(0x7fc00000u)\n"
    "#define KERNEL extern \"C\" __global__ void __launch_bounds__(GROUP_SIZE)\n"
    "#define INLINE static __device__ __forceinline__\n"
    "#define BUFFER(T, name) T *name\n"
    "#define BIND(T, name)\n"
    "#define GLOBAL\n"
    "#define SHARED __shared__ __align__(16)\n"
    "#define BARRIER() __syncthreads()\n"
    "#define GROUP ((Index)blockIdx.x)\n"
    "#define LANE ((i32)threadIdx.x)\n"
    "#define UNROLL _Pragma(\"unroll\")\n"
    "#define ZERO_UINT4 make_uint4(0, 0, 0, 0)\n"
    "#define BITS_OF(x) __float_as_uint(x)\n"
    "#define FLOAT_FROM(x) __uint_as_float(x)\n"
    "#define LEADING_ZEROS(x) __clzll((i64)(x))\n"
    "#define ATOMIC_MAX(p, x) atomicMax(p, x)\n"
    "#define ATOMIC_SWAP_IF(p, old, x) atomicCAS(p, old, x)\n";

#define OPTIONS "--std=c++17", "--fmad=false", "--prec-div=true", "--prec-sqrt=true", "--ftz=false"

/* NVRTC opens this part of itself by name, and so finds it only on the loader's path or once it is
 * loaded. If it is nowhere, compiling says so. */
static void load_builtins(const cuda_compiler *c, const char *const *files) {
    for (; *files; files++) {
        const char *slash = strrchr(*files, '/');
        char path[1024];
        snprintf(path, sizeof path, "%.*slibnvrtc-builtins.so.%d.%d",
                 slash ? (int)(slash + 1 - *files) : 0, *files, c->major, c->minor);
        if (load_symbols((const char *[]){path, NULL}, &(symbol){0}, NULL, &(error){0})) return;
    }
}

bool cuda_compiler_load(cuda_compiler *c, const char *const *files, error *why) {
#define NVRTC_SYMBOL(name) SYMBOL(cuda_compiler, name),
    static const symbol symbols[] = {NVRTC_FUNCTIONS(NVRTC_SYMBOL){0}};
    if (!load_symbols(files, symbols, c, why)) return false;
    c->nvrtcVersion(&c->major, &c->minor);
    load_builtins(c, files);
    return true;
}

bool cuda_compiler_aim(cuda_compiler *c, int sm) {
    int known[256], count = 0, nearest = 0;
    if (c->nvrtcGetNumSupportedArchs(&count) || count > (int)COUNT_OF(known) ||
        c->nvrtcGetSupportedArchs(known))
        return false;
    for (int i = 0; i < count; i++)
        if (known[i] <= sm && known[i] > nearest) nearest = known[i];
    c->gives_ptx = nearest != sm;
    snprintf(c->target, sizeof c->target, "--gpu-architecture=%s_%d",
             c->gives_ptx ? "compute" : "sm", nearest);
    return nearest;
}

void cuda_compiler_describe(const cuda_compiler *c, char *out, size_t size) {
    snprintf(out, size, "NVRTC %d.%d %s %s %s %s %s %s", c->major, c->minor, c->target, OPTIONS);
}

static void fail_with_log(const cuda_compiler *c, nvrtcProgram program, nvrtcResult result,
                          error *fault) {
    size_t size = 0;
    if (program) c->nvrtcGetProgramLogSize(program, &size);
    char *log = size ? calloc(size + 1, 1) : NULL;
    if (log) c->nvrtcGetProgramLog(program, log);
    fail(fault, result == NVRTC_ERROR_OUT_OF_MEMORY ? CT_ERROR_MEMORY : CT_ERROR_DEVICE,
         "cuda: compiling kernels has failed with %s: %s", c->nvrtcGetErrorString(result),
         log ? log : "");
    free(log);
}

/* The size of PTX includes its closing zero, which the driver needs. */
static nvrtcResult take_binary(const cuda_compiler *c, nvrtcProgram program, byte_string *out) {
    nvrtcResult result =
        (c->gives_ptx ? c->nvrtcGetPTXSize : c->nvrtcGetCUBINSize)(program, &out->size);
    if (result) return result;
    out->data = malloc(out->size);
    if (!out->data) return NVRTC_ERROR_OUT_OF_MEMORY;
    return (c->gives_ptx ? c->nvrtcGetPTX : c->nvrtcGetCUBIN)(program, out->data);
}

byte_string cuda_compile(const cuda_compiler *c, const char *source, error *fault) {
    const char *options[] = {c->target, OPTIONS, "--disable-warnings"};
    nvrtcProgram program = NULL;
    byte_string binary = {0};
    nvrtcResult result = c->nvrtcCreateProgram(&program, source, "kernels.cu", 0, NULL, NULL);
    if (!result) result = c->nvrtcCompileProgram(program, (int)COUNT_OF(options), options);
    if (!result) result = take_binary(c, program, &binary);
    if (result) {
        fail_with_log(c, program, result, fault);
        free(binary.data);
        binary = (byte_string){0};
    }
    if (program) c->nvrtcDestroyProgram(&program);
    return binary;
}
