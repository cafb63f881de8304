/* Applying a set of rules to a module. */
#ifndef COTAN_REWRITE_ENGINE_H
#define COTAN_REWRITE_ENGINE_H

#include "rewrite/rule.h"

typedef struct rewriting {
    ct_context *ct;
    arena *scratch;
    const char *disabled; /* Names, as for is_listed. May be NULL. */
    map *fired;           /* May be NULL. From each rule that has fired to a count, an int64_t. */
} rewriting;

/* One walk in program order, in which new nodes get their turn too. It leaves dead nodes behind.
 * Returns whether anything has changed. */
bool rewrite_module(const rewriting *r, const rule_set *rules, ir_module *m);

bool rule_set_has(const rule_set *rules, const char *name, size_t length);

#endif
