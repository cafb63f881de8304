/* Cached tables. No layout cuts one: to the strategy each rank has all of it.
 *
 * A table that is split is so inside its cache, where the rows of other ranks read as zeros and
 * writes to them are lost. So a lookup of all the ids gives a partial sum. What is read only to be
 * written back to the same rows needs no sum, since each rank has the rows that it keeps. */
#include "cache/cache.h"
#include "ops/adam.h"
#include "ops/indexing.h"
#include "parallel/propagate.h"

/* A factor that no port has. To split it is to take whole inputs and give a partial result. */
enum { OWNERS = MAX_FACTORS - 1 };

static void drop_factor(unit *u, int factor) {
    if (factor == NO_FACTOR) return;
    u->blocks[factor] = 0;
    for (int i = 0; i < port_total(u); i++)
        for (int axis = 0; axis < MAX_RANK; axis++)
            if (any_port(u, i)->factors.of_axis[axis] == factor)
                any_port(u, i)->factors.of_axis[axis] = NO_FACTOR;
}

static void keep_whole(unit *u) {
    for (int factor = 0; factor < MAX_FACTORS; factor++) drop_factor(u, factor);
    u->rule.linear = false;
}

static const variable *table_read_by(const unit *u) {
    return u->inputs.count ? port_at(&u->inputs, 0)->source->cached : NULL;
}

static row_access access_of(const unit *u) {
    return u->kind == UNIT_OPERATOR && table_read_by(u) ? row_access_of(u->node, 0)
                                                        : (row_access){0};
}

/* Any other use is left for cache_tables to refuse. */
static void follow_table(unit *u) {
    const variable *v = u->kind == UNIT_VARIABLE ? u->variable : table_read_by(u);
    if (!v || !variable_is_cached(v)) return;
    row_access access = access_of(u);
    if (u->inputs.count) port_at(&u->inputs, 0)->cached = v;
    if (access.by_rows && access.output < 0) {
        for (int axis = 0; axis < MAX_RANK; axis++)
            drop_factor(u, port_at(&u->inputs, 0)->factors.of_axis[axis]);
        return;
    }
    keep_whole(u);
    if (u->kind != UNIT_OPERATOR || access.by_rows || u->node->op->flags & OP_ALIAS)
        for (int i = 0; i < u->outputs.count; i++) port_at(&u->outputs, i)->cached = v;
}

/* ---- Tables that are split ---- */

/* The rows of a split table that a unit's results are written to, and that alone. */
typedef struct destination {
    const row_cache *cache;
    const ir_value *ids;
} destination;

static destination rows_used_by(const unit *u) {
    const ir_value *ids = u->node->inputs[1];
    while (ir_made_by(ids, &op_check_indices)) ids = ids->node->inputs[0];
    return (destination){cache_of(table_read_by(u)), ids};
}

static bool is_same(destination a, destination b) { return a.cache == b.cache && a.ids == b.ids; }

/* Whether each row that it reads goes to the same row of its unit's results, or of a table. */
static bool keeps_rows(const port *reader) {
    const unit *u = reader->unit;
    if (access_of(u).by_rows)
        return access_of(u).output >= 0 && reader == port_at(&u->inputs, u->inputs.count - 1);
    return u->outputs.count &&
           shape_equal(&reader->value->type.shape, &port_at(&u->outputs, 0)->value->type.shape);
}

static destination common_destination(const unit *u, const destination *known) {
    destination all = {0};
    for (int i = 0; i < u->outputs.count; i++) {
        const list *readers = &port_at(&u->outputs, i)->readers;
        for (int j = 0; j < readers->count; j++) {
            destination next = known[port_at(readers, j)->unit->id];
            if (!next.cache || !keeps_rows(port_at(readers, j)) ||
                (all.cache && !is_same(all, next)))
                return (destination){0};
            all = next;
        }
    }
    return all;
}

static bool is_elementwise(const unit *u) {
    return u->kind == UNIT_RELAY ||
           (u->kind == UNIT_OPERATOR &&
            (u->node->op->flags & OP_ELEMENTWISE || u->node->op == &op_fused_adam));
}

static void sum_over_owners(const unit_graph *g, unit *u) {
    for (int axis = 0; axis < SEAT_AXES; axis++) {
        if (!splits_along(g, axis)) continue;
        u->choice[axis] = OWNERS;
        u->pinned[axis] = true;
    }
}

/* Readers come first. */
static void place_with_owners(const unit_graph *g, unit *u, destination *known) {
    row_access access = access_of(u);
    if (access.by_rows && cache_of(table_read_by(u))->ranks > 1) {
        keep_whole(u);
        if (access.output >= 0)
            known[u->id] = rows_used_by(u);
        else if (!is_same(rows_used_by(u), common_destination(u, known)))
            sum_over_owners(g, u);
    } else if (is_elementwise(u)) {
        known[u->id] = common_destination(u, known);
        if (known[u->id].cache) keep_whole(u);
    }
}

static bool check_table(const unit_graph *g, const variable *v) {
    const row_cache *c = cache_of(v);
    if (c->ranks > 1 && c->mesh != g->mesh) return fail_as_split(c);
    return (g->stage_axis < 0 && micro_count(g) == 1) ||
           fail(ir_error(g->module), CT_ERROR_UNSUPPORTED,
                "parallel: \"%s\" is cached, so the step cannot have stages or micro-batches",
                v->name);
}

bool pin_tables(unit_graph *g) {
    bool any = false;
    for (int i = 0; i < g->variables.count; i++) {
        const variable *v = unit_at(&g->variables, i)->variable;
        if (variable_is_cached(v) && !check_table(g, v)) return false;
        any |= variable_is_cached(v);
    }
    destination *known = any ? ARENA_NEW(g->arena, destination, g->units.count) : NULL;
    if (!known) return !any;
    for (int i = 0; i < g->units.count; i++) follow_table(unit_at(&g->units, i));
    for (int i = g->units.count - 1; i >= 0; i--)
        place_with_owners(g, unit_at(&g->units, i), known);
    return true;
}
