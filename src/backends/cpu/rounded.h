/* Products of f32 operands that are rounded to bf16. */
#ifndef COTAN_BACKENDS_CPU_ROUNDED_H
#define COTAN_BACKENDS_CPU_ROUNDED_H

#include "backends/cpu/cpu.h"

/* The level's own kernel if it has one, and else its f32 kernel on rounded copies. */
bool lower_rounded(const cpu_device *cpu, const matmul_problem *problem, arena *a, kernel *out);

#endif
