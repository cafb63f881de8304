/* A GPU as a device. */
#ifndef COTAN_BACKENDS_GPU_OPEN_H
#define COTAN_BACKENDS_GPU_OPEN_H

#include "device/device.h"

/* `name` is as in ct_context_options. It keeps `cpu`, for the nodes that it has no kernel for. */
device *gpu_open(const char *name, device *cpu);

#endif
