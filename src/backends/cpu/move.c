#include "backends/cpu/move.h"

#include "base/util.h"

#include <string.h>

/* A row shorter than this costs more to start than to copy. */
enum { SHORT_ROW = 8 };

static inline void move_row(char *to, int64_t to_step, const char *from, int64_t from_step,
                            int64_t count, int64_t size) {
    if (to_step == 1 && from_step == 1) {
        memcpy(to, from, (size_t)(count * size));
    } else if (to_step == 1 && from_step == 0) {
        char value[sizeof(int64_t)];
        memcpy(value, from, (size_t)size);
        for (int64_t i = 0; i < count; i++) memcpy(to + i * size, value, (size_t)size);
    } else {
#pragma GCC unroll 4
        for (int64_t i = 0; i < count; i++)
            memcpy(to + i * to_step * size, from + i * from_step * size, (size_t)size);
    }
}

/* The size is a constant in each call, so the copy of an element is one instruction. */
static inline __attribute__((always_inline)) void move_rows(block to, block from, int64_t rows,
                                                            int64_t columns, int64_t size) {
    for (int64_t i = 0; i < rows; i++)
        move_row((char *)to.data + i * to.steps.row * size, to.steps.column,
                 (char *)from.data + i * from.steps.row * size, from.steps.column, columns, size);
}

static block transposed(block b) { return (block){b.data, {b.steps.column, b.steps.row}}; }

void move_block(block to, block from, block_size size) {
    if (size.columns < SHORT_ROW && size.rows > size.columns)
        move_block(transposed(to), transposed(from),
                   (block_size){size.columns, size.rows, size.element});
    else if (size.element == sizeof(int32_t))
        move_rows(to, from, size.rows, size.columns, sizeof(int32_t));
    else if (size.element == sizeof(int64_t))
        move_rows(to, from, size.rows, size.columns, sizeof(int64_t));
    else if (size.element == sizeof(int16_t))
        move_rows(to, from, size.rows, size.columns, sizeof(int16_t));
    else
        move_rows(to, from, size.rows, size.columns, 1);
}

int moving_tasks(size_t bytes, int threads) {
    enum { BYTES_PER_TASK = 128 << 10 };
    return (int)max_i64(1, min_i64(threads, (int64_t)(bytes / BYTES_PER_TASK)));
}
