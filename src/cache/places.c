#include "cache/places.h"

enum { FEWEST_BUCKETS = 16 };

void places_free(places *p) {
    mem_free(p->env, p->by_id);
    mem_free(p->env, p->buckets);
}

static size_t bucket_count(const places *p) { return p->buckets ? p->mask + 1 : 0; }

bool places_reserve(places *p, int64_t more) {
    size_t needed = (size_t)(p->count + more) * 2, count = FEWEST_BUCKETS;
    if (p->by_id || needed < bucket_count(p)) return true;
    while (count <= needed) count *= 2;

    places larger = {p->env, p->rows, .mask = count - 1};
    if ((size_t)p->rows * sizeof(row_place) <= 2 * count * sizeof(placed_row))
        larger.by_id = mem_zalloc(p->env, (size_t)p->rows, sizeof(row_place));
    else
        larger.buckets = mem_zalloc(p->env, count, sizeof(placed_row));
    if (!larger.by_id && !larger.buckets) return false;
    for (size_t i = 0; i < bucket_count(p); i++)
        if (p->buckets[i].place) places_set(&larger, p->buckets[i].id, p->buckets[i].place);
    places_free(p);
    *p = larger;
    return true;
}

/* Rows that had been pushed past the bucket move back, so that no probe ends early. */
static void empty_bucket(places *p, size_t hole) {
    for (size_t at = (hole + 1) & p->mask; p->buckets[at].place; at = (at + 1) & p->mask) {
        size_t pushed = (at - places_bucket(p, p->buckets[at].id)) & p->mask;
        if (pushed < ((at - hole) & p->mask)) continue;
        p->buckets[hole] = p->buckets[at];
        hole = at;
    }
    p->buckets[hole].place = NOWHERE;
}

void places_set(places *p, int64_t id, row_place place) {
    if (p->by_id) {
        p->by_id[id] = place;
        return;
    }
    placed_row *bucket = places_probe(p, id);
    p->count += (place != NOWHERE) - (bucket->place != NOWHERE);
    if (place)
        *bucket = (placed_row){id, place};
    else if (bucket->place)
        empty_bucket(p, (size_t)(bucket - p->buckets));
}

void places_invert(const places *p, row_place first, int64_t count, int64_t *ids) {
    for (int64_t i = 0; i < count; i++) ids[i] = -1;
    for (int64_t i = 0, end = p->by_id ? p->rows : (int64_t)bucket_count(p); i < end; i++) {
        placed_row row = p->by_id ? (placed_row){i, p->by_id[i]} : p->buckets[i];
        if (row.place >= first && row.place - first < count) ids[row.place - first] = row.id;
    }
}
