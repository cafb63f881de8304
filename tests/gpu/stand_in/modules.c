/* The driver's modules and launches. */
#include "inside.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct CUfunc_st {
    CUfunction next;
    const kernel_entry *entry;
    running_thread *now;
};

struct CUmod_st {
    void *library;
    CUfunction functions;
};

/* PTX runs on any later device, and a cubin only within its major version. */
CUresult cuModuleLoadData(CUmodule *module, const void *image) {
    REQUIRE(may_block());
    MAY_FAIL();
    const kernel_image *given = image;
    if (strcmp(given->magic, IMAGE_MAGIC) != 0) return CUDA_ERROR_INVALID_IMAGE;
    if (given->sm > stand_in.sm || (!given->is_ptx && given->sm / 10 != stand_in.sm / 10))
        return CUDA_ERROR_NO_BINARY_FOR_GPU;
    stand_in_count.ptx_loads += given->is_ptx;

    char path[] = "/tmp/cotan-stand-in-XXXXXX";
    int file = mkstemp(path);
    REQUIRE(file >= 0 && write(file, given->library, given->bytes) == (ssize_t)given->bytes);
    close(file);
    *module = new_handle(sizeof **module);
    (*module)->library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    remove(path);
    REQUIRE((*module)->library);
    return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule hmod) {
    REQUIRE(may_block());
    for (CUfunction f; (f = hmod->functions); drop_handle(f)) hmod->functions = f->next;
    dlclose(hmod->library);
    return drop_handle(hmod);
}

CUresult cuModuleGetFunction(CUfunction *hfunc, CUmodule hmod, const char *name) {
    REQUIRE(has_context());
    MAY_FAIL();
    char entry[256];
    snprintf(entry, sizeof entry, "%s_entry", name);
    /* This finds no name that C++ has mangled. */
    if (!dlsym(hmod->library, name)) return CUDA_ERROR_NOT_FOUND;
    *hfunc = new_handle(sizeof **hfunc);
    **hfunc = (struct CUfunc_st){hmod->functions, dlsym(hmod->library, entry),
                                 dlsym(hmod->library, "stand_in_now")};
    hmod->functions = *hfunc;
    return CUDA_SUCCESS;
}

typedef struct grid {
    CUfunction function;
    unsigned blocks, threads;
    uint64_t parameters[4096 / sizeof(uint64_t)];
} grid;

/* Blocks may run in any order, so they run backwards. */
static void run_grid(const void *arg) {
    const grid *g = arg;
    running_thread *now = g->function->now;
    for (now->block = g->blocks; now->block--;)
        run_block(g->function->entry, now, g->threads, g->parameters);
}

CUresult cuLaunchKernel(CUfunction f, unsigned int gridDimX, unsigned int gridDimY,
                        unsigned int gridDimZ, unsigned int blockDimX, unsigned int blockDimY,
                        unsigned int blockDimZ, unsigned int sharedMemBytes, CUstream hStream,
                        void **kernelParams, void **extra) {
    grid g = {f, gridDimX, blockDimX, {0}};
    REQUIRE(f && gridDimX && gridDimX <= INT32_MAX && gridDimY == 1 && gridDimZ == 1);
    REQUIRE(blockDimX && blockDimY == 1 && blockDimZ == 1 && !sharedMemBytes && !extra);
    size_t count = f->entry->parameters;
    REQUIRE(count * sizeof(uint64_t) <= sizeof g.parameters);
    MAY_FAIL();
    for (size_t i = 0; i < count; i++) memcpy(&g.parameters[i], kernelParams[i], sizeof(uint64_t));
    put_on_stream(hStream, run_grid, &g, sizeof g);
    return CUDA_SUCCESS;
}
