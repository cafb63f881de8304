/* The kernel of pad, concat and join. */
#ifndef COTAN_BACKENDS_CPU_JOIN_H
#define COTAN_BACKENDS_CPU_JOIN_H

#include "backends/cpu/cpu.h"

bool is_joining(const ir_node *node);
bool lower_joining(const cpu_device *cpu, const ir_node *node, arena *a, kernel *out);

#endif
