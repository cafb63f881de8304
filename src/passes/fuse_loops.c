/* One walk in program order grows groups of nodes that can share a loop. A group is open until
 * something outside it uses one of its values. Until then it can move down past any other node, so
 * joining and merging open groups never makes a cycle, and the walk takes linear time.
 *
 * Closing on first use also keeps the backward pass out of the forward pass's loops, where it would
 * only make more values to store. For the same reason no group reaches past a barrier.
 *
 * A second walk merges finished groups that read the same array, so that they share the pass. */
#include "passes/loop_groups.h"
#include "passes/outline.h"

typedef struct fuser {
    arena *scratch;
    map groups;
    loop_group *scalars; /* The latest group of single elements. */
    int barriers;
} fuser;

static axis_set reduced_axes(const ir_node *node) {
    return node->op->flags & OP_REDUCTION ? ((const reduce_attrs *)node->attrs)->axes : 0;
}

/* The shape that a node loops over. */
static const shape *domain_of(const ir_node *node) {
    return reduced_axes(node) ? &node->inputs[0]->type.shape : &node->outputs[0]->type.shape;
}

static bool is_fusible(const ir_node *node) {
    const ir_type *out = &node->outputs[0]->type;
    if (node->op->flags & OP_ELEMENTWISE) return type_count(out) > 0;
    return reduced_axes(node) && type_is_float(out) && !dtype_is_half(out->dtype) &&
           type_count(&node->inputs[0]->type) > type_count(out);
}

/* Whether the group reduces whole rows that are short enough to stay in the cache while it uses
 * their results. */
static bool has_short_rows(const loop_group *g) {
    int first = __builtin_ctz(g->reduced);
    for (int i = first; i < g->domain.rank; i++)
        if (!has_axis(g->reduced, i) && g->domain.dims[i] != 1) return false;
    return shape_product(&g->domain, first, g->domain.rank) <= LONGEST_FUSED_ROW;
}

/* Whether `node` can use `input` without leaving that value's loop. */
static bool can_follow(const loop_group *g, const ir_value *input, const ir_node *node) {
    const shape *domain = domain_of(node);
    if (shape_equal(&input->type.shape, &g->domain)) return shape_equal(domain, &g->domain);
    return !reduced_axes(node) && has_short_rows(g) &&
           (shape_equal(domain, &g->domain) || shape_equal(domain, &input->type.shape));
}

static bool try_merge(loop_group *into, loop_group *g) {
    if (!shape_equal(&g->domain, &into->domain) || g->size + into->size > LARGEST_FUSED_LOOP ||
        (g->reduced && into->reduced && g->reduced != into->reduced))
        return false;
    into->size += g->size;
    into->reduced |= g->reduced;
    g->merged_into = into;
    return true;
}

/* Merges the open group `g` into `into`, or closes it. */
static void absorb(loop_group *into, loop_group *g) {
    if (g && g != into && !g->closed) g->closed = !try_merge(into, g);
}

static void join(fuser *f, const ir_node *node, loop_group *own) {
    *own = (loop_group){*domain_of(node), reduced_axes(node), .size = 1, .barriers = f->barriers};
    /* Work on the results of reductions runs in their loop, so it takes that loop's domain. */
    for (int i = 0; i < node->input_count; i++) {
        loop_group *g = group_of(&f->groups, node->inputs[i]->node);
        if (g && !g->closed && g->size < LARGEST_FUSED_LOOP &&
            !shape_equal(&g->domain, &own->domain)) {
            own->domain = g->domain;
            absorb(own, g);
            break;
        }
    }
    for (int i = 0; i < node->input_count; i++)
        absorb(own, group_of(&f->groups, node->inputs[i]->node));
    /* A kernel costs far more than a scalar does, so these share one even if they are unrelated. */
    if (shape_count(&own->domain) == 1) {
        if (f->scalars && !f->scalars->merged_into) absorb(own, f->scalars);
        f->scalars = own;
    }
}

/* A reshape that drops a reduction's axes would close its group long before the result is used. */
static bool delay_reshapes(fuser *f, ir_region *r) {
    map first_users = {.arena = f->scratch};
    IR_EACH_NODE_BACKWARD (node, r) {
        const ir_node *source = node->op == &op_reshape ? node->inputs[0]->node : NULL;
        if (source && reduced_axes(source))
            ir_move(node, (ir_builder){r, map_get(&first_users, node->outputs[0])});
        for (int i = 0; i < node->input_count; i++)
            if (ir_made_by(node->inputs[i], &op_reshape) &&
                !map_put(&first_users, node->inputs[i], node))
                return false;
    }
    return true;
}

static bool form_groups(fuser *f, const ir_region *r) {
    IR_EACH_NODE (node, r) {
        bool fusible = is_fusible(node);
        f->barriers += node->op == &op_barrier;
        for (int i = 0; i < node->input_count; i++) {
            loop_group *g = group_of(&f->groups, node->inputs[i]->node);
            if (g &&
                !(fusible && g->barriers == f->barriers && can_follow(g, node->inputs[i], node)))
                g->closed = true;
        }
        if (!fusible) continue;
        loop_group *own = ARENA_NEW(f->scratch, loop_group, 1);
        if (!map_put(&f->groups, node, own)) return false;
        join(f, node, own);
    }
    return true;
}

/* Takes in the earlier groups that read one of g's arrays, and whose results can wait for it.
 * `readers` maps an array to a member of the latest group to read it. */
static bool merge_siblings_into(fuser *f, loop_group *g, map *readers) {
    for (int i = 0; i < g->members.count; i++) {
        ir_node *member = g->members.items[i];
        for (int j = 0; j < member->input_count; j++) {
            const ir_value *input = member->inputs[j];
            if (!shape_equal(&input->type.shape, &g->domain)) continue;
            loop_group *sibling = group_of(&f->groups, map_get(readers, input));
            if (sibling && sibling != g && !sibling->used && sibling->barriers == g->barriers)
                try_merge(g, sibling);
            if (!map_put(readers, input, member)) return false;
        }
    }
    g->members.count = 0;
    return true;
}

static bool merge_siblings(fuser *f, const ir_region *r) {
    map readers = {.arena = f->scratch};
    IR_EACH_NODE (node, r) {
        loop_group *g = group_of(&f->groups, node);
        for (int i = 0; i < node->input_count; i++) {
            loop_group *source = group_of(&f->groups, node->inputs[i]->node);
            if (source && source != g) source->used = true;
        }
        if (!g) continue;
        if (!list_push(f->scratch, &g->members, node) ||
            (g->members.count == g->size && !merge_siblings_into(f, g, &readers)))
            return false;
    }
    return true;
}

static bool outline_groups(fuser *f, outliner *o, const ir_region *r) {
    IR_EACH_NODE (node, r) {
        loop_group *g = group_of(&f->groups, node);
        if (!g) continue;
        if (!list_push(f->scratch, &g->members, node)) return false;
        if (g->members.count < g->size) continue;
        ir_node *members[LARGEST_FUSED_LOOP];
        for (int i = 0; i < g->size; i++) members[i] = g->members.items[i];
        if (!outline(o, members, g->size)) return false;
    }
    return true;
}

/* A view that only loops used is gone. Any other becomes a loop that copies. */
static void outline_addressing(outliner *o, const ir_region *r) {
    IR_EACH_NODE_BACKWARD (node, r) {
        if (!is_addressing(node)) continue;
        if (!o->uses[node->outputs[0]->id]) {
            for (int i = 0; i < node->input_count; i++) o->uses[node->inputs[i]->id]--;
            ir_remove(node);
        } else if (type_count(&node->outputs[0]->type) && !outline(o, &node, 1)) {
            return;
        }
    }
}

static void run(pass_state *p) {
    fuser f = {&p->scratch, .groups = {.arena = &p->scratch}};
    list regions = procedures_of(p);
    for (int i = 0; i < regions.count; i++) {
        ir_region *r = regions.items[i];
        f.scalars = NULL;
        if (!delay_reshapes(&f, r) || !form_groups(&f, r) || !merge_siblings(&f, r) ||
            !repeat_cheap_values(&f.groups, r))
            return;
    }
    outliner o;
    if (!outliner_init(&o, p)) return;
    for (int i = 0; i < regions.count && context_ok(p->ct); i++)
        if (outline_groups(&f, &o, regions.items[i])) outline_addressing(&o, regions.items[i]);
}

const pass pass_fuse_loops = {.name = "fuse_loops", .run = run};
