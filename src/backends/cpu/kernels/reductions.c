#include "backends/cpu/kernels/variant.h"

const reduce_entry SYMBOL(reductions)[] = {{0}};
