/* Inside the OpenCL runtime. It needs version 1.2. */
#ifndef COTAN_BACKENDS_GPU_OPENCL_OPENCL_H
#define COTAN_BACKENDS_GPU_OPENCL_OPENCL_H

#include "backends/gpu/runtime.h"

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

/* clang-format off */
#define OPENCL_FUNCTIONS(X) \
    X(clGetPlatformIDs) X(clGetDeviceIDs) X(clGetDeviceInfo) X(clCreateContext) \
    X(clReleaseContext) X(clCreateCommandQueue) X(clReleaseCommandQueue) X(clCreateBuffer) \
    X(clReleaseMemObject) X(clEnqueueMapBuffer) X(clEnqueueUnmapMemObject) X(clEnqueueWriteBuffer) \
    X(clEnqueueReadBuffer) X(clFinish) X(clFlush) X(clCreateProgramWithSource) \
    X(clCreateProgramWithBinary) X(clBuildProgram) X(clGetProgramInfo) X(clGetProgramBuildInfo) \
    X(clReleaseProgram) X(clCreateKernel) X(clReleaseKernel) X(clSetKernelArg) \
    X(clEnqueueNDRangeKernel) X(clCreateSubBuffer)
/* clang-format on */

#define OPENCL_POINTER(name) POINTER_TO(name);
typedef struct opencl_api {
    OPENCL_FUNCTIONS(OPENCL_POINTER)
} opencl_api;

typedef struct opencl {
    runtime runtime;
    env *env;
    opencl_api api;
    cl_device_id device;
    cl_context context;
    cl_command_queue queue;
    cl_mem pinned;
    const char *options; /* For the compiler. */
    struct clblast *blast;
} opencl;

/* devices.c */

/* Records a fault that names the call, unless the status is CL_SUCCESS. */
bool opencl_check(opencl *cl, const char *call, cl_int status);
/* Loads the driver, chooses the device, and fills in what the runtime says of it. */
bool opencl_choose(opencl *cl, device_choice choice);

/* clblast.c, if COTAN_HAS_CLBLAST */
bool clblast_product(runtime *r, struct lowering *l, struct product *offer);
void clblast_close(opencl *cl);

#endif
