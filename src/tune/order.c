/* The order of rows. It depends only on a seed, so a resumed run can make it again. */
#include "tune/setup.h"

#include <stdlib.h>

row_list all_rows(ct_context *ct, int64_t count) {
    int64_t *rows = ct_alloc(ct, (size_t)count, sizeof *rows);
    for (int64_t i = 0; rows && i < count; i++) rows[i] = i;
    return (row_list){rows, rows ? count : 0};
}

/* Permutes the whole runs of `size` rows. A shorter one stays last. */
static void permute_runs(row_list list, int64_t size, uint64_t seed) {
    for (int64_t i = list.count / size - 1; i > 0; i--) {
        int64_t other = (int64_t)(mix_seed(seed, (uint64_t)i) % (uint64_t)(i + 1));
        for (int64_t k = 0; k < size; k++) {
            int64_t row = list.rows[i * size + k];
            list.rows[i * size + k] = list.rows[other * size + k];
            list.rows[other * size + k] = row;
        }
    }
}

static int compare(int64_t a, int64_t b) { return (a > b) - (a < b); }

static int by_number(const void *a, const void *b) {
    return compare(*(const int64_t *)a, *(const int64_t *)b);
}

row_list hold_out(ct_context *ct, row_list *all, int64_t count, uint64_t seed) {
    row_list held = all_rows(ct, count);
    if (!held.rows) return held;
    permute_runs(*all, 1, seed);
    all->count -= count;
    for (int64_t i = 0; i < count; i++) held.rows[i] = all->rows[all->count + i];
    qsort(all->rows, (size_t)all->count, sizeof(int64_t), by_number);
    qsort(held.rows, (size_t)held.count, sizeof(int64_t), by_number);
    return held;
}

typedef struct measured {
    int64_t length, place, row;
} measured;

static int by_length(const void *a, const void *b) {
    const measured *x = a, *y = b;
    return x->length != y->length ? compare(x->length, y->length) : compare(x->place, y->place);
}

bool sort_by_length(ct_context *ct, const source *s, row_list list) {
    if (!s->kind->length) return true;
    measured *all = ct_alloc(ct, (size_t)list.count, sizeof *all);
    if (!all) return false;
    for (int64_t i = 0; i < list.count; i++)
        all[i] = (measured){s->kind->length(s, list.rows[i]), i, list.rows[i]};
    qsort(all, (size_t)list.count, sizeof *all, by_length);
    for (int64_t i = 0; i < list.count; i++) list.rows[i] = all[i].row;
    ct_free(ct, all);
    return true;
}

bool shuffle_rows(ct_context *ct, const source *s, row_list list, int64_t batch_size,
                  uint64_t seed) {
    permute_runs(list, 1, mix_seed(seed, 0));
    if (!s->kind->length) return true;
    /* The short batch stays a random one, or it would always hold the longest rows. */
    int64_t window = WINDOW_BATCHES * batch_size, whole = list.count - list.count % batch_size;
    for (int64_t at = 0; at < whole; at += window)
        if (!sort_by_length(ct, s,
                            (row_list){list.rows + at, whole - at < window ? whole - at : window}))
            return false;
    permute_runs(list, batch_size, mix_seed(seed, 1));
    return true;
}
