/* Rewrite rules, and all that is needed to write one.
 *
 *     {"double-negation", "(neg (neg x))", "x"}
 *
 * In a pattern:
 *
 *     x              Any value. A name that stands twice must be the same value both times.
 *     $x             A value of one element.
 *     #x             A constant of one element.
 *     _              Any value, under no name.
 *     2   ~0.7071    Such a constant with this value: exactly, or as its type would round it.
 *     (add p q)      The result of that operator. A commutative one matches in either order.
 *     (normalize.1 p)  Its output number 1.
 *     (mul? p q)     (mul p q), or else p itself. It goes for any operator that has inputs.
 *     (| p q)        p, or else q. Names that only the other has stay unbound.
 *     x:p            What p matches, under the name x.
 *     @x             That x:p again, for use in another alternative.
 *
 * A rule says only what is equal to what. The engine sees to it that the program stays legal. A
 * rule may change rounding, but never a NaN, an infinity or a cancellation. */
#ifndef COTAN_REWRITE_RULE_H
#define COTAN_REWRITE_RULE_H

#include "base/map.h"
#include "ops/control.h"

enum { MAX_PATTERN_NAMES = 32, MAX_MATCHED_NODES = 64, MAX_REPLACED = 4 };

typedef struct match {
    ir_node *root; /* It has one result. */
    ir_builder at; /* Where new nodes go. */
    map *survey;   /* See rule_set. */

    const struct pattern *pattern;
    ir_value *values[MAX_PATTERN_NAMES];
    const ir_node *nodes[MAX_MATCHED_NODES]; /* The outermost first. */
    int node_count;
    struct replacement {
        ir_value *old, *value;
    } replaced[MAX_REPLACED];
    int replaced_count;
    const int *uses; /* Where the rules consume: by id, for the first `counted` values. */
    int counted;
    /* For is_needed_elsewhere: from each value with several uses to their number, an int. */
    map shared;
    bool shared_known;
} match;

typedef struct rule {
    const char *name;
    /* NULL matches every node of one result whose type is inferred. */
    const char *pattern;
    /* The root's new value, in the pattern's names, numbers and operators. An operator takes the
     * attributes of the outermost matched node that has the same kind. */
    const char *result;
    /* May be NULL. It sees matches that reach into a called function too, so it may look only at
     * types, attributes and constants. If it says no, the search goes on. */
    bool (*guard)(const match *m);
    /* In place of `result`: makes the value at m->at, or returns NULL to decline. The value may
     * have a shape that broadcasts to the root's. */
    ir_value *(*build)(match *m);
} rule;

typedef struct rule_set {
    /* Ends with NULL, and each table with a NULL name. The rules are tried in order. */
    const rule *const *tables;
    /* Whether to inline a small function where that completes a match. */
    bool spans_calls;
    /* For fusing what must not be computed twice: each node inside a match is in the root's region
     * and has no other user. The walk goes from the end, so that the longest match wins. Such a
     * rule makes at least one node. */
    bool consumes;
    /* May be NULL. It runs before the walk, and notes for the guards what a match cannot see. A
     * note on a call's result stays with it if the call is inlined. */
    bool (*survey)(const ir_module *m, map *notes);
} rule_set;

/* These take a name without its sign. One that is unbound gives NULL, NULL and NaN. */
ir_value *bound(const match *m, const char *name);
const ir_node *bound_node(const match *m, const char *name);
double bound_number(const match *m, const char *name);

/* For rules that consume. */
static inline bool has_one_use(const match *m, const ir_value *value) {
    return value->id < m->counted && m->uses[value->id] == 1;
}

/* For `build`, in a rule with several results: a value inside the match has an equal new one too.
 * Its other users are moved over to that wherever they can be. */
void also_replace(match *m, const char *name, ir_value *value);

/* For `build`: whether a value inside the match would still be computed without the root, for other
 * users or in an outer region. It may err either way, so let only speed depend on it. */
bool is_needed_elsewhere(match *m, const char *name);

/* Whether a constant of one element is this number, as its type would round it. */
bool is_roughly(const ir_value *value, double number);
/* The number in a constant of one element, or else NaN. */
double number_in(const ir_value *value);

#endif
