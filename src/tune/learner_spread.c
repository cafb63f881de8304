#include "tune/learner_spread.h"

#include "onnx/inputs.h"
#include "onnx/ops/shapes.h"

/* Parting and joining groups. */

ct_tensor groups_view(const learner_state *s, ct_tensor x, layout where, int64_t groups) {
    int64_t size = ct_dim(x, where.axis) / groups, stretch = where.interleaved ? s->group : size;
    int64_t before = size_between(x, 0, where.axis) * (where.interleaved ? size / stretch : 1);
    return ct_reshape(
        x, CT_DIMS(before, groups, stretch * size_between(x, where.axis + 1, rank_of(x))));
}

/* `x` in the shape of `like`, but with this size on one axis. */
static ct_tensor resized(ct_tensor x, ct_tensor like, int64_t axis, int64_t size) {
    int64_t sizes[CT_MAX_RANK], rank = rank_of(like);
    for (int64_t i = 0; i < rank; i++) sizes[i] = i == axis ? size : ct_dim(like, i);
    return ct_reshape(x, (ct_dims){sizes, rank});
}

static ct_value part_groups(const learner_state *s, ct_tensor x, layout where, int64_t groups) {
    int64_t *ones = ct_alloc(s->ct, (size_t)groups, sizeof *ones);
    ct_tensor *parts = ct_alloc(s->ct, (size_t)groups, sizeof *parts);
    for (int64_t i = 0; ones && i < groups; i++) ones[i] = 1;
    ct_value slices = ct_split(groups_view(s, x, where, groups), 1, (ct_dims){ones, groups});
    for (int64_t i = 0; parts && i < groups; i++) {
        parts[i] = resized(ct_at(slices, (size_t)i), x, where.axis, ct_dim(x, where.axis) / groups);
        if (where.own_axis) parts[i] = ct_squeeze(parts[i], where.axis);
    }
    ct_value all = ct_tuple(s->ct, parts, (size_t)groups);
    ct_free(s->ct, ones);
    ct_free(s->ct, parts);
    return all;
}

ct_tensor join_groups(const learner_state *s, ct_value parts, layout where) {
    size_t groups = ct_length(parts);
    ct_tensor *views = ct_alloc(s->ct, groups, sizeof *views), part = CT_NONE;
    for (size_t i = 0; views && i < groups; i++) {
        part = where.own_axis ? ct_unsqueeze(ct_at(parts, i), where.axis) : ct_at(parts, i);
        views[i] = groups_view(s, part, where, 1);
    }
    ct_tensor all = ct_concat(views, groups, 1);
    ct_free(s->ct, views);
    if (ct_failed(s->ct)) return all;
    return resized(all, part, where.axis, ct_dim(part, where.axis) * (int64_t)groups);
}

/* The ways. */

static layout layout_of(const learner_state *s, const onnx_value *v) {
    return v ? s->spread->layouts[v->index] : (layout){0};
}

size_t sizes_input(const onnx_node *node) {
    size_t index = is_op(node, "Reshape Expand") ? 1 : is_op(node, "Resize") ? 3 : 0;
    return index < node->input_count && node->inputs[index] ? index : 0;
}

/* A size of -1 or 0 follows the input already. */
static ct_tensor with_larger(ct_tensor sizes, int64_t which, int64_t groups) {
    ct_context *ct = sizes.context;
    ct_tensor chosen = ct_equal(ct_iota(ct, ct_shape(sizes)), ct_scalar(ct, CT_I64, (double)which));
    chosen = ct_and(chosen, ct_greater(sizes, ct_scalar_like(sizes, 0)));
    return ct_where(chosen, ct_mul(sizes, ct_scalar_like(sizes, (double)groups)), sizes);
}

/* Its axes line up with those of the rows from the end, as in broadcasting. */
static ct_tensor repeated(const spread_call *c, ct_tensor x) {
    ct_tensor lead = ct_at(c->inputs, c->lead);
    layout where = layout_of(c->s, c->node->inputs[c->lead]);
    int64_t size = ct_dim(lead, where.axis);
    where.axis += rank_of(x) - rank_of(lead);
    if (where.axis < 0 || ct_dim(x, where.axis) * c->groups != size) return x;
    ct_tensor view = ct_repeat(groups_view(c->s, x, where, 1), 1, c->groups);
    return resized(view, x, where.axis, size);
}

static ct_value input_for(const spread_call *c, way how, size_t i) {
    ct_value x = ct_at(c->inputs, i);
    layout where = layout_of(c->s, c->node->inputs[i]);
    if (how.kind == WAY_RESIZED && i == sizes_input(c->node))
        return with_larger(x, how.size, c->groups);
    if (how.kind == WAY_REPEATED && !where.has_rows && i < c->node->input_count &&
        onnx_role_of(c->node->op, i) != ROLE_WEIGHT && ct_kind_of(x) == CT_KIND_TENSOR)
        return repeated(c, x);
    if (how.kind == WAY_FIRST) return ct_at(part_groups(c->s, x, where, c->groups), 0);
    return x;
}

/* The tuple of what the run has for these values. With `stored`, it has the weights too. */
static ct_value values_of(const onnx_run *r, onnx_value **values, size_t count, bool stored) {
    ct_context *ct = r->model->ct;
    ct_value *items = ct_alloc(ct, count, sizeof *items);
    for (size_t i = 0; items && i < count; i++)
        if (values[i]) items[i] = stored ? run_get(r, values[i]) : r->values[values[i]->index];
    ct_value all = ct_tuple(ct, items, count);
    ct_free(ct, items);
    return all;
}

/* Runs the node on what its inputs have been set to. */
static ct_value outputs_of(const spread_call *c) {
    run_step(c->s, c->run, c->node);
    return values_of(c->run, c->node->outputs, c->node->output_count, false);
}

ct_value run_at_once(const spread_call *c, way how) {
    for (size_t i = 0; i < read_count(c->node); i++)
        if (c->node->inputs[i]) run_set(c->run, c->node->inputs[i], input_for(c, how, i));
    return outputs_of(c);
}

/* Turns a tuple of tuples of one length inside out. */
static ct_value regrouped(ct_context *ct, const ct_value *tuples, size_t count, size_t length) {
    ct_value *inner = ct_alloc(ct, count, sizeof *inner),
             *outer = ct_alloc(ct, length, sizeof *outer);
    for (size_t i = 0; tuples && inner && outer && i < length; i++) {
        for (size_t k = 0; k < count; k++) inner[k] = ct_at(tuples[k], i);
        outer[i] = ct_tuple(ct, inner, count);
    }
    ct_value all = ct_tuple(ct, outer, length);
    ct_free(ct, inner);
    ct_free(ct, outer);
    return all;
}

ct_value run_on_each(const spread_call *c) {
    const learner_state *s = c->s;
    onnx_value **inputs = c->node->inputs;
    size_t count = read_count(c->node), groups = (size_t)c->groups;
    ct_value *parts = ct_alloc(s->ct, count, sizeof *parts);
    ct_value *results = ct_alloc(s->ct, groups, sizeof *results);
    for (size_t i = 0; parts && i < count; i++)
        if (layout_of(s, inputs[i]).has_rows)
            parts[i] = part_groups(s, ct_at(c->inputs, i), layout_of(s, inputs[i]), c->groups);
    for (size_t group = 0; parts && results && group < groups; group++) {
        for (size_t i = 0; i < count; i++)
            if (inputs[i])
                run_set(c->run, inputs[i],
                        parts[i].context ? ct_at(parts[i], group) : ct_at(c->inputs, i));
        results[group] = outputs_of(c);
    }
    ct_value all = regrouped(s->ct, results, groups, c->node->output_count);
    ct_free(s->ct, parts);
    ct_free(s->ct, results);
    return all;
}

ct_value step_as_planned(const spread_call *c) {
    const learner_state *s = c->s;
    way how = s->spread->ways[c->node->index];
    if (how.kind != WAY_EACH) return run_at_once(c, how);
    size_t count = c->node->output_count;
    ct_value parts = run_on_each(c), *joined = ct_alloc(s->ct, count, sizeof *joined);
    for (size_t i = 0; joined && i < count; i++) {
        layout where = layout_of(s, c->node->outputs[i]);
        if (where.has_rows) joined[i] = join_groups(s, ct_at(parts, i), where);
    }
    ct_value all = ct_tuple(s->ct, joined, count);
    ct_free(s->ct, joined);
    return all;
}

/* Whole runs. */

/* Sets those values that a later node reads. */
static void set_live(const spread_call *c, onnx_value **values, size_t count, ct_value items) {
    for (size_t i = 0; i < count; i++) {
        const onnx_value *v = values[i];
        if (v && (v->last_reader != c->node || c->run->stays[v->index]))
            run_set(c->run, v, ct_at(items, i));
    }
}

static bool spread_node(spread_call c, spread_step step) {
    const onnx_node *node = c.node;
    while (c.lead < read_count(node) && !layout_of(c.s, node->inputs[c.lead]).has_rows) c.lead++;
    if (c.lead == read_count(node)) return run_step(c.s, c.run, node);
    ct_scope scope = ct_scope_open(c.s->ct);
    c.inputs = values_of(c.run, node->inputs, read_count(node), true);
    set_live(&c, node->outputs, node->output_count, step(&c));
    set_live(&c, node->inputs, read_count(node), c.inputs);
    ct_scope_close(scope);
    return !ct_failed(c.s->ct);
}

/* The run has been started on one group, which checks the inputs and completes them. */
static bool set_rows(const learner_state *s, onnx_run *r, ct_value inputs) {
    for (size_t i = 0; i < ct_length(inputs); i++) {
        const onnx_value *v = onnx_find(s->model, ct_dict_key(inputs, i));
        if (!v || !r->values[v->index].context) continue;
        run_set(r, v, onnx_convert(ct_at(inputs, i), ct_dtype_of(r->values[v->index]), v->name));
        s->spread->layouts[v->index].has_rows = true;
    }
    return !ct_failed(s->ct);
}

static ct_tensor rows_first(const learner_state *s, ct_tensor y, int64_t groups) {
    layout where = layout_of(s, s->function->outputs[0]);
    if (!where.has_rows)
        return ct_fail(s->ct, CT_ERROR_UNSUPPORTED, "its output ignores its inputs");
    if (!where.axis && !where.own_axis && !where.interleaved) return by_rows(y, groups * s->group);
    ct_value parts = part_groups(s, y, where, groups);
    ct_tensor *items = ct_alloc(s->ct, (size_t)groups, sizeof *items);
    for (size_t i = 0; items && i < (size_t)groups; i++)
        items[i] = by_rows(ct_at(parts, i), s->group);
    y = ct_concat(items, (size_t)groups, 0);
    ct_free(s->ct, items);
    return y;
}

ct_tensor run_spread(learner_state *s, ct_value inputs, spread_step step) {
    const onnx_graph *g = s->model->graph;
    int64_t groups = ct_dim(ct_at(inputs, 0), 0) / s->group;
    ct_scope scope = ct_scope_open(s->ct);
    onnx_run r;
    bool ok = start_run(s->function, &r, take_rows(inputs, 0, s->group)) && set_rows(s, &r, inputs);
    for (size_t i = 0; ok && i < g->node_count; i++)
        ok = !s->function->stages[g->nodes[i]->index] ||
             spread_node((spread_call){s, &r, groups, .node = g->nodes[i]}, step);
    return rows_first(s, end_run(s->function, &r, scope), groups);
}
