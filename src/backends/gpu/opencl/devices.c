/* Finding an OpenCL device. GPUs are numbered first, and then all the others. */
#include "backends/gpu/opencl/opencl.h"

#include <pthread.h>
#include <stdio.h>

enum { MOST_PLATFORMS = 16, MOST_DEVICES = 64 };

bool opencl_check(opencl *cl, const char *call, cl_int status) {
    if (status == CL_SUCCESS) return true;
    if (status == CL_MEM_OBJECT_ALLOCATION_FAILURE)
        return fail(cl->runtime.fault, CT_ERROR_MEMORY, "%s: out of device memory, in %s",
                    cl->runtime.name, call);
    return fail(cl->runtime.fault, CT_ERROR_DEVICE, "%s: %s has failed with OpenCL's error %d",
                cl->runtime.name, call, status);
}

static bool load_driver(opencl *cl) {
#define OPENCL_SYMBOL(name) SYMBOL(opencl_api, name),
    static const symbol symbols[] = {OPENCL_FUNCTIONS(OPENCL_SYMBOL){0}};
    error why = {0};
    return load_symbols((const char *[]){"libOpenCL.so.1", NULL}, symbols, &cl->api, &why) ||
           fail(cl->runtime.fault, CT_ERROR_DEVICE,
                "opencl: there is no driver (%s); install your GPU's, or pocl-opencl-icd to run on "
                "the CPU",
                why.message);
}

typedef struct device_list {
    cl_platform_id platforms[MOST_PLATFORMS];
    cl_device_id devices[MOST_DEVICES];
    cl_uint platform_count;
    int count;
} device_list;

static void list_devices(const opencl *cl, cl_device_type kind, device_list *l) {
    for (cl_uint i = 0; i < l->platform_count && i < MOST_PLATFORMS; i++) {
        cl_uint found = 0, room = (cl_uint)(MOST_DEVICES - l->count);
        if (!cl->api.clGetDeviceIDs(l->platforms[i], kind, room, l->devices + l->count, &found))
            l->count += (int)(found < room ? found : room);
    }
}

static bool find_device(opencl *cl, device_choice choice) {
    device_list l = {0};
    if (cl->api.clGetPlatformIDs(MOST_PLATFORMS, l.platforms, &l.platform_count) ||
        !l.platform_count)
        return fail(cl->runtime.fault, CT_ERROR_DEVICE,
                    "opencl: there is no driver, as libOpenCL.so.1 finds no platform; install your "
                    "GPU's, or pocl-opencl-icd to run on the CPU");
    list_devices(cl, CL_DEVICE_TYPE_GPU, &l);
    int gpus = l.count;
    list_devices(cl, CL_DEVICE_TYPE_ACCELERATOR | CL_DEVICE_TYPE_CPU, &l);
    if (!l.count)
        return fail(cl->runtime.fault, CT_ERROR_DEVICE, "opencl: the driver finds no device");
    int number = chosen_among(choice, gpus ? gpus : l.count);
    if (number >= l.count)
        return fail(cl->runtime.fault, CT_ERROR_DEVICE,
                    "opencl: there is no device %d; the driver finds %d, numbered from 0", number,
                    l.count);
    cl->device = l.devices[number];
    return true;
}

static bool ask(opencl *cl, cl_device_info what, void *answer, size_t size) {
    return opencl_check(cl, "clGetDeviceInfo",
                        cl->api.clGetDeviceInfo(cl->device, what, size, answer, NULL));
}

static bool read_names(opencl *cl) {
    char name[1024], version[1024], driver[1024];
    if (!ask(cl, CL_DEVICE_NAME, name, sizeof name) ||
        !ask(cl, CL_DEVICE_VERSION, version, sizeof version) ||
        !ask(cl, CL_DRIVER_VERSION, driver, sizeof driver))
        return false;
    runtime *r = &cl->runtime;
    snprintf(r->name, sizeof r->name, "opencl %.48s", name);
    snprintf(r->compiler, sizeof r->compiler, "%.140s, %.140s, %.100s, %.100s", name, version,
             driver, cl->options);
    return true;
}

static bool read_limits(opencl *cl) {
    cl_ulong memory, largest;
    cl_uint processors;
    size_t parameter_bytes, group_size;
    cl_device_fp_config floats, doubles = 0;
    if (!ask(cl, CL_DEVICE_GLOBAL_MEM_SIZE, &memory, sizeof memory) ||
        !ask(cl, CL_DEVICE_MAX_MEM_ALLOC_SIZE, &largest, sizeof largest) ||
        !ask(cl, CL_DEVICE_MAX_COMPUTE_UNITS, &processors, sizeof processors) ||
        !ask(cl, CL_DEVICE_MAX_PARAMETER_SIZE, &parameter_bytes, sizeof parameter_bytes) ||
        !ask(cl, CL_DEVICE_MAX_WORK_GROUP_SIZE, &group_size, sizeof group_size) ||
        !ask(cl, CL_DEVICE_SINGLE_FP_CONFIG, &floats, sizeof floats))
        return false;
    cl->api.clGetDeviceInfo(cl->device, CL_DEVICE_DOUBLE_FP_CONFIG, sizeof doubles, &doubles, NULL);
    runtime *r = &cl->runtime;
    r->memory_bytes = memory;
    r->largest_allocation = largest;
    r->processors = (int)processors;
    r->most_parameters = parameter_bytes < 4096 ? (int)parameter_bytes / 8 : 512;
    r->has_doubles = doubles;
    cl->options = floats & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT
                      ? "-w -cl-fp32-correctly-rounded-divide-sqrt"
                      : "-w";
    return group_size >= GROUP_SIZE ||
           fail(r->fault, CT_ERROR_DEVICE,
                "opencl: the device runs groups of at most %zu threads, and Cotan needs %d",
                group_size, GROUP_SIZE);
}

/* Drivers set themselves up on first use, and PoCL crashes if two threads get there at once. */
bool opencl_choose(opencl *cl, device_choice choice) {
    static pthread_mutex_t first_use = PTHREAD_MUTEX_INITIALIZER;
    snprintf(cl->runtime.name, sizeof cl->runtime.name, "opencl");
    pthread_mutex_lock(&first_use);
    bool found = load_driver(cl) && find_device(cl, choice);
    pthread_mutex_unlock(&first_use);
    return found && read_limits(cl) && read_names(cl);
}
