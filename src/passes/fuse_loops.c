/* One walk in program order grows groups of nodes that can share a loop. A group is open until
 * something outside it uses one of its values. Until then it can move down past any other node, so
 * joining and merging open groups never makes a cycle, and the walk takes linear time.
 *
 * Closing on first use also keeps the backward pass out of the forward pass's loops, where it would
 * only make more values to store. For the same reason no group reaches past a barrier. */
#include "passes/outline.h"

typedef struct group {
    shape domain;
    axis_set reduced; /* The axes of all its reductions. */
    int size;
    int barriers; /* How many come before it. */
    bool closed;
    struct group *merged_into;
    list members; /* Filled in once the groups are final. */
} group;

typedef struct fuser {
    outliner outliner;
    group **groups; /* By node id, for the nodes from before the pass. */
    group *scalars; /* The latest group of single elements. */
    int barriers;
} fuser;

static group *group_of(const fuser *f, const ir_node *node) {
    group *g = node ? f->groups[node->id] : NULL;
    while (g && g->merged_into) g = g->merged_into;
    return g;
}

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
static bool has_short_rows(const group *g) {
    int first = __builtin_ctz(g->reduced);
    for (int i = first; i < g->domain.rank; i++)
        if (!has_axis(g->reduced, i) && g->domain.dims[i] != 1) return false;
    return shape_product(&g->domain, first, g->domain.rank) <= LONGEST_FUSED_ROW;
}

/* Whether `node` can use `input` without leaving that value's loop. */
static bool can_follow(const group *g, const ir_value *input, const ir_node *node) {
    const shape *domain = domain_of(node);
    if (shape_equal(&input->type.shape, &g->domain)) return shape_equal(domain, &g->domain);
    return !reduced_axes(node) && has_short_rows(g) &&
           (shape_equal(domain, &g->domain) || shape_equal(domain, &input->type.shape));
}

/* Merges the open group `g` into `into`, or closes it. */
static void absorb(group *into, group *g) {
    if (!g || g == into || g->closed) return;
    if (!shape_equal(&g->domain, &into->domain) || g->size + into->size > LARGEST_FUSED_LOOP ||
        (g->reduced && into->reduced && g->reduced != into->reduced)) {
        g->closed = true;
        return;
    }
    into->size += g->size;
    into->reduced |= g->reduced;
    g->merged_into = into;
}

static void join(fuser *f, const ir_node *node, group *own) {
    *own = (group){*domain_of(node), reduced_axes(node), .size = 1, .barriers = f->barriers};
    /* Work on the results of reductions runs in their loop, so it takes that loop's domain. */
    for (int i = 0; i < node->input_count; i++) {
        group *g = group_of(f, node->inputs[i]->node);
        if (g && !g->closed && g->size < LARGEST_FUSED_LOOP &&
            !shape_equal(&g->domain, &own->domain)) {
            own->domain = g->domain;
            absorb(own, g);
            break;
        }
    }
    for (int i = 0; i < node->input_count; i++) absorb(own, group_of(f, node->inputs[i]->node));
    /* A kernel costs far more than a scalar does, so these share one even if they are unrelated. */
    if (shape_count(&own->domain) == 1) {
        if (f->scalars && !f->scalars->merged_into) absorb(own, f->scalars);
        f->scalars = own;
    }
    f->groups[node->id] = own;
}

static bool form_groups(fuser *f, const ir_region *r) {
    IR_EACH_NODE (node, r) {
        bool fusible = is_fusible(node);
        f->barriers += node->op == &op_barrier;
        for (int i = 0; i < node->input_count; i++) {
            group *g = group_of(f, node->inputs[i]->node);
            if (g &&
                !(fusible && g->barriers == f->barriers && can_follow(g, node->inputs[i], node)))
                g->closed = true;
        }
        if (!fusible) continue;
        group *own = ARENA_NEW(&f->outliner.p->scratch, group, 1);
        if (!own) return false;
        join(f, node, own);
    }
    return true;
}

static bool outline_groups(fuser *f, const ir_region *r) {
    IR_EACH_NODE (node, r) {
        group *g = group_of(f, node);
        if (!g) continue;
        if (!list_push(&f->outliner.p->scratch, &g->members, node)) return false;
        if (g->members.count < g->size) continue;
        ir_node *members[LARGEST_FUSED_LOOP];
        for (int i = 0; i < g->size; i++) members[i] = g->members.items[i];
        if (!outline(&f->outliner, members, g->size)) return false;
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
    fuser f = {.groups = ARENA_NEW(&p->scratch, group *, p->module->node_count)};
    list regions = procedures_of(p);
    if (!f.groups || !outliner_init(&f.outliner, p)) return;
    for (int i = 0; i < regions.count && context_ok(p->ct); i++) {
        const ir_region *r = regions.items[i];
        f.scalars = NULL;
        if (form_groups(&f, r) && outline_groups(&f, r)) outline_addressing(&f.outliner, r);
    }
}

const pass pass_fuse_loops = {.name = "fuse_loops", .run = run};
