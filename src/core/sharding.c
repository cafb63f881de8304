#include "core/sharding.h"

#include "base/parallel.h"

seat seat_of(const ct_mesh *m, int64_t micro_batches) {
    seat at = {0};
    for (int i = 0; i < MAX_MESH_AXES; i++) {
        at.sizes[i] = i < m->axes ? m->sizes[i] : 1;
        at.place[i] = i < m->axes ? m->place[i] : 0;
    }
    at.sizes[MICRO_AXIS] = micro_batches;
    return at;
}

sharding replicated(void) {
    sharding s = {0};
    for (int i = 0; i < SEAT_AXES; i++) s.along[i] = REPLICATED;
    return s;
}

bool is_split(const sharding *s, int axis) {
    for (int i = 0; i < SEAT_AXES; i++)
        if (s->along[i] == axis) return true;
    return false;
}

bool sharding_equal(const sharding *a, const sharding *b) {
    for (int i = 0; i < SEAT_AXES; i++) {
        int axis = a->along[i];
        if (axis != b->along[i] || (axis >= 0 && a->blocks[axis] != b->blocks[axis])) return false;
    }
    return true;
}

ct_range held_blocks(const sharding *s, int axis, const seat *at) {
    ct_range r = {0, s->blocks[axis]};
    for (int i = 0; i < SEAT_AXES; i++) {
        if (s->along[i] != axis) continue;
        int64_t count = r.stop - r.start;
        r = (ct_range){r.start + part_start(count, at->sizes[i], at->place[i]),
                       r.start + part_start(count, at->sizes[i], at->place[i] + 1)};
    }
    return r;
}

ct_range held_range(const shape *whole, const sharding *s, int axis, const seat *at) {
    if (!is_split(s, axis) || !whole->dims[axis]) return (ct_range){0, whole->dims[axis]};
    int64_t block = whole->dims[axis] / s->blocks[axis];
    ct_range r = held_blocks(s, axis, at);
    return (ct_range){r.start * block, r.stop * block};
}

ir_type held_type(const ir_type *whole, const sharding *s, const seat *at) {
    ir_type type = *whole;
    for (int i = 0; i < type.shape.rank; i++) {
        ct_range r = held_range(&whole->shape, s, i, at);
        type.shape.dims[i] = r.stop - r.start;
    }
    return type;
}

bool residence_equal(const residence *a, const residence *b) {
    if (!a->mesh || !b->mesh) return a->mesh == b->mesh;
    return a->mesh == b->mesh && sharding_equal(&a->sharding, &b->sharding) &&
           a->stage_axis == b->stage_axis && (a->stage_axis < 0 || a->stage == b->stage);
}

ir_type resident_type(const ir_type *whole, const residence *r) {
    if (!r->mesh) return *whole;
    if (!resides_here(r)) return (ir_type){whole->kind, whole->dtype, {1, {0}}};
    seat at = seat_of(r->mesh, 1);
    return held_type(whole, &r->sharding, &at);
}
