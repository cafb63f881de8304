/* Computes only the rows of a product that a slice will read. A classifier that takes one token of
 * each sequence thus spares the other tokens most of its last layer. This runs before
 * differentiation, so the backward pass shrinks too.
 *
 * One walk backwards finds the part of each value that is needed. One forwards makes narrow copies
 * of the products and of what follows them, and the old nodes are left for dead_code. */
#include "passes/axis_order.h"
#include "passes/pass.h"
#include "rewrite/rule.h"

#include <string.h>

/* `count` positions from `start` along the middle axis, if the value is seen as [any, size, inner].
 * No reshape changes that. */
typedef struct part {
    int64_t size, inner, start, count;
} part;

typedef struct need {
    part part;
    int readers; /* that need no more than this part */
    bool can_narrow;
    ir_value *narrow;
} need;

typedef struct narrower {
    pass_state *p;
    /* By id, for the values from before the pass. Dead nodes are taken off the uses. */
    int *uses;
    need *needs;
} narrower;

/* The axis that holds the part's middle one, or -1 if that is spread over several. */
static int axis_holding(const shape *s, part p) {
    for (int i = 0; i < s->rank; i++)
        if (p.inner % shape_product(s, i + 1, s->rank) == 0 &&
            shape_product(s, i, s->rank) % (p.size * p.inner) == 0)
            return i;
    return -1;
}

static shape narrow_shape(shape s, part p) {
    int64_t *length = &s.dims[axis_holding(&s, p)];
    *length = *length / p.size * p.count;
    return s;
}

static bool keeps_apart(const ir_node *node, int axis) {
    const op_def *op = node->op;
    if (!op->infer || op->flags & (OP_EFFECT | OP_FALLIBLE)) return false;
    if (op == &op_matmul)
        return !((const matmul_attrs *)node->attrs)->transpose_a &&
               axis == node->outputs[0]->type.shape.rank - 2;
    if (op->flags & (OP_REDUCTION | OP_ALONG_AXES)) return !has_axis(axes_of(node), axis);
    return op == &op_reshape || op->flags & OP_ELEMENTWISE;
}

/* What of an input goes into the part `p` of a node's result. False if it is all of it. */
static bool part_of_input(const ir_node *node, int input, part *p) {
    const shape *in = &node->inputs[input]->type.shape, *out = &node->outputs[0]->type.shape;
    if (node->op == &op_reshape) return axis_holding(in, *p) >= 0;
    int axis = axis_holding(out, *p), own = axis - (out->rank - in->rank);
    if (own < 0 || in->dims[own] == 1 || (node->op == &op_matmul && input == 1)) return false;
    p->inner /= shape_product(out, axis + 1, out->rank);
    p->inner *= shape_product(in, own + 1, in->rank);
    return true;
}

/* ---- What is needed ---- */

static void ask(narrower *n, const ir_node *reader, const ir_value *value, part p) {
    need *own = &n->needs[value->id];
    if (ir_home(value) != reader->parent) return;
    if (!own->readers) own->part = p;
    own->readers += memcmp(&own->part, &p, sizeof p) == 0;
}

static bool has_uses_from(const narrower *n, const ir_node *node, int first) {
    for (int i = first; i < node->output_count; i++)
        if (n->uses[node->outputs[i]->id]) return true;
    return false;
}

static bool can_narrow(const narrower *n, const ir_node *node) {
    const ir_value *result = node->outputs[0];
    const need *own = &n->needs[result->id];
    if (own->readers != n->uses[result->id] || has_uses_from(n, node, 1)) return false;
    part p = own->part;
    return keeps_apart(node, axis_holding(&result->type.shape, p)) && !ir_has_empty_input(node) &&
           (node->op != &op_reshape || part_of_input(node, 0, &p));
}

/* False unless the node is a slice that leaves out at least half. */
static bool part_of_slice(const ir_node *node, part *p) {
    if (node->op != &op_slice || !type_count(&node->outputs[0]->type)) return false;
    const slice_attrs *a = node->attrs;
    const shape *in = &node->inputs[0]->type.shape;
    *p = (part){in->dims[a->axis], shape_product(in, (int)a->axis + 1, in->rank), a->start,
                a->stop - a->start};
    return 2 * p->count <= p->size;
}

static void find_needs(narrower *n, const ir_node *node) {
    part p;
    if (!has_uses_from(n, node, 0)) {
        if (!node->op->infer || node->op->flags & (OP_EFFECT | OP_FALLIBLE | OP_COLLECTIVE)) return;
        for (int i = 0; i < node->input_count; i++) n->uses[node->inputs[i]->id]--;
    } else if (part_of_slice(node, &p)) {
        ask(n, node, node->inputs[0], p);
    } else if (can_narrow(n, node)) {
        need *own = &n->needs[node->outputs[0]->id];
        own->can_narrow = true;
        for (int i = 0; i < node->input_count; i++)
            if (p = own->part, part_of_input(node, i, &p)) ask(n, node, node->inputs[i], p);
    }
}

/* ---- Narrow copies ---- */

static ir_value *emit_part(ir_builder at, ir_value *whole, part p) {
    shape s = whole->type.shape;
    shape seen = {3, {shape_count(&s) / (p.size * p.inner), p.size, p.inner}};
    ir_value *rows = emit_reshape(at, whole, seen);
    rows = ir_emit(at, &op_slice, &rows, &(slice_attrs){1, p.start, p.start + p.count});
    return emit_reshape(at, rows, narrow_shape(s, p));
}

/* Other work costs little, and a slice before it would be read by a loop in any case. */
static bool gains(const narrower *n, const ir_node *node) {
    enum { LEAST_PRODUCTS = 1 << 16 };
    for (int i = 0; i < node->input_count; i++)
        if (n->needs[node->inputs[i]->id].narrow) return true;
    if (node->op != &op_matmul) return false;
    const shape *a = &node->inputs[0]->type.shape;
    return type_count(&node->outputs[0]->type) >= LEAST_PRODUCTS / a->dims[a->rank - 1];
}

static ir_value *emit_narrow(const narrower *n, ir_node *node, part wanted) {
    ir_value *inputs[OP_MAX_INPUTS] = {0};
    for (int i = 0; i < node->input_count; i++) {
        part p = wanted;
        inputs[i] = node->inputs[i];
        if (!part_of_input(node, i, &p)) continue;
        ir_value *ready = n->needs[inputs[i]->id].narrow;
        inputs[i] = ready ? ready : emit_part(ir_before(node), inputs[i], p);
    }
    if (node->op != &op_reshape) return ir_emit(ir_before(node), node->op, inputs, node->attrs);
    return emit_reshape(ir_before(node), inputs[0],
                        narrow_shape(node->outputs[0]->type.shape, wanted));
}

static bool narrow(narrower *n, ir_node *node) {
    part p;
    if (part_of_slice(node, &p)) {
        ir_value *ready = n->needs[node->inputs[0]->id].narrow;
        if (!ready || !has_uses_from(n, node, 0)) return true;
        ir_replace(node->outputs[0], ready);
        return n->p->changed = true;
    }
    need *own = node->output_count ? &n->needs[node->outputs[0]->id] : NULL;
    if (!own || !own->can_narrow || !gains(n, node)) return true;
    own->narrow = emit_narrow(n, node, own->part);
    return own->narrow;
}

static bool narrow_region(narrower *n, ir_region *r) {
    IR_EACH_NODE_BACKWARD (node, r) find_needs(n, node);
    IR_EACH_NODE (node, r) {
        for (int i = 0; i < node->regions.count; i++)
            if (!narrow_region(n, ir_region_of(node, i))) return false;
        if (!narrow(n, node)) return false;
    }
    return true;
}

static void run(pass_state *p) {
    narrower n = {p, ir_count_uses(p->module, &p->scratch),
                  ARENA_NEW(&p->scratch, need, p->module->value_count)};
    for (int i = 0; n.uses && n.needs && i < ir_body_count(p->module); i++)
        if (!narrow_region(&n, ir_body(p->module, i))) return;
}

const pass pass_narrow_rows = {.name = "narrow_rows", .run = run};
