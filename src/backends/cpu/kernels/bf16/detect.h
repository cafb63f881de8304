/* Whether the bf16 products can run, on a processor that is known to have AVX-512. */
#ifndef COTAN_BACKENDS_CPU_BF16_DETECT_H
#define COTAN_BACKENDS_CPU_BF16_DETECT_H

#include <stdbool.h>

bool has_bf16_vectors(void);
/* Asks Linux for the use of AMX, which holds for the whole process from then on. */
bool obtain_bf16_tiles(void);

#endif
