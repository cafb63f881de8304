/* A small model around a table, for comparing cached training with uncached. */
#ifndef COTAN_TESTS_RECOMMENDER_H
#define COTAN_TESTS_RECOMMENDER_H

#include <cotan/cotan.h>

enum { BAGS = 6, BAG_IDS = 3, BATCH_IDS = BAGS * (BAG_IDS + 1) };

typedef struct recommender {
    ct_variable table, head;
    ct_function loss; /* Of (bags, items): a pooled lookup and a plain one share the table. */
} recommender;

/* Its rows start at random. From 16 MB on they are computed as they are needed. */
recommender recommender_new(ct_context *ct, ct_dtype dtype, int64_t rows, int64_t width);

/* Batch number `step`, drawn with many repeats from `distinct` ids that are spread over the table.
 */
typedef struct batch_ids {
    ct_tensor bags, items, all;
} batch_ids;
batch_ids batch_at(ct_variable of, int64_t distinct, int step);
/* All the ids that batches are drawn from. */
ct_tensor ids_in_play(ct_variable of, int64_t distinct);

#endif
