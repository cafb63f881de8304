#include "page.h"

typedef struct rows {
    ct_tensor ids;
    ct_value args[2];
} rows;

static rows rows_from(int64_t first) {
    ct_tensor ids = ct_reshape(integers(CT_DIMS(first, first + 50000000)), CT_DIMS(1, 2));
    return (rows){ids, {ids, ct_full(ct, CT_F32, CT_DIMS(1, 32), 1)}};
}

static ct_value distance(const ct_value *in, void *layer) {
    return ct_squared_error(ct_call1(*(ct_function *)layer, in[0]), in[1], NULL);
}

static void run_page(void) {
    ct_function layer, loss = ct_function_new(ct, 2, distance, &layer, NULL);
#include "tables-larger-than-memory.inc"
    layer = embed;
    ct_variable table = ct_at(ct_bound(embed), 0);
    rows present = rows_from(0), next = rows_from(1);
    CHECK(lowers_loss(step, present.args));
#include "prefetching-and-counts.inc"
    ct_call(step, next.args, 2);
    ct_cache_info info = CT_CACHE_INFO_DEFAULTS;
    CHECK(ct_cache_info_of(table, &info) && info.prefetched == 2);
}
