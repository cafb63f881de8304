/* The kernels of row-sparse steps. */
#ifndef COTAN_BACKENDS_CPU_ROWS_H
#define COTAN_BACKENDS_CPU_ROWS_H

#include "backends/cpu/cpu.h"
#include "base/util.h"

static inline void prefetch_row(const char *row, size_t bytes) {
    for (size_t done = 0; done < bytes; done += CACHE_LINE) __builtin_prefetch(row + done, 1, 2);
    if (bytes % CACHE_LINE) __builtin_prefetch(row + bytes - 1, 1, 2);
}

bool lower_pooled_take(const cpu_device *cpu, const ir_node *node, arena *a, kernel *out);
bool lower_last_positions(const cpu_device *cpu, const ir_node *node, arena *a, kernel *out);
bool cpu_lower_row_update(device *d, const ir_node *node, const kernel *formula, arena *a,
                          kernel *out);

/* terms.c. Sums read their terms' origins and weights in turn, since fetching each from its own
 * place would wait behind the rows that are on their way. */

/* Places `from` to `to` - 1 of a list of all the positions. */
typedef struct ordering {
    const int32_t *positions;
    int64_t from, to;
} ordering;

size_t ordered_terms_bytes(int64_t count, row_weighting weighting, ct_dtype dtype);
/* Terms that have those places as their positions. Tasks with other places may share the scratch.
 */
row_terms order_terms(row_terms all, ct_dtype dtype, ordering o, void *scratch);

#endif
