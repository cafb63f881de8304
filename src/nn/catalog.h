/* Lists of values by name, and the walk that lists a model's variables. */
#ifndef COTAN_NN_CATALOG_H
#define COTAN_NN_CATALOG_H

#include "nn/check.h"

/* The present scope owns the handle, and the name lives as long. */
typedef struct named {
    const char *name;
    ct_value value;
} named;

/* Start with zeros but for the context, and pass the items to ct_free at the end. */
typedef struct catalog {
    ct_context *ct;
    named *items;
    size_t count, capacity;
} catalog;

void catalog_add(catalog *c, const char *name, ct_value value);
void catalog_sort(catalog *c);
/* The first item of a sorted catalog whose name starts with `prefix`, or NULL. */
const named *catalog_find_prefix(const catalog *c, const char *prefix);
const named *catalog_find(const catalog *c, const char *name);

/* The model's variables, sorted, and each once. It adds the stores that have slots to `stores`,
 * unless that is NULL. On failure it gives none. */
catalog catalog_of_model(const char *who, ct_value model, catalog *stores);
/* Fails if two items of a sorted catalog have one name. */
void catalog_check_names(const catalog *c, const char *who);

#endif
