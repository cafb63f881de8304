/* The kernels of ops/row_fusions.h. */
#ifndef COTAN_BACKENDS_CPU_ROWS_H
#define COTAN_BACKENDS_CPU_ROWS_H

#include "backends/cpu/cpu.h"

bool lower_pooled_take(const cpu_device *cpu, const ir_node *node, arena *a, kernel *out);
bool cpu_lower_row_update(device *d, const ir_node *node, const kernel *formula, arena *a,
                          kernel *out);

#endif
