/* Moves sums over a scan's steps out of it. A backward pass has one for each weight and bias: a
 * carry that each step adds a term to, and that nothing else in the scan reads. */
#include "passes/scan_parts.h"

typedef struct mover {
    pass_state *p;
    const int *uses; /* By id, for the first `counted` values. */
    int counted;
} mover;

static const ir_node *if_used_once(const mover *m, const ir_value *value) {
    return value->id < m->counted && m->uses[value->id] == 1 ? value->node : NULL;
}

/* The node whose result, reshaped or not, is all that a step adds to this carry. */
static const ir_node *added_term(const mover *m, const ir_node *scan, int carry) {
    const ir_region *body = ir_region_of(scan, 0);
    const ir_value *total = ir_param(body, carry);
    const ir_node *sum = if_used_once(m, ir_result(body, carry));
    if (!sum || sum->op != &op_add || m->uses[total->id] != 1 ||
        (sum->inputs[0] != total && sum->inputs[1] != total))
        return NULL;
    const ir_value *added = sum->inputs[sum->inputs[0] == total];
    const ir_node *term = type_equal(&added->type, &total->type) ? if_used_once(m, added) : NULL;
    if (term && term->op == &op_reshape) term = if_used_once(m, term->inputs[0]);
    return term && term->parent == body ? term : NULL;
}

/* A sum of shallow products is one deep product. */
static ir_value *deep_product(ir_builder after, ir_node *scan, const ir_node *product) {
    const matmul_attrs *attrs = product->attrs;
    ir_value *a = product->inputs[0], *b = product->inputs[1];
    if (!attrs->transpose_a || attrs->transpose_b || a->type.shape.rank != 2 ||
        !(has_stack(scan, a) || has_stack(scan, b)) || !can_afford_stack(scan, &a->type) ||
        !can_afford_stack(scan, &b->type))
        return NULL;
    ir_value *rows[] = {rows_of_steps(after, scan, a), NULL};
    rows[1] = rows_of_steps(after, scan, b);
    return ir_emit(after, &op_matmul, rows, attrs);
}

static ir_value *sum_of_stack(ir_builder after, ir_node *scan, const ir_node *sum) {
    if (!has_stack(scan, sum->inputs[0])) return NULL;
    axis_set axes = ((const reduce_attrs *)sum->attrs)->axes;
    return ir_emit(after, &op_sum, (ir_value *[]){stack_of(scan, sum->inputs[0])},
                   &(reduce_attrs){axes << 1 | 1});
}

/* `over_steps` gives the sum of such terms in any shape, or NULL to leave them in the scan. */
static void move_totals(const mover *m, ir_node *scan, const op_def *op,
                        ir_value *(*over_steps)(ir_builder, ir_node *, const ir_node *)) {
    for (int i = carries_of(scan) - 1; i >= 0 && context_ok(m->p->ct); i--) {
        const ir_node *term = added_term(m, scan, i);
        ir_builder after = ir_after(scan);
        ir_value *sum = term && term->op == op ? over_steps(after, scan, term) : NULL;
        if (!sum) continue;
        ir_value *initial = scan->inputs[i];
        sum = emit_reshape(after, sum, initial->type.shape);
        if (!is_zeros(initial)) sum = ir_emit2(after, &op_add, initial, sum);
        if (!sum) return;
        ir_replace(scan->outputs[i], sum);
        ir_remove(ir_result(ir_region_of(scan, 0), i)->node);
        remove_operand(scan, i);
        m->p->changed = true;
    }
}

static bool visit(ir_node *node, void *user) {
    const mover *m = user;
    if (node->op != &op_scan || loop_of(node)->length < 2) return true;
    /* In this order, since the sums can use the stacks that the products make. */
    move_totals(m, node, &op_matmul, deep_product);
    move_totals(m, node, &op_sum, sum_of_stack);
    return context_ok(m->p->ct);
}

static void run(pass_state *p) {
    mover m = {p, ir_count_uses(p->module, &p->scratch), p->module->value_count};
    if (m.uses) ir_walk_module(p->module, visit, &m);
}

const pass pass_loop_sums = {.name = "loop_sums", .run = run};
