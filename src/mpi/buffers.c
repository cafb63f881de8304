/* Buffers for messages. A step needs the same ones as the step before it, and fresh memory would
 * cost a page fault for every 4 KB. So they are kept, in lists by the power of two of their size.
 */
#include "channel.h"

#include <stdlib.h>

typedef struct buffer {
    struct buffer *next;
    int power;
    max_align_t contents[];
} buffer;

void *take_buffer(channel *c, size_t bytes) {
    int power = 6;
    while (power < BUFFER_CLASSES - 1 && ((size_t)1 << power) < bytes) power++;
    buffer *b = c->spare[power];
    if (b) {
        c->spare[power] = b->next;
        return b->contents;
    }
    b = malloc(sizeof *b + ((size_t)1 << power));
    if (!b) end_job(c->rank, "out of memory for a message of %zu bytes", bytes);
    b->power = power;
    return b->contents;
}

void give_buffer_back(channel *c, void *block) {
    buffer *b = (buffer *)((char *)block - offsetof(buffer, contents));
    b->next = c->spare[b->power];
    c->spare[b->power] = b;
}

void free_spare_buffers(channel *c) {
    for (int power = 0; power < BUFFER_CLASSES; power++) {
        while (c->spare[power]) {
            buffer *b = c->spare[power];
            c->spare[power] = b->next;
            free(b);
        }
    }
}
