/* Moving variables between ranks. That is rare, so it always goes by way of the whole tensor, one
 * variable at a time. */
#include "core/tape.h"
#include "driver/parallel.h"
#include "parallel/route.h"

#include <string.h>

/* These take over the reference to `x`, which may be NULL for an earlier failure. */

static tensor *applied(ct_context *ct, const op_def *op, tensor *x, const void *attrs) {
    object *y = NULL;
    bool recording = set_recording(ct, false);
    if (x && !eager_run(ct, op, &x, attrs, &y)) release_all(&y, 1);
    set_recording(ct, recording);
    release(x);
    return (tensor *)y;
}

static tensor *converted(ct_context *ct, tensor *x, const ct_mesh *mesh, const shape *whole,
                         const route *r) {
    seat at = seat_of(mesh, 1);
    for (const leg *l = r->legs; l < r->legs + r->count; l++) {
        if (communicates(l)) {
            exchange_attrs attrs = exchange_for(l, whole, mesh, &at);
            x = applied(ct, &op_exchange, x, &attrs);
        } else {
            slice_attrs attrs = slice_for(l, whole, &at);
            x = applied(ct, &op_slice, x, &attrs);
        }
    }
    return x;
}

/* An all-gather to which only the holder gives anything. */
static tensor *on_every_stage(ct_context *ct, const variable *v) {
    residence r = v->residence;
    int axis = r.stage_axis;
    if (axis < 0) return retain(v->value);
    r.stage_axis = -1;
    ir_type type = resident_type(&v->type, &r);
    tensor *x = resides_here(&v->residence) ? tensor_from(ct, &type, v->value->data)
                                            : tensor_new(ct, &type);
    int64_t *counts = ct_alloc(ct, (size_t)r.mesh->sizes[axis], sizeof *counts);
    if (x && counts) {
        counts[r.stage] = type_count(&type);
        to_mirror(ct->device, x->data, type_bytes(&type));
        mesh_start(r.mesh,
                   &(cti_transfer){CTI_ALL_GATHER, type.dtype, axis, x->data, .counts = counts});
        from_mirror(ct->device, x->data, type_bytes(&type));
    }
    ct_free(ct, counts);
    if (counts) return x;
    release(x);
    return NULL;
}

static bool make_whole(ct_context *ct, variable *v) {
    if (!v->residence.mesh) return true;
    if (!variable_fill(ct, v)) return false;
    sharding whole = replicated();
    route r;
    find_route(&v->residence.sharding, &whole, &r);
    tensor *x = converted(ct, on_every_stage(ct, v), v->residence.mesh, &v->type.shape, &r);
    if (x) variable_set(v, x);
    return x;
}

bool move_variable(ct_context *ct, variable *v, const residence *to) {
    if (residence_equal(&v->residence, to)) return true;
    if (!variable_is_free(ct, v) || !make_whole(ct, v)) return false;
    if (!to->mesh) return true;
    if (v->first.compute && !variable_fill(ct, v)) return false;
    tensor *part = NULL;
    if (v->value && resides_here(to)) {
        sharding whole = replicated();
        route r;
        find_route(&whole, &to->sharding, &r);
        part = converted(ct, retain(v->value), to->mesh, &v->type.shape, &r);
        if (!part) return false;
    }
    variable_set(v, part);
    v->residence = *to;
    return true;
}

/* What the ranks must agree on: which variables are sharded. */
typedef struct census {
    const ct_mesh *mesh;
    uint64_t hash;
} census;

static bool count_sharded(object *leaf, void *user) {
    census *c = user;
    const variable *v = (variable *)leaf;
    if (!is_a(leaf, &variable_class) || !v->residence.mesh) return true;
    c->mesh = v->residence.mesh;
    c->hash = hash_bytes(type_hash(c->hash, &v->type), v->name, strlen(v->name));
    return true;
}

static bool unshard_leaf(object *leaf, void *ct) {
    return !is_a(leaf, &variable_class) || move_variable(ct, (variable *)leaf, &(residence){0});
}

bool ct_unshard(ct_value variables) {
    ct_context *ct = variables.context;
    object *all = handle_get_as(ct, variables, &tuple_class, "unshard");
    if (all && ct->trace)
        ct_fail(ct, CT_ERROR_ARGUMENT, "unshard: it cannot be called while tracing");
    census c = {0};
    if (ct_failed(ct) || !tree_each(all, count_sharded, &c)) return false;
    if (!c.mesh) return true;
    if (!mesh_agree(c.mesh, (accord){"ct_unshard", c.hash, 0})) return false;
    if (!tree_each(all, unshard_leaf, ct)) mesh_end_job(c.mesh);
    return context_ok(ct);
}
