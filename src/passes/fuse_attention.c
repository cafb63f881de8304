/* Attention's kernels take strides. So each pass of attention takes in the views that split its
 * heads from a projection, and the transposes and the join that put its results back. */
#include "ops/attention.h"
#include "passes/axis_order.h"
#include "passes/pass.h"
#include "rewrite/rule.h"

enum { LONGEST_CHAIN = 8 };

typedef struct fuser {
    pass_state *p;
    /* By id, for the values from before the pass. A backward pass is no user of y. */
    int *uses;
    ir_node **last_users;
} fuser;

/* A value outside the new region, and the same inside. */
typedef struct pair {
    ir_value *outer, *inner;
} pair;

typedef struct fusion {
    const fuser *f;
    ir_builder inside;
    list inputs;
    pair results[OP_MAX_OUTPUTS]; /* Those that nothing needs are NULL. */
} fusion;

static bool keeps_rows(const ir_node *view) {
    const shape *in = &view->inputs[0]->type.shape;
    if (!in->rank) return false;
    layout probe = {0};
    probe.strides[in->rank - 1] = 1;
    view->op->view(view->attrs, in, &probe);
    return probe.strides[view->outputs[0]->type.shape.rank - 1] == 1;
}

/* Which input a node multiplies by a constant, or -1. */
static int scaled_input(const ir_node *node) {
    for (int i = 0; node->op == &op_mul && i < 2; i++)
        if (literal_of(node->inputs[1 - i]) && type_count(&node->inputs[1 - i]->type) == 1 &&
            type_equal(&node->inputs[i]->type, &node->outputs[0]->type))
            return i;
    return -1;
}

static ir_value *scale_like(const fusion *g, const ir_node *product, ir_value *x) {
    const ir_value *factor = product->inputs[1 - scaled_input(product)];
    return ir_emit2(g->inside, &op_mul, x,
                    emit_scalar(g->inside, factor->type.dtype, number_in(factor)));
}

/* Takes in up to `steps` nodes. Two factors made into one could overflow where they did not. */
static ir_value *bring_in(fusion *g, ir_value *outer, int steps, bool may_scale) {
    outer = ir_resolve(outer);
    const ir_node *node = steps ? outer->node : NULL;
    if (node && node->op->view && keeps_rows(node)) {
        ir_value *x = bring_in(g, node->inputs[0], steps - 1, may_scale);
        return ir_emit(g->inside, node->op, &x, node->attrs);
    }
    if (node && may_scale && scaled_input(node) >= 0)
        return scale_like(g, node, bring_in(g, node->inputs[scaled_input(node)], steps - 1, false));
    return list_push(&g->f->p->scratch, &g->inputs, outer)
               ? ir_add_param(g->inside.region, &outer->type)
               : NULL;
}

static ir_node *only_user(const fuser *f, const ir_value *value) {
    ir_node *user = value && f->uses[value->id] == 1 ? f->last_users[value->id] : NULL;
    return user && user->parent == ir_home(value) ? user : NULL;
}

static ir_node *transposer_of(const fuser *f, const ir_value *value) {
    ir_node *user = only_user(f, value);
    return user && user->op == &op_transpose && keeps_rows(user) ? user : NULL;
}

static pair through_transpose(const fusion *g, pair x) {
    const ir_node *user = transposer_of(g->f, x.outer);
    return user ? (pair){user->outputs[0], ir_emit(g->inside, user->op, &x.inner, user->attrs)} : x;
}

static pair through_factor(const fusion *g, pair x) {
    const ir_node *user = only_user(g->f, x.outer);
    if (!user || scaled_input(user) < 0) return x;
    return (pair){user->outputs[0], scale_like(g, user, x.inner)};
}

/* The gradient that only this input of a join takes, or NULL. */
static pair *part_of(fusion *g, const ir_node *join, int input) {
    for (int i = 0; i < ATTENTION_MASK; i++)
        if (g->results[i].outer == join->inputs[input] &&
            only_user(g->f, g->results[i].outer) == join)
            return &g->results[i];
    return NULL;
}

/* The gradients of a packed projection's slices go straight into that of the whole. */
static void join_gradients(fusion *g, pair *first) {
    const ir_node *join = only_user(g->f, first->outer);
    if (!join || join->op != &op_join) return;
    for (int i = 0; i < join->input_count; i++)
        if (!part_of(g, join, i) || !part_of(g, join, i)->inner) return;
    ir_node *inner = ir_add_node(g->inside, &op_join, join->attrs, join->input_count, 1);
    if (!inner) return;
    inner->outputs[0]->type = join->outputs[0]->type;
    for (int i = 0; i < join->input_count; i++) {
        pair *part = part_of(g, join, i);
        inner->inputs[i] = part->inner;
        *part = (pair){0};
    }
    *first = through_transpose(g, (pair){join->outputs[0], inner->outputs[0]});
}

static void place_gradients(fusion *g, const ir_node *backward) {
    for (int i = 0; i < backward->output_count; i++)
        if (!g->f->uses[backward->outputs[i]->id]) g->results[i] = (pair){0};
    for (int i = 0; i < ATTENTION_MASK; i++)
        g->results[i] =
            through_transpose(g, through_factor(g, through_transpose(g, g->results[i])));
    for (int i = 0; i < ATTENTION_MASK; i++) join_gradients(g, &g->results[i]);
}

static ir_node *emit_fused(fusion *g, ir_node *old) {
    ir_region *body = g->inside.region;
    for (int i = 0; i < OP_MAX_OUTPUTS; i++)
        if (g->results[i].outer && !ir_add_result(body, g->results[i].inner)) return NULL;
    ir_node *fused =
        ir_emit_declared(ir_before(old), &op_fused_attention, NULL, &g->inputs, &body->results);
    if (!fused || !ir_add_region(fused, body)) return NULL;
    fused->origin = old->origin;
    for (int i = 0, count = 0; i < OP_MAX_OUTPUTS; i++)
        if (g->results[i].outer) ir_replace(g->results[i].outer, fused->outputs[count++]);
    return fused;
}

static bool fuse(const fuser *f, ir_node *node) {
    ir_region *body = ir_region_new(f->p->module);
    if (!body) return false;
    fusion g = {.f = f, .inside = ir_end(body)};
    ir_value *in[OP_MAX_INPUTS];
    for (int i = 0; i < node->input_count; i++) {
        bool has_strides = i < ATTENTION_MASK || i == ATTENTION_Y || i == ATTENTION_DY;
        in[i] = bring_in(&g, node->inputs[i], has_strides ? LONGEST_CHAIN : 0, true);
    }
    const ir_node *inner = ir_emit_node(g.inside, node->op, in, node->attrs);
    if (!inner) return false;
    for (int i = 0; i < node->output_count; i++)
        g.results[i] = (pair){node->outputs[i], inner->outputs[i]};
    f->p->changed = true;
    if (node->op == &op_attention_grad) {
        place_gradients(&g, node);
        return emit_fused(&g, node);
    }

    const ir_node *transpose = transposer_of(f, node->outputs[0]);
    g.results[0] = through_transpose(&g, g.results[0]);
    const ir_node *fused = emit_fused(&g, node);
    if (!fused || !transpose) return fused;
    /* The backward pass reads y where it now is. */
    const shape *order = &((const transpose_attrs *)transpose->attrs)->order;
    ir_replace(node->outputs[0], ir_emit(ir_before(node), &op_transpose, fused->outputs,
                                         &(transpose_attrs){inverse_order(order)}));
    return context_ok(f->p->ct);
}

static bool note_user(ir_node *node, void *user) {
    const fuser *f = user;
    for (int i = 0; i < node->input_count; i++) {
        const ir_value *input = node->inputs[i];
        if (node->op == &op_attention_grad && i == ATTENTION_Y && ir_made_by(input, &op_attention))
            f->uses[input->id]--;
        else
            f->last_users[input->id] = node;
    }
    return true;
}

static void remove_unused(const ir_region *r, int *uses) {
    IR_EACH_NODE_BACKWARD (node, r) {
        bool used = node->op->flags & OP_FALLIBLE;
        for (int i = 0; i < node->output_count; i++) used |= uses[node->outputs[i]->id] > 0;
        if (used) continue;
        for (int i = 0; i < node->input_count; i++) uses[node->inputs[i]->id]--;
        ir_remove(node);
    }
}

static void run(pass_state *p) {
    ir_module *m = p->module;
    fuser f = {p, ir_count_uses(m, &p->scratch), ARENA_NEW(&p->scratch, ir_node *, m->value_count)};
    list regions = procedures_of(p);
    if (!f.uses || !f.last_users) return;
    ir_walk_module(m, note_user, &f);
    for (int i = 0; i < regions.count; i++)
        IR_EACH_NODE (node, (ir_region *)regions.items[i])
            if (is_attention_pass(node) && !fuse(&f, node)) return;
    if (!p->changed) return;

    follow_replacements(p);
    int *uses = ir_count_uses(m, &p->scratch);
    for (int i = 0; uses && i < regions.count; i++) remove_unused(regions.items[i], uses);
}

const pass pass_fuse_attention = {.name = "fuse_attention", .run = run};
