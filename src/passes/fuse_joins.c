/* Lays parts side by side in one copy. They come from a tree of concats, or from the gradients of
 * slices that tile an axis, which are a pad and a chain of add_padded. */
#include "passes/pass.h"

/* Planning a task takes time that grows with the square of its operands. */
enum { MOST_PARTS = 64 };

typedef struct joiner {
    pass_state *p;
    const int *uses; /* By id, for the values from before the pass. */
    map gone;        /* The nodes that a later join has taken in. */
} joiner;

typedef struct part {
    ir_value *value;
    int64_t start;
} part;

typedef struct joining {
    const ir_node *root;
    int64_t axis;
    part parts[MOST_PARTS]; /* In order. */
    ir_node *nodes[MOST_PARTS];
    int part_count, node_count;
} joining;

static int64_t axis_of(const ir_node *node) {
    return node->op == &op_concat ? ((const concat_attrs *)node->attrs)->axis
                                  : ((const pad_attrs *)node->attrs)->axis;
}

static int64_t length_of(const joining *j, const ir_value *value) {
    return value->type.shape.dims[j->axis];
}

static void add_part(joining *j, ir_value *value, int64_t start) {
    int at = j->part_count++;
    for (; at && j->parts[at - 1].start > start; at--) j->parts[at] = j->parts[at - 1];
    j->parts[at] = (part){value, start};
}

/* The `op` that makes the value, if the join can take it in. */
static ir_node *inner_node(const joiner *f, const joining *j, const ir_value *value,
                           const op_def *op) {
    ir_node *node = ir_made_by(value, op);
    return node && f->uses[value->id] == 1 && node->parent == j->root->parent &&
                   axis_of(node) == j->axis && j->node_count < MOST_PARTS - 1
               ? node
               : NULL;
}

static void gather_concat(const joiner *f, joining *j, ir_node *concat, int64_t start) {
    j->nodes[j->node_count++] = concat;
    for (int i = 0; i < 2; i++) {
        ir_node *inner = inner_node(f, j, concat->inputs[i], &op_concat);
        if (inner)
            gather_concat(f, j, inner, start);
        else
            add_part(j, concat->inputs[i], start);
        start += length_of(j, concat->inputs[i]);
    }
}

/* Returns whether the chain starts with a pad. */
static bool gather_padded(const joiner *f, joining *j, ir_node *node) {
    j->nodes[j->node_count++] = node;
    add_part(j, node->inputs[node->input_count - 1], ((const pad_attrs *)node->attrs)->before);
    if (node->op == &op_pad) return true;
    ir_node *earlier = inner_node(f, j, node->inputs[0], &op_add_padded);
    if (!earlier) earlier = inner_node(f, j, node->inputs[0], &op_pad);
    return earlier && gather_padded(f, j, earlier);
}

static bool tiles_axis(const joining *j) {
    int64_t end = 0;
    for (int i = 0; i < j->part_count; i++) {
        if (j->parts[i].start != end || !type_count(&j->parts[i].value->type)) return false;
        end += length_of(j, j->parts[i].value);
    }
    return end == length_of(j, j->root->outputs[0]);
}

static bool fuse(joiner *f, ir_node *root) {
    joining j = {root, .axis = axis_of(root)};
    if (root->op == &op_concat)
        gather_concat(f, &j, root, 0);
    else if (!gather_padded(f, &j, root))
        return true;
    if (j.node_count < 2 || !tiles_axis(&j)) return true;

    ir_node *join =
        ir_add_node(ir_before(root), &op_join, &(concat_attrs){j.axis}, j.part_count, 1);
    if (!join) return false;
    for (int i = 0; i < j.part_count; i++) join->inputs[i] = j.parts[i].value;
    join->outputs[0]->type = root->outputs[0]->type;
    ir_replace(root->outputs[0], join->outputs[0]);
    for (int i = 0; i < j.node_count; i++)
        if (!map_add(&f->gone, j.nodes[i])) return false;
    return true;
}

static void run(pass_state *p) {
    joiner f = {p, ir_count_uses(p->module, &p->scratch), {.arena = &p->scratch}};
    list regions = procedures_of(p);
    for (int i = 0; f.uses && i < regions.count; i++)
        IR_EACH_NODE_BACKWARD (node, (ir_region *)regions.items[i])
            if ((node->op == &op_concat || node->op == &op_add_padded) && !map_get(&f.gone, node) &&
                !fuse(&f, node))
                return;
    for (int i = 0; i < map_count(&f.gone); i++) ir_remove(map_key(&f.gone, i));
    p->changed = map_count(&f.gone) > 0;
}

const pass pass_fuse_joins = {.name = "fuse_joins", .run = run};
