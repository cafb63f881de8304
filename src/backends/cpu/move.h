/* Copies between matrices with any strides. */
#ifndef COTAN_BACKENDS_CPU_MOVE_H
#define COTAN_BACKENDS_CPU_MOVE_H

#include <stddef.h>
#include <stdint.h>

/* In elements, from one row or column to the next. */
typedef struct block_steps {
    int64_t row, column;
} block_steps;

typedef struct block {
    void *data;
    block_steps steps;
} block;

typedef struct block_size {
    int64_t rows, columns;
    size_t element; /* 1, 2, 4 or 8 bytes. */
} block_size;

/* The two must not overlap. A step of 0 in `from` repeats an element. */
void move_block(block to, block from, block_size size);

/* How many threads are worth starting to write this many bytes. */
int moving_tasks(size_t bytes, int threads);

#endif
