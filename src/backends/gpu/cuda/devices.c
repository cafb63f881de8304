/* Finding the driver, a device and a compiler for it, or saying which is missing. */
#include "backends/gpu/cuda/cuda.h"

#include <stdio.h>

enum { OLDEST_MAJOR = 12, NEWEST_MAJOR = 13 };

static int driver_major(const cuda *cu) { return cu->driver_version / 1000; }
static int driver_minor(const cuda *cu) { return cu->driver_version % 1000 / 10; }

/* A driver runs what any toolkit up to its own major version makes. */
const char *const *files_of_library(const cuda *cu, const char *name, toolkit_files *files) {
    static const char *const folders[] = {"", TOOLKIT_FOLDER};
    int count = 0;
    for (int folder = 0; folder < 2; folder++) {
        for (int major = NEWEST_MAJOR; major >= OLDEST_MAJOR; major--) {
            if (major > driver_major(cu)) continue;
            snprintf(files->paths[count], sizeof files->paths[count], "%slib%s.so.%d",
                     folders[folder], name, major);
            files->list[count] = files->paths[count];
            count++;
        }
    }
    files->list[count] = NULL;
    return files->list;
}

static bool load_from_driver(cuda *cu, const symbol *symbols) {
    error why = {0};
    return load_symbols((const char *[]){"libcuda.so.1", NULL}, symbols, &cu->api, &why) ||
           fail(cu->runtime.fault, CT_ERROR_DEVICE,
                "cuda: there is no driver (%s); install NVIDIA's, or give a container access to it",
                why.message);
}

/* The version comes first, since an old driver lacks some of the functions. */
static bool load_driver(cuda *cu) {
#define CUDA_SYMBOL(name) SYMBOL(cuda_api, name),
    static const symbol first[] = {CUDA_SYMBOL(cuDriverGetVersion){0}};
    static const symbol all[] = {CUDA_FUNCTIONS(CUDA_SYMBOL){0}};
    if (!load_from_driver(cu, first)) return false;
    if (cu->api.cuDriverGetVersion(&cu->driver_version) == CUDA_ERROR_STUB_LIBRARY)
        return fail(cu->runtime.fault, CT_ERROR_DEVICE,
                    "cuda: there is no driver, as libcuda.so.1 is the toolkit's stub; install "
                    "NVIDIA's, and keep the folder of stubs out of LD_LIBRARY_PATH");
    if (driver_major(cu) < OLDEST_MAJOR)
        return fail(cu->runtime.fault, CT_ERROR_DEVICE,
                    "cuda: the driver is too old: it runs CUDA %d.%d, and Cotan needs %d or later",
                    driver_major(cu), driver_minor(cu), OLDEST_MAJOR);
    return load_from_driver(cu, all);
}

static bool find_device(cuda *cu, device_choice choice) {
    int count = 0;
    CUresult started = cu->api.cuInit(0);
    if (started != CUDA_ERROR_NO_DEVICE &&
        !(cuda_check(cu, "cuInit", started) && CUDA_CALL(cu, cuDeviceGetCount, &count)))
        return false;
    if (!count)
        return fail(cu->runtime.fault, CT_ERROR_DEVICE,
                    "cuda: the driver finds no device; see nvidia-smi and CUDA_VISIBLE_DEVICES");
    int number = chosen_among(choice, count);
    if (number >= count)
        return fail(cu->runtime.fault, CT_ERROR_DEVICE,
                    "cuda: there is no device %d; the driver finds %d, numbered from 0", number,
                    count);
    return CUDA_CALL(cu, cuDeviceGet, &cu->device, number);
}

static bool ask(cuda *cu, CUdevice_attribute what, int *answer) {
    return CUDA_CALL(cu, cuDeviceGetAttribute, answer, what, cu->device);
}

static bool read_limits(cuda *cu) {
    runtime *r = &cu->runtime;
    char name[256] = "";
    if (!CUDA_CALL(cu, cuDeviceGetName, name, sizeof name, cu->device) ||
        !CUDA_CALL(cu, cuDeviceTotalMem, &r->memory_bytes, cu->device) ||
        !ask(cu, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, &r->processors))
        return false;
    snprintf(r->name, sizeof r->name, "cuda %.50s", name);
    r->largest_allocation = r->memory_bytes;
    r->most_parameters = CUDA_PARAMETER_BYTES / 8;
    r->has_doubles = true;
    return true;
}

static bool load_compiler(cuda *cu) {
    runtime *r = &cu->runtime;
    cuda_compiler *c = &cu->compiler;
    error why = {0};
    if (!cuda_compiler_load(c, files_of_library(cu, "nvrtc", &(toolkit_files){0}), &why))
        return fail(r->fault, CT_ERROR_DEVICE,
                    "cuda: there is no NVRTC for a driver of CUDA %d.%d (%s); install the toolkit "
                    "of CUDA %s, and add its libraries to LD_LIBRARY_PATH",
                    driver_major(cu), driver_minor(cu), why.message,
                    driver_major(cu) < NEWEST_MAJOR ? "12, or a newer driver for 13" : "12 or 13");
    int major, minor;
    if (!ask(cu, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, &major) ||
        !ask(cu, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, &minor))
        return false;
    if (!cuda_compiler_aim(c, 10 * major + minor))
        return fail(r->fault, CT_ERROR_DEVICE,
                    "%s: its compute capability of %d.%d is too old for NVRTC %d.%d", r->name,
                    major, minor, c->major, c->minor);
    cuda_compiler_describe(c, r->compiler, sizeof r->compiler);
    return true;
}

bool cuda_choose(cuda *cu, device_choice choice) {
    snprintf(cu->runtime.name, sizeof cu->runtime.name, "cuda");
    return load_driver(cu) && find_device(cu, choice) && read_limits(cu) && load_compiler(cu);
}
