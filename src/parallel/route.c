#include "parallel/route.h"

#include "base/util.h"

/* Whether the mesh's earlier axes cut this axis of the tensor in the same way in both. */
static bool agree_outside(const sharding *now, const sharding *goal, int along, int axis) {
    for (int i = 0; i < along; i++)
        if ((now->along[i] == axis) != (goal->along[i] == axis)) return false;
    return !is_split(now, axis) || now->blocks[axis] == goal->blocks[axis];
}

static bool is_cut_further(const sharding *now, int along, int axis) {
    for (int i = along + 1; i < SEAT_AXES; i++)
        if (now->along[i] == axis) return true;
    return false;
}

static bool has_arrived(const sharding *now, const sharding *goal, int along) {
    int axis = now->along[along];
    return axis == goal->along[along] && (axis < 0 || agree_outside(now, goal, along, axis));
}

static bool can_split(const sharding *now, const sharding *goal, int along) {
    int axis = goal->along[along];
    return axis >= 0 && axis != now->along[along] && !is_cut_further(now, along, axis) &&
           agree_outside(now, goal, along, axis);
}

static bool is_possible(leg_kind kind, const sharding *now, const sharding *goal, int along) {
    int form = now->along[along];
    bool can_join = form >= 0 && !is_cut_further(now, along, form);
    switch (kind) {
    case LEG_SLICE: return form == REPLICATED && can_split(now, goal, along);
    case LEG_SCATTER: return form == PARTIAL_SUM && can_split(now, goal, along);
    case LEG_REDUCE: return form < REPLICATED;
    case LEG_SWAP: return can_join && along != MICRO_AXIS && can_split(now, goal, along);
    case LEG_GATHER: return can_join;
    default: return form == REPLICATED && goal->along[along] == PARTIAL_SUM;
    }
}

/* The kinds are in the order that moves least. But a micro-batch is cut last, so that all of them
 * share the legs before. */
static bool next_leg(const sharding *now, const sharding *goal, leg *l) {
    for (leg_kind kind = LEG_SLICE; kind <= LEG_UNSUM; kind++)
        for (int along = SEAT_AXES - 1; along >= 0; along--) {
            *l = (leg){kind, along, *now, *now};
            if ((kind != LEG_SLICE || along != MICRO_AXIS) && !has_arrived(now, goal, along) &&
                is_possible(kind, now, goal, along))
                return true;
        }
    *l = (leg){LEG_SLICE, MICRO_AXIS, *now, *now};
    return !has_arrived(now, goal, MICRO_AXIS);
}

void find_route(const sharding *from, const sharding *to, route *out) {
    out->count = 0;
    leg l;
    for (sharding now = *from; !sharding_equal(&now, to) && next_leg(&now, to, &l); now = l.to) {
        int form = l.kind == LEG_REDUCE || l.kind == LEG_GATHER ? REPLICATED : to->along[l.axis];
        l.to.along[l.axis] = form;
        if (form >= 0) l.to.blocks[form] = to->blocks[form];
        out->legs[out->count++] = l;
    }
}

/* The blocks of a tensor's axis that the group shares out. There is at least one, if empty. */
static int64_t group_blocks(sharding split, int along, const seat *at) {
    int axis = split.along[along];
    split.along[along] = REPLICATED;
    ct_range r = held_blocks(&split, axis, at);
    return max_i64(r.stop - r.start, 1);
}

exchange_attrs exchange_for(const leg *l, const shape *whole, const ct_mesh *mesh, const seat *at) {
    exchange_attrs a = {mesh, l->axis, .joined = -1, .split = -1};
    if (l->from.along[l->axis] >= 0) {
        a.joined = l->from.along[l->axis];
        ct_range r = held_range(whole, &l->to, (int)a.joined, at);
        a.joined_size = r.stop - r.start;
        a.joined_blocks = group_blocks(l->from, l->axis, at);
    }
    if (l->to.along[l->axis] >= 0) {
        a.split = l->to.along[l->axis];
        a.split_blocks = group_blocks(l->to, l->axis, at);
    }
    return a;
}

slice_attrs slice_for(const leg *l, const shape *whole, const seat *at) {
    int axis = l->to.along[l->axis];
    ct_range had = held_range(whole, &l->from, axis, at),
             kept = held_range(whole, &l->to, axis, at);
    return (slice_attrs){axis, kept.start - had.start, kept.stop - had.start};
}
