/* The driver's devices and contexts, and the stand-in's books. */
#include "inside.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

stand_in_machine stand_in = STAND_IN_DEFAULTS;
stand_in_counts stand_in_count;

static struct CUctx_st { _Atomic int holders; } primary;

static _Atomic bool is_started;
static _Thread_local int pushed;

_Noreturn void break_rule(const char *function, const char *rule) {
    fprintf(stderr, "the stand-in for CUDA: %s requires %s\n", function, rule);
    abort();
}

__attribute__((destructor)) static void exiting(void) {
    REQUIRE(!stand_in_count.live && !primary.holders && !pushed);
}

bool has_context(void) { return pushed && primary.holders; }

void *new_handle(size_t bytes) {
    void *handle = calloc(1, bytes);
    REQUIRE(handle);
    stand_in_count.live++;
    return handle;
}

int drop_handle(void *handle) {
    REQUIRE(handle);
    stand_in_count.live--;
    free(handle);
    return 0;
}

float rounded_to_tf32(float x) {
    uint32_t bits;
    memcpy(&bits, &x, sizeof bits);
    bits = (bits + 0x1000) & ~(uint32_t)0x1fff;
    memcpy(&x, &bits, sizeof bits);
    return x;
}

CUresult cuGetErrorName(CUresult error, const char **pStr) {
    *pStr = error == CUDA_ERROR_ILLEGAL_ADDRESS ? "CUDA_ERROR_ILLEGAL_ADDRESS" : NULL;
    return *pStr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorString(CUresult error, const char **pStr) {
    *pStr = error == CUDA_ERROR_ILLEGAL_ADDRESS ? "a stray access" : NULL;
    return *pStr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

/* The real NVRTC, which checks the tests' kernels, asks a driver for its cache through this. */
CUresult cuGetExportTable(const void **ppExportTable, const CUuuid *pExportTableId) {
    (void)pExportTableId;
    *ppExportTable = NULL;
    return CUDA_ERROR_NOT_SUPPORTED;
}

CUresult cuDriverGetVersion(int *driverVersion) {
    MAY_FAIL();
    *driverVersion = stand_in.driver_version;
    return CUDA_SUCCESS;
}

CUresult cuInit(unsigned int Flags) {
    REQUIRE(!Flags);
    MAY_FAIL();
    is_started = stand_in.devices;
    return is_started ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult cuDeviceGetCount(int *count) {
    REQUIRE(is_started);
    MAY_FAIL();
    *count = stand_in.devices;
    return CUDA_SUCCESS;
}

/* A device is not its number. */
enum { FIRST_DEVICE = 100 };

static bool is_device(CUdevice dev) {
    return is_started && dev >= FIRST_DEVICE && dev < FIRST_DEVICE + stand_in.devices;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
    MAY_FAIL();
    *device = FIRST_DEVICE + ordinal;
    REQUIRE(is_device(*device));
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int len, CUdevice dev) {
    REQUIRE(is_device(dev));
    MAY_FAIL();
    snprintf(name, (size_t)len, "stand-in %d", dev - FIRST_DEVICE);
    return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem(size_t *bytes, CUdevice dev) {
    REQUIRE(is_device(dev));
    MAY_FAIL();
    *bytes = stand_in.memory_bytes;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *pi, CUdevice_attribute attrib, CUdevice dev) {
    REQUIRE(is_device(dev));
    MAY_FAIL();
    switch (attrib) {
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: *pi = 2; break;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: *pi = stand_in.sm / 10; break;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: *pi = stand_in.sm % 10; break;
    default: return CUDA_ERROR_INVALID_VALUE;
    }
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *pctx, CUdevice dev) {
    REQUIRE(is_device(dev));
    MAY_FAIL();
    primary.holders++;
    *pctx = &primary;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice dev) {
    REQUIRE(dev >= FIRST_DEVICE && primary.holders > 0 && !pushed);
    primary.holders--;
    return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext ctx) {
    REQUIRE(ctx == &primary && primary.holders);
    MAY_FAIL();
    pushed++;
    return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *pctx) {
    REQUIRE(pushed);
    pushed--;
    if (pctx) *pctx = &primary;
    return CUDA_SUCCESS;
}
