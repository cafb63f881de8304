#include "ir/validate.h"

bool ir_expect_type(const ir_node *node, const char *what, int index, const ir_value *value,
                    const ir_type *type) {
    return type_equal(&value->type, type) ||
           fail(ir_error(node->parent->module), CT_ERROR_ARGUMENT, "%s: %s %d is %s, not %s",
                node->op->name, what, index, type_name(&value->type).text, type_name(type).text);
}

bool ir_malformed(const ir_node *node, const char *fault) {
    return fail(ir_error(node->parent->module), CT_ERROR_ARGUMENT, "%s: %s", node->op->name, fault);
}

bool ir_validate_node(const ir_node *node) {
    const op_def *op = node->op;
    error *e = ir_error(node->parent->module);
    if (op->has_regions != (node->regions.count > 0))
        return fail(e, CT_ERROR_ARGUMENT, "%s: it has %d regions", op->name, node->regions.count);
    if (op->verify) return op->verify(node);
    if (node->input_count != op->inputs || node->output_count != op_output_count(op))
        return fail(e, CT_ERROR_ARGUMENT, "%s: it has %d inputs and %d outputs, not %d and %d",
                    op->name, node->input_count, node->output_count, op->inputs,
                    op_output_count(op));

    const ir_type *in[OP_MAX_INPUTS];
    ir_type out[OP_MAX_OUTPUTS];
    for (int i = 0; i < op->inputs; i++) in[i] = &node->inputs[i]->type;
    if (!op_infer(op, in, node->attrs, out, e)) return false;
    for (int i = 0; i < node->output_count; i++)
        if (!ir_expect_type(node, "output", i, node->outputs[i], &out[i])) return false;
    return true;
}

typedef enum value_state { OUT_OF_SCOPE, IN_SCOPE, SPENT_TOKEN } value_state;

typedef struct validator {
    value_state *states; /* By value id. */
    error *error;
} validator;

static bool use(validator *v, const ir_value *value, const char *user, int index) {
    value_state state = v->states[value->id];
    if (state == OUT_OF_SCOPE || value->replacement)
        return fail(v->error, CT_ERROR_ARGUMENT, "%s: operand %d is not in scope", user, index);
    if (state == SPENT_TOKEN)
        return fail(v->error, CT_ERROR_ARGUMENT, "%s: its token has been used before", user);
    if (value->type.kind == TYPE_TOKEN) v->states[value->id] = SPENT_TOKEN;
    return true;
}

static bool leave_scope(validator *v, const ir_value *value) {
    if (value->type.kind == TYPE_TOKEN && v->states[value->id] != SPENT_TOKEN)
        return fail(v->error, CT_ERROR_ARGUMENT, "%s: its token is never used",
                    value->node ? value->node->op->name : "region");
    v->states[value->id] = OUT_OF_SCOPE;
    return true;
}

static bool validate_region(validator *v, const ir_region *r);

static bool validate_node(validator *v, const ir_node *node) {
    for (int i = 0; i < node->input_count; i++)
        if (!use(v, node->inputs[i], node->op->name, i)) return false;
    for (int i = 0; i < node->regions.count; i++)
        if (!validate_region(v, ir_region_of(node, i))) return false;
    for (int i = 0; i < node->output_count; i++) v->states[node->outputs[i]->id] = IN_SCOPE;
    return ir_validate_node(node);
}

static bool validate_region(validator *v, const ir_region *r) {
    for (int i = 0; i < r->params.count; i++) v->states[ir_param(r, i)->id] = IN_SCOPE;
    IR_EACH_NODE (node, r)
        if (!validate_node(v, node)) return false;
    for (int i = 0; i < r->results.count; i++)
        if (!use(v, ir_result(r, i), "return", i)) return false;

    for (int i = 0; i < r->params.count; i++)
        if (!leave_scope(v, ir_param(r, i))) return false;
    IR_EACH_NODE (node, r)
        for (int i = 0; i < node->output_count; i++)
            if (!leave_scope(v, node->outputs[i])) return false;
    return true;
}

bool ir_validate(const ir_module *m) {
    arena scratch = {.env = m->object.env};
    validator v = {ARENA_NEW(&scratch, value_state, m->value_count), ir_error(m)};
    bool ok = v.states && validate_region(&v, m->main);
    for (int i = 0; ok && i < m->main->params.count; i++)
        if (ir_param(m->main, i)->type.kind == TYPE_VARIABLE)
            v.states[ir_param(m->main, i)->id] = IN_SCOPE;
    for (int i = 1; ok && i < ir_body_count(m); i++) ok = validate_region(&v, ir_body(m, i));
    arena_free(&scratch);
    return ok;
}
