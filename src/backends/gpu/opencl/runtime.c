/* OpenCL as a runtime. A buffer is a memory object and an offset, since 1.2 has no pointers that
 * the host could add to. */
#include "backends/gpu/opencl/opencl.h"

#include <stdlib.h>

static const char dialect[] =
    "#pragma OPENCL FP_CONTRACT OFF\n"
    "#ifdef cl_khr_fp64\n"
    "#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n"
    "#define HAS_DOUBLES\n"
    "#endif\n"
    "typedef long i64;\n"
    "typedef ulong u64;\n"
    "#define KERNEL __kernel __attribute__((reqd_work_group_size(GROUP_SIZE, 1, 1))) void\n"
    "#define INLINE static inline\n"
    "#define BUFFER(T, name) __global char *name##_memory, i64 name##_offset\n"
    "#define BIND(T, name) __global T *name = (__global T *)(name##_memory + name##_offset);\n"
    "#define GLOBAL __global\n"
    "#define SHARED __local\n"
    "#define BARRIER() barrier(CLK_LOCAL_MEM_FENCE)\n"
    "#define GROUP ((Index)get_group_id(0))\n"
    "#define LANE ((i32)get_local_id(0))\n"
    "#define UNROLL _Pragma(\"unroll\")\n"
    "#define ZERO_UINT4 ((uint4)(0))\n"
    "#define BITS_OF(x) as_uint(x)\n"
    "#define FLOAT_FROM(x) as_float(x)\n"
    "#define LEADING_ZEROS(x) clz(x)\n"
    "#define ATOMIC_MAX(p, x) atomic_max(p, x)\n"
    "#define ATOMIC_SWAP_IF(p, old, x) atomic_cmpxchg(p, old, x)\n";

#define CALL(cl, name, ...) opencl_check(cl, #name, (cl)->api.name(__VA_ARGS__))

/* ---- Memory ---- */

static void *allocate(runtime *r, size_t bytes) {
    opencl *cl = (opencl *)r;
    cl_int status;
    cl_mem memory = cl->api.clCreateBuffer(cl->context, CL_MEM_READ_WRITE, bytes, NULL, &status);
    bool is_short = status == CL_MEM_OBJECT_ALLOCATION_FAILURE || status == CL_OUT_OF_RESOURCES ||
                    status == CL_OUT_OF_HOST_MEMORY || status == CL_INVALID_BUFFER_SIZE;
    return !is_short && opencl_check(cl, "clCreateBuffer", status) ? memory : NULL;
}

static void deallocate(runtime *r, void *memory) { ((opencl *)r)->api.clReleaseMemObject(memory); }

/* Drivers copy straight from a buffer of their own that is mapped. */
static void *pin(runtime *r, size_t bytes) {
    opencl *cl = (opencl *)r;
    cl_int status;
    cl->pinned = cl->api.clCreateBuffer(cl->context, CL_MEM_ALLOC_HOST_PTR, bytes, NULL, &status);
    if (!opencl_check(cl, "clCreateBuffer", status)) return NULL;
    void *mapped = cl->api.clEnqueueMapBuffer(cl->queue, cl->pinned, CL_TRUE, CL_MAP_WRITE, 0,
                                              bytes, 0, NULL, NULL, &status);
    return opencl_check(cl, "clEnqueueMapBuffer", status) ? mapped : NULL;
}

static void unpin(runtime *r, void *pinned) {
    opencl *cl = (opencl *)r;
    cl->api.clEnqueueUnmapMemObject(cl->queue, cl->pinned, pinned, 0, NULL, NULL);
}

static bool upload(runtime *r, gpu_address to, const void *from, size_t bytes) {
    opencl *cl = (opencl *)r;
    return CALL(cl, clEnqueueWriteBuffer, cl->queue, to.memory, CL_FALSE, to.offset, bytes, from, 0,
                NULL, NULL);
}

static bool download(runtime *r, void *to, gpu_address from, size_t bytes) {
    opencl *cl = (opencl *)r;
    return CALL(cl, clEnqueueReadBuffer, cl->queue, from.memory, CL_TRUE, from.offset, bytes, to, 0,
                NULL, NULL);
}

static bool wait_for_queue(runtime *r) {
    opencl *cl = (opencl *)r;
    return CALL(cl, clFinish, cl->queue);
}

/* ---- Programs ---- */

static void unload(runtime *r, void *program) { ((opencl *)r)->api.clReleaseProgram(program); }

static void fail_with_log(opencl *cl, cl_program program, cl_int status) {
    size_t size = 0;
    cl->api.clGetProgramBuildInfo(program, cl->device, CL_PROGRAM_BUILD_LOG, 0, NULL, &size);
    char *log = calloc(size + 1, 1);
    if (log)
        cl->api.clGetProgramBuildInfo(program, cl->device, CL_PROGRAM_BUILD_LOG, size, log, NULL);
    fail(cl->runtime.fault, CT_ERROR_DEVICE, "%s: compiling kernels has failed with error %d: %s",
         cl->runtime.name, status, log ? log : "");
    free(log);
}

static byte_string binary_of(opencl *cl, cl_program program) {
    size_t size = 0;
    cl->api.clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, NULL);
    void *data = size ? malloc(size) : NULL;
    if (data && !cl->api.clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof data, &data, NULL))
        return (byte_string){data, size};
    free(data);
    return (byte_string){0};
}

static void *compile(runtime *r, const char *source, byte_string *binary) {
    opencl *cl = (opencl *)r;
    cl_int status;
    cl_program program = cl->api.clCreateProgramWithSource(cl->context, 1, &source, NULL, &status);
    if (!opencl_check(cl, "clCreateProgramWithSource", status)) return NULL;
    status = cl->api.clBuildProgram(program, 1, &cl->device, cl->options, NULL, NULL);
    if (status == CL_SUCCESS) {
        if (binary) *binary = binary_of(cl, program);
        return program;
    }
    fail_with_log(cl, program, status);
    unload(r, program);
    return NULL;
}

static void *load(runtime *r, byte_string binary) {
    opencl *cl = (opencl *)r;
    const unsigned char *data = binary.data;
    cl_int status;
    cl_program program = cl->api.clCreateProgramWithBinary(cl->context, 1, &cl->device,
                                                           &binary.size, &data, NULL, &status);
    if (status != CL_SUCCESS) return NULL;
    if (!cl->api.clBuildProgram(program, 1, &cl->device, cl->options, NULL, NULL)) return program;
    unload(r, program);
    return NULL;
}

static void *find_function(runtime *r, void *program, const char *name) {
    opencl *cl = (opencl *)r;
    cl_int status;
    cl_kernel found = cl->api.clCreateKernel(program, name, &status);
    return opencl_check(cl, "clCreateKernel", status) ? found : NULL;
}

static void drop_function(runtime *r, void *function) {
    ((opencl *)r)->api.clReleaseKernel(function);
}

static bool launch_kernel(runtime *r, const gpu_launch *l) {
    opencl *cl = (opencl *)r;
    cl_uint at = 0;
    for (const gpu_address *b = l->buffers; b < l->buffers + l->buffer_count; b++, at += 2)
        if (!CALL(cl, clSetKernelArg, l->function, at, sizeof(cl_mem), (const void *)&b->memory) ||
            !CALL(cl, clSetKernelArg, l->function, at + 1, sizeof(cl_long),
                  &(cl_long){(cl_long)b->offset}))
            return false;
    for (int i = 0; i < l->number_count; i++)
        if (!CALL(cl, clSetKernelArg, l->function, at++, sizeof(cl_long), &l->numbers[i]))
            return false;
    const size_t group = GROUP_SIZE, threads = (size_t)l->groups * group;
    return CALL(cl, clEnqueueNDRangeKernel, cl->queue, l->function, 1, NULL, &threads, &group, 0,
                NULL, NULL);
}

/* ---- Opening and closing ---- */

/* A driver may hold work back until it is told. */
static void flush(runtime *r) {
    opencl *cl = (opencl *)r;
    cl->api.clFlush(cl->queue);
}

static void close_runtime(runtime *r) {
    opencl *cl = (opencl *)r;
    if (cl->queue) cl->api.clFinish(cl->queue);
#ifdef COTAN_HAS_CLBLAST
    clblast_close(cl);
#endif
    if (cl->pinned) cl->api.clReleaseMemObject(cl->pinned);
    if (cl->queue) cl->api.clReleaseCommandQueue(cl->queue);
    if (cl->context) cl->api.clReleaseContext(cl->context);
    mem_free(cl->env, cl);
}

static bool make_queue(opencl *cl) {
    cl_int status;
    cl->context = cl->api.clCreateContext(NULL, 1, &cl->device, NULL, NULL, &status);
    if (!opencl_check(cl, "clCreateContext", status)) return false;
    cl->queue = cl->api.clCreateCommandQueue(cl->context, cl->device, 0, &status);
    return opencl_check(cl, "clCreateCommandQueue", status);
}

runtime *opencl_open(env *e, error *fault, device_choice choice) {
    opencl *cl = mem_zalloc(e, 1, sizeof *cl);
    if (!cl) return NULL;
    cl->env = e;
    cl->runtime = (runtime){
        .fault = fault,
        .dialect = dialect,
        .close = close_runtime,
        .leave = flush,
        .allocate = allocate,
        .deallocate = deallocate,
        .pin = pin,
        .unpin = unpin,
        .upload = upload,
        .download = download,
        .wait = wait_for_queue,
        .compile = compile,
        .load = load,
        .unload = unload,
        .function = find_function,
        .drop_function = drop_function,
        .launch = launch_kernel,
#ifdef COTAN_HAS_CLBLAST
        .product = clblast_product,
#endif
    };
    if (opencl_choose(cl, choice) && make_queue(cl)) return &cl->runtime;
    close_runtime(&cl->runtime);
    return NULL;
}
