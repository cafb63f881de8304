/* Moves work on matrix products out of scans. These are the two things that the backward pass of a
 * recurrent layer does to its weights at every step. */
#include "passes/pass.h"

/* How much larger than an input that is stacked anyway a new stack may be. */
enum { MOST_GROWTH = 8 };

typedef struct mover {
    pass_state *p;
    const int *uses; /* By id, for the values from before the pass. */
} mover;

static bool is_sliced(const ir_node *scan, const ir_value *value) {
    const ir_region *body = ir_region_of(scan, 0);
    for (int i = carries_of(scan); i < body->params.count; i++)
        if (ir_param(body, i) == value) return true;
    return false;
}

/* The a' b that is all that a step adds to this carry, where `a` is a slice of an input. */
static const ir_node *added_product(const mover *m, const ir_node *scan, int carry) {
    const ir_region *body = ir_region_of(scan, 0);
    const ir_value *total = ir_param(body, carry);
    const ir_node *sum = ir_made_by(ir_result(body, carry), &op_add);
    if (!sum || (sum->inputs[0] != total && sum->inputs[1] != total)) return NULL;
    const ir_node *product = ir_made_by(sum->inputs[sum->inputs[0] == total], &op_matmul);
    if (!product || !type_equal(&product->outputs[0]->type, &total->type) ||
        total->type.shape.rank != 2 || m->uses[total->id] != 1 ||
        m->uses[sum->outputs[0]->id] != 1 || m->uses[product->outputs[0]->id] != 1)
        return NULL;
    const matmul_attrs *attrs = product->attrs;
    const ir_value *a = product->inputs[0], *b = product->inputs[1];
    bool fits = attrs->transpose_a && !attrs->transpose_b && is_sliced(scan, a) &&
                type_count(&b->type) <= MOST_GROWTH * type_count(&a->type);
    return fits ? product : NULL;
}

static ir_value *all_rows(ir_builder at, ir_node *scan, ir_value *matrix) {
    ir_value *stack = stack_of(scan, matrix);
    const int64_t *dims = matrix->type.shape.dims;
    return ir_emit(at, &op_reshape, &stack,
                   &(shape_attrs){{2, {loop_of(scan)->length * dims[0], dims[1]}}});
}

/* A sum of shallow products is one deep product. */
static void batch_products(const mover *m, ir_node *scan) {
    for (int i = carries_of(scan) - 1; i >= 0; i--) {
        const ir_node *product = added_product(m, scan, i);
        if (!product) continue;
        ir_builder after = {scan->parent, scan->next};
        ir_value *a = all_rows(after, scan, product->inputs[0]),
                 *b = all_rows(after, scan, product->inputs[1]);
        ir_value *sum = ir_emit(after, &op_matmul, (ir_value *[]){a, b}, product->attrs);
        sum = ir_emit(after, &op_add, (ir_value *[]){scan->inputs[i], sum}, NULL);
        if (!sum) return;
        ir_replace(scan->outputs[i], sum);
        ir_remove(ir_result(ir_region_of(scan, 0), i)->node);
        remove_operand(scan, i);
        m->p->changed = true;
    }
}

/* A kernel has to rearrange a transposed right operand. For a fixed one, once is enough. */
static void transpose_once(const mover *m, ir_node *scan) {
    IR_EACH_NODE (node, ir_region_of(scan, 0)) {
        matmul_attrs *attrs = node->attrs;
        if (node->op != &op_matmul || !attrs->transpose_b ||
            node->inputs[1]->type.shape.rank != 2 ||
            ir_home(ir_resolve(node->inputs[1])) == node->parent)
            continue;
        ir_value *plain = ir_emit(ir_before(scan), &op_transpose, &node->inputs[1],
                                  &(transpose_attrs){{2, {1, 0}}});
        if (!plain) return;
        node->inputs[1] = plain;
        attrs->transpose_b = false;
        m->p->changed = true;
    }
}

static bool visit(ir_node *node, void *user) {
    if (node->op != &op_scan || loop_of(node)->length < 2) return true;
    batch_products(user, node);
    transpose_once(user, node);
    return context_ok(((mover *)user)->p->ct);
}

static void run(pass_state *p) {
    mover m = {p, ir_count_uses(p->module, &p->scratch)};
    if (m.uses) ir_walk_module(p->module, visit, &m);
}

const pass pass_loop_products = {.name = "loop_products", .run = run};
