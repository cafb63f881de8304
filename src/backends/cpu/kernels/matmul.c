#include "backends/cpu/kernels/variant.h"

bool SYMBOL(prepare_matmul)(const matmul_problem *p, int threads, arena *a, kernel *out) {
    (void)p, (void)threads, (void)out;
    return fail(&a->env->error, CT_ERROR_UNSUPPORTED, "matmul: there is no tuned kernel");
}
