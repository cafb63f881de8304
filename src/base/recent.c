#include "base/recent.h"

static void *put_first(recent *r, void *item, int vacant) {
    for (int i = vacant; i > 0; i--) r->items[i] = r->items[i - 1];
    return r->items[0] = item;
}

void *recent_find(recent *r, bool (*matches)(const void *item, const void *key), const void *key) {
    for (int i = 0; i < r->count; i++)
        if (matches(r->items[i], key)) return put_first(r, r->items[i], i);
    return NULL;
}

void *recent_add(recent *r, void *owned) {
    if (!owned) return NULL;
    if (r->count == RECENT_CAPACITY) release(r->items[--r->count]);
    return put_first(r, owned, r->count++);
}

void recent_clear(recent *r) {
    while (r->count) release(r->items[--r->count]);
}
