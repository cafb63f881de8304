/* Patterns as trees. rewrite/rule.h gives their text. */
#ifndef COTAN_REWRITE_PATTERN_H
#define COTAN_REWRITE_PATTERN_H

#include "rewrite/rule.h"

typedef enum term_kind {
    TERM_ANY,
    TERM_SCALAR,
    TERM_CONSTANT,
    TERM_NUMBER,
    TERM_APPLY,
    TERM_EITHER
} term_kind;

typedef struct term {
    term_kind kind;
    int name; /* Among the pattern's, or -1. */
    const op_def *op;
    int output;
    double number;
    bool rounded;
    list parts; /* Of term: the arguments, or the alternatives. */
} term;

/* A rule, parsed. */
typedef struct pattern {
    const rule *rule;
    const term *root, *result; /* Either may be NULL, as in the rule. */
    const char *names[MAX_PATTERN_NAMES];
    int name_count;
} pattern;

/* A rule that is malformed is an internal error. */
pattern *pattern_parse(const rule *r, arena *a);
/* The position of a name, or -1. */
int pattern_name(const pattern *p, const char *name, size_t length);

/* match.c */

/* Calls `accept` on each way in which the pattern matches at m->root and passes its guard, until
 * that returns true. With a `call`, the match may cross between that node's region and its callee,
 * and only matches that do cross count. */
typedef bool (*match_acceptor)(match *m, void *user);
bool match_search(match *m, const ir_node *call, match_acceptor accept, void *user);

#endif
