#include "page.h"

typedef struct net {
    ct_function hidden, out;
} net;

#include "train-from-c.functions.inc"

static void train(void) {
    classifying t = small_task();
    net n = {ct_linear_layer("hidden", key, 4, 8, NULL), ct_linear_layer("out", key, 8, 2, NULL)};
    loader data = {t.batch, 5};
    ct_value batch[2];
    double before = ct_item(loss(t.batch, &n));
#include "train-from-c.inc"
    CHECK(ct_item(loss(t.batch, &n)) < before);
}

static void cache(void) {
    ct_variable table = ct_at(ct_bound(ct_embedding_layer("items", key, 10000000, 4, NULL)), 0);
    ct_cache_options options = CT_CACHE_DEFAULTS;
    options.file = "items.rows";
#include "train-tables-larger-than-memory.inc"
    ct_cache_info info = CT_CACHE_INFO_DEFAULTS;
    CHECK(ct_cache_info_of(table, &info) && info.cache_rows == 1000000);
}

static void run_page(void) {
    train();
    cache();
}
