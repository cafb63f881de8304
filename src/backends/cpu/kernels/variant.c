/* The table of one level and float type. */
#include "backends/cpu/kernels/variant.h"

const float_kernels SYMBOL(kernels) = {
    .loops = SYMBOL(loops),
    .mixed_loops = SYMBOL(mixed_loops),
    .compounds = SYMBOL(compounds),
    .reductions = SYMBOL(reductions),
    .matmul = SYMBOL(prepare_matmul),
    .conv = SYMBOL(prepare_conv),
    .pool = SYMBOL(prepare_pool),
    .adam = SYMBOL(prepare_adam),
};
