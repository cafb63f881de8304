/* An operator's plain kernel as a kernel of the CPU. */
#ifndef COTAN_BACKENDS_CPU_PLAIN_H
#define COTAN_BACKENDS_CPU_PLAIN_H

#include "backends/cpu/cpu.h"

bool lower_plain(const cpu_device *cpu, const ir_node *node, arena *a, kernel *out);

#endif
