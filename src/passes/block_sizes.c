/* Where blocks pay, and how long they should be. There are two cases.
 *
 * Small layers run in short blocks, a thread to a block. That keeps the values between them in the
 * cache, and takes one fork and one join for them all. The price is that each thread reads all the
 * weights and keeps its own totals.
 *
 * A value far larger than the weights that make it, such as a language model's logits, is made and
 * used up in long chunks, each on all threads. That saves memory, and no time. */
#include "passes/rows.h"

enum {
    /* Rows over which a weight's trip from memory is not worth counting: to a thread's own cache
     * for a block, and through all of them for a chunk. */
    GOOD_BLOCK = 96,
    GOOD_CHUNK = 1024,
    CHUNK_ROWS_FOR_A_WORKER = 64,
    /* A value is worth chunks if it would fill this many workers' caches. */
    HUGE_IN_CACHES = 128,
    /* What a part must pass between its products to repay its start. */
    LEAST_PART_BYTES = 128 << 10,
    /* The weights move about this often, and once more for each part. */
    WEIGHT_TRIPS = 6,
    /* Multiply-adds that take about as long as a fork and a join. */
    SMALL_PRODUCT = 1 << 18,
    /* A part adds up its blocks one by one, so a long sum takes several parts. */
    LONGEST_PART = 64
};

/* In bytes, for the whole batch. They are doubles since sums of sizes may overflow. */
typedef struct demand {
    int products;
    double weights, largest_weight;
    double passed; /* The products' results. */
    double widest; /* Of the values that never leave the group. */
    double largest_multiply_adds;
} demand;

static double larger(double a, double b) { return a > b ? a : b; }
static double bytes_of(const ir_value *value) { return (double)type_bytes(&value->type); }

static bool add_product(demand *d, const ir_node *node, row_use use, map *weights) {
    ir_value *weight = use.role == ROWS_KEPT ? node->inputs[1] : node->outputs[0];
    double rows = (double)node->inputs[0]->type.shape.dims[0];
    d->products++;
    d->largest_weight = larger(d->largest_weight, bytes_of(weight));
    d->largest_multiply_adds =
        larger(d->largest_multiply_adds, rows * (double)type_count(&weight->type));
    if (use.role != ROWS_KEPT) return true;
    d->passed += bytes_of(node->outputs[0]);
    if (!map_get(weights, weight)) d->weights += bytes_of(weight);
    return map_add(weights, weight);
}

static bool measure(const row_survey *s, const row_group *g, demand *d) {
    map weights = {.arena = s->arena};
    for (int i = 0; i < g->members.count; i++) {
        const ir_node *node = g->members.items[i];
        row_use use = use_of(s, node);
        if (node->op != &op_matmul) continue;
        if (use.role == ROWS_KEPT && !s->uses[node->outputs[0]->id])
            d->widest = larger(d->widest, bytes_of(node->outputs[0]));
        if (!add_product(d, node, use, &weights)) return false;
    }
    return true;
}

/* Blocks of about `wanted` rows that the tasks share evenly. Somewhat longer ones will do if they
 * leave no rows over, which would need a program of their own. */
static int64_t even_block(int64_t rows, int64_t wanted, int64_t tasks) {
    int64_t each = ceil_div(rows, wanted * tasks);
    for (int64_t fewer = each; 3 * fewer >= 2 * each && each - fewer < LONGEST_PART; fewer--)
        if (rows % (fewer * tasks) == 0) return rows / (fewer * tasks);
    return ceil_div(rows, each * tasks);
}

static bool split_in_blocks(blocks_attrs *a, const demand *need, const device *d) {
    double cache = (double)d->worker_cache_bytes, affordable = need->passed / LEAST_PART_BYTES;
    int64_t tasks = min_i64(d->workers, a->rows / SHORTEST_BLOCK);
    if (affordable < (double)tasks) tasks = (int64_t)affordable;
    bool idles_threads = tasks < d->workers &&
                         (tasks < 2 || need->largest_multiply_adds > (double)tasks * SMALL_PRODUCT);
    if (need->products < 2 || idles_threads || need->largest_weight > cache / 2 ||
        need->passed < need->weights * (double)(WEIGHT_TRIPS + tasks))
        return false;

    int64_t fitting = (int64_t)(cache * (double)a->rows / need->passed);
    a->block_rows = even_block(a->rows, max_i64(fitting, GOOD_BLOCK), tasks);
    int64_t rounds = min_i64(ceil_div(block_count(a), tasks * LONGEST_PART), LONGEST_PART);
    a->parts = min_i64(tasks * rounds, block_count(a));
    return true;
}

static bool split_in_chunks(blocks_attrs *a, const demand *need, const device *d) {
    int64_t wanted = max_i64(GOOD_CHUNK, (int64_t)d->workers * CHUNK_ROWS_FOR_A_WORKER);
    a->block_rows = ceil_div(a->rows, max_i64(a->rows / wanted, 1));
    a->parts = 1;
    return need->widest >= (double)d->worker_cache_bytes * HUGE_IN_CACHES &&
           need->widest >= need->largest_weight;
}

bool choose_split(const row_survey *s, row_group *g, const device *d) {
    demand need = {0};
    if (!measure(s, g, &need)) return false;
    blocks_attrs a = {.rows = s->rows};
    if ((split_in_blocks(&a, &need, d) || split_in_chunks(&a, &need, d)) && block_count(&a) > 1)
        g->split = a;
    return true;
}
