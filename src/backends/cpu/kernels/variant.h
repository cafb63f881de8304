/* What the templates of one level and float type export to its table. */
#ifndef COTAN_BACKENDS_CPU_VARIANT_H
#define COTAN_BACKENDS_CPU_VARIANT_H

#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/kernels/simd.h"

extern const loop_entry SYMBOL(loops)[], SYMBOL(mixed_loops)[];
extern const compound_entry SYMBOL(compounds)[];
extern const reduce_entry SYMBOL(reductions)[];
row_summer SYMBOL(sum_rows);

bool SYMBOL(prepare_matmul)(const matmul_problem *p, int threads, arena *a, kernel *out);
bool SYMBOL(prepare_pack_right)(const matmul_problem *p, int threads, arena *a, kernel *out);
int64_t SYMBOL(packed_right_size)(const matmul_problem *p);
bool SYMBOL(prepare_conv)(const conv_problem *p, int threads, arena *a, kernel *out);
/* For a convolution whose groups have one channel on both sides. */
bool SYMBOL(prepare_depthwise)(const conv_problem *problem, int threads, arena *a, kernel *out);
bool SYMBOL(prepare_pool)(const pool_problem *p, int threads, arena *a, kernel *out);
bool SYMBOL(prepare_attention)(const attention_problem *p, int threads, arena *a, kernel *out);
bool SYMBOL(prepare_adam)(const adam_problem *problem, int threads, arena *a, kernel *out);

#endif
