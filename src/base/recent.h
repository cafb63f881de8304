/* A small cache of counted objects, which drops the one unused for longest. Zero is empty. */
#ifndef COTAN_BASE_RECENT_H
#define COTAN_BASE_RECENT_H

#include "base/object.h"

enum { RECENT_CAPACITY = 32 };

typedef struct recent {
    int count;
    void *items[RECENT_CAPACITY]; /* The most recently used comes first. */
} recent;

/* Lends the item for which `matches(item, key)` holds, or returns NULL. */
void *recent_find(recent *r, bool (*matches)(const void *item, const void *key), const void *key);
/* Takes over the reference, and lends it back. Takes NULL as an earlier failure. */
void *recent_add(recent *r, void *owned);
void recent_clear(recent *r);

#endif
