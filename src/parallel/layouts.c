/* From units' choices to their ports' shardings. */
#include "base/util.h"
#include "parallel/units.h"

int layout_along(const port *p, int axis) {
    const unit *u = p->unit;
    int choice = u->choice[axis];
    if (choice < 0) return choice;
    for (int i = 0; i < p->value->type.shape.rank; i++)
        if (p->factors.of_axis[i] == choice) return i;
    if (!p->is_input) return u->partial;
    return u->rule.adds_to_first && p == port_at(&u->inputs, 0) ? PARTIAL_SUM : REPLICATED;
}

sharding rough_sharding(const unit_graph *g, const port *p) {
    const shape *whole = &p->value->type.shape;
    sharding s = replicated();
    for (int i = 0; i < whole->rank; i++) s.blocks[i] = max_i64(whole->dims[i], 1);
    if (p->unit->kind == UNIT_ARGUMENT) {
        if (g->shares && whole->rank && g->data_axis >= 0) s.along[g->data_axis] = 0;
        return s;
    }
    for (int i = 0; i < SEAT_AXES; i++) s.along[i] = layout_along(p, i);
    /* Micro-batches' parts are combined as they come, so no reader sees one. */
    if (s.along[MICRO_AXIS] < 0) s.along[MICRO_AXIS] = REPLICATED;
    return s;
}

/* Factors that values tie together, as disjoint sets. All in a set get the same blocks. */
typedef struct tie {
    struct tie *parent;
    int64_t blocks;
} tie;

static tie *root_of(tie *ties, const port *p, int axis) {
    tie *t = &ties[(size_t)p->unit->id * MAX_FACTORS + (size_t)p->factors.of_axis[axis]];
    if (!t->blocks) t->blocks = p->unit->blocks[p->factors.of_axis[axis]];
    for (; t->parent; t = t->parent)
        if (t->parent->parent) t->parent = t->parent->parent;
    return t;
}

static void tie_to_source(tie *ties, const port *p) {
    for (int i = 0; p->source->unit->kind != UNIT_ARGUMENT && i < SEAT_AXES; i++) {
        int axis = layout_along(p, i);
        if (axis < 0 || axis != layout_along(p->source, i)) continue;
        tie *a = root_of(ties, p, axis), *b = root_of(ties, p->source, axis);
        if (a == b) continue;
        a->parent = b;
        b->blocks = common_divisor(a->blocks, b->blocks);
    }
}

bool settle_shardings(unit_graph *g) {
    tie *ties = ARENA_NEW(g->arena, tie, (size_t)g->units.count * MAX_FACTORS);
    if (!ties) return false;
    for (int i = 0; i < g->units.count; i++) {
        const unit *u = unit_at(&g->units, i);
        for (int j = 0; j < u->inputs.count; j++) tie_to_source(ties, port_at(&u->inputs, j));
    }
    for (int i = 0; i < g->units.count; i++) {
        const unit *u = unit_at(&g->units, i);
        for (int j = 0; j < port_total(u); j++) {
            port *p = any_port(u, j);
            p->sharding = rough_sharding(g, p);
            for (int axis = 0; u->kind != UNIT_ARGUMENT && axis < MAX_RANK; axis++)
                if (is_split(&p->sharding, axis))
                    p->sharding.blocks[axis] = root_of(ties, p, axis)->blocks;
        }
    }
    return true;
}

residence residence_of(const unit_graph *g, const unit *stored) {
    bool staged = g->stage_axis >= 0 && stored->stretch != EVERY_STAGE;
    residence r = {g->mesh, port_at(&stored->outputs, 0)->sharding, staged ? g->stage_axis : -1,
                   staged ? stored->stretch % stage_count(g) : 0};
    sharding everywhere = replicated();
    if (!staged && sharding_equal(&r.sharding, &everywhere)) r.mesh = NULL;
    return r;
}
