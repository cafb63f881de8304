/* Finds each node's way to take several groups. A way is taken only if it gives, for two groups at
 * once, what the node gives for each alone. */
#include "tune/learner_spread.h"

#include "onnx/ops/shapes.h"

/* A plan with more nodes than this for each group would compile slowly, and gain little. */
enum { GROUPS = 2, MOST_RUN_ON_EACH = 48 };

static const double ROUNDING = 1e-4, ROUNDING_OF_HALVES = 1e-2;

bool are_close(ct_tensor x, ct_tensor expected) {
    if (!same_dims(ct_shape(x), ct_shape(expected))) return false;
    if (!ct_count(x)) return !ct_failed(x.context);
    double share = is_half(x)                          ? ROUNDING_OF_HALVES
                   : ct_dtype_is_float(ct_dtype_of(x)) ? ROUNDING
                                                       : 0;
    ct_scope scope = ct_scope_open(x.context);
    x = ct_cast(ct_reshape(x, CT_DIMS(-1)), CT_F32);
    expected = ct_cast(ct_reshape(expected, CT_DIMS(-1)), CT_F32);
    ct_tensor sizes = ct_where(ct_is_finite(expected), ct_abs(expected), ct_scalar_like(x, 0));
    ct_tensor bound = ct_scale(ct_max(sizes, CT_DIMS(0), false), share);
    ct_tensor far = ct_or(ct_greater(ct_abs(ct_sub(x, expected)), bound),
                          ct_xor(ct_is_nan(x), ct_is_nan(expected)));
    bool close = ct_item(ct_any(far, CT_DIMS(0), false)) == 0;
    ct_scope_close(scope);
    return close;
}

static layout lead_layout(const spread_call *c) {
    return c->s->spread->layouts[c->node->inputs[c->lead]->index];
}

/* The axis on which the whole is twice a part, or which a part lacks. */
static layout layout_by_shape(ct_tensor whole, ct_tensor part) {
    ct_dims all = ct_shape(whole), one = ct_shape(part);
    int64_t axis = 0;
    while (axis < one.count && axis < all.count && all.values[axis] == one.values[axis]) axis++;
    bool own_axis = all.count == one.count + 1;
    return (layout){own_axis || (all.count == one.count && axis < one.count), own_axis,
                    .axis = axis};
}

static bool holds_parts(const spread_call *c, ct_tensor whole, ct_value parts, layout where) {
    int64_t size = ct_dim(whole, where.axis), rows = GROUPS * c->s->group;
    if (where.interleaved && (where.own_axis || size % rows || size == rows)) return false;
    if (!are_close(whole, join_groups(c->s, parts, where))) return false;
    if (!is_op(c->node, "Reshape")) return true;
    /* Equal elements could hide a wrong order, but here the sizes show it. */
    ct_tensor given = groups_view(c->s, ct_at(c->inputs, c->lead), lead_layout(c), GROUPS);
    return ct_dim(given, 0) == ct_dim(groups_view(c->s, whole, where, GROUPS), 0);
}

static bool find_layout(const spread_call *c, ct_tensor whole, ct_value parts, layout *where) {
    *where = layout_by_shape(whole, ct_at(parts, 0));
    if (!where->has_rows) return false;
    where->interleaved = lead_layout(c).interleaved;
    if (holds_parts(c, whole, parts, *where)) return true;
    where->interleaved = !where->interleaved;
    return holds_parts(c, whole, parts, *where);
}

/* An output that nothing reads has been dropped. */
static bool is_kept(ct_value parts) { return ct_at(parts, 0).context != NULL; }

/* If the way is right, this notes it and the layouts of the outputs. */
static bool try_way(const spread_call *c, ct_value expected, way how) {
    spread *plan = c->s->spread;
    ct_context *ct = c->s->ct;
    if (ct_failed(ct)) return false;
    ct_scope scope = ct_scope_open(ct);
    ct_value outputs = run_at_once(c, how);
    bool right = !ct_failed(ct);
    for (size_t i = 0; right && i < c->node->output_count; i++)
        right =
            !is_kept(ct_at(expected, i)) || find_layout(c, ct_at(outputs, i), ct_at(expected, i),
                                                        &plan->layouts[c->node->outputs[i]->index]);
    ct_scope_close(scope);
    if (right) plan->ways[c->node->index] = how;
    shrug_off(ct);
    return right;
}

/* Several sizes may give a right order, and the best is the one that was meant for the rows. That
 * has a group's size, or else merges the rows with what follows them, but not with the features. */
static bool try_sizes(const spread_call *c, ct_value expected) {
    ct_tensor part = ct_at(ct_at(expected, 0), 0);
    int64_t rank = rank_of(part), own = lead_layout(c).axis;
    for (int64_t i = 0; i < rank; i++) {
        int64_t size = (own + i) % rank;
        if (ct_dim(part, size) == c->s->group && try_way(c, expected, (way){WAY_RESIZED, size}))
            return true;
    }
    for (int64_t i = 0; i < rank; i++)
        if (try_way(c, expected, (way){WAY_RESIZED, (2 * rank - 2 - i) % rank})) return true;
    return false;
}

/* The rows go where later nodes are likeliest to look for them. */
static layout layout_for(const spread_call *c, ct_tensor part) {
    int64_t rank = rank_of(part), own = lead_layout(c).axis;
    for (int64_t i = 0; i < rank; i++)
        if (ct_dim(part, (own + i) % rank) == c->s->group &&
            (rank == 1 || (own + i) % rank < rank - 1))
            return (layout){true, .axis = (own + i) % rank};
    return (layout){true, .own_axis = true};
}

static bool reads_matrix(const onnx_node *node) {
    for (size_t i = 0; i < node->input_count; i++) {
        const onnx_value *v = node->inputs[i] ? weight_behind(node->inputs[i], NULL) : NULL;
        onnx_role role = onnx_role_of(node->op, i);
        if (v && rank_of(v->held) > 1 && (role == ROLE_WEIGHT || role == ROLE_QUANTIZED))
            return true;
    }
    return false;
}

static void settle_for_each(const spread_call *c, ct_value expected) {
    spread *plan = c->s->spread;
    size_t count = 0;
    for (size_t i = 0; i < c->s->model->node_count; i++) count += plan->ways[i].kind == WAY_EACH;
    if (count == MOST_RUN_ON_EACH || reads_matrix(c->node))
        ct_fail(c->s->ct, CT_ERROR_UNSUPPORTED, "the node \"%s\" (%s) cannot take more",
                c->node->name, c->node->proto->op_type);
    plan->ways[c->node->index].kind = WAY_EACH;
    for (size_t i = 0; i < c->node->output_count; i++)
        if (is_kept(ct_at(expected, i)))
            plan->layouts[c->node->outputs[i]->index] = layout_for(c, ct_at(ct_at(expected, i), 0));
}

static void choose_way(const spread_call *c) {
    if (is_op(c->node, "Shape Size")) {
        c->s->spread->ways[c->node->index].kind = WAY_FIRST;
        return;
    }
    ct_value expected = run_on_each(c);
    bool found = (!is_op(c->node, "Reshape") && try_way(c, expected, (way){WAY_PLAIN, 0})) ||
                 (sizes_input(c->node) && try_sizes(c, expected)) ||
                 try_way(c, expected, (way){WAY_REPEATED, 0});
    if (!found) settle_for_each(c, expected);
}

static ct_value step_and_plan(const spread_call *c) {
    choose_way(c);
    return step_as_planned(c);
}

bool plan_spread(learner_state *s, ct_value inputs) {
    onnx_model *m = s->model;
    spread *plan = s->spread = onnx_alloc(m, 1, sizeof *plan);
    if (!plan) return false;
    plan->layouts = onnx_alloc(m, m->value_count, sizeof *plan->layouts);
    plan->ways = onnx_alloc(m, m->node_count, sizeof *plan->ways);
    if (plan->layouts && plan->ways) run_spread(s, inputs, step_and_plan);
    return !ct_failed(s->ct);
}
