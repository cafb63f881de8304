/* Whether the kernels that have run on any GPU device would compile for CUDA. */
#ifndef COTAN_TESTS_GPU_SUPPORT_NVRTC_CHECK_H
#define COTAN_TESTS_GPU_SUPPORT_NVRTC_CHECK_H

#include <cotan/cotan.h>

/* Has the toolkit's NVRTC compile every kernel that the context has produced, for sm_80 and sm_90.
 * It prints what fails. Where there is no toolkit, it says so and returns true. */
bool kernels_compile_for_cuda(ct_context *context);

#endif
