/* Where each row of a table is. It is a hash table while few rows are known, and an array over all
 * the ids once that is hardly larger. So it never takes much over 4 bytes a row. */
#ifndef COTAN_CACHE_PLACES_H
#define COTAN_CACHE_PLACES_H

#include "base/table.h"

/* NOWHERE for a row that has its first values, RESIDENT plus a slot, or else a record. */
typedef uint32_t row_place;

#define NOWHERE ((row_place)0)
#define RESIDENT ((row_place)1 << 31)

typedef struct placed_row {
    int64_t id;
    row_place place; /* NOWHERE in a bucket that is empty. */
} placed_row;

/* Start one with the first two fields. It must have room before anything is looked up. */
typedef struct places {
    env *env;
    int64_t rows;
    row_place *by_id;
    placed_row *buckets; /* Unless there is `by_id`. */
    size_t mask;
    int64_t count; /* Of the buckets in use. */
} places;

/* Makes room for this many more rows. */
bool places_reserve(places *p, int64_t more);
void places_free(places *p);

/* The others take only ids for which this holds. */
static inline bool places_has_row(const places *p, int64_t id) {
    return (uint64_t)id < (uint64_t)p->rows;
}

static inline size_t places_bucket(const places *p, int64_t id) {
    return (size_t)hash_word(0, (uint64_t)id) & p->mask;
}

/* The bucket that has the id, or the empty one where it would go. */
static inline placed_row *places_probe(const places *p, int64_t id) {
    size_t at = places_bucket(p, id);
    while (p->buckets[at].place && p->buckets[at].id != id) at = (at + 1) & p->mask;
    return &p->buckets[at];
}

static inline row_place places_get(const places *p, int64_t id) {
    return p->by_id ? p->by_id[id] : places_probe(p, id)->place;
}

/* For __builtin_prefetch. */
static inline const void *places_address(const places *p, int64_t id) {
    return p->by_id ? (const void *)&p->by_id[id] : &p->buckets[places_bucket(p, id)];
}

void places_set(places *p, int64_t id, row_place place);
/* Sets ids[i] to the id of the row in record `first + i`, or to -1 if that holds none. */
void places_invert(const places *p, row_place first, int64_t count, int64_t *ids);

#endif
