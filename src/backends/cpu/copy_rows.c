/* Copies of scattered rows, which wait for memory and for little else. */
#include "backends/cpu/rows.h"

#include <string.h>

enum { ROWS_AHEAD = 12 };
/* The processor sees by itself where a longer row goes. */
enum { LONGEST_PREFETCH = 8 * CACHE_LINE };

static void prefetch_both(const row_copy *row) {
    size_t bytes = row->bytes < LONGEST_PREFETCH ? row->bytes : LONGEST_PREFETCH;
    prefetch_row(row->to, bytes);
    if (row->from) prefetch_row(row->from, bytes);
}

/* With a constant size, it is a few moves of vectors. */
static inline void swap_bytes(char *a, char *b, size_t bytes) {
    char held[CACHE_LINE];
    memcpy(held, a, bytes);
    memcpy(a, b, bytes);
    memcpy(b, held, bytes);
}

static void swap_row(char *a, char *b, size_t bytes) {
    size_t at = 0;
    for (; at + CACHE_LINE <= bytes; at += CACHE_LINE) swap_bytes(a + at, b + at, CACHE_LINE);
    if (at < bytes) swap_bytes(a + at, b + at, bytes - at);
}

void cpu_copy_rows(device *d, const row_copy *rows, size_t count) {
    (void)d;
    for (size_t i = 0; i < count && i < ROWS_AHEAD; i++) prefetch_both(&rows[i]);
    for (const row_copy *row = rows; row < rows + count; row++) {
        if (rows + count - row > ROWS_AHEAD) prefetch_both(row + ROWS_AHEAD);
        if (row->swaps)
            swap_row(row->to, (char *)row->from, row->bytes);
        else if (row->from)
            memcpy(row->to, row->from, row->bytes);
        else
            memset(row->to, 0, row->bytes);
    }
}
