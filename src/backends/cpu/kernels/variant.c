/* The table of one level and float type. */
#include "backends/cpu/kernels/variant.h"

const float_kernels SYMBOL(kernels) = {
    .loops = SYMBOL(loops),
    .mixed_loops = SYMBOL(mixed_loops),
    .compounds = SYMBOL(compounds),
    .reductions = SYMBOL(reductions),
    .sum_rows = SYMBOL(sum_rows),
    .matmul = SYMBOL(prepare_matmul),
    .pack_right = SYMBOL(prepare_pack_right),
    .packed_right_size = SYMBOL(packed_right_size),
    .conv = SYMBOL(prepare_conv),
    .pool = SYMBOL(prepare_pool),
    .attention = SYMBOL(prepare_attention),
    .adam = SYMBOL(prepare_adam),
};
