/* Rewrites of a backward pass that make it keep or read less. */
#include "passes/pass.h"
#include "rewrite/rule.h"

/* A clip's result does not tell a value that was cut from one that was at the bound. So the forward
 * pass notes which it cuts, in a byte each, and keeps neither its input nor `raised`. */
static ir_value *mask_of_clip(match *m) {
    ir_value *raised = bound(m, "raised");
    if (raised->node->parent != m->root->parent) return NULL;
    /* Reading `raised` is what puts these in the loop of the clip. */
    ir_builder forward = ir_before(raised->node->next);
    const literal *high = literal_of(bound(m, "high"));
    ir_value *below = ir_emit2(forward, &op_less, bound(m, "x"), bound(m, "low"));
    ir_value *above =
        ir_emit2(forward, &op_less, emit_constant(forward, &high->type, high->data), raised);
    ir_value *cut = ir_emit2(forward, &op_or, below, above);
    return ir_emit(m->at, m->root->op, (ir_value *[]){cut, bound(m, "zero"), bound(m, "dy")}, NULL);
}

static bool sums_all_pixels(const match *m) {
    const shape *s = &bound(m, "x")->type.shape;
    return type_count(&m->root->outputs[0]->type) == s->dims[s->rank - 1] &&
           !has_axis(((const reduce_attrs *)m->root->attrs)->axes, s->rank - 1);
}

static const rule gradient_rules[] = {
    {"clip-mask", "(where (less x #low) zero:0 (where (less #high raised:(at_least x low)) 0 dy))",
     .build = mask_of_clip},
    {"sum-of-unpooled", "(sum (max_pool_grad x dy))", "(sum dy)", .guard = sums_all_pixels},
    {0},
};

static const rule_set rules = {.tables = (const rule *const[]){gradient_rules, NULL}};

const pass pass_simplify_gradients = {.name = "simplify_gradients", .rules = &rules};
