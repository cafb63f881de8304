/* What stands for a runtime whose headers this build did not have. */
#include "backends/gpu/runtime.h"

#ifndef COTAN_HAS_CUDA
runtime *cuda_open(env *e, error *fault, device_choice choice) {
    (void)e, (void)choice;
    fail(fault, CT_ERROR_DEVICE,
         "cuda: this Cotan was built without CUDA; install the CUDA toolkit, and build it again");
    return NULL;
}
#endif

#ifndef COTAN_HAS_OPENCL
runtime *opencl_open(env *e, error *fault, device_choice choice) {
    (void)e, (void)choice;
    fail(fault, CT_ERROR_DEVICE,
         "opencl: this Cotan was built without OpenCL; install its headers (opencl-c-headers), and "
         "build it again");
    return NULL;
}
#endif
