/* A counting sort deals the positions into piles, each small enough for its hash table to stay in
 * the first-level cache. Each task then takes a run of piles. */
#include "backends/cpu/id_groups.h"

#include "base/parallel.h"
#include "base/util.h"

#include <string.h>

enum {
    PILE_SIZE = 4096, /* On average, at most. */
    MOST_PILES_PER_TASK = 64,
    /* A table has a power of two of entries, and at least twice as many as it may get. */
    TABLE_FACTOR = 4,
    /* Besides an entry for each group, a task's lists have one before them and one after. */
    SPARE_ENTRIES = 2
};

/* But for `ends`, each has room for all the positions, and a task uses the part for its piles. */
typedef struct arrays {
    int32_t *ends; /* By task and pile: where the next position that it deals goes. */
    int64_t *dealt_ids, *distinct;
    int32_t *dealt_positions, *numbers, *starts, *order, *table;
    size_t bytes;
} arrays;

typedef struct grouping {
    id_array all;
    int tasks, piles;
    arrays in;
    void (*use)(void *arg, int task, const id_groups *groups);
    void *arg;
} grouping;

static int pile_count(int64_t count, int tasks) {
    return tasks * (int)min_i64(MOST_PILES_PER_TASK, ceil_div(count, (int64_t)tasks * PILE_SIZE));
}

static int64_t ends_pitch(int piles) { return piles + TASK_GAP / (int)sizeof(int32_t); }

static void *next_array(arrays *a, char *scratch, int64_t count, size_t size) {
    size_t offset = a->bytes;
    a->bytes += align_up((size_t)count * size, CACHE_LINE);
    return scratch ? scratch + offset : NULL;
}

static arrays arrays_in(char *scratch, int64_t count, int tasks) {
    arrays a = {0};
    int64_t entries = count + (int64_t)tasks * SPARE_ENTRIES;
    a.ends = next_array(&a, scratch, tasks * ends_pitch(pile_count(count, tasks)), sizeof *a.ends);
    a.dealt_ids = next_array(&a, scratch, count, sizeof *a.dealt_ids);
    a.distinct = next_array(&a, scratch, entries, sizeof *a.distinct);
    a.dealt_positions = next_array(&a, scratch, count, sizeof *a.dealt_positions);
    a.numbers = next_array(&a, scratch, count, sizeof *a.numbers);
    a.starts = next_array(&a, scratch, entries, sizeof *a.starts);
    a.order = next_array(&a, scratch, count, sizeof *a.order);
    a.table = next_array(&a, scratch, count * TABLE_FACTOR, sizeof *a.table);
    return a;
}

size_t grouping_scratch_bytes(int64_t count, int tasks) {
    return arrays_in(NULL, count, tasks).bytes;
}

/* The high half is the id's pile, and the low half hashes it within that. One multiplication would
 * crowd ids of certain strides together. */
static inline uint64_t scaled_hash(int64_t id, int piles) {
    const uint64_t golden = 0x9E3779B97F4A7C15;
    uint64_t mixed = (uint64_t)id * golden;
    return ((mixed ^ mixed >> 32) * golden >> 32) * (uint64_t)piles;
}

/* ---- Dealing ---- */

static int32_t *ends_of(const grouping *g, int task) {
    return g->in.ends + task * ends_pitch(g->piles);
}

static void count_piles(void *arg, int task) {
    const grouping g = *(const grouping *)arg;
    int32_t *sizes = ends_of(&g, task);
    int64_t end = part_start(g.all.count, g.tasks, task + 1);
    memset(sizes, 0, (size_t)g.piles * sizeof *sizes);
    for (int64_t i = part_start(g.all.count, g.tasks, task); i < end; i++)
        sizes[scaled_hash(g.all.ids[i], g.piles) >> 32]++;
}

static void place_piles(const grouping *g) {
    int32_t start = 0;
    for (int pile = 0; pile < g->piles; pile++) {
        for (int task = 0; task < g->tasks; task++) {
            int32_t size = ends_of(g, task)[pile];
            ends_of(g, task)[pile] = start;
            start += size;
        }
    }
}

static void deal(void *arg, int task) {
    const grouping g = *(const grouping *)arg;
    int32_t *ends = ends_of(&g, task);
    int64_t end = part_start(g.all.count, g.tasks, task + 1);
    for (int64_t i = part_start(g.all.count, g.tasks, task); i < end; i++) {
        int64_t id = g.all.ids[i];
        int32_t at = ends[scaled_hash(id, g.piles) >> 32]++;
        g.in.dealt_ids[at] = id;
        g.in.dealt_positions[at] = (int32_t)i;
    }
}

/* ---- Grouping ---- */

static int64_t pile_start(const grouping *g, int pile) {
    return pile ? ends_of(g, g->tasks - 1)[pile - 1] : 0;
}

/* One task's groups. They are numbered from 1, so that 0 can be an empty entry of the table. */
typedef struct numbering {
    int32_t count;
    int64_t *distinct;
    int32_t *sizes, *table;
} numbering;

/* No branch could be foreseen on whether an id is new. So an empty entry is made to match it. */
static void number_pile(const grouping *g, int pile, numbering *all) {
    int64_t from = pile_start(g, pile), to = pile_start(g, pile + 1);
    if (from == to) return;
    int bits = 1, piles = g->piles;
    while (INT64_C(1) << bits < 2 * (to - from)) bits++;
    numbering n = *all;
    uint32_t last_entry = (UINT32_C(1) << bits) - 1;
    memset(n.table, 0, sizeof *n.table << bits);
    memset(n.sizes + n.count + 1, 0, (size_t)(to - from) * sizeof *n.sizes);
    for (int64_t i = from; i < to; i++) {
        int64_t id = n.distinct[0] = n.distinct[n.count + 1] = g->in.dealt_ids[i];
        uint32_t entry = (uint32_t)scaled_hash(id, piles) >> (32 - bits);
        while (n.distinct[n.table[entry]] != id) entry = (entry + 1) & last_entry;
        int32_t is_new = !n.table[entry];
        n.count += is_new;
        int32_t number = g->in.numbers[i] = n.table[entry] |= -is_new & n.count;
        n.sizes[number]++;
    }
    all->count = n.count;
}

static void group_and_use(void *arg, int task) {
    const grouping *g = arg;
    int each = g->piles / g->tasks;
    int64_t from = pile_start(g, task * each), to = pile_start(g, (task + 1) * each);
    int64_t first_entry = from + (int64_t)task * SPARE_ENTRIES;
    int32_t *starts = g->in.starts + first_entry, *order = g->in.order;
    numbering n = {0, g->in.distinct + first_entry, starts, g->in.table + from * TABLE_FACTOR};
    for (int pile = task * each; pile < (task + 1) * each; pile++) number_pile(g, pile, &n);

    /* Each size becomes its group's start, and then as that fills, the next one's. */
    starts[0] = (int32_t)from;
    for (int32_t number = 1, start = starts[0]; number <= n.count; number++) {
        int32_t size = starts[number];
        starts[number] = start;
        start += size;
    }
    for (int64_t i = from; i < to; i++)
        order[starts[g->in.numbers[i]]++] = g->in.dealt_positions[i];
    g->use(g->arg, task, &(id_groups){n.count, n.distinct + 1, starts, order});
}

void with_id_groups(id_array all, int tasks, void *scratch,
                    void (*use)(void *arg, int task, const id_groups *groups), void *arg) {
    grouping g = {all, tasks, pile_count(all.count, tasks), arrays_in(scratch, all.count, tasks),
                  use, arg};
    parallel_run(tasks, count_piles, &g);
    place_piles(&g);
    parallel_run(tasks, deal, &g);
    parallel_run(tasks, group_and_use, &g);
}
