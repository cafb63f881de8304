/* Bringing together the positions of equal ids, on several threads. The ids are dealt out by their
 * hashes, so each distinct one belongs to a single task, which groups its own. */
#ifndef COTAN_BACKENDS_CPU_ID_GROUPS_H
#define COTAN_BACKENDS_CPU_ID_GROUPS_H

#include <stddef.h>
#include <stdint.h>

/* Group g has the positions order[starts[g]] to order[starts[g + 1] - 1], which ascend. All tasks
 * have the same `order`, and each its own part of it. */
typedef struct id_groups {
    int64_t count;
    const int64_t *ids;
    const int32_t *starts, *order;
} id_groups;

typedef struct id_array {
    const int64_t *ids;
    int64_t count; /* From 1 to MOST_ROW_TERMS. */
} id_array;

size_t grouping_scratch_bytes(int64_t count, int tasks);
/* Calls `use` in each of the tasks, side by side, with its groups. There may be none. */
void with_id_groups(id_array all, int tasks, void *scratch,
                    void (*use)(void *arg, int task, const id_groups *groups), void *arg);

#endif
