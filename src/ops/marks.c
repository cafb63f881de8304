#include "ops/marks.h"

#include <cotan/parallel.h>

static const attr_schema shard_schema = {sizeof(shard_attrs),
                                         {ATTR_FIELD(shard_attrs, mesh, ATTR_OBJECT),
                                          ATTR_FIELD(shard_attrs, over, ATTR_INT),
                                          ATTR_FIELD(shard_attrs, axis, ATTR_INT)}};

static bool infer_shard(const infer_args *a, ir_type *out) {
    const shard_attrs *attrs = a->attrs;
    return (attrs->axis == REPLICATED || infer_axis(a, attrs->axis, a->in[0]->shape.rank)) &&
           infer_unchanged(a, out);
}

static void shard_grad(const grad_args *g, ct_tensor *dx) {
    dx[0] = apply1(&op_shard, g->dout[0], g->attrs);
}

const op_def op_shard = {
    .name = "shard",
    .inputs = 1,
    .flags = OP_ALIAS,
    .attrs = &shard_schema,
    .infer = infer_shard,
    .grad = shard_grad,
    .split = split_everywhere,
};

/* The backward pass finds its stages from the forward values that it reads. */
static void next_stage_grad(const grad_args *g, ct_tensor *dx) { dx[0] = g->dout[0]; }

const op_def op_next_stage = {
    .name = "next_stage",
    .inputs = 1,
    .flags = OP_ALIAS,
    .infer = infer_unchanged,
    .grad = next_stage_grad,
    .split = split_everywhere,
};

op_family mark_ops = {&op_shard, &op_next_stage, NULL};

bool read_splitting_axis(ct_context *ct, const char *who, const ct_mesh *m, const char *name,
                         int *axis) {
    if (!read_mesh_axis(ct, who, m, name, axis)) return false;
    return (*axis != WHOLE_MESH && *axis != mesh_find_axis(m, STAGE_AXIS)) ||
           fail(context_error(ct), CT_ERROR_ARGUMENT,
                "%s: name one axis of the mesh to split over, other than \"" STAGE_AXIS "\"", who);
}

ct_tensor ct_shard(ct_tensor x, const ct_mesh *mesh, const char *over, int64_t axis) {
    ct_context *ct = x.context;
    const ir_type *type = operand_type(ct, x, "shard");
    int mesh_axis;
    if (!type || !read_splitting_axis(ct, "shard", mesh, over, &mesh_axis)) return poison(ct);
    if (axis == CT_REPLICATED)
        axis = REPLICATED;
    else if (!read_axis(ct, "shard", type, &axis))
        return poison(ct);
    return apply1(&op_shard, x, &(shard_attrs){mesh, mesh_axis, axis});
}

ct_tensor ct_next_stage(ct_tensor x) { return apply1(&op_next_stage, x, NULL); }
