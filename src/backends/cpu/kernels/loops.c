#include "backends/cpu/kernels/variant.h"

const loop_entry SYMBOL(loops)[] = {{0}};
