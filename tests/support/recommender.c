#include "support/recommender.h"

#include "support/support.h"

/* (table, head, bags, items) */
static ct_value loss_of(const ct_value *args, void *user) {
    (void)user;
    ct_dtype dtype = ct_dtype_of(args[1]);
    ct_tensor pooled = ct_cast(ct_lookup_bags(args[0], args[2], NULL), dtype);
    ct_tensor items = ct_cast(ct_lookup(args[0], args[3]), dtype);
    ct_tensor scores = ct_matmul(ct_tanh(ct_mul(pooled, items)), args[1]);
    return ct_mean(ct_square(ct_sub(scores, ct_scalar_like(scores, 1))), CT_ALL_AXES, false);
}

recommender recommender_new(ct_context *ct, ct_dtype dtype, int64_t rows, int64_t width) {
    ct_function normal = ct_init_normal(ct, 0.5);
    ct_value bound[] = {
        ct_parameter_init("table", ct_key(ct, 1), dtype, CT_DIMS(rows, width), normal),
        ct_parameter_init("head", ct_key(ct, 2), dtype == CT_F64 ? CT_F64 : CT_F32,
                          CT_DIMS(width, 1), normal)};
    return (recommender){bound[0], bound[1],
                         ct_bind(ct_function_new(ct, 4, loss_of, NULL, NULL), bound, 2)};
}

static int64_t spacing(ct_variable of, int64_t distinct) {
    int64_t apart = ct_dim(of, 0) / distinct;
    return apart > 1 ? (apart - 1) | 1 : 1;
}

batch_ids batch_at(ct_variable of, int64_t distinct, int step) {
    ct_context *ct = of.context;
    uint64_t seed = (uint64_t)step + 1;
    int64_t ids[BATCH_IDS];
    for (int i = 0; i < BATCH_IDS; i++) {
        int limit = random_below(&seed, 3) ? (int)distinct : 3;
        ids[i] = random_below(&seed, limit) * spacing(of, distinct);
    }
    return (batch_ids){ct_tensor_new(ct, CT_I64, CT_DIMS(BAGS, BAG_IDS), ids + BAGS),
                       ct_cast(ct_tensor_new(ct, CT_I64, CT_DIMS(BAGS), ids),
                               ct_dim(of, 0) > INT32_MAX ? CT_I64 : CT_I32),
                       ct_tensor_new(ct, CT_I64, CT_DIMS(BATCH_IDS), ids)};
}

ct_tensor ids_in_play(ct_variable of, int64_t distinct) {
    ct_tensor counting = ct_iota(of.context, CT_DIMS(distinct));
    return ct_mul(counting, ct_scalar_like(counting, (double)spacing(of, distinct)));
}
