/* An operator is named for the nearest variable or argument that it depends on, as in
 * "up.weight:matmul.1". Other sizes may change what the passes leave of a program, but that shifts
 * the numbers only near the change. */
#include "base/text.h"
#include "parallel/units.h"

#include <limits.h>
#include <string.h>

typedef struct anchor {
    const char *name;
    int distance;
} anchor;

typedef struct tally {
    const char *stem;
    int count;
} tally;

typedef struct namer {
    unit_graph *g;
    anchor *anchors; /* By unit id. */
    table tallies;
} namer;

static uint64_t hash_name(const char *name) { return hash_bytes(0, name, strlen(name)); }
static bool has_stem(const void *t, const void *stem) { return !strcmp(((tally *)t)->stem, stem); }
static bool has_name(const void *u, const void *name) { return !strcmp(((unit *)u)->name, name); }

unit *find_unit(const table *by_name, const char *name) {
    return table_find(by_name, hash_name(name), has_name, name);
}

/* How many names have had this stem before, or -1 on failure. */
static int count_stem(namer *n, const char *stem) {
    tally *t = table_find(&n->tallies, hash_name(stem), has_stem, stem);
    if (t) return t->count++;
    t = arena_copy(n->g->arena, &(tally){stem, 1}, 1, sizeof *t);
    return t && table_add(n->g->arena, &n->tallies, hash_name(stem), t) ? 0 : -1;
}

/* A name is one word of a strategy, whatever the user has called a variable. */
static void add_escaped(text *out, const char *name) {
    for (const unsigned char *c = (const unsigned char *)name; *c; c++)
        text_add(out, *c <= ' ' || strchr("#%:\x7f", *c) ? "%%%02X" : "%c", *c);
    if (!*name) text_add(out, "%%");
}

static anchor nearest_anchor(const namer *n, const unit *u) {
    anchor best = {"", INT_MAX};
    for (int i = 0; i < u->inputs.count; i++) {
        const anchor *a = &n->anchors[port_at(&u->inputs, i)->source->unit->id];
        bool is_variable = port_at(&u->inputs, i)->source->unit->kind == UNIT_VARIABLE;
        if (a->name &&
            (a->distance < best.distance || (is_variable && a->distance == best.distance)))
            best = *a;
    }
    if (best.distance < INT_MAX && u->kind == UNIT_OPERATOR) best.distance++;
    return best;
}

static const char *role_of(const unit *u) {
    return u->kind == UNIT_OPERATOR ? u->node->op->name
           : u->kind == UNIT_RELAY  ? "shared"
                                    : "passed";
}

static bool name_unit(namer *n, unit *u) {
    text name = {.arena = n->g->arena};
    bool is_anchor = u->kind == UNIT_VARIABLE || u->kind == UNIT_ARGUMENT;
    if (!is_anchor) n->anchors[u->id] = nearest_anchor(n, u);
    if (!is_anchor && first_factor(u) == NO_FACTOR && !u->rule.linear) return true;
    if (u->kind == UNIT_VARIABLE)
        add_escaped(&name, u->variable->name);
    else if (u->kind == UNIT_ARGUMENT)
        text_add(&name, ":argument");
    else
        text_add(&name, "%s:%s", n->anchors[u->id].name, role_of(u));

    const char *stem = name.chars ? arena_copy(n->g->arena, name.chars, name.length + 1, 1) : NULL;
    int number = stem ? count_stem(n, stem) : -1;
    if (number || u->kind != UNIT_VARIABLE)
        text_add(&name, u->kind == UNIT_VARIABLE ? ":%d" : ".%d", number);
    u->name = name.chars;
    if (is_anchor) n->anchors[u->id] = (anchor){u->name, 0};
    return !failed(ir_error(n->g->module));
}

bool name_units(unit_graph *g, table *by_name) {
    namer n = {g, .anchors = ARENA_NEW(g->arena, anchor, g->units.count)};
    for (int i = 0; n.anchors && i < g->units.count; i++) {
        unit *u = unit_at(&g->units, i);
        if (!name_unit(&n, u) || (u->name && !table_add(g->arena, by_name, hash_name(u->name), u)))
            return false;
    }
    return n.anchors;
}
