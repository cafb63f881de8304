/* A split spreads forward to the units that read it, and backward to those that make what a split
 * unit reads, such as a mask, a bias or an optimizer's moments. What it never reaches is
 * replicated. */
#include "parallel/propagate.h"

/* A smaller variable is not worth the messages that sharding it takes. */
enum { SMALLEST_SHARDED = 1024 };

typedef struct spreading {
    unit_graph *g;
    int axis;
    /* A unit that cannot keep an input's split takes another, rather than do all the work. */
    bool turns;
} spreading;

/* Such a unit goes only by the variable, all of which would move if it followed the part. */
static bool writes_into_variable(const unit *u) {
    if (u->kind != UNIT_OPERATOR || !(u->node->op->flags & OP_IN_PLACE)) return false;
    const unit *giver = port_at(&u->inputs, 0)->source->unit;
    if (giver->kind == UNIT_RELAY) giver = port_at(&giver->inputs, 0)->source->unit;
    return giver->kind == UNIT_VARIABLE;
}

static int follow_inputs(const spreading *s, const unit *u) {
    int choice = UNDECIDED, partials = 0;
    bool any_split = false;
    for (int i = 0, count = writes_into_variable(u) ? 1 : u->inputs.count; i < count; i++) {
        const port *p = port_at(&u->inputs, i);
        int form = layout_along(p->source, s->axis);
        partials += form == PARTIAL_SUM;
        any_split |= form >= 0;
        if (form < 0 || p->factors.of_axis[form] == NO_FACTOR) continue;
        /* Split weights stay where they are, and the activations come to them. */
        if (choice == UNDECIDED || !p->source->unit->from_arguments)
            choice = p->factors.of_axis[form];
    }
    if (u->rule.linear && partials == u->inputs.count && s->axis != MICRO_AXIS) return PARTIAL_SUM;
    bool turns = choice == UNDECIDED && any_split && s->turns && first_factor(u) != NO_FACTOR;
    return turns ? first_factor(u) : choice;
}

static int follow_readers(const spreading *s, const unit *u) {
    int choice = UNDECIDED;
    for (int i = 0; i < u->outputs.count; i++) {
        const port *p = port_at(&u->outputs, i);
        for (int j = 0; j < p->readers.count; j++) {
            int form = layout_along(port_at(&p->readers, j), s->axis);
            if (form == REPLICATED) return UNDECIDED;
            if (form >= 0 && choice == UNDECIDED && p->factors.of_axis[form] != NO_FACTOR)
                choice = p->factors.of_axis[form];
        }
    }
    return choice;
}

static bool sweep(const spreading *s, bool forward) {
    const list *units = &s->g->units;
    bool changed = false;
    for (int i = 0; i < units->count; i++) {
        unit *u = unit_at(units, forward ? i : units->count - 1 - i);
        if (u->choice[s->axis] != UNDECIDED) continue;
        u->choice[s->axis] = forward ? follow_inputs(s, u) : follow_readers(s, u);
        changed |= u->choice[s->axis] != UNDECIDED;
    }
    return changed;
}

/* Turning is the last resort. It would make one micro-batch wait for all the others. */
static void spread(unit_graph *g, int axis, bool may_turn) {
    const spreading keeping = {g, axis, false}, turning = {g, axis, true};
    for (bool changed = true; changed;) {
        changed = sweep(&keeping, true);
        changed |= sweep(&keeping, false);
        if (!changed && may_turn && axis != MICRO_AXIS) changed = sweep(&turning, true);
    }
}

/* The batch is the first axis of the first argument that has one, and of all others as long. */
static void split_batch(unit_graph *g, int axis) {
    int64_t rows = -1;
    for (int i = 0; i < g->arguments.count; i++) {
        unit *u = unit_at(&g->arguments, i);
        const shape *s = &port_at(&u->outputs, 0)->value->type.shape;
        if (s->rank && rows < 0) rows = s->dims[0];
        if (u->choice[axis] == UNDECIDED && has_factor(u, 0) && (g->shares || s->dims[0] == rows))
            u->choice[axis] = 0;
    }
}

static bool is_chosen(const unit *u, int factor) {
    for (int i = 0; i < SEAT_AXES; i++)
        if (u->choice[i] == factor) return true;
    return false;
}

/* The first axis from `first` on that is long enough and not split yet, since its parts are runs of
 * memory, or else the longest. */
static int axis_to_shard(const unit *u, int first, int64_t ranks) {
    int longest = first;
    for (int i = first; i < MAX_RANK; i++) {
        if (u->blocks[i] >= 4 * ranks && !is_chosen(u, i)) return i;
        if (u->blocks[i] > u->blocks[longest]) longest = i;
    }
    return has_factor(u, longest) ? longest : first_factor(u);
}

/* Whether a scan runs along its first axis, as over a stack of layers. */
static bool is_scanned(const unit *stored) {
    const list *readers = &port_at(&stored->outputs, 0)->readers;
    for (int i = 0; i < readers->count; i++) {
        const port *p = port_at(readers, i);
        if (p->unit->kind == UNIT_JOINT && p->factors.of_axis[0] == NO_FACTOR) return true;
    }
    return false;
}

/* State that has a stack's shape must be split as the stack is. */
static bool is_like_any(const unit *stored, const list *stacks) {
    for (int i = 0; i < stacks->count; i++)
        if (shape_equal(&stored->variable->type.shape, &unit_at(stacks, i)->variable->type.shape))
            return true;
    return false;
}

/* A stack is split within its layers, so that they can be gathered one at a time. */
static bool shard_variables(unit_graph *g, int axis, ct_sharded sharded, const bool *was_free) {
    list stacks = {0};
    for (int i = 0; i < g->variables.count; i++) {
        unit *u = unit_at(&g->variables, i);
        if (is_scanned(u) && !list_push(g->arena, &stacks, u)) return false;
    }
    for (int i = 0; i < g->variables.count; i++) {
        unit *u = unit_at(&g->variables, i);
        bool is_state = !u->forward && !u->variable->trainable;
        if (was_free[i] && type_count(&u->variable->type) >= SMALLEST_SHARDED &&
            (is_state || sharded == CT_SHARD_PARAMETERS))
            u->choice[axis] = axis_to_shard(u, is_like_any(u, &stacks), g->origin.sizes[axis]);
    }
    return true;
}

static void decide(const list *units, int axis) {
    for (int i = 0; i < units->count; i++)
        if (unit_at(units, i)->choice[axis] == UNDECIDED)
            unit_at(units, i)->choice[axis] = REPLICATED;
}

/* What every step of a loop reads is gathered before the loop, and not at each step. */
static void decide_invariants(const unit_graph *g, int axis) {
    for (int i = 0; i < g->units.count; i++) {
        const unit *u = unit_at(&g->units, i);
        if (u->kind != UNIT_CONTROL || !is_loop(u->node)) continue;
        for (int j = passed_inputs(u->node); j < u->inputs.count; j++) {
            int *choice = &port_at(&u->inputs, j)->unit->choice[axis];
            if (*choice == UNDECIDED) *choice = REPLICATED;
        }
    }
}

/* Variables are sharded only once the batch has had its way, so they are gathered for it. */
static bool spread_batch(unit_graph *g, int axis, ct_sharded sharded) {
    bool *was_free = ARENA_NEW(g->arena, bool, g->variables.count);
    if (!was_free) return false;
    for (int i = 0; i < g->variables.count; i++)
        was_free[i] = unit_at(&g->variables, i)->choice[axis] == UNDECIDED;
    decide(&g->variables, axis);
    spread(g, axis, false);
    split_batch(g, axis);
    spread(g, axis, true);
    if (axis == MICRO_AXIS || sharded == CT_SHARD_NOTHING) return true;
    decide_invariants(g, axis);
    if (!shard_variables(g, axis, sharded, was_free)) return false;
    spread(g, axis, false);
    return true;
}

bool propagate_choices(unit_graph *g, int axis, ct_sharded sharded) {
    /* A step of a loop cannot wait for another micro-batch. */
    for (int i = 0; axis == MICRO_AXIS && i < g->units.count; i++)
        if (!unit_at(&g->units, i)->in_main) unit_at(&g->units, i)->choice[axis] = REPLICATED;
    if (axis != g->data_axis && axis != MICRO_AXIS)
        spread(g, axis, true);
    else if (!spread_batch(g, axis, sharded))
        return false;
    decide(&g->units, axis);
    return true;
}
