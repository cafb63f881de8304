/* The CPU as a device. */
#ifndef COTAN_BACKENDS_CPU_CPU_H
#define COTAN_BACKENDS_CPU_CPU_H

#include "backends/cpu/kernels/kernels.h"
#include "device/device.h"

typedef struct cpu_device {
    device device;
    const cpu_level *level; /* NULL for the reference kernels alone. */
    int threads;
} cpu_device;

/* `limit` is the highest level to use, as in ct_context_options, or NULL. 0 threads means the
 * default. */
device *cpu_device_new(env *e, const char *limit, int64_t threads);

bool cpu_keeps(device *d, const ir_node *node);
int64_t cpu_packed_size(device *d, const ir_node *matmul);
bool cpu_lower(device *d, const ir_node *node, arena *a, kernel *out);

/* NULL for a type that has no tuned kernels. */
static inline const float_kernels *kernels_for(const cpu_level *level, ct_dtype dtype) {
    if (dtype == CT_F32) return level->f32;
    return dtype == CT_F64 ? level->f64 : NULL;
}

/* copy_rows.c */
void cpu_copy_rows(device *d, const row_copy *rows, size_t count);

#endif
