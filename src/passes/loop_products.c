/* Leaves in a loop only the part of a product with fixed weights that the next step waits for.
 *
 * The rows of all steps make one tall product, which runs at full speed on all threads. It goes
 * before a scan if the rows come from an input, and after it if the result is only stacked. A
 * product of a concatenation, or one that is only used in slices, is first cut into its parts. */
#include "passes/scan_parts.h"

/* With more rows, a step's product is at full speed as it is, and a part that is computed ahead
 * only adds a trip through memory. */
enum { MOST_ROWS_TO_SPLIT = 8 };

typedef struct mover {
    pass_state *p;
    ir_node *loop;
    int *uses; /* By id, for the first `counted` values. */
    int counted;
    map slices; /* From a product's result to the list of the nodes that slice its columns. */
} mover;

static int uses_of(const mover *m, const ir_value *value) {
    return value->id < m->counted ? m->uses[value->id] : -1;
}

/* The product that makes the value, if it is one of this step's rows by a fixed matrix. */
static ir_node *layer_of(const mover *m, const ir_value *value) {
    ir_node *node = ir_made_by(value, &op_matmul);
    return node && value->type.shape.rank == 2 && !is_fixed(m->loop, node->inputs[0]) &&
                   is_fixed(m->loop, node->inputs[1]) &&
                   !((const matmul_attrs *)node->attrs)->transpose_a
               ? node
               : NULL;
}

/* The layer that the node is, or else the one that it alone uses, to add a fixed `bias` to. */
static ir_node *affine_of(const mover *m, const ir_node *node, ir_value **bias) {
    *bias = NULL;
    for (int i = 0; node->op == &op_add && i < 2; i++) {
        ir_value *x = node->inputs[i], *other = node->inputs[1 - i];
        if (!layer_of(m, x) || uses_of(m, x) != 1 || !is_fixed(m->loop, other) ||
            !shape_broadcasts_to(&other->type.shape, &(shape){2, {1, x->type.shape.dims[1]}}))
            continue;
        *bias = other;
        return x->node;
    }
    return node->op == &op_matmul ? layer_of(m, node->outputs[0]) : NULL;
}

/* The weights from `start` to `stop` along their axis `axis`, counted as if not transposed. */
static ir_value *weights_part(const mover *m, const ir_node *layer, int axis, int64_t start,
                              int64_t stop) {
    bool transposed = ((const matmul_attrs *)layer->attrs)->transpose_b;
    return ir_emit(ir_before(m->loop), &op_slice, &layer->inputs[1],
                   &(slice_attrs){axis ^ transposed, start, stop});
}

static ir_value *multiply(ir_builder at, const ir_node *layer, ir_value *rows, ir_value *weights) {
    return ir_emit(at, &op_matmul, (ir_value *[]){rows, weights}, layer->attrs);
}

/* The product of a step's rows, for all steps, as a stack. `bias` may be NULL. */
static ir_value *for_all_steps(const mover *m, ir_builder at, const ir_node *layer, ir_value *rows,
                               ir_value *weights, ir_value *bias) {
    ir_value *all = multiply(at, layer, rows_of_steps(at, m->loop, rows), weights);
    if (bias) all = ir_emit2(at, &op_add, all, bias);
    return emit_reshape(at, all,
                        type_stacked(&layer->outputs[0]->type, loop_of(m->loop)->length).shape);
}

static void replace(const mover *m, ir_node *node, ir_value *value) {
    if (!value) return;
    ir_replace(node->outputs[0], value);
    ir_remove(node);
    for (int i = 0; i < node->input_count; i++)
        if (uses_of(m, node->inputs[i]) == 1) m->uses[node->inputs[i]->id] = 0;
    m->p->changed = true;
}

/* x w, or concat(x, h) w as x w1 + h w2, where x is a part of an input. */
static void hoist_input(const mover *m, ir_node *node) {
    ir_value *bias;
    const ir_node *layer = affine_of(m, node, &bias);
    if (!layer || !uses_of(m, layer->outputs[0]) ||
        !can_afford_stack(m->loop, &layer->outputs[0]->type))
        return;
    ir_builder before = ir_before(m->loop);
    ir_value *rows = layer->inputs[0];
    if (is_sliced(m->loop, rows)) {
        ir_value *all = for_all_steps(m, before, layer, rows, layer->inputs[1], bias);
        replace(m, node, add_sliced(m->loop, all));
        return;
    }
    const ir_node *concat = ir_made_by(rows, &op_concat);
    if (!concat || ((const concat_attrs *)concat->attrs)->axis != 1 ||
        rows->type.shape.dims[0] > MOST_ROWS_TO_SPLIT)
        return;
    int early = is_sliced(m->loop, concat->inputs[1]), late = !early;
    if (!is_sliced(m->loop, concat->inputs[early])) return;
    int64_t cuts[] = {0, concat->inputs[0]->type.shape.dims[1], rows->type.shape.dims[1]};
    ir_value *all = for_all_steps(m, before, layer, concat->inputs[early],
                                  weights_part(m, layer, 0, cuts[early], cuts[early + 1]), bias);
    ir_value *rest = multiply(ir_before(node), layer, concat->inputs[late],
                              weights_part(m, layer, 0, cuts[late], cuts[late + 1]));
    replace(m, node, ir_emit2(ir_before(node), &op_add, rest, add_sliced(m->loop, all)));
}

static bool is_only_stacked(const mover *m, const ir_value *value) {
    return m->loop->op == &op_scan && has_stack(m->loop, value) && uses_of(m, value) == 1;
}

static void sink_outputs(const mover *m) {
    ir_node *scan = m->loop;
    ir_region *body = ir_region_of(scan, 0);
    for (int i = scan->output_count - 1; i >= carries_of(scan); i--) {
        ir_value *result = ir_result(body, i), *bias;
        const ir_node *layer = uses_of(m, result) == 1 && result->node && !is_fixed(scan, result)
                                   ? affine_of(m, result->node, &bias)
                                   : NULL;
        if (!layer || !can_afford_stack(scan, &layer->inputs[0]->type)) continue;
        ir_value *all =
            for_all_steps(m, ir_after(scan), layer, layer->inputs[0], layer->inputs[1], bias);
        if (!all) return;
        ir_replace(scan->outputs[i], all);
        ir_remove_output(scan, i);
        list_remove(&body->results, i);
        m->p->changed = true;
    }
}

/* Worth it if columns are left out, or if a part can then leave the loop. */
static bool is_worth_cutting(const mover *m, const ir_value *product, const list *slices) {
    int64_t width = 0, whole = product->type.shape.dims[1];
    bool frees_one = false;
    for (int i = 0; i < slices->count; i++) {
        const ir_value *part = ((const ir_node *)slices->items[i])->outputs[0];
        width += part->type.shape.dims[1];
        frees_one |= is_only_stacked(m, part);
    }
    return slices->count == uses_of(m, product) && (width < whole || (width == whole && frees_one));
}

static bool note_slice(mover *m, ir_node *slice) {
    list *others = map_get(&m->slices, slice->inputs[0]);
    if (!others) others = ARENA_NEW(&m->p->scratch, list, 1);
    return map_put(&m->slices, slice->inputs[0], others) &&
           list_push(&m->p->scratch, others, slice);
}

/* A slice of a product is a product with a slice. */
static void cut_products(mover *m) {
    m->slices = (map){.arena = &m->p->scratch};
    IR_EACH_NODE (node, ir_region_of(m->loop, 0))
        if (node->op == &op_slice && ((const slice_attrs *)node->attrs)->axis == 1 &&
            layer_of(m, node->inputs[0]) && !note_slice(m, node))
            return;
    for (int i = 0; i < map_count(&m->slices); i++) {
        const ir_value *product = map_key(&m->slices, i);
        const list *slices = map_value(&m->slices, i);
        if (!is_worth_cutting(m, product, slices)) continue;
        for (int j = 0; j < slices->count; j++) {
            ir_node *slice = slices->items[j];
            const slice_attrs *cut = slice->attrs;
            replace(m, slice,
                    multiply(ir_before(slice), product->node, product->node->inputs[0],
                             weights_part(m, product->node, 1, cut->start, cut->stop)));
        }
    }
}

static bool visit(ir_node *node, void *user) {
    mover *m = user;
    if (!is_loop(node) || (node->op == &op_scan && loop_of(node)->length < 2)) return true;
    m->loop = node;
    if (node->op == &op_scan) sink_outputs(m);
    cut_products(m);
    /* Backward, so that a bias is met before its product. */
    if (node->op == &op_scan)
        IR_EACH_NODE_BACKWARD (inner, ir_region_of(node, 0)) hoist_input(m, inner);
    return context_ok(m->p->ct);
}

static void run(pass_state *p) {
    mover m = {p, .uses = ir_count_uses(p->module, &p->scratch), .counted = p->module->value_count};
    if (m.uses) ir_walk_module(p->module, visit, &m);
}

const pass pass_loop_products = {.name = "loop_products", .run = run};
