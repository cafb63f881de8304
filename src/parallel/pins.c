/* What the user has decided. */
#include "ops/marks.h"
#include "parallel/propagate.h"

#include <cotan/nn/state.h>
#include <inttypes.h>

/* The unit's factors are its value's axes. One of size 1 cannot be split. */
static void pin(unit_graph *g, unit *u, int along, int64_t axis) {
    if (!splits_along(g, along)) return;
    u->choice[along] = has_factor(u, (int)axis) ? (int)axis : REPLICATED;
    u->pinned[along] = true;
}

static bool place_variable(unit_graph *g, unit *u, const ct_placement *p, int along) {
    const variable *v = u->variable;
    int rank = v->type.shape.rank;
    if (p->axis == CT_REPLICATED)
        pin(g, u, along, REPLICATED);
    else if (p->axis >= -rank && p->axis < rank)
        pin(g, u, along, p->axis < 0 ? p->axis + rank : p->axis);
    else if (v->trainable) /* A pattern may well catch an optimizer's scalars too. */
        return fail(ir_error(g->module), CT_ERROR_ARGUMENT,
                    "parallel: \"%s\" is %s, and has no axis %" PRId64 " to split", v->name,
                    type_name(&v->type).text, p->axis);
    return true;
}

static bool place(unit_graph *g, const ct_placement *p) {
    bool any = false;
    for (int i = 0; i < g->variables.count; i++) {
        unit *u = unit_at(&g->variables, i);
        if (!cti_name_matches(p->pattern, u->variable->name)) continue;
        any = true;
        if (!place_variable(g, u, p, mesh_find_axis(g->mesh, p->over))) return false;
    }
    return any ||
           fail(ir_error(g->module), CT_ERROR_ARGUMENT,
                "parallel: the program has no variable whose name matches \"%s\"", p->pattern);
}

bool pin_marks(unit_graph *g, const ct_placement *placements, size_t count) {
    for (int i = 0; i < g->units.count; i++) {
        unit *u = unit_at(&g->units, i);
        if (!u->node || u->node->op != &op_shard) continue;
        const shard_attrs *mark = u->node->attrs;
        if (mark->mesh != g->mesh)
            return fail(ir_error(g->module), CT_ERROR_ARGUMENT,
                        "parallel: a mark from ct_shard is for another mesh");
        pin(g, u, (int)mark->over, mark->axis);
    }
    for (size_t i = 0; i < count; i++)
        if (!place(g, &placements[i])) return false;
    return true;
}
